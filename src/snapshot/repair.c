/*
 * repair.c
 *		Sends rows again, as they are now, after events that lacked some of their values.
 *
 * To a consumer, a repair is a small snapshot.  Every change that it lacks follows it, so a copy
 * converges, and a row that has gone meanwhile needs none.  Whichever worker reads for a group also
 * repairs for it, between two transactions of the log.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "decode/lineage.h"
#include "delivery/outlet.h"
#include "delivery/roster.h"
#include "event/encoder.h"
#include "snapshot/halt.h"
#include "snapshot/moment.h"
#include "snapshot/repair.h"
#include "snapshot/repair_queue.h"
#include "snapshot/scan.h"

/* Live changes wait for at most about this long, and behind at most this much. */
#define TURN_MS 50
#define MAX_QUEUED_BYTES (8 * 1024 * 1024)

/* A turn costs a transaction.  While the reader has work, keys are gathered for this long first. */
#define GATHER_MS 200

#define RETRY_MS 100

typedef struct Repairer
{
	CesOutlet outlet;
	CesDelivery *delivery;
	CesSink *sink;
	TimestampTz turn_end;

	/* These are for the batch that is being sent. */
	CesGroup *group;
	CesChannel channel;
	bool was_refused;
} Repairer;

static Repairer repairer;

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *config)
{
	return memcmp(&config->id, &repairer.group->id, UUID_LEN) == 0 ? &repairer.channel : NULL;
}

static void *
find_topic(CesChannel *channel, const CesTable *table)
{
	return repairer.delivery->outlet.target(&repairer.group->channel, table);
}

static void
send_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	repairer.was_refused =
		repairer.was_refused || !ces_delivery_send(repairer.delivery, repairer.group, record);
}

void
ces_repairs_init(CesDelivery *delivery)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	repairer.outlet =
		(CesOutlet){.channel = find_channel, .target = find_topic, .send = send_record};
	repairer.delivery = delivery;
	repairer.sink = ces_encoder_create(&repairer.outlet);
	delivery->outlet.note_unlogged = ces_repair_queue_note;
	MemoryContextSwitchTo(previous);
}

static bool
has_room(const CesGroup *group)
{
	return ces_group_is_flowing(group) && ces_group_memory(group) <= MAX_QUEUED_BYTES;
}

static bool
is_due(const CesRepairBatch *batch, TimestampTz now)
{
	const CesReader *reader = repairer.delivery->reader;
	const CesGroup *group = ces_roster_find(repairer.delivery, &batch->group_id);

	if (group == NULL || batch->is_done || now < batch->retry_at ||
		reader->position < batch->not_before)
		return false;
	if (batch->needs_snapshot)
		return true;
	return batch->sent_count < list_length(batch->repairs) && has_room(group) &&
		   (!ces_reader_has_input(reader) ||
			TimestampDifferenceExceeds(batch->created_at, now, GATHER_MS));
}

bool
ces_repairs_are_due(void)
{
	ListCell *cell;

	foreach(cell, ces_repair_queue())
		if (is_due(lfirst(cell), GetCurrentTimestamp()))
			return true;
	return false;
}

/* The request outlasts a crash, so the position can go on.  Returns false if it must be retried. */
static bool
request_snapshot(CesRepairBatch *batch)
{
	bool isnull;

	ces_sql("SELECT ces_internal.repair_by_snapshot($1, $2, $3)", 3,
			(Oid[]){UUIDOID, OIDOID, LSNOID},
			(Datum[]){UUIDPGetDatum(&batch->group_id), ObjectIdGetDatum(batch->relid),
					  LSNGetDatum(batch->first_event.lsn)});
	batch->is_done =
		DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull));
	return batch->is_done;
}

static void
send_row(void *prepared, Relation leaf, HeapTuple tuple, XLogRecPtr lsn)
{
	int count = RelationGetNumberOfAttributes(leaf);
	CesImage image = {.values = palloc(count * sizeof(Datum)), .nulls = palloc(count)};
	CesRow row = {.operation = CES_INSERT, .leaf = leaf, .lsn = lsn, .new = &image};

	heap_deform_tuple(tuple, RelationGetDescr(leaf), image.values, image.nulls);
	repairer.sink->row(repairer.sink, prepared, &row);
}

