/*
 * feed.h
 *		How a table's rows become those of its change tables.
 */
#ifndef CES_CDC_CAPTURE_FEED_H
#define CES_CDC_CAPTURE_FEED_H

#include "cdc/capture/batch.h"
#include "cdc/columns.h"
#include "decode/table.h"

/* One capture instance, for the rows stored in one table or partition. */
typedef struct CesFeed
{
	CesLayout layout;
	Oid source;
	XLogRecPtr last_commit; /* of the latest transaction that had a row for it */
	int column_count;
	const CesColumn **columns; /* by ordinal, from 0; NULL for one that was dropped */
	List *key;				   /* of CesColumn, captured or not */
	bytea *full_mask;
	List *spellers; /* see spelling.c */

	/* Room to build a row in. */
	bytea *mask;
	Datum *values;
	bool *nulls;
} CesFeed;

extern List *ces_feeds_load(Relation leaf, List *lineage);
extern bool ces_feed_changes_key(const CesFeed *feed, const CesRow *row);
extern bytea *ces_feed_update_mask(CesFeed *feed, const CesRow *row);
extern bool ces_feed_set_captured(CesFeed *feed, const CesImage *image);

#endif
