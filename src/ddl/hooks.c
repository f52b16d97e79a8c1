/*
 * hooks.c
 *		Where ces hears of DDL.  Hooks, unlike event triggers, fire in every session and mode.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/guc.h"

#include "catalog/aggregates.h"
#include "catalog/begin_barrier.h"
#include "catalog/config.h"
#include "ddl/database.h"
#include "ddl/dump.h"
#include "ddl/emptying.h"
#include "ddl/hooks.h"
#include "ddl/names.h"
#include "ddl/hypertable.h"
#include "ddl/other_slots.h"
#include "ddl/own_tables.h"
#include "ddl/patterns.h"
#include "ddl/pins.h"
#include "ddl/restore.h"
#include "ddl/subscription.h"
#include "ddl/tablespace.h"
#include "ddl/targets.h"
#include "ddl/types.h"
#include "shmem/shared.h"

typedef struct UtilityCall
{
	PlannedStmt *planned;
	const char *query;
	bool read_only_tree;
	ProcessUtilityContext context;
	ParamListInfo parameters;
	QueryEnvironment *environment;
	DestReceiver *destination;
	QueryCompletion *completion;
} UtilityCall;

/* Only the guards in SQL read this setting. */
static bool allow_untracked_ddl = false;

static ProcessUtility_hook_type previous_utility_hook;
static object_access_hook_type previous_access_hook;

/* Collects what may bring a table under a stream group's pattern, or take it out. */
static void
watch_for_patterns(CesStatement *statement, ObjectAccessType access, Oid catalog, Oid object,
				   int sub_id)
{
	ListCell *cell;

	if (catalog == InheritsRelationId)
	{
		ces_statement_remember(statement, &statement->touched, object);
		ces_statement_remember(statement, &statement->reparented, object);
	}
	else if (catalog == NamespaceRelationId && access == OAT_POST_ALTER && ces_hold_patterns())
	{
		foreach(cell, ces_find_dependent_relations(catalog, object))
			ces_statement_remember(statement, &statement->touched, lfirst_oid(cell));
	}
	else if (catalog != RelationRelationId)
		return;
	else if (access == OAT_POST_CREATE || access == OAT_POST_ALTER)
		ces_statement_remember(statement, &statement->touched, object);
	else if (access == OAT_DROP && sub_id == 0 && ces_is_patternable(object))
		ces_statement_remember(statement, &statement->dropped, object);
	else if (access == OAT_TRUNCATE && ces_is_unused_joiner(object))
		statement->unused_count++;
}

/* We ignore internal drops, which are of what a command rebuilds, or of temporary objects. */
static void
watch_access(CesStatement *statement, ObjectAccessType access, Oid catalog, Oid object, int sub_id,
			 void *argument)
{
	watch_for_patterns(statement, access, catalog, object, sub_id);
	if ((access == OAT_DROP || access == OAT_POST_CREATE) && catalog == RelationRelationId &&
		sub_id > 0)
		ces_statement_remember(statement, &statement->reshaped, object);

	if (access == OAT_DROP &&
		!(((ObjectAccessDrop *) argument)->dropflags & PERFORM_DELETION_INTERNAL))
		ces_note_drop(statement, catalog, object, sub_id);
	else if (access == OAT_POST_ALTER && statement->renames && sub_id == 0)
		ces_note_lost_name(statement, catalog, object);
	else if (access == OAT_TRUNCATE)
		ces_statement_remember(statement, &statement->truncated, object);
	else if (access == OAT_POST_ALTER && catalog == InheritsRelationId &&
			 ces_is_tracked(((ObjectAccessPostAlter *) argument)->auxiliary_id))
		ces_statement_remember(statement, &statement->attached, object);
	else if (access == OAT_POST_ALTER && catalog == RelationRelationId && ces_is_tracked(object))
		statement->alters_tracked = true;
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_id, void *argument)
{
	if (previous_access_hook)
		previous_access_hook(access, catalog, object, sub_id, argument);

	if (access == OAT_FUNCTION_EXECUTE)
		ces_hypertable_note_call(object);
	else if (access == OAT_DROP && catalog == DatabaseRelationId)
		ces_vacate_database(object);
	else if (access == OAT_DROP && catalog == ExtensionRelationId)
		ces_on_drop_extension(object);
	else if (access == OAT_DROP && catalog == RelationRelationId && sub_id == 0)
		ces_check_other_slots(object);
	else if (access == OAT_POST_ALTER && catalog == RelationRelationId && sub_id == 0)
		ces_check_table_move(object);

	if (ces_current_statement && OidIsValid(ces_current_statement->extension))
		watch_access(ces_current_statement, access, catalog, object, sub_id, argument);
}

