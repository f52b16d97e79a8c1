/*
 * range.h
 *		The rows of a change table between two LSNs, in order.
 */
#ifndef CES_CDC_RANGE_H
#define CES_CDC_RANGE_H

#include "access/genam.h"
#include "access/htup.h"
#include "executor/tuptable.h"

#include "cdc/columns.h"
#include "cdc/overflow.h"

typedef struct CesRange
{
	Relation table;
	TupleTableSlot *row; /* the current one */

	/* Private to range.c. */
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *stored;	   /* the latest row read from the table */
	CesOverflowScan *overflow; /* NULL unless the range has rows beside the table */
	HeapTupleData fetched;	   /* what "stored" may point to */
	Buffer prefetched;
	bool is_ahead;	/* "stored" has been read, and waits for its turn */
	bool has_ended; /* the table has no more rows */
} CesRange;

extern void ces_range_open(CesRange *range, Oid relid, LOCKMODE mode, Datum from_lsn, Datum to_lsn);
extern bool ces_range_next(CesRange *range);
extern void ces_range_fetch(CesRange *range, ItemPointerData place);
extern void ces_range_close(CesRange *range);

extern Form_pg_attribute ces_range_column(const CesRange *range, const char *name);
extern bool ces_range_delete(Oid relid, CesLsn *from_lsn, Datum to_lsn, int64 threshold);

static inline CesRowKind
ces_range_kind(CesRange *range)
{
	bool isnull;

	return DatumGetInt32(slot_getattr(range->row, CES_ATTNUM(CES_COLUMN_OPERATION), &isnull));
}

#endif