/* Sends the batch's next rows, as one transaction of inserts. */
static void
send_rows(CesRepairBatch *batch, void *prepared, Relation leaf, Relation index, Snapshot view)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ces repair", ALLOCSET_DEFAULT_SIZES);
	CesGroup *group = repairer.group;
	CesGroupConfig stand_in = *group->config;
	const CesReader *reader = repairer.delivery->reader;
	CesTransaction transaction =
		ces_snapshot_transaction(reader, reader->position, GetCurrentTimestamp(), &stand_in.id);
	MemoryContext previous;
	int next = batch->sent_count;

	stand_in.id = *DatumGetUUIDP(OidFunctionCall0(F_GEN_RANDOM_UUID));
	ces_channel_init(&repairer.channel, &stand_in);
	repairer.channel.max_record_bytes = group->channel.max_record_bytes;
	repairer.was_refused = false;
	if (!batch->is_begun)
		batch->span = ces_group_begin_span(group);
	batch->is_begun = true;

	repairer.sink->begin(repairer.sink, &transaction);
	previous = MemoryContextSwitchTo(scratch);
	do
	{
		const CesRepair *repair = list_nth(batch->repairs, next++);
		HeapTuple tuple;

		ces_group_note_work(group, batch->relid, repair->row, repair->sequence);
		ces_work->in_row = true;
		if ((tuple = ces_repair_key_find(repair->key, leaf, index, view)) != NULL)
			send_row(prepared, leaf, tuple, transaction.commit_lsn);
		ces_work->in_row = false;
		MemoryContextReset(scratch);
		CHECK_FOR_INTERRUPTS();
	} while (next < list_length(batch->repairs) && !repairer.was_refused && has_room(group) &&
			 GetCurrentTimestamp() < repairer.turn_end);
	repairer.sink->commit(repairer.sink, &transaction);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);

	ces_group_end_span(group, &batch->span);
	if (!repairer.was_refused)
		batch->sent_count = next;
}

/* These return false if the batch must wait a while. */
static bool
read_by_index(CesRepairBatch *batch, void *prepared, Relation leaf, Oid index_id)
{
	Relation index = index_open(index_id, NoLock);
	Snapshot view = RegisterSnapshot(GetTransactionSnapshot());
	bool is_secure = ces_snapshot_secure(ces_wal_end());

	if (is_secure)
		send_rows(batch, prepared, leaf, index, view);
	UnregisterSnapshot(view);
	index_close(index, NoLock);
	return is_secure && !repairer.was_refused;
}

static bool
repair_leaf(CesRepairBatch *batch, Relation leaf)
{
	List *lineage = ces_lineage(leaf);
	void *prepared = list_member_oid(lineage, batch->relid)
						 ? repairer.sink->prepare(repairer.sink, leaf, lineage)
						 : NULL;
	uint32 definition;
	Oid index;

	/* The group may no longer have these rows, or be about to get them all from a snapshot. */
	if (prepared == NULL || ces_table_is_awaited(repairer.group, batch->relid))
	{
		batch->is_done = true;
		return true;
	}

	/* Consumers must get the DDL that is still in the log before a row that shows it. */
	definition = ces_repair_definition(batch->relid, leaf);
	if (definition != batch->definition)
	{
		batch->definition = definition;
		batch->not_before = ces_wal_end();
		XLogFlush(batch->not_before);
		return true;
	}

	if (!OidIsValid(index = ces_repair_key_index(&batch->layout, leaf)))
	{
		ces_repair_give_up_keys(batch);
		return true;
	}
	return ces_snapshot_lock(index) && ces_snapshot_lock_toast(leaf) &&
		   read_by_index(batch, prepared, leaf, index);
}

static bool
take_step(CesRepairBatch *batch)
{
	Relation leaf;
	bool has_moved;

	if (batch->needs_snapshot)
		return request_snapshot(batch);
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(batch->relid)) ||
		!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(batch->leaf)))
	{
		batch->is_done = true;
		return true;
	}
	if (!ces_snapshot_lock(batch->relid) || !ces_snapshot_lock(batch->leaf))
		return false;

	repairer.group = ces_roster_find(repairer.delivery, &batch->group_id);
	leaf = table_open(batch->leaf, NoLock);
	has_moved = repair_leaf(batch, leaf);
	table_close(leaf, NoLock);
	return has_moved;
}

/* Takes one turn.  The caller is in a transaction of the worker's own. */
void
ces_repairs_send(void)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	repairer.turn_end = TimestampTzPlusMilliseconds(now, TURN_MS);
	foreach(cell, ces_repair_queue())
	{
		CesRepairBatch *batch = lfirst(cell);

		if (is_due(batch, now) && !take_step(batch))
			batch->retry_at = TimestampTzPlusMilliseconds(now, RETRY_MS);
		if (GetCurrentTimestamp() >= repairer.turn_end)
			break;
	}
}
