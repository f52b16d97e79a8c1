/*
 * patterns.c
 *		Tells whether a statement concerns the stream groups' patterns.
 *
 * stream/pattern_ddl.sql does the work.  In a database without patterns no SQL runs: a statement
 * that makes or alters a table only looks into an empty table of ours.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "ddl/patterns.h"

/* An unlogged table counts, since a pattern that cannot take it must say so. */
bool
ces_is_patternable(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
		   get_rel_persistence(relid) != RELPERSISTENCE_TEMP;
}

/* Returns those of the relations that are such tables, once each.  An index stands for its table.
 */
List *
ces_patternable_tables(List *relations)
{
	List *tables = NIL;
	ListCell *cell;

	if (relations == NIL || creating_extension || ces_is_elevated())
		return NIL;

	CommandCounterIncrement();
	foreach(cell, relations)
	{
		Oid relid = lfirst_oid(cell);
		char kind = get_rel_relkind(relid);

		if (kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX)
			relid = IndexGetRelation(relid, false);
		if (ces_is_patternable(relid))
			tables = lappend_oid(tables, relid);
	}
	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	return tables;
}

/*
 * Returns whether any group has a pattern, and keeps the patterns as they are until we commit.
 * Otherwise a new pattern and a new table could each miss the other.  hold_off_ddl() is the other
 * side of this lock.
 */
bool
ces_hold_patterns(void)
{
	Oid lock = get_relname_relid("pattern_lock", get_namespace_oid("ces_internal", true));
	CesConfigScan scan;
	bool found;

	/* Without the extension, anyone may own a schema of that name. */
	if (!OidIsValid(lock) || !OidIsValid(ces_config_table("group_pattern")))
		return false;
	LockRelationOid(lock, RowExclusiveLock);
	ces_config_begin(&scan, "group_pattern");
	found = ces_config_next(&scan);
	ces_config_end(&scan);
	return found;
}

static bool
has_joined_by_itself(Oid relid)
{
	CesConfigScan scan;
	bool found = false;

	ces_config_begin_key(&scan, "pattern_table", F_OIDEQ, ObjectIdGetDatum(relid));
	while (!found && ces_config_next(&scan))
		found = strcmp(ces_config_text(&scan, "state"), "joined") == 0;
	ces_config_end(&scan);
	return found;
}

/*
 * Returns whether the table, or the one that it is a partition of, joined a group by itself and has
 * no page, so that truncating it changes nothing.  A parallel pg_restore truncates each table that
 * it has made.  We keep the lock that TRUNCATE is about to take; a trigger could still write rows
 * in between.
 */
bool
ces_is_unused_joiner(Oid relid)
{
	Oid root = relid;
	List *ancestors;
	Relation table;
	bool result;

	if (get_rel_relispartition(relid) && (ancestors = get_partition_ancestors(relid)) != NIL)
		root = llast_oid(ancestors);
	if (!has_joined_by_itself(root) || !ConditionalLockRelationOid(relid, AccessExclusiveLock) ||
		(table = try_relation_open(relid, NoLock)) == NULL)
		return false;
	result = table->rd_rel->relkind == RELKIND_RELATION && table->trigdesc == NULL &&
			 RelationGetNumberOfBlocks(table) == 0;
	relation_close(table, NoLock);
	return result;
}
