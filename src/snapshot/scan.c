/*
 * scan.c
 *		Reads a table's existing rows into a sink, a chunk at a time.
 *
 * We scan with the access methods, not with SQL: planning a query could run the table owner's
 * functions with our rights.  For the same reason a cursor holds its key in binary form.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "decode/lineage.h"
#include "decode/table.h"
#include "event/filter.h"
#include "snapshot/basis.h"
#include "snapshot/scan.h"

/* How many blocks may be read without a look at the clock, if they have no rows. */
#define BLOCKS_PER_STEP 8

/* Taking a buffer's lock waits for all earlier stores, so we do not take one after each event. */
#define ROWS_PER_FETCH 16

typedef struct LeafScan
{
	CesChunk *chunk;
	CesCursor *cursor;
	Relation leaf;
	void *prepared;
	CesFilter *filter;
	MemoryContext scratch;
	CesImage image;
} LeafScan;

/* What the key's binary form depends on.  A cursor that starts otherwise is of no use. */
typedef struct KeyShape
{
	Oid types[INDEX_MAX_KEYS];
	Oid collations[INDEX_MAX_KEYS];
	AttrNumber numbers[INDEX_MAX_KEYS];
} KeyShape;

static bytea *
make_place(const void *head, Size head_size, Size tail_size)
{
	bytea *place = palloc0(VARHDRSZ + head_size + tail_size);

	SET_VARSIZE(place, VARHDRSZ + head_size + tail_size);
	memcpy(VARDATA(place), head, head_size);
	return place;
}

/* No other row can have this place in this file from the same transaction. */
static CesRowId
identify_row(Relation leaf, HeapTuple tuple)
{
	return (CesRowId){(uint64) leaf->rd_rel->relfilenode << 32 |
						  HeapTupleHeaderGetRawXmin(tuple->t_data),
					  (int64) ItemPointerGetBlockNumber(&tuple->t_self) << 16 |
						  ItemPointerGetOffsetNumber(&tuple->t_self)};
}

/* Returns false if the chunk is now full. */
static bool
send_tuple(LeafScan *scan, HeapTuple tuple)
{
	MemoryContext previous = MemoryContextSwitchTo(scan->scratch);
	CesRow row = {.operation = CES_INSERT,
				  .leaf = scan->leaf,
				  .lsn = scan->chunk->transaction.commit_lsn,
				  .new = &scan->image};

	scan->chunk->row = identify_row(scan->leaf, tuple);
	scan->chunk->rows_done = ++scan->cursor->rows;
	heap_deform_tuple(tuple, RelationGetDescr(scan->leaf), scan->image.values, scan->image.nulls);
	if (scan->chunk->take_row(scan->chunk) &&
		(scan->filter == NULL || ces_filter_passes(scan->filter, &scan->image)))
		scan->chunk->sink->row(scan->chunk->sink, scan->prepared, &row);
	ces_work->in_row = false;
	MemoryContextSwitchTo(previous);
	MemoryContextReset(scan->scratch);
	CHECK_FOR_INTERRUPTS();
	return !scan->chunk->is_full(scan->chunk);
}

static void
describe_key(KeyShape *shape, Relation leaf, Relation index)
{
	memset(shape, 0, sizeof(KeyShape));
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		shape->numbers[i] = index->rd_index->indkey.values[i];
		shape->types[i] = TupleDescAttr(RelationGetDescr(leaf), shape->numbers[i] - 1)->atttypid;
		shape->collations[i] = index->rd_indcollation[i];
	}
}

/* Of the row that was sent last. */
static bytea *
save_key(const LeafScan *scan, const KeyShape *shape, int key_count)
{
	TupleDesc descriptor = RelationGetDescr(scan->leaf);
	Datum values[INDEX_MAX_KEYS];
	Size size = 0;
	bytea *place;
	char *out;

	for (int i = 0; i < key_count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, shape->numbers[i] - 1);

		values[i] = scan->image.values[shape->numbers[i] - 1];
		if (attribute->attlen == -1)
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
		size += datumEstimateSpace(values[i], false, attribute->attbyval, attribute->attlen);
	}

	place = make_place(shape, sizeof(KeyShape), size);
	out = VARDATA(place) + sizeof(KeyShape);
	for (int i = 0; i < key_count; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, shape->numbers[i] - 1);

		datumSerialize(values[i], false, attribute->attbyval, attribute->attlen, &out);
	}
	return place;
}

