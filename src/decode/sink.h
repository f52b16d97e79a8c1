/*
 * sink.h
 *		The seam between decoding and whatever consumes changes.
 *
 * A sink gets each committed transaction that touches a table it cares for, in commit order: one
 * begin, rows and control records in the order they were written, one commit.  Callbacks see the
 * catalogs as they were at the time and must not write.  Their memory context is emptied after
 * each call, and what they are passed does not outlast it.
 */
#ifndef CES_DECODE_SINK_H
#define CES_DECODE_SINK_H

#include "access/xlogdefs.h"
#include "datatype/timestamp.h"
#include "utils/relcache.h"
#include "utils/uuid.h"

#include "catalog/feature.h"

typedef struct CesTransaction
{
	TransactionId xid;
	uint16 epoch;
	XLogRecPtr begin_lsn;
	XLogRecPtr commit_lsn;	 /* start of the commit record */
	XLogRecPtr end_lsn;		 /* its end */
	TimestampTz commit_time; /* by the clock of its replication origin, if it has one */
	TimestampTz local_commit_time;

	/* Whether the DDL guards have announced or recorded its truncations; known at the commit. */
	bool is_truncation_guarded;

	/* This is set for a chunk of a snapshot, which was read when the log stood at these LSNs. */
	const pg_uuid_t *snapshot_id;
} CesTransaction;

typedef enum CesOperation
{
	CES_INSERT,
	CES_UPDATE,
	CES_DELETE
} CesOperation;

/* One version of a row.  The arrays are indexed by CesColumn.source; values may be toasted. */
typedef struct CesImage
{
	Datum *values;
	bool *nulls;
	bool *absent; /* the log lacks the value; NULL if it lacks none, as under a full identity */
} CesImage;

typedef struct CesRow
{
	CesOperation operation;
	Relation leaf;		 /* the table or partition that stores it */
	XLogRecPtr lsn;		 /* rows of one COPY share theirs */
	const CesImage *old; /* NULL for an insert */
	const CesImage *new; /* NULL for a delete */

	/*
	 * The large values that an update left alone and did not log, or NULL if there are none.  They
	 * are absent until ces_toast_complete_row() reads them, for which it needs "ended".
	 */
	const bool *unlogged;
	const struct CesEndedXids *ended; /* NULL for a slot's own client */
} CesRow;

/* A row of ces.control; see there for the fields.  Strings may be NULL. */
typedef struct CesControl
{
	XLogRecPtr lsn;
	const char *kind;
	Oid relid;
	const pg_uuid_t *group_id;
	const char *name;
	const char *key;
	const char *payload;
} CesControl;

typedef struct CesSink CesSink;

struct CesSink
{
	CesFeature feature;

	/*
	 * Returns the plan that row() needs for the rows stored in "leaf", or NULL to skip them.
	 * "lineage" is the OID of the leaf and then those of the tables above it.
	 *
	 * The plan is built in the current memory context, and kept until the log invalidates one of
	 * those tables.  It outlasts the server's caches, so it copies what it needs from them.  If it
	 * depends on any other object, it says so with ces_relations_watch() or one of its kin.
	 */
	void *(*prepare)(CesSink *sink, Relation leaf, List *lineage);

	void (*begin)(CesSink *sink, const CesTransaction *transaction);
	void (*row)(CesSink *sink, void *prepared, const CesRow *row);
	void (*truncate)(CesSink *sink, void *prepared, Relation leaf);

	/* After those calls, one for each table that was truncated, partitioned or not.  May be NULL.
	 */
	void (*truncate_table)(CesSink *sink, Relation table, XLogRecPtr lsn);

	void (*control)(CesSink *sink, const CesControl *control); /* may be NULL */
	void (*commit)(CesSink *sink, const CesTransaction *transaction);
};

#endif
