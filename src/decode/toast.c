/*
 * toast.c
 *		Reads the large values that an update left alone, and that the log therefore lacks.
 *
 * The new row points to such a value by its id in the TOAST table, where it never changes.  But by
 * the time that we read the log, the value may have been pruned, its id may have gone to another
 * value, or the table may have new files.  We return the very value or nothing, and never wait.
 *
 * Another value can get the id only once vacuum has removed ours, and the updating transaction
 * kept ours alive until its commit.  So whoever wrote the other value had not ended by that commit
 * record, whereas whoever wrote ours had.  A rewrite gives all values a new writer, so we follow
 * none through one.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "catalog/pg_index.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "decode/ended_xids.h"
#include "decode/toast.h"

/* The columns of a TOAST table. */
enum
{
	CHUNK_ID,
	CHUNK_SEQUENCE,
	CHUNK_DATA,
	CHUNK_COLUMNS
};

typedef struct ToastTable
{
	Relation heap;
	Relation index;
} ToastTable;

/* A copy of the catalog's row for this OID as it is now, or NULL. */
static HeapTuple
present_row(Oid catalog_id, Oid index_id, Oid object)
{
	Relation catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(object));
	scan = systable_beginscan(catalog, index_id, true, GetNonHistoricCatalogSnapshot(catalog_id), 1,
							  &key);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return row;
}

/* The relation cache names the file of the log's moment, and would open it though it is gone. */
static bool
has_same_file(Relation relation)
{
	HeapTuple row = present_row(RelationRelationId, ClassOidIndexId, RelationGetRelid(relation));

	return row != NULL &&
		   ((Form_pg_class) GETSTRUCT(row))->relfilenode == relation->rd_rel->relfilenode &&
		   ((Form_pg_class) GETSTRUCT(row))->reltablespace == relation->rd_rel->reltablespace;
}

/* Vacuum no longer cleans an index that REINDEX CONCURRENTLY has replaced. */
static bool
is_still_valid(Relation index)
{
	HeapTuple row = present_row(IndexRelationId, IndexRelidIndexId, RelationGetRelid(index));

	return row != NULL && ((Form_pg_index) GETSTRUCT(row))->indisvalid;
}

/* Returns NULL if that would mean waiting. */
static Relation
open_if_free(Oid relid)
{
	return ConditionalLockRelationOid(relid, AccessShareLock) ? relation_open(relid, NoLock) : NULL;
}

static Relation
open_valid_index(Relation heap)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(heap))
		if (get_index_isvalid(lfirst_oid(cell)))
			return open_if_free(lfirst_oid(cell));
	return NULL;
}

/* Returns whether the table can be read.  Call close_toast_table() either way. */
static bool
open_toast_table(ToastTable *toast, Relation leaf)
{
	bool is_readable;

	toast->heap = open_if_free(leaf->rd_rel->reltoastrelid);
	toast->index = toast->heap ? open_valid_index(toast->heap) : NULL;
	if (toast->index == NULL)
		return false;

	/* The snapshot must be newer than our locks, and must not stay to hold vacuum back. */
	InvalidateCatalogSnapshot();
	is_readable =
		has_same_file(toast->heap) && has_same_file(toast->index) && is_still_valid(toast->index);
	InvalidateCatalogSnapshot();
	return is_readable;
}

/* The locks go at once: DDL would wait for them, and the table's writers behind it. */
static void
close_toast_table(const ToastTable *toast)
{
	if (toast->index)
		relation_close(toast->index, AccessShareLock);
	if (toast->heap)
		relation_close(toast->heap, AccessShareLock);
}

/* Copies the chunk to its place in "value", if it is the one that belongs there. */
static bool
take_chunk(Relation heap, HeapTuple chunk, const struct varatt_external *pointer, int32 sequence,
		   struct varlena *value)
{
	Size offset = (Size) sequence * TOAST_MAX_CHUNK_SIZE;
	Size length = Min(TOAST_MAX_CHUNK_SIZE, VARATT_EXTERNAL_GET_EXTSIZE(*pointer) - offset);
	Datum fields[CHUNK_COLUMNS];
	bool nulls[CHUNK_COLUMNS];
	Pointer data;

