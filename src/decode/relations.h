/*
 * relations.h
 *		Remembers what a sink has prepared for each table.
 */
#ifndef CES_DECODE_RELATIONS_H
#define CES_DECODE_RELATIONS_H

#include "lib/ilist.h"

#include "decode/sink.h"

typedef struct CesRelation
{
	Oid relid;
	bool is_valid;
	bool is_control; /* this is ces.control */
	void *prepared;	 /* the sink's; NULL if it skips the table */

	/* Private to relations.c. */
	bool has_dependents; /* other entries were built from this table */
	MemoryContext memory;
	dlist_node stale_link;
} CesRelation;

extern void ces_relations_open(void);
extern CesRelation *ces_relations_get(CesSink *sink, Relation relation);
extern void ces_relations_watch(int cache_id, Oid object);
extern void ces_relations_watch_table(Oid relid);
extern void ces_relations_sweep(void);
extern int64 ces_relations_count(void);

#endif
