/*
 * missed.h
 *		Finds in the log the DDL that changed a tracked table's rows while the guards were absent.
 */
#ifndef CES_DECODE_MISSED_H
#define CES_DECODE_MISSED_H

#include "replication/reorderbuffer.h"

#include "decode/sink.h"

/* What is known of the transaction that is being replayed.  The lists are in "memory". */
typedef struct CesMissed
{
	CesFeature feature;
	MemoryContext memory;
	bool is_guarded;	  /* the guards have left word in it */
	bool changes_members; /* it starts or stops tracking a table */
	List *rewritten;	  /* OIDs of the tables whose rows ALTER TABLE has copied */
	List *losses;		  /* CesControls of the kind "missed" */
	List *truncated;	  /* OIDs of the tables whose truncation may be unannounced */
	List *truncations;	  /* CesControls that would announce that */
	List *sent_early;	  /* those that rows have forced out ahead of the guards' own */
} CesMissed;

extern void ces_missed_begin(CesMissed *missed);
extern void ces_missed_note_catalog_change(CesMissed *missed, Relation table);
extern void ces_missed_note_rewrite(CesMissed *missed, Oid relid);
extern void ces_missed_note_no_identity(CesMissed *missed, Relation leaf);
extern bool ces_missed_is_lasting(const char *reason);
extern void ces_missed_conclude(CesMissed *missed, const ReorderBufferTXN *txn);

#endif
