/*
 * range.c
 *		The rows of a change table between two LSNs, in order.
 *
 * We go to the primary key ourselves.  The planner's statistics never know of the newest rows,
 * which are the ones that everybody asks for.  Rows that were kept beside the table are merged in.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "cdc/range.h"

#define CACHE_LINE_BYTES 64

static Relation
open_key(Relation table)
{
	Relation index = NULL;

	/* This has the side effect of finding the primary key. */
	list_free(RelationGetIndexList(table));
	if (OidIsValid(table->rd_pkindex))
		index = index_open(table->rd_pkindex, AccessShareLock);

	if (index == NULL || index->rd_index->indkey.values[0] != CES_ATTNUM(CES_COLUMN_START_LSN) ||
		index->rd_opcintype[0] != BYTEAOID)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("change table \"%s\" lacks its primary key",
							   RelationGetRelationName(table))));
	return index;
}

static void
open_table(CesRange *range, Oid relid, LOCKMODE mode, Datum from_lsn, Datum to_lsn)
{
	ScanKeyData bounds[2];

	Assert(ActiveSnapshotSet());

	*range = (CesRange){.table = table_open(relid, mode)};
	range->index = open_key(range->table);
	range->row = range->stored = table_slot_create(range->table, NULL);

	ScanKeyInit(&bounds[0], 1, BTGreaterEqualStrategyNumber, F_BYTEAGE, from_lsn);
	ScanKeyInit(&bounds[1], 1, BTLessEqualStrategyNumber, F_BYTEALE, to_lsn);
	range->scan = ces_index_beginscan(range->table, range->index, GetActiveSnapshot(), 2);
	index_rescan(range->scan, bounds, 2, NULL, 0);
}

/* Both ends are included.  The rows are those that the active snapshot shows. */
void
ces_range_open(CesRange *range, Oid relid, LOCKMODE mode, Datum from_lsn, Datum to_lsn)
{
	open_table(range, relid, mode, from_lsn, to_lsn);
	range->overflow = ces_overflow_open(range->table, from_lsn, to_lsn);
}

/* The buffer that the latest row keeps pinned, if it is a heap's. */
static inline Buffer
pinned_buffer(const CesRange *range)
{
	if (range->table->rd_rel->relam != HEAP_TABLE_AM_OID)
		return InvalidBuffer;
	return ((BufferHeapTupleTableSlot *) range->stored)->buffer;
}

/*
 * A page's other rows are wanted next.  Each would be a miss in the processor's cache, and loads
 * that are asked for together overlap.
 */
static inline void
prefetch_page(CesRange *range)
{
	Buffer buffer = pinned_buffer(range);

	if (buffer == range->prefetched || buffer == InvalidBuffer)
		return;
	range->prefetched = buffer;
	for (int offset = BLCKSZ - CACHE_LINE_BYTES; offset >= 0; offset -= CACHE_LINE_BYTES)
		__builtin_prefetch(BufferGetPage(buffer) + offset);
}

static bool
merge_next(CesRange *range)
{
	if (!range->is_ahead && !range->has_ended)
		range->has_ended = !index_getnext_slot(range->scan, ForwardScanDirection, range->stored);

	range->is_ahead =
		ces_overflow_precedes(range->overflow, range->has_ended ? NULL : range->stored);
	range->row = range->is_ahead ? ces_overflow_take(range->overflow) : range->stored;
	return range->is_ahead || !range->has_ended;
}

bool
ces_range_next(CesRange *range)
{
	CHECK_FOR_INTERRUPTS();
	prefetch_page(range);
	if (unlikely(range->overflow != NULL))
		return merge_next(range);
	return index_getnext_slot(range->scan, ForwardScanDirection, range->row);
}

/*
 * Returns false unless the row is on the latest row's page.  Our snapshot has seen it, and nothing
 * moves on a pinned page, so it needs no lock, as in a sequential scan.
 */
static bool
fetch_from_pinned_page(CesRange *range, ItemPointerData place)
{
	Buffer buffer = pinned_buffer(range);
	ItemId item;

	if (buffer == InvalidBuffer ||
		ItemPointerGetBlockNumber(&place) != ItemPointerGetBlockNumber(&range->stored->tts_tid))
		return false;
	prefetch_page(range);
	item = PageGetItemId(BufferGetPage(buffer), ItemPointerGetOffsetNumber(&place));
	Assert(ItemIdIsNormal(item));

	range->fetched =
		(HeapTupleData){.t_len = ItemIdGetLength(item),
						.t_self = place,
						.t_tableOid = RelationGetRelid(range->table),
						.t_data = (HeapTupleHeader) PageGetItem(BufferGetPage(buffer), item)};
	ExecStoreBufferHeapTuple(&range->fetched, range->stored, buffer);
	return true;
}

/* Goes back to a row that ces_range_next() gave, once that has come to the end. */
void
ces_range_fetch(CesRange *range, ItemPointerData place)
{
	CHECK_FOR_INTERRUPTS();
	if (range->overflow && (range->row = ces_overflow_fetch(range->overflow, place)) != NULL)
		return;

	range->row = range->stored;
	if (!fetch_from_pinned_page(range, place) &&
		!table_tuple_fetch_row_version(range->table, &place, range->scan->xs_snapshot, range->row))
		elog(ERROR, "could not fetch a row of \"%s\" again", RelationGetRelationName(range->table));
}

void
ces_range_close(CesRange *range)
{
	if (range->overflow)
		ces_overflow_close(range->overflow);
	ExecDropSingleTupleTableSlot(range->stored);
	index_endscan(range->scan);
	index_close(range->index, NoLock);
	table_close(range->table, NoLock);
}

Form_pg_attribute
ces_range_column(const CesRange *range, const char *name)
{
	int number = SPI_fnumber(RelationGetDescr(range->table), name);

	if (number <= 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("change table \"%s\" has no column \"%s\"",
							   RelationGetRelationName(range->table), name)));
	return TupleDescAttr(RelationGetDescr(range->table), number - 1);
}

/*
 * Deletes "threshold" rows of a range, and the rest of the last one's transaction.  If there are
 * more, moves "from_lsn" up to them and returns true.  Works on cdc.lsn_time_mapping too.  A row
 * that another cleanup is deleting is left to that one.
 *
 * No trigger fires, so rows that go while pg_repack copies the table come back.  They are below
 * the watermark, where no query function looks, and the next cleanup deletes them again.
 */
bool
ces_range_delete(Oid relid, CesLsn *from_lsn, Datum to_lsn, int64 threshold)
{
	CesLsn bound = *from_lsn;
	CesRange range;
	bool has_more = false;

	Assert(threshold > 0);

	open_table(&range, relid, RowExclusiveLock, PointerGetDatum(&bound), to_lsn);
	for (int64 deleted = 0; ces_range_next(&range); deleted++)
	{
		bool isnull;
		const uint8 *lsn =
			ces_lsn_bytes(slot_getattr(range.row, CES_ATTNUM(CES_COLUMN_START_LSN), &isnull));
		TM_FailureData unused;

		has_more = deleted >= threshold && memcmp(lsn, from_lsn->bytes, CES_LSN_SIZE) != 0;
		memcpy(from_lsn->bytes, lsn, CES_LSN_SIZE);
		if (has_more)
			break;
		ces_table_delete_nowait(range.table, &range.row->tts_tid, GetCurrentCommandId(true),
								GetActiveSnapshot(), &unused);
	}
	ces_range_close(&range);
	return has_more;
}
