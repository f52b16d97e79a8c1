/*
 * own_tables.c
 *		Keeps other programs from writing or altering the tables that ces relies on.
 *
 * Test suites empty every table that they can find, as a superuser and with triggers turned off,
 * so neither privileges nor triggers would stop them.  We let such a statement succeed and leave
 * our tables out of it, with a warning.  Any other write to the configuration is refused.
 *
 * Change tables and ces.gap are records, which nothing of ces depends on row by row.  Whoever has
 * been granted the privilege may redact them, or delete the rows that a condition picks.
 * pg_write_all_data is not enough: it is given for the application's data, not for its history.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "commands/extension.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "cdc/access.h"
#include "compat.h"
#include "ddl/own_tables.h"

static bool allow_direct_writes = false;

static ExecutorStart_hook_type previous_start_hook;

/* ces_elevate() turns the setting on for the routines and the DDL guards. */
static bool
may_write_directly(void)
{
	return allow_direct_writes || IsBinaryUpgrade ||
		   (creating_extension && CurrentExtensionObject == get_extension_oid("ces", true)) ||
		   (MyBgworkerEntry != NULL && strcmp(MyBgworkerEntry->bgw_library_name, "ces") == 0);
}

/* Every dump begins by turning this off, and little else does.  But anyone can. */
static bool
is_restoring(void)
{
	return !check_function_bodies && superuser();
}

static bool
is_in_schema(Oid relid, const char *schema)
{
	return OidIsValid(relid) && get_rel_namespace(relid) == get_namespace_oid(schema, true);
}

/* Whether the extension's script made this table or sequence. */
bool
ces_is_own_relation(Oid relid)
{
	Oid extension;

	if (!is_in_schema(relid, "ces") && !is_in_schema(relid, "cdc"))
		return false;
	extension = getExtensionOfObject(RelationRelationId, relid);
	return OidIsValid(extension) && extension == get_extension_oid("ces", true);
}

/* Whether readers see this table as it was when each change was written. */
bool
ces_is_history_table(Oid relid)
{
	Relation table = ces_is_own_relation(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	bool result = table != NULL && RelationIsUsedAsCatalogTable(table);

	if (table != NULL)
		relation_close(table, AccessShareLock);
	return result;
}

static bool
is_change_table(Oid relid)
{
	CesConfigScan scan;
	bool found = false;

	if (!is_in_schema(relid, "cdc"))
		return false;
	ces_config_begin(&scan, "capture_instance");
	while (!found && ces_config_next(&scan))
		found = DatumGetObjectId(ces_config_value(&scan, "change_table")) == relid;
	ces_config_end(&scan);
	return found;
}

static bool
is_ours(Oid relid)
{
	return ces_is_own_relation(relid) || is_change_table(relid);
}

static char *
name_of(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* Whether a statement that would empty or reset the relation must leave it out.  Warns if so. */
static bool
spare(Oid relid)
{
	if (!is_ours(relid))
		return false;
	ereport(WARNING, (errmsg("skipping \"%s\", which belongs to ces", name_of(relid)),
					  errhint("Leave schemas ces and cdc out when emptying a database.")));
	return true;
}

static void
require_grant(Oid relid, CmdType operation)
{
	AclMode right = operation == CMD_INSERT	  ? ACL_INSERT
					: operation == CMD_DELETE ? ACL_DELETE
					: operation == CMD_UPDATE ? ACL_UPDATE
											  : ACL_INSERT | ACL_UPDATE | ACL_DELETE;

	if (is_ours(relid) && ces_writes_without_grant(relid, GetUserId(), right))
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("cannot write to \"%s\" directly", name_of(relid)),
				 errdetail(
					 "pg_write_all_data does not reach the tables of ces or change tables.")));
}

static void
check_write(Oid relid, CmdType operation)
{
	require_grant(relid, operation);
	if (!is_in_schema(relid, "ces") || !ces_is_own_relation(relid) ||
		(operation == CMD_INSERT &&
		 (is_restoring() || relid == ces_config_table("watched_write"))) ||
		(operation == CMD_DELETE && relid == ces_config_table("gap")))
		return;
	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("cannot write to \"%s\" directly", name_of(relid)),
			 errdetail("Only the routines of ces, its workers and a restore write its tables."),
			 errhint("To repair a table by hand, set ces.allow_direct_writes to on.")));
}

static bool
deletes_every_row(const ModifyTableState *writer)
{
	const Plan *source = outerPlan(writer->ps.plan);

	return writer->operation == CMD_DELETE && IsA(source, SeqScan) && source->qual == NIL;
}

static TupleTableSlot *
do_nothing(PlanState *node)
{
	return NULL;
}

