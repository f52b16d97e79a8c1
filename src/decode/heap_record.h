/*
 * heap_record.h
 *		What a record of the log does to a table's rows.
 */
#ifndef CES_DECODE_HEAP_RECORD_H
#define CES_DECODE_HEAP_RECORD_H

#include "access/htup.h"
#include "access/xlogreader.h"
#include "nodes/pg_list.h"
#include "replication/origin.h"

#include "decode/files.h"

/*
 * The workers' own writes carry this replication origin, so that no reader spends time on them.
 * Any other would need a session of its own, which an abort would try to advance.
 */
#define CES_OWN_ORIGIN DoNotReplicateId

typedef enum CesHeapAction
{
	CES_HEAP_NOTHING, /* that logical decoding of this database would keep */
	CES_HEAP_INSERT,
	CES_HEAP_UPDATE,
	CES_HEAP_DELETE,

	/* A piece of a large value, for a row that follows. */
	CES_HEAP_CHUNK,

	/* COPY toasts a batch of rows, and then logs them a page to a record. */
	CES_HEAP_BATCH_PAGE,
	CES_HEAP_BATCH_END,

	/* INSERT ... ON CONFLICT proposes a row, and then does one of the other two. */
	CES_HEAP_PROPOSE,
	CES_HEAP_CONFIRM,
	CES_HEAP_WITHDRAW
} CesHeapAction;

extern CesHeapAction ces_heap_record_action(XLogReaderState *record, CesFileId *file);
extern HeapTuple ces_heap_record_new_row(XLogReaderState *record);
extern HeapTuple ces_heap_record_old_row(XLogReaderState *record, CesHeapAction action);
extern List *ces_heap_record_batch(XLogReaderState *record);

#endif
