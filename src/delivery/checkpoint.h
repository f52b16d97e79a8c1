/*
 * checkpoint.h
 *		What an exactly-once group stores with each transaction at its destination.
 */
#ifndef CES_DELIVERY_CHECKPOINT_H
#define CES_DELIVERY_CHECKPOINT_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"
#include "utils/uuid.h"

/* How far a snapshot has got.  Only snapshot/bookmark.c knows what the bytes mean. */
typedef struct CesBookmark
{
	XLogRecPtr needless_lsn; /* the log before this says as much; invalid if it may not */
	Size size;
	pg_uuid_t snapshot_id; /* this and the bytes are stored */
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} CesBookmark;

/* Zeroed, it is empty.  The bookmarks are in TopMemoryContext. */
typedef struct CesCheckpoint
{
	int64 token;	/* of the server's start that wrote it; see starts.c */
	XLogRecPtr lsn; /* the destination has every commit before this */
	List *bookmarks;
} CesCheckpoint;

extern bool ces_checkpoint_parse(CesCheckpoint *checkpoint, const char *text);
extern Size ces_checkpoint_size(const CesCheckpoint *checkpoint);
extern void ces_checkpoint_spell(const CesCheckpoint *checkpoint, char *text);
extern void ces_checkpoint_clear(CesCheckpoint *checkpoint);
extern CesBookmark *ces_checkpoint_find(const CesCheckpoint *checkpoint, const pg_uuid_t *id);
extern CesBookmark *ces_checkpoint_put(CesCheckpoint *checkpoint, const pg_uuid_t *id, Size size);

#endif