/* Returns false if the leaf is to be read from its start. */
static bool
restore_key(const bytea *place, const KeyShape *shape, int key_count, Datum *values)
{
	char *in;
	bool isnull;

	if (place == NULL || VARSIZE(place) - VARHDRSZ < sizeof(KeyShape) ||
		memcmp(VARDATA(place), shape, sizeof(KeyShape)) != 0)
		return false;

	in = VARDATA(place) + sizeof(KeyShape);
	for (int i = 0; i < key_count; i++)
		values[i] = datumRestore(&in, &isnull);
	return true;
}

/* The keys that equal "after" in their first count - 1 columns and are greater in the next. */
static void
make_scan_keys(ScanKey keys, int count, Relation index, const Datum *after)
{
	for (int i = 0; i < count; i++)
	{
		StrategyNumber strategy = i < count - 1 ? BTEqualStrategyNumber : BTGreaterStrategyNumber;
		Oid type = index->rd_opcintype[i];
		Oid operator= get_opfamily_member(index->rd_opfamily[i], type, type, strategy);

		ScanKeyEntryInitialize(&keys[i], 0, index->rd_index->indkey.values[i], strategy, InvalidOid,
							   index->rd_indcollation[i], get_opcode(operator), after[i]);
	}
}

/* Fills "rows" with copies.  Returns how many; fewer than it holds only at the range's end. */
static int
fetch_rows(SysScanDesc range, HeapTuple rows[ROWS_PER_FETCH])
{
	HeapTuple row;
	int count = 0;

	while (count < ROWS_PER_FETCH && (row = systable_getnext_ordered(range, ForwardScanDirection)))
		rows[count++] = heap_copytuple(row);
	return count;
}

/* Frees the rows.  Returns false if the chunk has filled up, and then saves the last key. */
static bool
send_fetched(LeafScan *scan, HeapTuple *rows, int count, const KeyShape *shape, int key_count)
{
	bool has_room = true;

	for (int i = 0; i < count && has_room; i++)
		has_room = send_tuple(scan, rows[i]);
	if (!has_room)
		scan->cursor->after = save_key(scan, shape, key_count);
	for (int i = 0; i < count; i++)
		heap_freetuple(rows[i]);
	return has_room;
}

/* Returns false if the chunk filled up first. */
static bool
read_key_range(LeafScan *scan, Relation index, const KeyShape *shape, int count, const Datum *after)
{
	ScanKeyData keys[INDEX_MAX_KEYS];
	SysScanDesc range;
	HeapTuple rows[ROWS_PER_FETCH];
	int row_count;
	bool has_room;

	make_scan_keys(keys, count, index, after);
	range = systable_beginscan_ordered(scan->leaf, index, scan->chunk->view, count, keys);
	do
	{
		row_count = fetch_rows(range, rows);
		has_room = send_fetched(scan, rows, row_count, shape,
								IndexRelationGetNumberOfKeyAttributes(index));
	} while (row_count == ROWS_PER_FETCH && has_room);
	systable_endscan_ordered(range);
	return has_room;
}

static bool
read_by_key(LeafScan *scan, Oid index_id)
{
	Relation index = index_open(index_id, NoLock);
	int key_count = IndexRelationGetNumberOfKeyAttributes(index);
	Datum after[INDEX_MAX_KEYS];
	KeyShape shape;
	bool is_done = true;

	describe_key(&shape, scan->leaf, index);
	if (!restore_key(scan->cursor->after, &shape, key_count, after))
		is_done = read_key_range(scan, index, &shape, 0, NULL);
	else
	{
		for (int count = key_count; count > 0 && is_done; count--)
			is_done = read_key_range(scan, index, &shape, count, after);
	}
	index_close(index, NoLock);
	return is_done;
}

