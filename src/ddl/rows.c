/*
 * rows.c
 *		Looks through the rows that a statement is about to affect.
 *
 * A query would not do: the transaction's snapshot may be old, and policies may hide rows.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl/rows.h"

static bool
scan_table(Relation table, CesRowTest test, void *argument)
{
	MemoryContext memory = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(memory, "ces row", ALLOCSET_DEFAULT_SIZES);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *row = table_slot_create(table, NULL);
	TableScanDesc scan = ces_table_beginscan(table, snapshot);
	bool found = false;

	while (!found && table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(scratch);
		found = test == NULL || test(row, argument);
		MemoryContextSwitchTo(memory);
		MemoryContextReset(scratch);
	}

	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	UnregisterSnapshot(snapshot);
	MemoryContextDelete(scratch);
	return found;
}

/* This is ces_find_row() for one table alone, which the caller has locked. */
bool
ces_find_stored_row(Oid relid, CesRowTest test, void *argument)
{
	Relation table;
	bool found;

	if (get_rel_relkind(relid) != RELKIND_RELATION)
		return false;
	table = table_open(relid, NoLock);
	found = !RELATION_IS_OTHER_TEMP(table) && scan_table(table, test, argument);
	table_close(table, NoLock);
	return found;
}

/*
 * Returns whether a row of the table, or of one below it, passes the test; with no test, whether
 * there is a row.  The locks stay, so a mode that keeps writers out keeps the answer true.
 */
bool
ces_find_row(Oid relid, LOCKMODE mode, CesRowTest test, void *argument)
{
	ListCell *cell;

	LockRelationOid(relid, mode);
	foreach(cell, find_all_inheritors(relid, mode, NULL))
		if (ces_find_stored_row(lfirst_oid(cell), test, argument))
			return true;
	return false;
}
