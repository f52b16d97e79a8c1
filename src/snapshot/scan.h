/*
 * scan.h
 *		Reads a table's existing rows into a sink, a chunk at a time.
 */
#ifndef CES_SNAPSHOT_SCAN_H
#define CES_SNAPSHOT_SCAN_H

#include "utils/snapshot.h"

#include "catalog/groups.h"
#include "decode/sink.h"
#include "shmem/work.h"

/* A cursor's leaf once every row has been read. */
#define CES_ALL_LEAVES_READ OID_MAX

/* How far a job over a table has got.  Partitions are read in the order of their OIDs. */
typedef struct CesCursor
{
	Oid leaf;	  /* those before it are done */
	bytea *after; /* the last key, or the last row's TID, read there; NULL at its start */
	int64 rows;
	XLogRecPtr start_lsn; /* of the marker that began the job; invalid if none has */
	bool is_done;
} CesCursor;

/* One step of a job. */
typedef struct CesChunk
{
	CesSink *sink;
	CesTransaction transaction;
	const pg_uuid_t *group_id;
	Snapshot view;
	const CesMember *filter; /* NULL for all rows */

	/* An exact chunk is read in physical order, from one leaf among these; see basis.c. */
	bool is_exact;
	const List *files;
	int blocks_read;

	/* The row that the sink is being given, and how many are done once it is. */
	CesRowId row;
	int64 rows_done;

	/* Asked before each row is looked at.  If it agrees, a failure is then that row's. */
	bool (*take_row)(struct CesChunk *chunk);

	/* Asked after each row whether to stop. */
	bool (*is_full)(struct CesChunk *chunk);
} CesChunk;

extern bool ces_snapshot_lock(Oid relid);
extern bool ces_snapshot_lock_toast(Relation leaf);
extern bool ces_snapshot_has_key(Oid relid);
extern bool ces_snapshot_read(CesChunk *chunk, Oid relid, CesCursor *cursor);

#endif