	heap_deform_tuple(chunk, RelationGetDescr(heap), fields, nulls);
	data = DatumGetPointer(fields[CHUNK_DATA]);
	if (DatumGetObjectId(fields[CHUNK_ID]) != pointer->va_valueid ||
		DatumGetInt32(fields[CHUNK_SEQUENCE]) != sequence || VARSIZE_ANY_EXHDR(data) != length)
		return false;

	memcpy((char *) value + VARHDRSZ + offset, VARDATA_ANY(data), length);
	return true;
}

/*
 * Returns the value, still compressed if it is stored so, or NULL.  Ordinary detoasting would prune
 * each page as it came to it, and so remove the very chunks that it wants.
 */
static struct varlena *
read_value(const ToastTable *toast, const struct varatt_external *pointer,
		   const CesEndedXids *ended)
{
	Size size = VARATT_EXTERNAL_GET_EXTSIZE(*pointer);
	struct varlena *value = palloc(VARHDRSZ + size);
	IndexScanDesc scan = ces_index_beginscan(toast->heap, toast->index, SnapshotAny, 1);
	int32 chunk_count = (int32) ((size + TOAST_MAX_CHUNK_SIZE - 1) / TOAST_MAX_CHUNK_SIZE);
	int32 taken = 0;
	bool is_sound = true;
	ItemPointer place;
	ScanKeyData key;

	if (VARATT_EXTERNAL_IS_COMPRESSED(*pointer))
		SET_VARSIZE_COMPRESSED(value, VARHDRSZ + size);
	else
		SET_VARSIZE(value, VARHDRSZ + size);

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(pointer->va_valueid));
	index_rescan(scan, &key, 1, NULL, 0);
	while (is_sound && (place = index_getnext_tid(scan, ForwardScanDirection)) != NULL)
	{
		HeapTupleData chunk = {.t_self = *place};
		Buffer buffer;

		/* The index has entries for pruned chunks, and those may be an earlier value's. */
		CHECK_FOR_INTERRUPTS();
		if (!heap_fetch(toast->heap, SnapshotAny, &chunk, &buffer, false))
			continue;
		is_sound = taken < chunk_count &&
				   ces_xid_had_ended(ended, HeapTupleHeaderGetRawXmin(chunk.t_data)) &&
				   take_chunk(toast->heap, &chunk, pointer, taken++, value);
		ReleaseBuffer(buffer);
	}
	index_endscan(scan);
	return is_sound && taken == chunk_count ? value : NULL;
}

/* Returns false if the value stays absent. */
static bool
fill_in(const ToastTable *toast, const CesRow *row, int source)
{
	struct varatt_external pointer;
	struct varlena *value;

	VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(row->new->values[source]));
	if (pointer.va_toastrelid != RelationGetRelid(toast->heap))
		return false;
	if ((value = read_value(toast, &pointer, row->ended)) == NULL)
		return false;

	row->new->values[source] = PointerGetDatum(value);
	row->new->nulls[source] = row->new->absent[source] = false;
	return true;
}

/*
 * Puts into the new row what the log lacks of this table's columns, as far as that can be done.
 * The values are in the current memory context, and serve the row's other groups too.
 */
CesWholeness
ces_toast_complete_row(const CesRow *row, const CesTable *table)
{
	CesWholeness result = CES_WHOLE_IN_LOG;
	List *wanted = NIL;
	ToastTable toast;
	ListCell *cell;

	Assert(HistoricSnapshotActive() && row->unlogged != NULL);
	for (int i = 0; i < table->column_count; i++)
	{
		if (row->unlogged[table->columns[i].source])
			result = CES_MADE_WHOLE;
		if (!ces_image_has(row->new, &table->columns[i]))
			wanted = lappend_int(wanted, table->columns[i].source);
	}
	if (wanted == NIL)
		return result;
	if (row->ended == NULL)
		return CES_NOT_WHOLE;

	if (!open_toast_table(&toast, row->leaf))
		result = CES_NOT_WHOLE;
	else
		foreach(cell, wanted)
			if (!fill_in(&toast, row, lfirst_int(cell)))
				result = CES_NOT_WHOLE;
	close_toast_table(&toast);
	return result;
}
