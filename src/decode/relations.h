/*
 * relations.h
 *		Remembers the plan that a sink has made for each table.
 */
#ifndef CES_DECODE_RELATIONS_H
#define CES_DECODE_RELATIONS_H

#include "lib/ilist.h"

#include "decode/sink.h"

typedef struct CesRelation
{
	Oid relid;
	bool is_valid;
	bool is_control;		  /* this is ces.control */
	bool is_untracked;		  /* by the log alone, so only a later record can change that */
	void *prepared;			  /* the sink's plan; NULL if it skips the table */
	TransactionId skipped_in; /* the latest transaction with a row that it skipped */
	TransactionId unnamed_in; /* and the latest with a change that did not name its row */

	/* The rest is private to relations.c. */
	bool has_dependents;  /* other tables' plans were made from this one */
	bool is_only_watched; /* it is valid for their sake, and has no plan of its own yet */
	uint64 used_in;		  /* the latest period in which it had a row */
	MemoryContext memory;
	dlist_node stale_link;
} CesRelation;

/* These are for the decoder. */
extern void ces_relations_open(void);
extern CesRelation *ces_relations_get(CesSink *sink, Relation relation);
extern void ces_relations_resume_plan(void);
extern void ces_relations_finish_plan(void);
extern bool ces_relations_skipped_row(Oid relid, TransactionId xid);
extern void ces_relations_sweep(void);

/* With these, a sink's prepare() tells what else its plan was made from. */
extern void ces_relations_watch(int cache_id, Oid object);
extern void ces_relations_watch_table(Oid relid);
extern void ces_relations_watch_enums(void);
extern void ces_relations_watch_definitions(void);
extern void ces_relations_watch_roles(void);

/* These are for a worker, between the transactions that it decodes. */
extern void ces_catalogs_begin_replay(void);
extern void ces_catalogs_enter_present(void);
extern void ces_catalogs_leave_present(void);
extern void ces_relations_forget(void);
extern int64 ces_relations_count(void);

#endif
