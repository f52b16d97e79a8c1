/*
 * tally.h
 *		Counts a group's changes in one transaction, for its transaction metadata.
 */
#ifndef CES_EVENT_TALLY_H
#define CES_EVENT_TALLY_H

#include "format/format.h"

typedef struct CesTally
{
	/* What the transaction's first and last record need, as no route may be left by its end. */
	CesBoundaryEvent boundary;
	const CesFormat *format;
	void *target;

	struct counts_hash *by_relid;
} CesTally;

extern CesTally *ces_tally_create(MemoryContext memory, const CesEvent *first);
extern void ces_tally_count(CesTally *tally, CesEvent *event);

#endif
