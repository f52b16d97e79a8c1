/*
 * emptying.c
 *		Deletes a table's rows ahead of a TRUNCATE, for the groups that can only be told of rows.
 *
 * The log then has each row, as after a DELETE, but no trigger, rule or policy takes part.  No hook
 * lies between TRUNCATE's locks and its work, so we find and lock its tables as ExecuteTruncate()
 * is about to.  Where we cannot go on, we leave the rows alone: either the statement fails by
 * itself, or stream/truncation.sql refuses it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "ddl/emptying.h"
#include "ddl/rows.h"

static bool
may_truncate(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE ||
			kind == RELKIND_FOREIGN_TABLE) &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_TRUNCATE) == ACLCHECK_OK;
}

/* Returns the tables that the statement will truncate, or NIL if it is going to fail. */
static List *
lock_tables(const TruncateStmt *command)
{
	List *tables = NIL;
	List *referencing;
	ListCell *cell;

	foreach(cell, command->relations)
	{
		const RangeVar *name = lfirst(cell);
		Oid relid = RangeVarGetRelid(name, NoLock, true);

		if (!may_truncate(relid))
			return NIL;
		LockRelationOid(relid, AccessExclusiveLock);

		/* The name may have passed to another table while we waited. */
		if (RangeVarGetRelid(name, NoLock, true) != relid)
			return NIL;
		tables =
			list_concat_unique_oid(tables,
								   name->inh ? find_all_inheritors(relid, AccessExclusiveLock, NULL)
											 : list_make1_oid(relid));
	}

	while ((referencing = heap_truncate_find_FKs(tables)) != NIL)
	{
		foreach(cell, referencing)
		{
			if (command->behavior != DROP_CASCADE || !may_truncate(lfirst_oid(cell)))
				return NIL;
			LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
		}
		tables = list_concat(tables, referencing);
	}
	return tables;
}

/* A BEFORE TRUNCATE trigger must find the rows in place, and may write more. */
static bool
has_early_trigger(List *tables)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, tables)
	{
		Relation table = try_table_open(lfirst_oid(cell), NoLock);

		if (table == NULL)
			continue;
		found |= table->trigdesc != NULL && table->trigdesc->trig_truncate_before_statement;
		table_close(table, NoLock);
	}
	return found;
}

/* Returns those of the tables whose rows some group needs to see deleted. */
static List *
choose_tables(List *tables)
{
	MemoryContext memory = CurrentMemoryContext;
	ArrayBuildState *array = initArrayResult(OIDOID, memory, false);
	List *chosen = NIL;
	CesElevation elevation;
	ListCell *cell;

	foreach(cell, tables)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, memory);

	PushActiveSnapshot(GetLatestSnapshot());
	ces_elevate(&elevation);
	SPI_connect();
	if (SPI_execute_with_args("SELECT DISTINCT leaf FROM ces_internal.needed_deletes($1)", 1,
							  (Oid[]){OIDARRAYOID}, (Datum[]){makeArrayResult(array, memory)}, NULL,
							  true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not find the tables to empty");
	MemoryContextSwitchTo(memory);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		bool isnull;
		Datum leaf = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1, &isnull);

		chosen = lappend_oid(chosen, DatumGetObjectId(leaf));
	}
	SPI_finish();
	ces_end_elevation(&elevation);
	PopActiveSnapshot();
	return chosen;
}

static bool
delete_row(TupleTableSlot *row, void *table)
{
	simple_table_tuple_delete(table, &row->tts_tid, InvalidSnapshot);
	return false;
}

static void
delete_rows(Oid relid)
{
	Relation table = table_open(relid, NoLock);

	CheckTableNotInUse(table, "TRUNCATE");
	ces_find_stored_row(relid, delete_row, table);
	table_close(table, NoLock);
}

static bool
has_tracked(List *tables)
{
	ListCell *cell;

	foreach(cell, tables)
		if (ces_is_tracked(lfirst_oid(cell)))
			return true;
	return false;
}

/* Call this before any guarded statement runs. */
void
ces_empty_before_truncation(CesStatement *statement, Node *tree)
{
	CesMismatch mismatch;
	List *tables;
	ListCell *cell;

	if (!IsA(tree, TruncateStmt) || XactReadOnly || IsInParallelMode())
		return;
	tables = lock_tables((TruncateStmt *) tree);
	if (!has_tracked(tables) || has_early_trigger(tables) || ces_find_version_mismatch(&mismatch))
		return;

	CommandCounterIncrement();
	foreach(cell, choose_tables(tables))
	{
		delete_rows(lfirst_oid(cell));
		ces_statement_remember(statement, &statement->emptied, lfirst_oid(cell));
	}
	CommandCounterIncrement();
}
