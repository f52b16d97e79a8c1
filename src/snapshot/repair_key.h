/*
 * repair_key.h
 *		Remembers a changed row by its key, and finds it again as it is now.
 */
#ifndef CES_SNAPSHOT_REPAIR_KEY_H
#define CES_SNAPSHOT_REPAIR_KEY_H

#include "access/htup.h"
#include "utils/snapshot.h"

#include "decode/sink.h"

/* The columns that a saved key is made of.  Two of these can be compared with memcmp(). */
typedef struct CesKeyLayout
{
	int count; /* 0 if the table has no key to find a row by */
	AttrNumber numbers[INDEX_MAX_KEYS];
	Oid types[INDEX_MAX_KEYS];
} CesKeyLayout;

extern void ces_repair_key_layout(CesKeyLayout *layout, Relation leaf);
extern bytea *ces_repair_key_save(const CesKeyLayout *layout, const CesRow *row);
extern Oid ces_repair_key_index(const CesKeyLayout *layout, Relation leaf);
extern HeapTuple ces_repair_key_find(const bytea *key, Relation leaf, Relation index,
									 Snapshot view);

#endif
