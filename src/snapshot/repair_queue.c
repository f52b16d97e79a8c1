/*
 * repair_queue.c
 *		The rows that must be sent again, because an event of theirs may have lacked a value.
 *
 * The queue is in this worker's memory alone.  So we hold each group's position before the first
 * event whose repair has not arrived, and whoever takes the group over reads that event again.  The
 * event may then be whole, as when a lock was in the way, but consumers drop it as a repeat.  So a
 * whole event is repaired too, unless it comes after all that can have gone out with a value
 * absent.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "compat.h"
#include "utils/datum.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "decode/table.h"
#include "delivery/health.h"
#include "delivery/roster.h"
#include "snapshot/repair_queue.h"

/* For all batches together.  That is about 150,000 integer keys. */
#define MAX_QUEUED_BYTES (16 * 1024 * 1024)
#define OVERHEAD_PER_REPAIR 96

static List *batches = NIL; /* oldest first, in TopMemoryContext */
static Size queued_bytes = 0;

List *
ces_repair_queue(void)
{
	return batches;
}

static uint32
hash_in(uint32 hash, const char *name)
{
	return hash_combine(hash, hash_bytes((const unsigned char *) name, strlen(name)));
}

/* Sums up the names and types that the table's events have, in the log's moment or the present. */
uint32
ces_repair_definition(Oid relid, Relation leaf)
{
	const CesTable *table = ces_table_describe(relid, leaf);
	uint32 hash = hash_in(hash_in(0, table->schema), table->name);

	for (int i = 0; i < table->column_count; i++)
		hash = hash_in(hash_in(hash, table->columns[i].name), table->columns[i].type_name);
	return hash;
}

static uint32
hash_key(const void *key, Size size)
{
	const bytea *saved = *(bytea *const *) key;

	return hash_bytes((const unsigned char *) saved, VARSIZE(saved));
}

static int
compare_keys(const void *a, const void *b, Size size)
{
	return !datumIsEqual(PointerGetDatum(*(bytea *const *) a), PointerGetDatum(*(bytea *const *) b),
						 false, -1);
}