/* Reads a few blocks from just after *last on, and moves *last.  Returns false if the chunk is
 * full. */
static bool
read_blocks(LeafScan *scan, TupleTableSlot *slot, ItemPointer last)
{
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(last);
	ItemPointerData lowest;
	ItemPointerData highest;
	TableScanDesc range;
	bool has_room = true;

	ItemPointerSet(&lowest, block, ItemPointerGetOffsetNumberNoCheck(last) + 1);
	ItemPointerSet(&highest, block + BLOCKS_PER_STEP - 1, MaxOffsetNumber);
	range = ces_table_beginscan_tidrange(scan->leaf, scan->chunk->view, &lowest, &highest);
	while (has_room && table_scan_getnextslot_tidrange(range, ForwardScanDirection, slot))
	{
		*last = slot->tts_tid;
		has_room = send_tuple(scan, ExecFetchSlotHeapTuple(slot, false, NULL));
	}
	table_endscan(range);

	if (!has_room)
		return false;
	ItemPointerSet(last, block + BLOCKS_PER_STEP, InvalidOffsetNumber);
	scan->chunk->blocks_read += BLOCKS_PER_STEP;
	return !scan->chunk->is_full(scan->chunk);
}

static bool
read_by_block(LeafScan *scan)
{
	BlockNumber block_count = RelationGetNumberOfBlocks(scan->leaf);
	TupleTableSlot *slot = table_slot_create(scan->leaf, NULL);
	const bytea *after = scan->cursor->after;
	ItemPointerData last = {0};

	if (after && VARSIZE(after) == VARHDRSZ + sizeof(last))
		memcpy(&last, VARDATA(after), sizeof(last));

	while (ItemPointerGetBlockNumberNoCheck(&last) < block_count && read_blocks(scan, slot, &last))
		CHECK_FOR_INTERRUPTS();
	ExecDropSingleTupleTableSlot(slot);
	scan->cursor->after = make_place(&last, sizeof(last), 0);
	return ItemPointerGetBlockNumberNoCheck(&last) >= block_count;
}

/*
 * Reading a large value would wait for these locks, which a REINDEX holds for as long as it takes.
 */
bool
ces_snapshot_lock_toast(Relation leaf)
{
	Relation toast;
	bool is_locked = true;
	ListCell *cell;

	if (!OidIsValid(leaf->rd_rel->reltoastrelid))
		return true;
	if (!ces_snapshot_lock(leaf->rd_rel->reltoastrelid))
		return false;

	toast = table_open(leaf->rd_rel->reltoastrelid, NoLock);
	foreach(cell, RelationGetIndexList(toast))
		is_locked = is_locked && ces_snapshot_lock(lfirst_oid(cell));
	table_close(toast, NoLock);
	return is_locked;
}

/* The guards refuse such a table, but 1.0 took one, and the server may have run without them. */
static void
require_heap(Relation leaf)
{
	if (leaf->rd_tableam != GetHeapamTableAmRoutine())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot read table \"%s\", whose access method is not heap",
							   RelationGetRelationName(leaf))));
}

/* Returns NULL if the leaf's rows are not part of this table's snapshot. */
static void *
prepare_leaf(CesChunk *chunk, Oid root, Relation leaf)
{
	if (leaf->rd_rel->relispartition)
		return chunk->sink->prepare(chunk->sink, leaf, ces_lineage(leaf));

	/* A child that is not logged can date from 1.0.  Its changes would never follow its rows. */
	if ((RelationGetRelid(leaf) != root && !RelationIsPermanent(leaf)) ||
		ces_has_nearer_member(chunk->group_id, leaf, root))
		return NULL;
	return chunk->sink->prepare(chunk->sink, leaf, list_make1_oid(root));
}

