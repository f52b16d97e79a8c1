/*
 * repair_key.c
 *		Remembers a changed row by its key, and finds it again as it is now.
 *
 * The key is saved in the log's moment and used in the present, with any DDL in between.  As in
 * scan.c, it is kept in binary form and no query is planned.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "catalog/pg_am.h"
#include "catalog/pg_index.h"
#include "compat.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "decode/table.h"
#include "snapshot/repair_key.h"

/* The layout has no columns unless the index can find any row by its key.  This takes no lock. */
static void
describe_index(CesKeyLayout *layout, Relation leaf, Oid index_id)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index_id));
	Form_pg_index index;

	memset(layout, 0, sizeof(CesKeyLayout));
	if (!HeapTupleIsValid(row))
		return;

	index = (Form_pg_index) GETSTRUCT(row);
	if (index->indisunique && !index->indisexclusion && index->indisvalid &&
		heap_attisnull(row, Anum_pg_index_indpred, NULL) &&
		heap_attisnull(row, Anum_pg_index_indexprs, NULL))
		layout->count = index->indnkeyatts;

	for (int i = 0; i < layout->count; i++)
	{
		layout->numbers[i] = index->indkey.values[i];
		layout->types[i] = TupleDescAttr(RelationGetDescr(leaf), layout->numbers[i] - 1)->atttypid;
	}
	ReleaseSysCache(row);
}

/* The log has the identity's columns in every change, however large they are. */
void
ces_repair_key_layout(CesKeyLayout *layout, Relation leaf)
{
	Oid identity = RelationGetReplicaIndex(leaf);

	describe_index(layout, leaf, OidIsValid(identity) ? identity : ces_key_index(leaf));
}

/* Returns the key of the new row, or NULL if it has none. */
bytea *
ces_repair_key_save(const CesKeyLayout *layout, const CesRow *row)
{
	TupleDesc descriptor = RelationGetDescr(row->leaf);
	StringInfoData key;

	initStringInfo(&key);
	appendStringInfoSpaces(&key, VARHDRSZ);
	for (int i = 0; i < layout->count; i++)
	{
		int source = layout->numbers[i] - 1;
		Form_pg_attribute attribute = TupleDescAttr(descriptor, source);
		Datum value = row->new->values[source];
		char *out;

		if (row->new->nulls[source])
			return NULL;
		if (attribute->attlen == -1)
			value = PointerGetDatum(PG_DETOAST_DATUM(value));

		enlargeStringInfo(&key,
						  datumEstimateSpace(value, false, attribute->attbyval, attribute->attlen));
		out = key.data + key.len;
		datumSerialize(value, false, attribute->attbyval, attribute->attlen, &out);
		key.len = out - key.data;
	}
	SET_VARSIZE(key.data, key.len);
	return layout->count > 0 ? (bytea *) key.data : NULL;
}

static bool
is_btree(Oid index_id)
{
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(index_id));
	bool result;

	if (!HeapTupleIsValid(row))
		return false;
	result = ((Form_pg_class) GETSTRUCT(row))->relam == BTREE_AM_OID;
	ReleaseSysCache(row);
	return result;
}

/* Returns an index that the table has now for keys of this layout, or InvalidOid. */
Oid
ces_repair_key_index(const CesKeyLayout *layout, Relation leaf)
{
	ListCell *cell;

	Assert(layout->count > 0);
	foreach(cell, RelationGetIndexList(leaf))
	{
		CesKeyLayout candidate;

		describe_index(&candidate, leaf, lfirst_oid(cell));
		if (memcmp(&candidate, layout, sizeof(CesKeyLayout)) == 0 && is_btree(lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

/* Returns a copy of the row, or NULL if the table no longer has it. */
HeapTuple
ces_repair_key_find(const bytea *key, Relation leaf, Relation index, Snapshot view)
{
	int count = IndexRelationGetNumberOfKeyAttributes(index);
	char *in = VARDATA(key);
	ScanKeyData conditions[INDEX_MAX_KEYS];
	SysScanDesc scan;
	HeapTuple row;

	for (int i = 0; i < count; i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
		bool isnull;

		ScanKeyEntryInitialize(&conditions[i], 0, index->rd_index->indkey.values[i],
							   BTEqualStrategyNumber, InvalidOid, index->rd_indcollation[i],
							   get_opcode(equals), datumRestore(&in, &isnull));
	}
	Assert(in == (const char *) key + VARSIZE(key));

	scan = systable_beginscan_ordered(leaf, index, view, count, conditions);
	row = heap_copytuple(systable_getnext_ordered(scan, ForwardScanDirection));
	systable_endscan_ordered(scan);
	return row;
}
