/*
 * halt.c
 *		Stops a group's changes at one moment, for its exact snapshots to be sent there.
 *
 *		APPROACHING --stop_group--> DRAINING --record--> RECORDED
 *
 * A halted group falls behind like a paused one, so its changes wait in the log and other groups
 * go on.  Nothing is sent before the halt is on disk together with the group's position, and the
 * group does not go on before it is on disk that no job needs the halt.  A worker that finds one
 * recorded can therefore take it up.
 *
 * A table that was added with an exact snapshot is "awaited" until its first halt: its rows will
 * show its changes, so those are not sent.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/spi.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "delivery/roster.h"
#include "snapshot/halt.h"

typedef struct AwaitedKey
{
	pg_uuid_t group_id;
	Oid relid;
} AwaitedKey;

typedef struct AwaitedRange
{
	XLogRecPtr from_lsn;  /* rows before this date from an earlier time in the group */
	XLogRecPtr until_lsn; /* invalid unless the snapshot has been given up */
} AwaitedRange;

typedef struct AwaitedTable
{
	AwaitedKey key;
	List *ranges;
} AwaitedTable;

static List *halts = NIL;

/* It goes with the configuration's memory. */
static HTAB *awaited_tables = NULL;

CesHalt *
ces_halt_of(const CesGroup *group)
{
	ListCell *cell;

	foreach(cell, halts)
		if (((CesHalt *) lfirst(cell))->group == group)
			return lfirst(cell);
	return NULL;
}

/* Whether the group passes over a row that was written at "lsn" and committed at "commit_lsn". */
static bool
is_passed_over(const CesGroup *group, Oid relid, XLogRecPtr lsn, XLogRecPtr commit_lsn)
{
	const AwaitedTable *table =
		hash_search(awaited_tables, &(AwaitedKey){group->id, relid}, HASH_FIND, NULL);
	ListCell *cell;

	foreach(cell, table ? table->ranges : NIL)
	{
		const AwaitedRange *range = lfirst(cell);

		if (lsn >= range->from_lsn &&
			(XLogRecPtrIsInvalid(range->until_lsn) || commit_lsn < range->until_lsn))
			return true;
	}
	return false;
}

bool
ces_table_is_awaited(const CesGroup *group, Oid relid)
{
	return is_passed_over(group, relid, PG_UINT64_MAX, PG_UINT64_MAX);
}

/* See CesChannel.screen. */
static bool
screen_row(CesChannel *channel, const CesTransaction *transaction, Oid relid, XLogRecPtr lsn)
{
	const CesGroup *group = ces_group_of_channel(channel);
	CesHalt *halt = ces_halt_of(group);

	/* No row shows a change after the halt.  The group must miss it, and come back for it. */
	if (ces_group_is_halted(group))
		return true;
	if (halt != NULL)
		ces_view_note_commit(halt->view, transaction->xid);
	return !is_passed_over(group, relid, lsn, transaction->commit_lsn);
}

/* Both workers call this right after ces_roster_reload(), in the same transaction. */
void
ces_awaited_tables_reload(CesDelivery *delivery)
{
	HASHCTL control = {.keysize = sizeof(AwaitedKey),
					   .entrysize = sizeof(AwaitedTable),
					   .hcxt = delivery->config_memory};
	ListCell *cell;

	awaited_tables =
		hash_create("ces awaited tables", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	foreach(cell, delivery->groups)
		ces_cell_group(cell)->channel.screen = ces_halt_of(lfirst(cell)) ? screen_row : NULL;

	ces_sql("SELECT * FROM ces_internal.awaited_ranges", 0, NULL, NULL);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		CesConfigScan row = {.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[i]};
		AwaitedKey key = {*DatumGetUUIDP(ces_config_value(&row, "group_id")),
						  DatumGetObjectId(ces_config_value(&row, "relid"))};
		CesGroup *group = ces_roster_find(delivery, &key.group_id);
		bool is_known;
		AwaitedTable *table = hash_search(awaited_tables, &key, HASH_ENTER, &is_known);
		MemoryContext previous = MemoryContextSwitchTo(delivery->config_memory);
		AwaitedRange *range = palloc(sizeof(AwaitedRange));

		table->ranges = lappend(is_known ? table->ranges : NIL, range);
		MemoryContextSwitchTo(previous);
		range->from_lsn = DatumGetLSN(ces_config_value(&row, "from_lsn"));
		range->until_lsn = DatumGetLSN(ces_config_value(&row, "until_lsn"));
		if (group != NULL)
			group->channel.screen = screen_row;
	}
}

static CesHalt *
create_halt(CesGroup *group, CesHaltStage stage, CesView *view)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesHalt *halt = palloc(sizeof(CesHalt));

	Assert(ces_halt_of(group) == NULL);
	*halt = (CesHalt){.group = group, .stage = stage, .view = view, .time = GetCurrentTimestamp()};
	halts = lappend(halts, halt);
	MemoryContextSwitchTo(previous);
	return halt;
}

