/*
 * job.c
 *		One requested snapshot: how far it has been read, acknowledged and recorded.
 *
 * All that a job owns is in TopMemoryContext.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "delivery/health.h"
#include "delivery/roster.h"
#include "snapshot/job.h"

#define MAX_BACKOFF_MS 10000

/* A request that DDL made waits this long, in case the next statement replaces it. */
#define DDL_QUIET_MS 2000

typedef struct SentChunk
{
	CesSpan span;
	CesCursor end;
} SentChunk;

typedef struct JobEntry
{
	pg_uuid_t id;
	CesSnapshotJob *job;
} JobEntry;

/* "target" owns its copy of the key. */
static void
set_cursor(CesCursor *target, const CesCursor *source)
{
	bytea *former = target->after;

	*target = *source;
	if (source->after)
		target->after = memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE(source->after)),
							   source->after, VARSIZE(source->after));
	if (former)
		pfree(former);
}

static void
drop_oldest_chunk(CesSnapshotJob *job)
{
	SentChunk *chunk = linitial(job->chunks);

	job->chunks = list_delete_first(job->chunks);
	set_cursor(&chunk->end, &(CesCursor){0});
	pfree(chunk);
}

static void
drop_view(CesSnapshotJob *job)
{
	if (job->view)
		pfree(job->view);
	list_free(job->view_files);
	job->view = NULL;
	job->view_files = NIL;
	job->view_xmin = InvalidTransactionId;
}

void
ces_job_free(CesSnapshotJob *job)
{
	while (job->chunks != NIL)
		drop_oldest_chunk(job);
	set_cursor(&job->read, &(CesCursor){0});
	set_cursor(&job->acknowledged, &(CesCursor){0});
	drop_view(job);
	pfree(job);
}

static CesSnapshotJob *
create_job(CesConfigScan *request, CesGroup *group)
{
	CesSnapshotJob *job = MemoryContextAllocZero(TopMemoryContext, sizeof(CesSnapshotJob));
	Datum after = ces_config_value(request, "after");
	CesCursor cursor = {.leaf = DatumGetObjectId(ces_config_value(request, "leaf")),
						.after = after ? DatumGetByteaP(after) : NULL,
						.rows = DatumGetInt64(ces_config_value(request, "rows_done"))};

	job->id = *DatumGetUUIDP(ces_config_value(request, "snapshot_id"));
	job->group = group;
	job->relid = DatumGetObjectId(ces_config_value(request, "relid"));
	job->requested_lsn = DatumGetLSN(ces_config_value(request, "requested_lsn"));
	job->requested_at = DatumGetTimestampTz(ces_config_value(request, "requested_at"));
	job->moved_at = GetCurrentTimestamp();
	if (ces_config_value(request, "caused_by"))
		job->retry_at = TimestampTzPlusMilliseconds(job->moved_at, DDL_QUIET_MS);
	set_cursor(&job->read, &cursor);
	set_cursor(&job->acknowledged, &cursor);
	return job;
}

static HTAB *
index_jobs(const List *jobs)
{
	HASHCTL control = {.keysize = sizeof(pg_uuid_t),
					   .entrysize = sizeof(JobEntry),
					   .hcxt = CurrentMemoryContext};
	HTAB *index = hash_create("ces jobs", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	ListCell *cell;

	foreach(cell, jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		((JobEntry *) hash_search(index, &job->id, HASH_ENTER, NULL))->job = job;
	}
	return index;
}

/* Returns the jobs that are wanted now, and frees the others and the former list. */
List *
ces_jobs_reload(List *jobs, CesDelivery *delivery)
{
	HTAB *former = index_jobs(jobs);
	List *current = NIL;
	HASH_SEQ_STATUS leftovers;
	JobEntry *entry;

	ces_sql("SELECT * FROM ces_internal.unfinished_snapshots", 0, NULL, NULL);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		CesConfigScan request = {.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[i]};
		CesGroup *group =
			ces_roster_find(delivery, DatumGetUUIDP(ces_config_value(&request, "group_id")));
		MemoryContext previous;
		CesSnapshotJob *job;

		if (group == NULL)
			continue;
		entry = hash_search(former, DatumGetUUIDP(ces_config_value(&request, "snapshot_id")),
							HASH_REMOVE, NULL);
		job = entry ? entry->job : create_job(&request, group);
		previous = MemoryContextSwitchTo(TopMemoryContext);
		current = lappend(current, job);
		MemoryContextSwitchTo(previous);
	}

	hash_seq_init(&leftovers, former);
	while ((entry = hash_seq_search(&leftovers)) != NULL)
		ces_job_free(entry->job);
	list_free(jobs);
	ces_jobs_hold_views(current);
	return current;
}

static void
hold_xmin(TransactionId xmin)
{
	if (MyReplicationSlot->effective_xmin == xmin)
		return;
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->effective_xmin = xmin;
	SpinLockRelease(&MyReplicationSlot->mutex);
	ReplicationSlotsComputeRequiredXmin(false);
}

TransactionId
ces_older_xid(TransactionId a, TransactionId b)
{
	return !TransactionIdIsValid(a) || (TransactionIdIsValid(b) && TransactionIdPrecedes(b, a)) ? b
																								: a;
}

/*
 * We cannot keep a transaction open while we decode, so the slot keeps vacuum off the rows that
 * the views need.  That is in memory only, and ends when we release the slot.
 */
