/*
 * lineage.c
 *		The tables under whose names a table's rows may go.
 *
 * A partition has one line of ancestors.  A child by INHERITS may have several parents, and they
 * have rows of their own.  PostgreSQL never mixes the two in one family.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "catalog/groups.h"
#include "decode/lineage.h"

/*
 * The table, and then each table that it inherits from, once, nearest first.  That includes the
 * parent of a partition that is being detached.  A NULL snapshot is the catalogs' own.
 */
List *
ces_inheritance(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *tables = list_make1_oid(relid);

	for (int i = 0; i < list_length(tables); i++)
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple row;

		ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
					ObjectIdGetDatum(list_nth_oid(tables, i)));
		scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, snapshot, 1, &key);
		while ((row = systable_getnext(scan)) != NULL)
			tables = list_append_unique_oid(tables, ((Form_pg_inherits) GETSTRUCT(row))->inhparent);
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return tables;
}

/* The OID of the table, and then those of the tables above it. */
List *
ces_lineage(Relation leaf)
{
	Oid relid = RelationGetRelid(leaf);

	return leaf->rd_rel->relispartition ? lcons_oid(relid, get_partition_ancestors(relid))
										: ces_inheritance(relid, NULL);
}

/* The configuration table that lists the feature's tables, by their OIDs in its first column. */
const char *
ces_membership_table(CesFeature feature)
{
	return feature == CES_STREAM ? "group_member" : "capture_feed";
}

/* Whether the feature has this very table.  Its partitions and children are tracked through it. */
bool
ces_is_member(CesFeature feature, Oid relid)
{
	CesConfigScan scan;
	bool found;

	ces_config_begin_key(&scan, ces_membership_table(feature), F_OIDEQ, ObjectIdGetDatum(relid));
	found = ces_config_next(&scan);
	ces_config_end(&scan);
	return found;
}

/*
 * Whether the group has the leaf, or a table between it and the ancestor.  A child's rows then go
 * under that name, which has more of their columns.
 */
bool
ces_has_nearer_member(const pg_uuid_t *group_id, Relation leaf, Oid ancestor)
{
	ListCell *table;
	ListCell *cell;

	Assert(!leaf->rd_rel->relispartition);
	if (ancestor == RelationGetRelid(leaf))
		return false;

	foreach(table, list_delete_oid(ces_lineage(leaf), ancestor))
	{
		if (!list_member_oid(ces_inheritance(lfirst_oid(table), NULL), ancestor))
			continue;
		foreach(cell, ces_members_load(lfirst_oid(table)))
			if (memcmp(&((CesMember *) lfirst(cell))->group_id, group_id, sizeof(pg_uuid_t)) == 0)
				return true;
	}
	return false;
}
