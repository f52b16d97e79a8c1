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
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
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
detach_halt(CesSnapshotJob *job)
{
	if (job->halt != NULL)
		job->halt->job_count--;
	list_free(job->files);
	job->halt = NULL;
	job->files = NIL;
	job->is_leaving = false;
}

static void
attach_halt(CesSnapshotJob *job, CesHalt *halt, const List *files)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	Assert(job->halt == NULL);
	job->is_exact = true;
	job->halt = halt;
	job->files = list_copy(files);
	halt->job_count++;
	MemoryContextSwitchTo(previous);
}

static void
start_over(CesSnapshotJob *job)
{
	while (job->chunks != NIL)
		drop_oldest_chunk(job);
	set_cursor(&job->read, &(CesCursor){0});
	set_cursor(&job->acknowledged, &job->read);
}

void
ces_job_free(CesSnapshotJob *job)
{
	start_over(job);
	detach_halt(job);
	if (job->memory != NULL)
		MemoryContextDelete(job->memory);
	pfree(job);
}

static void
load_filter(CesSnapshotJob *job, CesConfigScan *request)
{
	MemoryContext previous;

	job->memory =
		AllocSetContextCreate(TopMemoryContext, "ces snapshot filter", ALLOCSET_SMALL_SIZES);
	previous = MemoryContextSwitchTo(job->memory);
	job->filter = palloc0(sizeof(CesMember));
	job->filter->relid = job->relid;
	job->filter->row_filter = ces_config_text(request, "row_filter");
	job->filter->filter_columns = ces_config_texts(request, "filter_columns");
	job->filter->filter_numbers = ces_config_smallints(request, "filter_numbers");
	MemoryContextSwitchTo(previous);
}

static void
load_halt(CesSnapshotJob *job, CesConfigScan *request)
{
	ArrayIterator oids =
		array_create_iterator(DatumGetArrayTypeP(ces_config_value(request, "files")), 0, NULL);
	List *files = NIL;
	Datum oid;
	bool isnull;

	while (array_iterate(oids, &oid, &isnull))
		files = lappend_oid(files, DatumGetObjectId(oid));
	attach_halt(job, ces_halt_restore(job->group, request), files);
	job->definition = DatumGetInt64(ces_config_value(request, "definition"));
}

static CesSnapshotJob *
create_job(CesConfigScan *request, CesGroup *group)
{
	CesSnapshotJob *job = MemoryContextAllocZero(TopMemoryContext, sizeof(CesSnapshotJob));
	Datum after = ces_config_value(request, "after");
	CesCursor cursor = {.leaf = DatumGetObjectId(ces_config_value(request, "leaf")),
						.after = after ? DatumGetByteaP(after) : NULL,
						.rows = DatumGetInt64(ces_config_value(request, "rows_done")),
						.start_lsn = DatumGetLSN(ces_config_value(request, "start_lsn"))};

	job->id = *DatumGetUUIDP(ces_config_value(request, "snapshot_id"));
	job->group = group;
	job->relid = DatumGetObjectId(ces_config_value(request, "relid"));
	job->requested_lsn = DatumGetLSN(ces_config_value(request, "requested_lsn"));
	job->requested_at = DatumGetTimestampTz(ces_config_value(request, "requested_at"));
	job->is_exact = DatumGetBool(ces_config_value(request, "exact"));
	job->is_awaited = DatumGetBool(ces_config_value(request, "is_awaited"));
	job->moved_at = GetCurrentTimestamp();
	if (ces_config_value(request, "row_filter"))
		load_filter(job, request);
	if (ces_config_value(request, "view"))
		load_halt(job, request);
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

	ces_sql("SELECT * FROM ces_internal.snapshot_jobs", 0, NULL, NULL);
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
		job->has_markers = DatumGetBool(ces_config_value(&request, "has_markers"));
		job->is_whole = DatumGetBool(ces_config_value(&request, "is_whole"));
		previous = MemoryContextSwitchTo(TopMemoryContext);
		current = lappend(current, job);
		MemoryContextSwitchTo(previous);
	}

	hash_seq_init(&leftovers, former);
	while ((entry = hash_seq_search(&leftovers)) != NULL)
		ces_job_free(entry->job);
	list_free(jobs);
	return current;
}