void
ces_jobs_hold_views(const List *jobs)
{
	TransactionId xmin = InvalidTransactionId;
	ListCell *cell;

	foreach(cell, jobs)
		xmin = ces_older_xid(xmin, ((CesSnapshotJob *) lfirst(cell))->view_xmin);
	hold_xmin(xmin);
}

static void
start_over_with_view(CesSnapshotJob *job, Snapshot view)
{
	List *files = ces_snapshot_files(job->relid);
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	job->view = palloc(EstimateSnapshotSpace(view));
	SerializeSnapshot(view, job->view);
	job->view_xmin = view->xmin;
	job->view_time = GetCurrentTimestamp();
	job->view_files = list_copy(files);
	MemoryContextSwitchTo(previous);
	hold_xmin(ces_older_xid(MyReplicationSlot->effective_xmin, view->xmin));

	while (job->chunks != NIL)
		drop_oldest_chunk(job);
	set_cursor(&job->read, &(CesCursor){0});
	set_cursor(&job->acknowledged, &job->read);
}

/*
 * The snapshot to read the next chunk with, registered.  The table must be locked by now, or a
 * rewrite could commit after it.  Without a key, a row that moved could be missed or met twice, so
 * all chunks share one snapshot; if we do not have it, the job starts over.
 */
Snapshot
ces_job_view(CesSnapshotJob *job)
{
	Snapshot view;

	if (job->view != NULL)
	{
		/* Visibility checks take everything before TransactionXmin for settled. */
		view = RegisterSnapshot(RestoreSnapshot(job->view));
		MyProc->xmin = TransactionXmin = ces_older_xid(TransactionXmin, view->xmin);
		return view;
	}

	view = RegisterSnapshot(GetTransactionSnapshot());
	if (!ces_snapshot_has_key(job->relid))
		start_over_with_view(job, view);
	return view;
}

/* The rows up to the cursor have been sent, as the records of this span. */
void
ces_job_advance(CesSnapshotJob *job, const CesCursor *cursor, CesSpan span)
{
	MemoryContext previous;
	SentChunk *chunk;

	if (ces_snapshot_was_rewritten(job->view_files))
	{
		drop_view(job);
		return;
	}

	previous = MemoryContextSwitchTo(TopMemoryContext);
	chunk = palloc0(sizeof(SentChunk));

	chunk->span = span;
	set_cursor(&chunk->end, cursor);
	set_cursor(&job->read, &chunk->end);
	job->chunks = lappend(job->chunks, chunk);
	MemoryContextSwitchTo(previous);
}

/* Lets vacuum have the old rows.  The job starts over when it next gets a turn. */
void
ces_job_give_up_view(CesSnapshotJob *job)
{
	ces_job_fail(job);
	drop_view(job);
}

/* Goes back to what has been acknowledged. */
void
ces_job_fail(CesSnapshotJob *job)
{
	while (job->chunks != NIL)
		drop_oldest_chunk(job);
	set_cursor(&job->read, &job->acknowledged);
	job->retry_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
												Min(100 << Min(job->failures, 10), MAX_BACKOFF_MS));
	job->failures++;
	job->is_held_up = true;
}

static bool
is_same_place(const CesCursor *a, const CesCursor *b)
{
	return a->rows == b->rows && a->leaf == b->leaf && a->is_done == b->is_done &&
		   (a->after && b->after
				? datumIsEqual(PointerGetDatum(a->after), PointerGetDatum(b->after), false, -1)
				: a->after == b->after);
}

/*
 * Moves the acknowledged cursor over the chunks that have arrived, and returns whether it has
 * moved.  Call it before each chunk.
 */
bool
ces_job_settle(CesSnapshotJob *job)
{
	bool has_moved = false;

	while (job->chunks != NIL)
	{
		const SentChunk *oldest = linitial(job->chunks);
		CesFate fate = ces_group_fate(job->group, oldest->span);

		if (fate == CES_LOST)
			ces_job_fail(job);
		if (fate != CES_DELIVERED)
			break;

		has_moved |= !is_same_place(&job->acknowledged, &oldest->end);
		set_cursor(&job->acknowledged, &oldest->end);
		drop_oldest_chunk(job);
		job->failures = 0;
		ces_health_note_snapshot_unstuck(job->group);
	}
	job->has_news |= has_moved;
	return has_moved;
}

/* Returns false if that would mean waiting for a lock. */
bool
ces_job_record(CesSnapshotJob *job)
{
	const CesCursor *cursor = &job->acknowledged;
	bytea at_start;

	if (!ConditionalLockRelationOid(ces_config_table("snapshot_cursor"), RowExclusiveLock))
		return false;

	SET_VARSIZE(&at_start, VARHDRSZ);
	ces_sql("SELECT ces_internal.record_snapshot($1, $2, $3, $4, $5, $6, $7)", 7,
			(Oid[]){UUIDOID, OIDOID, UUIDOID, OIDOID, BYTEAOID, INT8OID, BOOLOID},
			(Datum[]){UUIDPGetDatum(&job->group->id), ObjectIdGetDatum(job->relid),
					  UUIDPGetDatum(&job->id), ObjectIdGetDatum(cursor->leaf),
					  PointerGetDatum(cursor->after ? cursor->after : &at_start),
					  Int64GetDatum(cursor->rows), BoolGetDatum(cursor->is_done)});
	job->has_news = false;
	return true;
}
