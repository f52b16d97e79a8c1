/*
 * decoder.h
 *		Turns the reorder buffer's callbacks into a sink's.
 */
#ifndef CES_DECODE_DECODER_H
#define CES_DECODE_DECODER_H

#include "replication/logical.h"

#include "decode/ended_xids.h"
#include "decode/sink.h"
#include "decode/untracked.h"
#include "shmem/scans.h"

/* A row change as the log has it.  The old row is only as whole as the replica identity makes it.
 */
typedef struct CesChange
{
	CesOperation operation;
	XLogRecPtr lsn;
	HeapTuple old; /* may be NULL */
	HeapTuple new; /* NULL for a delete */
} CesChange;

extern void ces_decoder_set_callbacks(OutputPluginCallbacks *callbacks);
extern void ces_decoder_attach(LogicalDecodingContext *context, CesSink *sink, List *epochs);
extern void ces_decoder_join_reader(LogicalDecodingContext *context, const CesEndedXids *ended,
									CesUntracked *untracked);
extern CesScanCounts *ces_decoder_counts(LogicalDecodingContext *context);

/* These are for rows that the reorder buffer does not hold.  Call them inside its callbacks. */
extern bool ces_decoder_skip_table(LogicalDecodingContext *context, ReorderBufferTXN *txn,
								   Relation relation, XLogRecPtr lsn);
extern void ces_decoder_take_change(LogicalDecodingContext *context, ReorderBufferTXN *txn,
									Relation relation, const CesChange *change);

#endif
