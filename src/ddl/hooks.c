/*
 * hooks.c
 *		Where ces hears of DDL.  Hooks, unlike event triggers, fire in every session and mode.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "tcop/utility.h"

#include "ddl/database.h"
#include "ddl/hooks.h"
#include "status/shared.h"

static ProcessUtility_hook_type previous_utility_hook;
static object_access_hook_type previous_access_hook;

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int sub_id, void *argument)
{
	if (previous_access_hook)
		previous_access_hook(access, catalog, object, sub_id, argument);

	if (access == OAT_DROP && catalog == DatabaseRelationId)
		ces_vacate_database(object);
	else if (access == OAT_DROP && catalog == ExtensionRelationId)
		ces_on_drop_extension(object);
}

static void
on_utility(PlannedStmt *planned, const char *query, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *destination, QueryCompletion *completion)
{
	ProcessUtility_hook_type next =
		previous_utility_hook ? previous_utility_hook : standard_ProcessUtility;
	Node *statement = planned->utilityStmt;
	bool commits_prepared =
		IsA(statement, TransactionStmt) &&
		castNode(TransactionStmt, statement)->kind == TRANS_STMT_COMMIT_PREPARED;

	ces_vacate_database_for(statement);
	next(planned, query, read_only_tree, context, parameters, environment, destination, completion);

	/* No transaction callback tells of this commit. */
	if (commits_prepared)
		ces_status_announce_commit(GetFlushRecPtr(NULL));
}

void
ces_hooks_init(void)
{
	previous_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	previous_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}
