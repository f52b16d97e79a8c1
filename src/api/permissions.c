/*
 * permissions.c
 *		Refuses the reads of our tables that privileges alone would allow.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/namespace.h"
#include "compat.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "api/permissions.h"
#include "catalog/config.h"
#include "catalog/version.h"
#include "cdc/access.h"

static ExecutorCheckPerms_hook_type previous_hook;

/*
 * Row security keeps pg_read_all_data from the secrets and their key, unless the role bypasses it.
 * A replication role can copy every file anyway, and its subscribers must be able to copy every
 * table.
 */
static bool
would_see_secrets(Oid relid, Oid role)
{
	return has_bypassrls_privilege(role) && !has_rolreplication(role) &&
		   get_rel_namespace(relid) == get_namespace_oid("ces", true) &&
		   (relid == ces_config_table("credential_secret") ||
			relid == ces_config_table("credential_key"));
}

static bool
would_see_others_events(Oid relid, Oid role)
{
	CesElevation elevation;
	CesMismatch mismatch;
	Datum judge;
	bool result;

	if (get_rel_namespace(relid) != get_namespace_oid("ces", true) ||
		relid != ces_config_table("set_aside_record") || ces_find_version_mismatch(&mismatch))
		return false;

	ces_elevate(&elevation);
	judge = DirectFunctionCall1(regprocin, CStringGetDatum("ces_internal.has_forbidden_records"));
	result = DatumGetBool(OidFunctionCall1(DatumGetObjectId(judge), ObjectIdGetDatum(role)));
	ces_end_elevation(&elevation);
	return result;
}

/* Returns why the role may not read the relation, or NULL. */
static const char *
find_objection(Oid relid, Oid role)
{
	if (relid < FirstNormalObjectId || superuser_arg(role))
		return NULL;
	if (would_see_secrets(relid, role))
		return "Only a superuser may read the secrets and their key.";
	if (ces_change_table_grant_has_lapsed(relid, role))
		return "It was granted through the database's owner, who may no longer read its source.";
	if (ces_overflow_is_forbidden(relid, role))
		return "It has rows of a change table that you may not read.";
	if (would_see_others_events(relid, role))
		return "It has events of a table that you may not read.";
	return NULL;
}

static bool
check_permissions(CES_PERMISSION_HOOK_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, permissions)
	{
		const CesPermission *wanted = lfirst(cell);
		Oid role = OidIsValid(wanted->checkAsUser) ? wanted->checkAsUser : GetUserId();
		const char *objection =
			wanted->requiredPerms & ACL_SELECT ? find_objection(wanted->relid, role) : NULL;

		if (objection != NULL && reports)
			ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
							errmsg("permission denied for table %s", get_rel_name(wanted->relid)),
							errdetail("%s", objection)));
		if (objection != NULL)
			return false;
	}
	return previous_hook == NULL || previous_hook(CES_PERMISSION_HOOK_ARGUMENTS);
}

void
ces_permissions_init(void)
{
	previous_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = check_permissions;
}
