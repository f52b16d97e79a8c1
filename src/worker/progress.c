/*
 * progress.c
 *		Decides when a worker records its position, and how far the slot may advance.
 *
 * The slot never passes what ces.progress says on every server that could take over.  So a slot
 * that is found ahead of it was made anew by someone else, and the changes between are a gap.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "decode/deferred.h"
#include "decode/relations.h"
#include "decode/slot.h"
#include "worker/failure.h"
#include "worker/own_transaction.h"
#include "worker/progress.h"

#define INTERVAL_MS 1000

/* Each record empties the caches, so it is made rarer by the time they take to fill again. */
#define INTERVAL_PER_TABLE_MS 5

void
ces_progress_init(CesProgress *progress, CesWorker *worker)
{
	*progress = (CesProgress){.worker = worker,
							  .recorded_lsn = worker->start_lsn,
							  .unconfirmed_lsn = worker->start_lsn,
							  .unconfirmed_end_lsn = ces_wal_end()};
}

/* A list of CesMark.  The caller is in a transaction of the worker's own. */
List *
ces_progress_load_marks(const CesWorker *worker)
{
	CesConfigScan scan;
	List *marks = NIL;

	ces_config_begin(&scan, "progress");
	while (ces_config_next(&scan))
	{
		CesMark *mark;

		if (memcmp(DatumGetUUIDP(ces_config_value(&scan, "run_id")), &worker->run_id, UUID_LEN) !=
			0)
			continue;
		mark = palloc(sizeof(CesMark));
		mark->id = *DatumGetUUIDP(ces_config_value(&scan, "id"));
		mark->position.lsn = DatumGetLSN(ces_config_value(&scan, "lsn"));
		mark->position.sequence = DatumGetInt64(ces_config_value(&scan, "sequence"));
		marks = lappend(marks, mark);
	}
	ces_config_end(&scan);
	return marks;
}

bool
ces_progress_is_time(const CesProgress *progress)
{
	return GetCurrentTimestamp() >= progress->next_time;
}

/*
 * Whether to record "done_lsn" just so that the slot can follow.  Recording writes WAL, which we
 * then read; we go on until the slot has let go of everyone else's, and then leave an idle server
 * idle.
 */
bool
ces_progress_is_due(const CesProgress *progress, const CesReader *reader, XLogRecPtr done_lsn)
{
	if (!ces_progress_is_time(progress))
		return false;
	if (progress->worker->is_past_failure)
		return true;
	if (done_lsn <= progress->recorded_lsn)
		return false;
	if (progress->recorded_lsn < reader->activity_lsn ||
		done_lsn - progress->recorded_lsn >= (uint64) wal_segment_size)
		return true;
	return MyReplicationSlot->data.restart_lsn < reader->activity_lsn &&
		   done_lsn > progress->record_end_lsn;
}

/* Begins a transaction to record in, unless that would mean waiting for a lock. */
bool
ces_progress_begin(CesProgress *progress)
{
	Oid table;

	progress->next_time =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
									INTERVAL_MS + INTERVAL_PER_TABLE_MS * ces_relations_count());

	ces_worker_begin_transaction();
	table = ces_config_table("progress");
	if (OidIsValid(table) && ConditionalLockRelationOid(table, RowExclusiveLock))
		return true;
	ces_worker_commit_transaction();
	return false;
}

static void
store_marks(const pg_uuid_t *run_id, const List *marks)
{
	ArrayBuildState *ids = initArrayResult(UUIDOID, CurrentMemoryContext, false);
	ArrayBuildState *lsns = initArrayResult(LSNOID, CurrentMemoryContext, false);
	ArrayBuildState *sequences = initArrayResult(INT8OID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, marks)
	{
		CesMark *mark = lfirst(cell);

		accumArrayResult(ids, UUIDPGetDatum(&mark->id), false, UUIDOID, NULL);
		accumArrayResult(lsns, LSNGetDatum(mark->position.lsn), false, LSNOID, NULL);
		accumArrayResult(sequences, Int64GetDatum(mark->position.sequence), false, INT8OID, NULL);
	}

	ces_sql("MERGE INTO ces.progress AS p USING unnest($2, $3, $4) AS m(id, lsn, sequence)"
			" ON p.id = m.id"
			" WHEN MATCHED THEN UPDATE SET run_id = $1, lsn = m.lsn, sequence = m.sequence"
			" WHEN NOT MATCHED THEN INSERT VALUES (m.id, $1, m.lsn, m.sequence)",
			4, (Oid[]){UUIDOID, UUIDARRAYOID, PG_LSNARRAYOID, INT8ARRAYOID},
			(Datum[]){PointerGetDatum(run_id), makeArrayResult(ids, CurrentMemoryContext),
					  makeArrayResult(lsns, CurrentMemoryContext),
					  makeArrayResult(sequences, CurrentMemoryContext)});
}

/* Records that all before "done_lsn" is done, and any further marks; and commits. */
void
ces_progress_commit(CesProgress *progress, XLogRecPtr done_lsn, List *marks)
{
	CesMark whole = {progress->worker->run_id, {Max(done_lsn, progress->recorded_lsn), 0}};

	ces_run_deferred_sql();
	store_marks(&progress->worker->run_id, lappend(list_copy(marks), &whole));
	ces_worker_commit_transaction();

	progress->recorded_lsn = whole.position.lsn;
	progress->record_end_lsn = XactLastCommitEnd;
	ces_failure_note_progress_recorded(progress->worker);
	ces_progress_confirm(progress);
}

/* Advances the slot if the standbys have a record by now.  Call it on each turn of the loop. */
void
ces_progress_confirm(CesProgress *progress)
{
	ces_slot_allow_synchronization();
	while (MyReplicationSlot->data.confirmed_flush < progress->recorded_lsn)
	{
		if (progress->unconfirmed_lsn <= MyReplicationSlot->data.confirmed_flush)
		{
			progress->unconfirmed_lsn = progress->recorded_lsn;
			progress->unconfirmed_end_lsn = progress->record_end_lsn;
		}
		if (!ces_standbys_have(progress->unconfirmed_end_lsn))
			return;
		Assert(progress->unconfirmed_lsn <= progress->recorded_lsn);
		ces_slot_confirm(progress->unconfirmed_lsn);
	}
}