/* Returns false if there is more to read in this leaf, or it could not be locked. */
static bool
read_leaf(CesChunk *chunk, Oid root, CesCursor *cursor)
{
	Relation leaf = table_open(cursor->leaf, NoLock);
	Oid index = chunk->is_exact ? InvalidOid : ces_key_index(leaf);
	int count = RelationGetNumberOfAttributes(leaf);

	LeafScan scan = {.chunk = chunk, .cursor = cursor, .leaf = leaf};
	bool is_done = false;

	require_heap(leaf);
	scan.scratch = AllocSetContextCreate(CurrentMemoryContext, "ces row", ALLOCSET_DEFAULT_SIZES);
	scan.image = (CesImage){.values = palloc(count * sizeof(Datum)), .nulls = palloc(count)};
	scan.prepared = prepare_leaf(chunk, root, leaf);
	if (chunk->filter != NULL)
		scan.filter = ces_filter_create(list_make1((void *) chunk->filter), leaf);

	if (scan.prepared == NULL)
		is_done = true;
	else if (!ces_snapshot_lock_toast(leaf))
		is_done = false;
	else if (!OidIsValid(index))
		is_done = read_by_block(&scan);
	else if (ces_snapshot_lock(index))
		is_done = read_by_key(&scan, index);

	MemoryContextDelete(scan.scratch);
	table_close(leaf, NoLock);
	return is_done;
}

/* A worker never waits for a lock: its other groups would wait with it. */
bool
ces_snapshot_lock(Oid relid)
{
	return ConditionalLockRelationOid(relid, AccessShareLock) &&
		   SearchSysCacheExists1(RELOID, ObjectIdGetDatum(relid));
}

/* The index to read a table's rows in order by, or InvalidOid.  A temporal key's has no order. */
static Oid
ordered_key_index(Relation table)
{
	Oid index = ces_key_index(table);
	HeapTuple row = SearchSysCache1(RELOID, ObjectIdGetDatum(index));

	if (!HeapTupleIsValid(row))
		return InvalidOid;
	if (((Form_pg_class) GETSTRUCT(row))->relam != BTREE_AM_OID)
		index = InvalidOid;
	ReleaseSysCache(row);
	return index;
}

/* Whether each chunk may see the table as it then is.  The caller has locked it. */
bool
ces_snapshot_has_key(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool has_key = OidIsValid(ordered_key_index(table));

	/* A key does not extend to children by INHERITS. */
	if (table->rd_rel->relkind == RELKIND_RELATION &&
		find_inheritance_children(relid, NoLock) != NIL)
		has_key = false;
	table_close(table, NoLock);
	return has_key;
}

/*
 * Sends rows of a locked table from the cursor on, as one transaction of inserts, and moves the
 * cursor.  Returns false if a lock was in the way, or the file of an exact chunk has just gone.
 */
bool
ces_snapshot_read(CesChunk *chunk, Oid relid, CesCursor *cursor)
{
	const List *files = chunk->is_exact ? chunk->files : ces_snapshot_files(relid);
	bool has_ended_leaf = false;
	int next = 0;

	chunk->sink->begin(chunk->sink, &chunk->transaction);
	for (; next < list_length(files); next += 2)
	{
		Oid leaf = list_nth_oid(files, next);

		if (leaf < cursor->leaf)
			continue;
		if (leaf != cursor->leaf)
			*cursor =
				(CesCursor){.leaf = leaf, .rows = cursor->rows, .start_lsn = cursor->start_lsn};

		/* A leaf's length may change, so the end of a chunk in the next must not depend on it. */
		if (has_ended_leaf || chunk->is_full(chunk) || !ces_snapshot_lock(leaf) ||
			(chunk->is_exact && ces_snapshot_file(leaf) != list_nth_oid(files, next + 1)) ||
			!read_leaf(chunk, relid, cursor))
			break;
		has_ended_leaf = chunk->is_exact;
	}
	chunk->sink->commit(chunk->sink, &chunk->transaction);

	if (next < list_length(files))
		return has_ended_leaf || chunk->is_full(chunk);
	cursor->leaf = CES_ALL_LEAVES_READ;
	cursor->after = NULL;
	return true;
}