static void
guard_writer(PlanState *node)
{
	ModifyTableState *writer;

	if (!IsA(node, ModifyTableState))
		return;
	writer = (ModifyTableState *) node;
	for (int i = 0; i < writer->mt_nrels; i++)
	{
		Oid relid = RelationGetRelid(writer->resultRelInfo[i].ri_RelationDesc);

		if (deletes_every_row(writer) && spare(relid))
			ExecSetExecProcNode(node, do_nothing);
		else
			check_write(relid, writer->operation);
	}
}

/* Looks at a plan each time it runs, since it may have been prepared under other rights. */
static void
on_executor_start(QueryDesc *query, int flags)
{
	ListCell *cell;

	(previous_start_hook ? previous_start_hook : standard_ExecutorStart)(query, flags);
	if (!ces_plan_writes(query->plannedstmt) || (flags & EXEC_FLAG_EXPLAIN_ONLY) ||
		may_write_directly())
		return;

	guard_writer(query->planstate);
	foreach(cell, query->estate->es_auxmodifytables)
		guard_writer(lfirst(cell));
}

/* The statement itself locks the relation, or says that there is none. */
static Oid
look_up(const RangeVar *name)
{
	return name ? RangeVarGetRelid(name, NoLock, true) : InvalidOid;
}

static PlannedStmt *
truncate_others(PlannedStmt *planned)
{
	PlannedStmt *result = copyObject(planned);
	TruncateStmt *truncate = castNode(TruncateStmt, result->utilityStmt);
	ListCell *cell;

	foreach(cell, truncate->relations)
		if (spare(look_up(lfirst(cell))))
			truncate->relations = foreach_delete_current(truncate->relations, cell);
	return truncate->relations == NIL ? NULL : result;
}

static bool
names_option(const AlterTableCmd *command, const char *name)
{
	ListCell *cell;

	foreach(cell, castNode(List, command->def))
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			return true;
	return false;
}

/* Why ces could not do with the table as the command would leave it, or NULL. */
static const char *
harm_of(const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_SetUnLogged:
			return "It must survive a crash, and its changes must be in the log.";
		case AT_SetAccessMethod:
			return command->name && strcmp(command->name, "heap") == 0
					   ? NULL
					   : "It must keep the access method heap.";
		case AT_SetRelOptions:
		case AT_ResetRelOptions:
			return names_option(command, "user_catalog_table")
					   ? "Its option user_catalog_table decides what a reader that is behind sees."
					   : NULL;
		default:
			return NULL;
	}
}

static void
check_alter(const AlterTableStmt *alter)
{
	ListCell *cell;

	foreach(cell, alter->cmds)
	{
		const char *harm = harm_of(lfirst_node(AlterTableCmd, cell));

		if (harm != NULL && is_ours(look_up(alter->relation)))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("cannot alter \"%s\" in this way, because it belongs to ces",
								   name_of(look_up(alter->relation))),
							errdetail("%s", harm)));
	}
}

/* pg_repack skips these tables by itself, unless they are still as version 1.0 made them. */
static void
check_trigger(Oid relid)
{
	if (ces_is_history_table(relid))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot create a trigger on \"%s\"", name_of(relid)),
			 errdetail(
				 "Tools that rebuild a table through a trigger lose its old rows, which readers that are behind still need."),
			 errhint("Use VACUUM FULL on this table. Give pg_repack --exclude-extension=ces.")));
}

/* Returns what is left of a utility statement to run, which may be NULL; or refuses it. */
PlannedStmt *
ces_protect_own_tables(PlannedStmt *planned)
{
	Node *tree = planned->utilityStmt;

	/* No catalog can be read to end a transaction that has failed. */
	if (IsAbortedTransactionBlockState() || may_write_directly())
		return planned;

	if (IsA(tree, TruncateStmt))
		return truncate_others(planned);
	if (IsA(tree, AlterSeqStmt) && spare(look_up(((AlterSeqStmt *) tree)->sequence)))
		return NULL;

	if (IsA(tree, CopyStmt) && ((CopyStmt *) tree)->is_from)
		check_write(look_up(((CopyStmt *) tree)->relation), CMD_INSERT);
	else if (IsA(tree, AlterTableStmt))
		check_alter((AlterTableStmt *) tree);
	else if (IsA(tree, CreateTrigStmt))
		check_trigger(look_up(((CreateTrigStmt *) tree)->relation));
	return planned;
}

void
ces_own_tables_init(void)
{
	DefineCustomBoolVariable(CES_ALLOW_DIRECT_WRITES,
							 "Allows writing to the tables of ces by hand.", NULL,
							 &allow_direct_writes, false, PGC_SUSET, 0, NULL, NULL, NULL);

	previous_start_hook = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
}
