/*
 * pace.c
 *		When a worker reads, sleeps and stops.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "compat.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "decode/relations.h"
#include "worker/pace.h"

/* How often we flush the log on behalf of asynchronous commits. */
#define FLUSH_INTERVAL_MS 5

/* Commits that come faster than this are read in batches, and their sessions need not wake us. */
#define BUSY_COMMIT_INTERVAL_US 200
#define NAP_MS 1

/* No commit wakes us when a standby catches up. */
#define STANDBY_POLL_MS 10

/*
 * Nor does a long transaction before its commit.  We look this often for this much log, so that
 * the next tracked row does not have to wait while we read it all.
 */
#define LOG_POLL_MS 100
#define LOG_WORTH_READING_BYTES (1024 * 1024)

bool ces_workers_enabled = true;

static volatile sig_atomic_t is_asleep = false;

/*
 * Between turns of its loop, a worker gets a moment to save its position.  Anywhere else it may
 * be in a long wait of the server's, which only die() can end.
 */
void
ces_worker_handle_termination(SIGNAL_ARGS)
{
	if (is_asleep && !ShutdownRequestPending)
		SignalHandlerForShutdownRequest(CES_SIGNAL_ARGUMENTS);
	else
		die(CES_SIGNAL_ARGUMENTS);
}

void
ces_worker_prepare_to_sleep(CesWorker *worker)
{
	worker->wait_set = ces_create_wait_event_set(3);
	AddWaitEventToSet(worker->wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(worker->wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
}

/*
 * The server drops a SIGHUP that comes while it starts a worker, but the launcher has had it.  This
 * answers true only once, because a reload that fails leaves PgReloadTime as it was.
 */
static bool
has_missed_reload(void)
{
	static TimestampTz judged = 0;
	TimestampTz outdated = (TimestampTz) pg_atomic_read_u64(&ces_shared->outdated_reload_time);
	bool is_news = outdated != judged;

	judged = outdated;
	return is_news && PgReloadTime <= outdated;
}

/* Call this on each turn of the loop; it also handles interrupts and reloads the settings. */
bool
ces_worker_should_stop(void)
{
	CHECK_FOR_INTERRUPTS();
	if (has_missed_reload() || ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
		ces_relations_forget(); /* a plan may have the scale of lc_monetary */
	}
	return ShutdownRequestPending || !ces_workers_enabled;
}

/* An asynchronous commit would otherwise reach the disk, and us, hundreds of milliseconds late. */
static void
flush_commits(CesWorker *worker)
{
	TimestampTz now;

	if (worker->seen_commit_lsn <= GetFlushRecPtr(NULL) ||
		(now = GetCurrentTimestamp()) < worker->next_flush)
		return;
	XLogFlush(worker->seen_commit_lsn);
	worker->next_flush = TimestampTzPlusMilliseconds(now, FLUSH_INTERVAL_MS);
}

/* Lets the reader feed its sink for a moment, and reports on that in shared memory. */
CesReadResult
ces_worker_read(CesWorker *worker, CesReader *reader)
{
	XLogRecPtr start_lsn = reader->position;
	CesReadResult result;

	worker->seen_commit_lsn = pg_atomic_read_u64(&worker->status->commit_lsn);
	if (!ces_reader_has_input(reader))
		flush_commits(worker);

	/* One transaction can keep the reader for long, and the status must not say that it is idle. */
	if (reader->waiting_for == NULL && ces_reader_has_input(reader))
		ces_status_set_waiting(worker->process, "");

	worker->active_reader = reader;
	result = ces_reader_read(reader);
	worker->active_reader = NULL;
	pg_atomic_write_u64(&worker->process->read_lsn, reader->position);
	if (ces_reader_counts(reader)->log_records > 0)
		ces_scan_report(worker->status, ces_reader_counts(reader), start_lsn, reader->position,
						result != CES_READ_MORE);
	ces_status_set_waiting(worker->process, result == CES_READ_MORE		 ? ""
											: result == CES_READ_WAITING ? reader->waiting_for
																		 : "changes");
	return result;
}

/* Has ces_worker_sleep() also end when this descriptor is readable. */
void
ces_worker_watch_fd(CesWorker *worker, int fd)
{
	AddWaitEventToSet(worker->wait_set, WL_SOCKET_READABLE, fd, NULL, NULL);
}

/* Asks to be woken by the next commit, or shortens the timeout instead; 0 means do not sleep. */
static long
expect_commits(CesWorker *worker, CesReader *reader, long timeout_ms)
{
	if (worker->seen_commit_lsn != worker->slept_commit_lsn)
	{
		TimestampTz previous = worker->commit_time;

		worker->slept_commit_lsn = worker->seen_commit_lsn;
		worker->commit_time = GetCurrentTimestamp();
		if (worker->commit_time - previous < BUSY_COMMIT_INTERVAL_US)
			return Min(timeout_ms, NAP_MS);
	}

	pg_atomic_exchange_u32(&worker->process->wants_commits, 1);
	if (pg_atomic_read_u64(&worker->status->commit_lsn) != worker->seen_commit_lsn)
		return 0;
	if (reader->waiting_for)
		return Min(timeout_ms, STANDBY_POLL_MS);
	if (worker->seen_commit_lsn > reader->position)
		return Min(timeout_ms, FLUSH_INTERVAL_MS);
	return timeout_ms;
}

static bool
has_much_to_read(const CesReader *reader)
{
	return reader->waiting_for == NULL &&
		   GetFlushRecPtr(NULL) >= reader->position + LOG_WORTH_READING_BYTES;
}

/*
 * Sleeps until there may be something to do; with a reader, that includes a new commit.  Returns
 * whether the watched descriptor is readable.
 */
bool
ces_worker_sleep(CesWorker *worker, CesReader *reader, long timeout_ms)
{
	static uint32 wait_event = 0;
	WaitEvent event = {0};

	if (wait_event == 0)
		wait_event = ces_wait_event("CesWorkerMain");
	if (reader != NULL)
		timeout_ms = expect_commits(worker, reader, timeout_ms);
	if (timeout_ms == 0)
		return false;

	pgstat_report_stat(false);
	is_asleep = true;
	while (timeout_ms > 0)
	{
		long slice_ms = reader ? Min(timeout_ms, LOG_POLL_MS) : timeout_ms;

		if (WaitEventSetWait(worker->wait_set, slice_ms, &event, 1, wait_event) > 0 ||
			(reader && has_much_to_read(reader)))
			break;
		timeout_ms -= slice_ms;
	}
	is_asleep = false;

	ResetLatch(MyLatch);
	pg_atomic_write_u32(&worker->process->wants_commits, 0);
	return (event.events & WL_SOCKET_READABLE) != 0;
}

/* Every commit before "lsn" is delivered, or captured. */
void
ces_worker_set_done(CesWorker *worker, XLogRecPtr lsn)
{
	if (lsn > pg_atomic_read_u64(&worker->status->done_lsn))
	{
		pg_atomic_write_u64(&worker->status->done_lsn, lsn);
		ces_status_note_movement(worker->status);
	}
	ConditionVariableBroadcast(&worker->status->progress);
}
