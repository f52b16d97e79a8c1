/*
 * rights.c
 *		Keeps a table's rows from a destination whose chooser may not read them.
 *
 * Whoever gives a group its destination can read what arrives there.  The routines check that role
 * against the group's tables, but a backlog also has tables that have left, and a right can be lost
 * by statements that name no table, or that run in another database.  So the row itself is judged.
 *
 * A row is sent if the role could read its table when the row was written.  It is also sent if the
 * role could do so at a later reload of the groups, so that a grant lets a stopped group go on.
 *
 * A slot's own client never loads the groups, and is not judged: it can read the whole log anyway.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/readers.h"
#include "decode/relations.h"
#include "event/rights.h"

typedef struct Chooser
{
	Oid chosen_by;
	Oid role; /* that, or the database's owner if it has been dropped */
	char *name;
	List *group_ids; /* pg_uuid_t */
	List *readable;	 /* the tables that it could read at the reload */
} Chooser;

static List *choosers = NIL;
static XLogRecPtr reload_lsn = InvalidXLogRecPtr;

static Oid
role_or_heir(Oid role)
{
	return SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(role)) ? role : ces_database_owner();
}

static List *
readable_tables(Oid role)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	List *tables = NIL;
	HeapTuple row;

	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_class table = (Form_pg_class) GETSTRUCT(row);

		if ((table->relkind == RELKIND_RELATION || table->relkind == RELKIND_PARTITIONED_TABLE) &&
			table->relpersistence == RELPERSISTENCE_PERMANENT &&
			table->oid >= FirstNormalObjectId && ces_may_read_table(role, table))
			tables = lappend_oid(tables, table->oid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return tables;
}

static Chooser *
obtain_chooser(Oid chosen_by)
{
	Chooser *chooser;
	ListCell *cell;

	foreach(cell, choosers)
		if (((Chooser *) lfirst(cell))->chosen_by == chosen_by)
			return lfirst(cell);

	chooser = palloc0(sizeof(Chooser));
	chooser->chosen_by = chosen_by;
	chooser->role = role_or_heir(chosen_by);
	chooser->name = GetUserNameFromId(chooser->role, false);
	chooser->readable = readable_tables(chooser->role);
	choosers = lappend(choosers, chooser);
	return chooser;
}

/*
 * "groups" are the CesGroupConfigs whose destinations the worker is about to use, and "now" is
 * where the log stood before they were read.  They and the current memory context must last until
 * the next call.
 */
void
ces_rights_reload(List *groups, XLogRecPtr now)
{
	ListCell *cell;

	Assert(!HistoricSnapshotActive());
	choosers = NIL;
	reload_lsn = now;
	foreach(cell, groups)
	{
		CesGroupConfig *group = lfirst(cell);
		Chooser *chooser = OidIsValid(group->chosen_by) ? obtain_chooser(group->chosen_by) : NULL;

		if (chooser != NULL)
			chooser->group_ids = lappend(chooser->group_ids, &group->id);
	}
}

/* Returns NULL if a superuser chose the group's destination. */
static const Chooser *
chooser_of(const pg_uuid_t *group_id)
{
	ListCell *chooser;
	ListCell *id;

	foreach(chooser, choosers)
		foreach(id, ((Chooser *) lfirst(chooser))->group_ids)
			if (memcmp(lfirst(id), group_id, UUID_LEN) == 0)
				return lfirst(chooser);
	return NULL;
}

/* A change to the table itself outdates its plans anyway. */
static bool
may_read_and_watch(Oid role, Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	bool result;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	result = ces_may_read_table(role, (Form_pg_class) GETSTRUCT(row));

	ces_relations_resume_plan();
	ces_relations_watch(NAMESPACEOID, ((Form_pg_class) GETSTRUCT(row))->relnamespace);
	ces_relations_watch(DATABASEOID, MyDatabaseId);
	ces_relations_watch_roles();
	ces_relations_finish_plan();
	ReleaseSysCache(row);
	return result;
}

/*
 * Fails unless the member's row at "lsn" may be sent.  The answer holds for the plan's later rows
 * too, up to the LSN that is returned.
 */
XLogRecPtr
ces_rights_check(const CesMember *member, XLogRecPtr lsn)
{
	const Chooser *chooser = chooser_of(&member->group_id);
	bool is_backlog = HistoricSnapshotActive() && lsn < reload_lsn;
	Oid role;

	if (chooser == NULL || member->shared_with == chooser->chosen_by)
		return PG_UINT64_MAX;

	/* A role that the backlog does not know has yet to be made, and is nobody's heir. */
	role = is_backlog ? chooser->role : role_or_heir(chooser->role);
	if (may_read_and_watch(role, member->relid))
		return PG_UINT64_MAX;
	if (is_backlog && list_member_oid(chooser->readable, member->relid))
		return reload_lsn;

	ereport(ERROR,
			(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			 errmsg("role \"%s\", which chose the destination, may not read the table; "
					"grant it SELECT, or have a superuser give the destination again",
					role == chooser->role ? chooser->name : GetUserNameFromId(role, false))));
}