/* The group is flowing, and the caller is in a transaction of the worker's own. */
CesHalt *
ces_halt_begin(CesGroup *group)
{
	CesHalt *halt = create_halt(group, CES_HALT_APPROACHING, ces_view_begin());

	halt->lsn = ces_wal_end();
	XLogFlush(halt->lsn);
	group->channel.screen = screen_row;
	return halt;
}

/* Takes up the halt that an earlier worker has recorded.  "row" is of snapshot_jobs. */
CesHalt *
ces_halt_restore(CesGroup *group, CesConfigScan *row)
{
	CesHalt *halt = ces_halt_of(group);

	if (halt != NULL)
		return halt;
	halt = create_halt(group, CES_HALT_RECORDED,
					   ces_view_restore(DatumGetTransactionId(ces_config_value(row, "view_xmin")),
										DatumGetByteaP(ces_config_value(row, "view"))));
	halt->lsn = DatumGetLSN(ces_config_value(row, "halt_lsn"));
	halt->time = DatumGetTimestampTz(ces_config_value(row, "halted_at"));
	halt->max_record_bytes = DatumGetInt64(ces_config_value(row, "max_record_bytes"));
	ces_group_halt(group);
	return halt;
}

/*
 * Once this is so, call ces_halt_stop_group() before the reader moves again.  A halted group could
 * not send the repairs that hold its position, so those go first.
 */
bool
ces_halt_is_reached(const CesHalt *halt, const CesReader *reader)
{
	return halt->stage == CES_HALT_APPROACHING && ces_group_is_flowing(halt->group) &&
		   !ces_group_is_held(halt->group) && reader->position >= halt->lsn;
}

/* The caller is in a transaction of the worker's own. */
void
ces_halt_stop_group(CesHalt *halt, const CesReader *reader)
{
	Assert(ces_halt_is_reached(halt, reader));
	ces_view_finish(halt->view);
	halt->lsn = reader->position;
	halt->time = GetCurrentTimestamp();
	halt->stage = CES_HALT_DRAINING;
	ces_group_follow_reader(halt->group, halt->lsn);
	ces_group_halt(halt->group);
}

/* Whether the halt waits only to be recorded. */
bool
ces_halt_is_drained(const CesHalt *halt)
{
	return halt->stage == CES_HALT_DRAINING &&
		   ces_group_published(halt->group)->acknowledged.lsn >= halt->lsn;
}

/* Whether its jobs must leave it. */
bool
ces_halt_has_failed(const CesHalt *halt)
{
	if (halt->stage == CES_HALT_APPROACHING)
		return !ces_group_is_flowing(halt->group);
	if (halt->stage == CES_HALT_DRAINING)
		return ces_group_sent(halt->group).lsn < halt->lsn;
	return halt->view == NULL || halt->max_record_bytes != halt->group->channel.max_record_bytes;
}

/* The same transaction must record the group's position and the halt's jobs. */
void
ces_halt_record(CesHalt *halt)
{
	Assert(ces_halt_is_drained(halt));
	halt->max_record_bytes = halt->group->channel.max_record_bytes;
	ces_sql("SELECT ces_internal.record_halt($1, $2, $3, $4, $5, $6)", 6,
			(Oid[]){UUIDOID, LSNOID, TIMESTAMPTZOID, INT8OID, XIDOID, BYTEAOID},
			(Datum[]){UUIDPGetDatum(&halt->group->id), LSNGetDatum(halt->lsn),
					  TimestampTzGetDatum(halt->time), Int64GetDatum(halt->max_record_bytes),
					  TransactionIdGetDatum(halt->view->xmin),
					  PointerGetDatum(halt->view->serialized)});
	halt->stage = CES_HALT_RECORDED;
}

static void
end_halt(CesHalt *halt)
{
	/* Both workers must learn that its tables are no longer awaited, before they read on. */
	if (halt->stage == CES_HALT_RECORDED)
	{
		XLogFlush(ces_wal_end());
		ces_status_announce_configuration();
	}
	ces_group_end_halt(halt->group);
	if (halt->view != NULL)
		ces_view_free(halt->view);
	pfree(halt);
}

/* Lets the groups go on whose halts have no jobs.  What has been recorded must have committed. */
void
ces_halts_end_unused(void)
{
	TransactionId xmin = InvalidTransactionId;
	ListCell *cell;

	foreach(cell, halts)
	{
		CesHalt *halt = lfirst(cell);

		if (halt->job_count == 0)
		{
			halts = foreach_delete_current(halts, cell);
			end_halt(halt);
		}
		else if (halt->view != NULL)
			xmin = ces_older_xid(xmin, halt->view->xmin);
	}
	ces_views_hold(xmin);
}
