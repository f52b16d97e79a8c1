/*
 * readers.c
 *		Who may read all of a table.
 *
 * Inside a decoding callback, the answers are those of the log's moment.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_namespace.h"
#include "compat.h"
#include "miscadmin.h"
#include "utils/syscache.h"

#include "catalog/readers.h"

Oid
ces_database_owner(void)
{
	HeapTuple row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	Oid owner;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for database %u", MyDatabaseId);
	owner = ((Form_pg_database) GETSTRUCT(row))->datdba;
	ReleaseSysCache(row);
	return owner;
}

/* This is ces_internal.may_read_table().  The table may have been dropped since its row was read.
 */
bool
ces_may_read_table(Oid role, Form_pg_class table)
{
	bool is_missing = false;

	return has_privs_of_role(role, table->relowner) ||
		   (pg_class_aclcheck_ext(table->oid, role, ACL_SELECT, &is_missing) == ACLCHECK_OK &&
			ces_schema_aclcheck(table->relnamespace, role, ACL_USAGE) == ACLCHECK_OK &&
			(!table->relrowsecurity || has_bypassrls_privilege(role)));
}
