/*
 * scans.c
 *		The recent log scans of one feature of one database.
 *
 * SQL Server reads its log in batches; we read ours as it is written.  So that 32 entries cover a
 * useful stretch, a scan here is a second of reading, or longer if a transaction takes longer.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/shared.h"
#include "shmem/trace.h"

#define SCAN_LENGTH_MS 1000

static bool
is_empty(const CesScan *scan)
{
	return scan->counts.transactions == 0 && scan->errors == 0;
}

static CesScan *
latest_scan(CesScanRing *ring)
{
	return &ring->scans[ring->last_session_id % CES_SCAN_RING_SIZE];
}

/* The entry to count in now.  The caller holds the lock exclusively. */
static CesScan *
current_scan(CesScanRing *ring, TimestampTz now, bool found_nothing)
{
	CesScan *scan = latest_scan(ring);
	XLogRecPtr lsn = scan->current_lsn;

	if (ring->last_session_id == 0)
		ring->total.start_time = now;
	else if (!TimestampDifferenceExceeds(ring->opened, now, SCAN_LENGTH_MS) &&
			 (found_nothing || !is_empty(scan)))
		return scan;

	ring->opened = now;
	if (ring->last_session_id == 0 || !found_nothing || !is_empty(scan))
	{
		if (scan->end_time == 0)
			scan->end_time = now;
		ring->last_session_id = ring->last_session_id % PG_INT32_MAX + 1;
		scan = latest_scan(ring);
		*scan = (CesScan){.session_id = ring->last_session_id,
						  .start_time = now,
						  .end_time = now,
						  .start_lsn = lsn,
						  .current_lsn = lsn};
	}
	if (found_nothing)
	{
		scan->empty_scans++;
		ring->total.empty_scans++;
	}
	return scan;
}

static void
add_counts(CesScanCounts *sum, const CesScanCounts *counts)
{
	sum->log_records += counts->log_records;
	sum->transactions += counts->transactions;
	sum->commands += counts->commands;
	sum->schema_changes += counts->schema_changes;
	if (counts->transactions == 0)
		return;
	if (sum->first_begin_lsn == InvalidXLogRecPtr)
		sum->first_begin_lsn = counts->first_begin_lsn;
	sum->last_commit_lsn = counts->last_commit_lsn;
	sum->last_commit_time = counts->last_commit_time;
}

/* Adds what was read between two positions, and zeroes the counts. */
void
ces_scan_report(CesStatus *status, CesScanCounts *counts, XLogRecPtr start_lsn, XLogRecPtr end_lsn,
				bool caught_up)
{
	CesScanRing *ring = &status->scans;
	TimestampTz now = GetCurrentTimestamp();
	CesScan *scan;
	int session_id;
	bool is_news;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	scan = current_scan(ring, now, counts->transactions == 0);
	add_counts(&scan->counts, counts);
	add_counts(&ring->total.counts, counts);
	if (scan->start_lsn == InvalidXLogRecPtr || start_lsn < scan->start_lsn)
		scan->start_lsn = start_lsn;

	/* Idle time after a scan's last transaction is neither its duration nor its latency. */
	if (!caught_up)
		scan->end_time = 0;
	else if (scan->end_time == 0 || counts->transactions > 0 || is_empty(scan))
		scan->end_time = now;

	scan->current_lsn = ring->total.current_lsn = end_lsn;
	ring->total.start_lsn = scan->start_lsn;
	ring->total.end_time = Max(ring->total.end_time, scan->end_time);
	session_id = scan->session_id;
	is_news = counts->transactions > 0 || ring->opened == now;
	LWLockRelease(ces_shared->lock);

	/* Other databases' commits wake us too, so reading that finds nothing gets a line a second. */
	if (is_news)
		CES_TRACE(status->database, status->feature,
				  "event=scan session=%d from=%X/%X to=%X/%X records=" INT64_FORMAT
				  " transactions=" INT64_FORMAT " commands=" INT64_FORMAT,
				  session_id, LSN_FORMAT_ARGS(start_lsn), LSN_FORMAT_ARGS(end_lsn),
				  counts->log_records, counts->transactions, counts->commands);
	memset(counts, 0, sizeof(CesScanCounts));
}

/* Returns the scan that the error belongs to.  The caller holds the lock exclusively. */
CesScan *
ces_scan_note_error(CesScanRing *ring, TimestampTz now)
{
	CesScan *scan = current_scan(ring, now, false);

	if (scan->errors++ == 0)
	{
		scan->failed_scans = 1;
		ring->total.failed_scans++;
	}
	ring->total.errors++;
	return scan;
}