static CesRepairBatch *
create_batch(const CesGroup *group, Oid relid, Relation leaf, const CesKeyLayout *layout,
			 CesPosition event)
{
	uint32 definition = ces_repair_definition(relid, leaf);
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesRepairBatch *batch = palloc(sizeof(CesRepairBatch));
	HASHCTL keys = {.keysize = sizeof(bytea *),
					.entrysize = sizeof(CesRepair),
					.hash = hash_key,
					.match = compare_keys,
					.hcxt = AllocSetContextCreate(TopMemoryContext, "ces repairs",
												  ALLOCSET_START_SMALL_SIZES)};

	*batch = (CesRepairBatch){.group_id = group->id,
							  .relid = relid,
							  .leaf = RelationGetRelid(leaf),
							  .layout = *layout,
							  .definition = definition,
							  .created_at = GetCurrentTimestamp(),
							  .first_event = event,
							  .memory = keys.hcxt};
	batch->keys = hash_create("ces repair keys", 16, &keys,
							  HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	batches = lappend(batches, batch);
	MemoryContextSwitchTo(previous);
	return batch;
}

static bool
is_for(const CesRepairBatch *batch, const CesGroup *group)
{
	return memcmp(&batch->group_id, &group->id, UUID_LEN) == 0;
}

static CesRepairBatch *
find_open_batch(const CesGroup *group, Oid relid, Relation leaf, const CesKeyLayout *layout)
{
	for (int i = list_length(batches) - 1; i >= 0; i--)
	{
		CesRepairBatch *batch = list_nth(batches, i);

		if (batch->leaf == RelationGetRelid(leaf) && batch->relid == relid && !batch->is_begun &&
			!batch->is_done && is_for(batch, group) &&
			memcmp(&batch->layout, layout, sizeof(CesKeyLayout)) == 0)
			return batch;
	}
	return NULL;
}

/* A snapshot of the whole table takes the place of the batch's repairs. */
void
ces_repair_give_up_keys(CesRepairBatch *batch)
{
	MemoryContextReset(batch->memory);
	queued_bytes -= batch->size;
	batch->size = 0;
	batch->keys = NULL;
	batch->repairs = NIL;
	batch->needs_snapshot = true;
	batch->is_begun = false;
}

static void
add_repair(CesRepairBatch *batch, CesRepair repair)
{
	Size size = VARSIZE(repair.key) + OVERHEAD_PER_REPAIR;
	MemoryContext previous;
	CesRepair *entry;

	if (hash_search(batch->keys, &repair.key, HASH_FIND, NULL) != NULL)
		return;
	if (queued_bytes + size > MAX_QUEUED_BYTES)
	{
		ces_repair_give_up_keys(batch);
		return;
	}

	previous = MemoryContextSwitchTo(batch->memory);
	repair.key = memcpy(palloc(VARSIZE(repair.key)), repair.key, VARSIZE(repair.key));
	entry = hash_search(batch->keys, &repair.key, HASH_ENTER, NULL);
	*entry = repair;
	batch->repairs = lappend(batch->repairs, entry);
	batch->size += size;
	queued_bytes += size;
	MemoryContextSwitchTo(previous);
}

static void
hold_position(CesGroup *group, CesPosition event)
{
	ces_group_hold(group, (CesPosition){event.lsn, event.sequence - 1});
}

/* This is the outlet's note_unlogged().  The event has not been sent yet. */
void
ces_repair_queue_note(CesChannel *channel, const CesTransaction *transaction, const CesRow *row,
					  Oid relid, bool is_whole)
{
	CesGroup *group = ces_group_of_channel(channel);
	CesPosition event = {transaction->commit_lsn, channel->sequence};
	CesRepair repair = {.row = {transaction->commit_lsn, channel->rows},
						.sequence = channel->sequence};
	CesKeyLayout layout;
	CesRepairBatch *batch;

	if (!is_whole)
		ces_group_status_note_absence(group->status, event);
	else if (!ces_group_status_may_have_absence(group->status, event))
		return;

	ces_repair_key_layout(&layout, row->leaf);
	if ((batch = find_open_batch(group, relid, row->leaf, &layout)) == NULL)
		batch = create_batch(group, relid, row->leaf, &layout, event);
	if (ces_position_precedes(event, batch->first_event))
		batch->first_event = event;
	hold_position(group, event);

	if (batch->needs_snapshot)
		return;
	if ((repair.key = ces_repair_key_save(&layout, row)) == NULL)
		ces_repair_give_up_keys(batch);
	else
		add_repair(batch, repair);
}

/* Takes in what has become of the batch's records. */
static void
follow_records(CesRepairBatch *batch, CesGroup *group)
{
	const CesGroupHealth *health = ces_group_health(group);
	CesFate fate = ces_group_fate(group, batch->span);

	if (fate == CES_DELIVERED && batch->sent_count == list_length(batch->repairs))
	{
		batch->is_done = true;
		ces_health_note_snapshot_unstuck(group);
	}
	else if (health->condition == CES_STOPPED && health->failed_in_snapshot &&
			 health->failed_relid == batch->relid)
	{
		/* The destination refuses a row.  A person can cancel a snapshot, but not a repair. */
		ces_repair_give_up_keys(batch);
	}
	else if (fate == CES_LOST)
	{
		batch->sent_count = 0;
		batch->span = ces_group_begin_span(group);
	}
}

/*
 * Drops the batches that are done, and lets their groups' positions go on.  Call it between the
 * reader's turns, and after each chance for a group to leave this worker.
 */
void
ces_repair_queue_settle(CesDelivery *delivery)
{
	ListCell *cell;

	if (likely(batches == NIL))
		return;

	foreach(cell, delivery->groups)
		ces_group_release(ces_cell_group(cell));
	foreach(cell, batches)
	{
		CesRepairBatch *batch = lfirst(cell);
		CesGroup *group = ces_roster_find(delivery, &batch->group_id);
		bool is_ours = group != NULL && ces_group_is_ours(group);

		if (is_ours && batch->is_begun)
			follow_records(batch, group);
		if (is_ours && !batch->is_done)
		{
			hold_position(group, batch->first_event);
			continue;
		}
		queued_bytes -= batch->size;
		MemoryContextDelete(batch->memory);
		pfree(batch);
		batches = foreach_delete_current(batches, cell);
	}
}
