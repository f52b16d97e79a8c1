/*
 * relations_sql.c
 *		Tells whether a table has rows, and which tables are below it.
 *
 * A query could not: the table may be half dropped, and the transaction's snapshot may be old.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"

PG_FUNCTION_INFO_V1(ces_sql_stores_rows);
PG_FUNCTION_INFO_V1(ces_sql_latest_family);

Datum
ces_sql_stores_rows(PG_FUNCTION_ARGS)
{
	Relation table;
	Snapshot snapshot;
	TupleTableSlot *slot;
	TableScanDesc scan;
	bool found;

	if (get_rel_relkind(PG_GETARG_OID(0)) != RELKIND_RELATION)
		PG_RETURN_BOOL(false);

	table = table_open(PG_GETARG_OID(0), AccessShareLock);
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	slot = table_slot_create(table, NULL);
	scan = ces_table_beginscan(table, snapshot);
	found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(table, AccessShareLock);
	PG_RETURN_BOOL(found);
}

Datum
ces_sql_latest_family(PG_FUNCTION_ARGS)
{
	ArrayBuildState *family = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, find_all_inheritors(PG_GETARG_OID(0), NoLock, NULL))
		accumArrayResult(family, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, NULL);
	return makeArrayResult(family, CurrentMemoryContext);
}
