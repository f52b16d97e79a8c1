/*
 * call.c
 *		Runs the body of a public routine with the extension's rights.
 *
 * SECURITY DEFINER would do that too, but would leave the body no way to know who called it, or
 * with what search path.  So a public routine is one of the entry points here, which notes both
 * and calls the function of the same name and arguments in schema ces_internal.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "compat.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/claims.h"
#include "catalog/config.h"
#include "catalog/credential.h"
#include "catalog/version.h"
#include "common/error_numbers.h"
#include "shmem/shared.h"

PG_FUNCTION_INFO_V1(ces_call_to_configure);
PG_FUNCTION_INFO_V1(ces_call_to_inspect);
PG_FUNCTION_INFO_V1(ces_call_by_anyone);
PG_FUNCTION_INFO_V1(ces_call_for);
PG_FUNCTION_INFO_V1(ces_caller);
PG_FUNCTION_INFO_V1(ces_caller_schemas);

typedef struct Caller
{
	Oid role;
	List *search_path;
} Caller;

static const Caller *current_caller = NULL;

static Oid
find_body(Oid routine)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(routine));
	Form_pg_proc form;
	Oid body;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", routine);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	body = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, NameGetDatum(&form->proname),
						   PointerGetDatum(&form->proargtypes),
						   ObjectIdGetDatum(get_namespace_oid("ces_internal", false)));
	if (!OidIsValid(body))
		elog(ERROR, "routine \"%s\" has no body", NameStr(form->proname));
	ReleaseSysCache(tuple);
	return body;
}

/* Our own call stack tells the user nothing, and the statement may hold a secret. */
static void
rethrow_plainly(MemoryContext memory)
{
	ErrorData *error;

	MemoryContextSwitchTo(memory);
	error = CopyErrorData();
	FlushErrorState();
	error->context = NULL;
	error->hide_stmt = true;
	error->domain = CES_SECRET_DOMAIN;
	ReThrowError(error);
}

static Datum
call_body(FunctionCallInfo fcinfo)
{
	const Caller *outer_caller = current_caller;
	Caller caller = {GetUserId(), fetch_search_path(false)};
	MemoryContext memory = CurrentMemoryContext;
	FmgrInfo *routine = fcinfo->flinfo;
	CesElevation elevation;
	volatile Datum result = 0;

	if (routine->fn_extra == NULL)
	{
		FmgrInfo *body = MemoryContextAlloc(routine->fn_mcxt, sizeof(FmgrInfo));

		ces_require_matching_version();
		fmgr_info_cxt(find_body(routine->fn_oid), body, routine->fn_mcxt);
		routine->fn_extra = body;
	}

	ces_elevate(&elevation);
	current_caller = &caller;
	fcinfo->flinfo = routine->fn_extra;
	PG_TRY();
	{
		result = FunctionCallInvoke(fcinfo);
	}
	PG_CATCH();
	{
		fcinfo->flinfo = routine;
		current_caller = outer_caller;
		rethrow_plainly(memory);
	}
	PG_END_TRY();
	fcinfo->flinfo = routine;
	current_caller = outer_caller;
	ces_end_elevation(&elevation);
	return result;
}

/* Returns SQL Server's number for a caller who may not call this routine. */
static int
denial_number(const char *routine)
{
	if (strcmp(routine, "sp_cdc_enable_db") == 0 || strcmp(routine, "sp_cdc_disable_db") == 0)
		return CES_ERROR_CDC_ENABLE_DENIED;
	return strncmp(routine, "sp_cdc_", strlen("sp_cdc_")) == 0 ? CES_ERROR_CDC_PERMISSION_DENIED
															   : CES_ERROR_PERMISSION_DENIED;
}

static void
require_database_owner(FunctionCallInfo fcinfo)
{
	if (!ces_owns_database(MyDatabaseId, GetUserId()))
		ereport_domain(ERROR, CES_SECRET_DOMAIN,
					   (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("permission denied to call %s",
							   get_func_name(fcinfo->flinfo->fn_oid)),
						ces_errnumber(denial_number(get_func_name(fcinfo->flinfo->fn_oid))),
						errhint("Only the owner of database \"%s\" may do this.",
								get_database_name(MyDatabaseId)),
						errhidestmt(true)));
}

static void
warn_if_stopped(void)
{
	CesElevation elevation;

	ces_elevate(&elevation);
	OidFunctionCall0(DatumGetObjectId(
		DirectFunctionCall1(regprocin, CStringGetDatum("ces_internal.warn_if_stopped"))));
	ces_end_elevation(&elevation);
}

/* Only the database's owner may call these routines, and only one transaction at a time. */
Datum
ces_call_to_configure(PG_FUNCTION_ARGS)
{
	char *name = psprintf("%s()", get_func_name(fcinfo->flinfo->fn_oid));
	Datum result;

	require_database_owner(fcinfo);
	ces_require_preload();
	PreventCommandDuringRecovery(name);
	PreventCommandIfReadOnly(name);
	ces_lock_configuration(ExclusiveLock);
	result = call_body(fcinfo);
	ces_claims_take();
	warn_if_stopped();
	return result;
}

/* Only the database's owner may call these routines. */
Datum
ces_call_to_inspect(PG_FUNCTION_ARGS)
{
	require_database_owner(fcinfo);
	return call_body(fcinfo);
}

/* Anyone may call these routines; the body checks whatever rights it needs. */
Datum
ces_call_by_anyone(PG_FUNCTION_ARGS)
{
	return call_body(fcinfo);
}

/* Calls a function of one argument as if that role, with that search path, had called a routine. */
Datum
ces_call_for(PG_FUNCTION_ARGS)
{
	const Caller *outer_caller = current_caller;
	Caller caller = {PG_GETARG_OID(0), NIL};
	ArrayIterator schemas = array_create_iterator(PG_GETARG_ARRAYTYPE_P(1), 0, NULL);
	volatile Datum result = 0;
	Datum schema;
	bool isnull;

	if (!superuser())
		elog(ERROR, "only a superuser may act for another role");
	while (array_iterate(schemas, &schema, &isnull))
		caller.search_path = lappend_oid(caller.search_path, DatumGetObjectId(schema));

	current_caller = &caller;
	PG_TRY();
	{
		result = OidFunctionCall1(PG_GETARG_OID(2), PG_GETARG_DATUM(3));
	}
	PG_FINALLY();
	{
		current_caller = outer_caller;
	}
	PG_END_TRY();
	return result;
}

static const Caller *
require_caller(void)
{
	if (current_caller == NULL)
		elog(ERROR, "not inside a public routine of ces");
	return current_caller;
}

Datum
ces_caller(PG_FUNCTION_ARGS)
{
	PG_RETURN_OID(require_caller()->role);
}

Datum
ces_caller_schemas(PG_FUNCTION_ARGS)
{
	ArrayBuildState *schemas = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, require_caller()->search_path)
		accumArrayResult(schemas, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, NULL);
	return makeArrayResult(schemas, CurrentMemoryContext);
}
