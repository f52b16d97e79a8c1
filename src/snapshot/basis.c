/*
 * basis.c
 *		Tells whether DDL has changed a table since a snapshot last looked.
 *
 * Rows are read with the catalogs as they are now, but sent where the group stands in the log.  DDL
 * between the two would have the rows come in a shape that the consumer has not heard of yet.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "decode/table.h"
#include "snapshot/basis.h"

static uint64
add_name(uint64 hash, const char *name)
{
	return hash_bytes_extended((const unsigned char *) name, strlen(name) + 1, hash);
}

static uint64
add_number(uint64 hash, uint32 number)
{
	return hash_bytes_uint32_extended(number, hash);
}

static uint64
add_key(uint64 hash, Relation table)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(ces_key_index(table)));
	Form_pg_index index;

	if (!HeapTupleIsValid(row))
		return hash;
	index = (Form_pg_index) GETSTRUCT(row);
	for (int i = 0; i < index->indnkeyatts; i++)
		hash = add_number(hash, index->indkey.values[i]);
	ReleaseSysCache(row);
	return hash;
}

/* Returns a hash of the names, columns and key of a table that the caller has locked. */
uint64
ces_snapshot_definition(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	uint64 hash = add_name(0, get_namespace_name(RelationGetNamespace(table)));

	hash = add_key(add_name(hash, RelationGetRelationName(table)), table);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		hash = add_name(hash, NameStr(column->attname));
		hash = add_number(add_number(hash, column->atttypid), column->atttypmod);
	}
	table_close(table, NoLock);
	return hash;
}

/* Returns InvalidOid if the table is gone, or stores no rows itself. */
Oid
ces_snapshot_file(Oid relid)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid file;

	if (!HeapTupleIsValid(row))
		return InvalidOid;
	file = ((Form_pg_class) GETSTRUCT(row))->relfilenode;
	ReleaseSysCache(row);
	return file;
}

/* Where a table's rows are: a leaf's OID, its file, the leaf with the next higher OID... */
List *
ces_snapshot_files(Oid relid)
{
	List *family = SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid))
					   ? find_all_inheritors(relid, NoLock, NULL)
					   : NIL;
	List *files = NIL;
	ListCell *cell;

	list_sort(family, list_oid_cmp);
	foreach(cell, family)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			files = lappend_oid(lappend_oid(files, lfirst_oid(cell)),
								ces_snapshot_file(lfirst_oid(cell)));
	return files;
}

/*
 * Whether the leaves from "first_leaf" on are still the table's, in the same files.  A rewrite
 * moves rows to other blocks, and may hide them all from an older view.
 */
bool
ces_snapshot_files_remain(Oid relid, const List *files, Oid first_leaf)
{
	List *present = ces_snapshot_files(relid);
	int found = 0;

	for (int i = 0; i < list_length(files); i += 2)
	{
		if (list_nth_oid(files, i) < first_leaf)
			continue;
		while (found < list_length(present) &&
			   list_nth_oid(present, found) != list_nth_oid(files, i))
			found += 2;
		if (found == list_length(present) ||
			list_nth_oid(present, found + 1) != list_nth_oid(files, i + 1))
			return false;
	}
	return true;
}
