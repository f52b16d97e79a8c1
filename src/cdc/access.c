/*
 * access.c
 *		Who may read or write a change table directly.
 *
 * The database's owner is granted the change tables of its own tables, and may pass that on.  It
 * can then lose a source in ways that no statement on the source shows: by REASSIGN OWNED, by
 * leaving a role, or because the database changes hands.  So each query checks that those grants
 * still have their reason.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "compat.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "catalog/readers.h"
#include "cdc/access.h"

/* Returns InvalidOid if the relation is no change table, or if its source has been dropped. */
Oid
ces_change_table_source(Oid relid)
{
	CesConfigScan scan;
	Oid source = InvalidOid;

	ces_config_begin(&scan, "capture_instance");
	while (!OidIsValid(source) && ces_config_next(&scan))
		if (DatumGetObjectId(ces_config_value(&scan, "change_table")) == relid)
			source = DatumGetObjectId(ces_config_value(&scan, "source"));
	ces_config_end(&scan);
	return source;
}

/* Nobody is kept from the changes of a source that is gone. */
static bool
may_select(Oid source, Oid role)
{
	bool is_missing = false;

	return pg_class_aclcheck_ext(source, role, ACL_SELECT, &is_missing) == ACLCHECK_OK ||
		   is_missing;
}

static Acl *
privileges_of(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool isnull;
	Datum privileges;
	Acl *acl;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	privileges = SysCacheGetAttr(RELOID, row, Anum_pg_class_relacl, &isnull);
	acl = isnull ? acldefault(OBJECT_TABLE, ((Form_pg_class) GETSTRUCT(row))->relowner)
				 : DatumGetAclPCopy(privileges);
	ReleaseSysCache(row);
	return acl;
}

/* Whether pg_write_all_data, and no grant on the table, is what gives the role this right. */
bool
ces_writes_without_grant(Oid relid, Oid role, AclMode right)
{
	return !superuser_arg(role) && has_privs_of_role(role, ROLE_PG_WRITE_ALL_DATA) &&
		   aclmask(privileges_of(relid), role, BOOTSTRAP_SUPERUSERID, right, ACLMASK_ALL) != right;
}

/* Whether the table is granted to pg_database_owner, and the role has no right from a superuser. */
static bool
reads_through_database_owner(Oid relid, Oid role)
{
	Acl *acl = privileges_of(relid);
	bool through_owner = false;
	bool otherwise = has_privs_of_role(role, ROLE_PG_READ_ALL_DATA);

	for (int i = 0; i < ACL_NUM(acl); i++)
	{
		const AclItem *item = &ACL_DAT(acl)[i];
		bool applies =
			(ACLITEM_GET_PRIVS(*item) & ACL_SELECT) &&
			(item->ai_grantee == ACL_ID_PUBLIC || has_privs_of_role(role, item->ai_grantee));

		if (item->ai_grantee == ROLE_PG_DATABASE_OWNER)
			through_owner = true;
		else if (applies && superuser_arg(item->ai_grantor))
			otherwise = true;
	}
	return through_owner && !otherwise;
}

/*
 * Whether the relation is a change table that the role may no longer read, whatever its grants
 * say.
 */
bool
ces_change_table_grant_has_lapsed(Oid relid, Oid role)
{
	Oid source;

	if (get_rel_namespace(relid) != get_namespace_oid("cdc", true) ||
		!reads_through_database_owner(relid, role))
		return false;
	source = ces_change_table_source(relid);
	return OidIsValid(source) && !may_select(source, ces_database_owner()) &&
		   !may_select(source, role);
}

static bool
sees_all_changes(Oid change_table, Oid role)
{
	Oid source = ces_change_table_source(change_table);

	return get_rel_name(change_table) == NULL ||
		   (may_select(change_table, role) &&
			!ces_change_table_grant_has_lapsed(change_table, role) &&
			check_enable_rls(OidIsValid(source) ? source : change_table, role, true) !=
				RLS_ENABLED);
}

/*
 * ces.capture_overflow has rows of any change table, and the database's owner is granted it for the
 * sake of pg_dump.  Returns whether this is that table, and has rows which the role may not see.
 */
bool
ces_overflow_is_forbidden(Oid relid, Oid role)
{
	Oid latest = InvalidOid;
	bool is_allowed = true;
	Relation table;
	TableScanDesc scan;
	TupleTableSlot *row;

	if (get_rel_namespace(relid) != get_namespace_oid("ces", true) ||
		relid != ces_config_table("capture_overflow"))
		return false;

	table = table_open(relid, AccessShareLock);
	row = table_slot_create(table, NULL);
	scan = ces_table_beginscan(table, GetActiveSnapshot());
	while (is_allowed && table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		bool isnull;
		Oid change_table = DatumGetObjectId(slot_getattr(row, 1, &isnull));

		is_allowed = change_table == latest || sees_all_changes(change_table, role);
		latest = change_table;
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(row);
	table_close(table, NoLock);
	return !is_allowed;
}
