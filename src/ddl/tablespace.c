/*
 * tablespace.c
 *		Refuses a move to another tablespace that a reader who is behind could not follow.
 *
 * The log names a file by its tablespace, and a move leaves no record of where the file went.
 * That is no matter for most tables, which a reader looks up in the catalogs as they were.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_class.h"
#include "commands/dbcommands.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/history_loss.h"
#include "ddl/own_tables.h"
#include "ddl/tablespace.h"
#include "decode/heap_record.h"
#include "decode/reader.h"
#include "decode/slot.h"

#define CONFIRM_POLLS 30
#define CONFIRM_POLL_MS 100

#define CATCH_UP_HINT "Resume what is paused or stopped, and try again once it has caught up."

/* The caches do not show the current command's changes yet. */
static bool
is_changing_tablespace(Oid relid)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;
	bool result;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, SnapshotSelf, 1, &key);
	row = systable_getnext(scan);
	result = row && ((Form_pg_class) GETSTRUCT(row))->reltablespace != get_rel_tablespace(relid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return result;
}

/*
 * Whether a transaction from "xid" on has written or deleted a row of the table, which is locked.
 */
static bool
has_changed_since(Oid relid, TransactionId xid)
{
	Relation table = table_open(relid, NoLock);
	SysScanDesc scan = systable_beginscan(table, InvalidOid, false, SnapshotAny, 0, NULL);
	bool result = false;
	HeapTuple version;

	while (!result && (version = systable_getnext(scan)) != NULL)
	{
		HeapTupleHeader header = version->t_data;

		result = TransactionIdFollowsOrEquals(HeapTupleHeaderGetXmin(header), xid) ||
				 TransactionIdFollowsOrEquals(ces_history_deleter(header), xid);
	}
	systable_endscan(scan);
	table_close(table, NoLock);
	return result;
}

/*
 * Called when a relation's row in pg_class has been altered, and before a move copies its file.
 * To decode a transaction that wrote a history table, a reader must find those rows by their file.
 */
void
ces_check_table_move(Oid relid)
{
	ListCell *cell;

	/* A system catalog may be halfway through a rewrite. */
	if (relid < FirstNormalObjectId || !ces_is_history_table(relid) ||
		!is_changing_tablespace(relid))
		return;

	foreach(cell, ces_plugin_slots(MyDatabaseId))
	{
		const ReplicationSlotPersistentData *slot = lfirst(cell);

		if (has_changed_since(relid, slot->catalog_xmin))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("cannot move \"ces.%s\" to another tablespace yet",
							get_rel_name(relid)),
					 errdetail("Replication slot \"%s\" may still need to read a change to it.",
							   NameStr(slot->name)),
					 errhint(CATCH_UP_HINT)));
	}
}

/*
 * Whether the record commits a transaction of the database's that a reader would look into.  It
 * passes over the workers' own, whose changes carry our origin; "own" collects those.
 */
static bool
is_commit_in(XLogReaderState *record, Oid database, List **own)
{
	uint8 kind = XLogRecGetInfo(record) & XLOG_XACT_OPMASK;
	int xid = (int) XLogRecGetXid(record);
	xl_xact_parsed_commit commit;
	bool is_own;

	if (XLogRecGetOrigin(record) == CES_OWN_ORIGIN)
		*own = list_append_unique_int(*own, xid);
	if (XLogRecGetRmid(record) != RM_XACT_ID ||
		(kind != XLOG_XACT_COMMIT && kind != XLOG_XACT_COMMIT_PREPARED))
		return false;

	is_own = list_member_int(*own, xid);
	*own = list_delete_int(*own, xid);
	ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
	return commit.dbId == database && !is_own;
}

/* Also true if the log from "lsn" on cannot be read to its end. */
static bool
has_committed_since(Oid database, XLogRecPtr lsn)
{
	ReadLocalXLogPageNoWaitPrivate state = {.end_of_wal = false};
	XLogReaderState *reader =
		XLogReaderAllocate(wal_segment_size, NULL,
						   XL_ROUTINE(.page_read = read_local_xlog_page_no_wait,
									  .segment_open = wal_segment_open,
									  .segment_close = wal_segment_close),
						   &state);
	List *own = NIL;
	char *problem;

	if (reader == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));

	XLogFlush(ces_wal_end());
	if (!XLogRecPtrIsInvalid(ces_find_next_record(reader, lsn, &problem)))
		while (XLogReadRecord(reader, &problem) != NULL && !is_commit_in(reader, database, &own))
			CHECK_FOR_INTERRUPTS();
	XLogReaderFree(reader);
	return !state.end_of_wal;
}

/* The name of a slot that has yet to confirm one of the database's commits, or NULL. */
static const char *
find_slot_behind(Oid database)
{
	ListCell *cell;

	foreach(cell, ces_plugin_slots(database))
	{
		const ReplicationSlotPersistentData *slot = lfirst(cell);

		if (has_committed_since(database, slot->confirmed_flush))
			return NameStr(slot->name);
	}
	return NULL;
}

/* Gives workers that have caught up the moment that they take to confirm it. */
void
ces_prepare_database_move(Oid database)
{
	for (int i = 0; i < CONFIRM_POLLS && find_slot_behind(database) != NULL; i++)
	{
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, CONFIRM_POLL_MS,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * The catalogs say "the database's tablespace", which is the new one even for a reader of the past.
 * So it could find no table that the backlog names.  The caller has locked the database, and has
 * stopped its workers.
 */
void
ces_check_database_move(Oid database)
{
	const char *slot;
	int sessions;
	int prepared;

	if (ces_plugin_slots(database) == NIL)
		return;

	/* The command would wait for them too, but they could commit after we had looked. */
	if (CountOtherDBBackends(database, &sessions, &prepared))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_IN_USE),
						errmsg("database \"%s\" is being accessed by other users",
							   get_database_name(database))));

	if ((slot = find_slot_behind(database)) != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot move database \"%s\" to another tablespace yet",
					get_database_name(database)),
			 errdetail("Replication slot \"%s\" has a backlog, which could not be read afterwards.",
					   slot),
			 errhint(CATCH_UP_HINT)));
}