/* The job starts from the beginning, at this halt.  "files" are its table's. */
void
ces_job_join_halt(CesSnapshotJob *job, CesHalt *halt, const List *files)
{
	Assert(halt->stage == CES_HALT_APPROACHING);
	start_over(job);
	attach_halt(job, halt, files);
	job->moved_at = GetCurrentTimestamp();
	job->is_held_up = false;
}

/* Lets the group and vacuum go on, as far as this job is concerned.  It starts over later. */
void
ces_job_leave_halt(CesSnapshotJob *job)
{
	start_over(job);
	ces_job_fail(job);
	if (job->halt->stage == CES_HALT_RECORDED)
		job->is_leaving = job->has_news = true;
	else
		detach_halt(job);
}

/* The rows up to the cursor have been sent, as the records of this span. */
void
ces_job_advance(CesSnapshotJob *job, const CesCursor *cursor, CesSpan span)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	SentChunk *chunk = palloc0(sizeof(SentChunk));

	chunk->span = span;
	set_cursor(&chunk->end, cursor);
	set_cursor(&job->read, &chunk->end);
	job->chunks = lappend(job->chunks, chunk);
	MemoryContextSwitchTo(previous);
}

/* The destination turns out to have the rows up to the cursor, and no others. */
void
ces_job_resume(CesSnapshotJob *job, const CesCursor *cursor)
{
	start_over(job);
	set_cursor(&job->read, cursor);
	set_cursor(&job->acknowledged, cursor);
	job->has_news = true;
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
		   a->start_lsn == b->start_lsn &&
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

/* Takes the locks for recording jobs and halts.  Returns false if that would mean waiting. */
bool
ces_jobs_lock_records(void)
{
	return ConditionalLockRelationOid(ces_config_table("snapshot_cursor"), RowExclusiveLock) &&
		   ConditionalLockRelationOid(ces_config_table("snapshot_halt"), RowExclusiveLock) &&
		   ConditionalLockRelationOid(ces_config_table("snapshot_request"), AccessShareLock);
}

static Datum
make_oid_array(const List *oids)
{
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, oids)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, NULL);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* If the job has a halt, that must have been recorded. */
void
ces_job_record(CesSnapshotJob *job)
{
	const CesCursor *cursor = &job->acknowledged;
	bytea at_start;

	if (job->is_leaving)
		detach_halt(job);
	Assert(job->halt == NULL || job->halt->stage == CES_HALT_RECORDED);

	/* With a halt on record, the next worker cannot know that nothing has been sent. */
	SET_VARSIZE(&at_start, VARHDRSZ);
	ces_sql(
		"SELECT ces_internal.record_snapshot($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
		12,
		(Oid[]){UUIDOID, OIDOID, UUIDOID, OIDOID, BYTEAOID, INT8OID, BOOLOID, BOOLOID, LSNOID,
				LSNOID, INT8OID, OIDARRAYOID},
		(Datum[]){UUIDPGetDatum(&job->group->id), ObjectIdGetDatum(job->relid),
				  UUIDPGetDatum(&job->id), ObjectIdGetDatum(cursor->leaf),
				  PointerGetDatum(cursor->after ? cursor->after : &at_start),
				  Int64GetDatum(cursor->rows), BoolGetDatum(cursor->is_done),
				  BoolGetDatum(job->is_awaited && job->halt == NULL),
				  LSNGetDatum(cursor->start_lsn),
				  LSNGetDatum(job->halt ? job->halt->lsn : InvalidXLogRecPtr),
				  Int64GetDatum(job->definition), make_oid_array(job->files)});
	job->has_news = false;
}