static void
run_utility(const UtilityCall *call)
{
	ProcessUtility_hook_type next =
		previous_utility_hook ? previous_utility_hook : standard_ProcessUtility;

	/*
	 * A subcommand fires no event trigger.  Ours must not: the trigger would run with our rights
	 * and search path, and one that copies DDL elsewhere would copy objects that only we can keep.
	 */
	ProcessUtilityContext context = ces_is_elevated() ? PROCESS_UTILITY_SUBCOMMAND : call->context;

	next(call->planned, call->query, call->read_only_tree, context, call->parameters,
		 call->environment, call->destination, call->completion);
}

static void
run_with_row_security(const UtilityCall *call)
{
	int level = NewGUCNestLevel();

	set_config_option("row_security", "on", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	run_utility(call);
	AtEOXact_GUC(true, level);
}

static void
run_guarded(CesStatement *statement, void *call)
{
	Node *tree = ((UtilityCall *) call)->planned->utilityStmt;

	ces_release_types(statement, tree);
	ces_note_targets(statement, tree);
	ces_empty_before_truncation(statement, tree);
	run_utility(call);
	ces_note_changed_types(statement, tree);
}

static bool
begins_transaction(const Node *statement)
{
	const TransactionStmt *command = (const TransactionStmt *) statement;

	return IsA(statement, TransactionStmt) && IsTransactionState() &&
		   (command->kind == TRANS_STMT_BEGIN || command->kind == TRANS_STMT_START);
}

static void
on_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	UtilityCall call = {planned,	query,		 read_only_tree, context,
						parameters, environment, destination,	 completion};
	Node *statement = planned->utilityStmt;
	NodeTag kind = nodeTag(statement);
	bool commits_prepared =
		IsA(statement, TransactionStmt) &&
		castNode(TransactionStmt, statement)->kind == TRANS_STMT_COMMIT_PREPARED;
	Oid restored_table;

	if (begins_transaction(statement))
		ces_begin_barrier_pass();

	call.planned = ces_protect_own_tables(planned);
	if (call.planned == NULL)
		return;
	if (IsBinaryUpgrade)
		call.planned = ces_aggregates_upgrade(call.planned);
	restored_table = ces_restore_begin(&call.planned);
	ces_vacate_database_for(statement);

	/* A subcommand counts as part of the statement that made it. */
	if (ces_may_change_tables(statement) &&
		(context != PROCESS_UTILITY_SUBCOMMAND || ces_current_statement == NULL) &&
		ces_has_guards())
		ces_guard_statement(query + Max(planned->stmt_location, 0),
							planned->stmt_len > 0 ? planned->stmt_len : PG_INT32_MAX, run_guarded,
							&call);
	else if (ces_dumps_readable_changes(statement))
		run_with_row_security(&call);
	else
		run_utility(&call);

	if (OidIsValid(restored_table))
		ces_restore_finish(restored_table);
	ces_check_subscriptions(kind);

	/* No transaction callback tells of this commit. */
	if (commits_prepared)
		ces_status_announce_commit(GetFlushRecPtr(NULL));
}

void
ces_hooks_init(void)
{
	DefineCustomBoolVariable(
		"ces.allow_untracked_ddl",
		"Allows DDL whose effects a stream group or a capture instance misses.",
		"Each such statement leaves a row in ces.gap.", &allow_untracked_ddl, false, PGC_SUSET, 0,
		NULL, NULL, NULL);
	ces_own_tables_init();
	ces_subscription_init();
	ces_hypertable_init();

	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	previous_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
