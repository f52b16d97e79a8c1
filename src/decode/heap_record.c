/*
 * heap_record.c
 *		What a record of the log does to a table's rows.
 *
 * This reads the records as the server's decode.c does, whose routines for that are private.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/htup_details.h"
#include "compat.h"
#include "miscadmin.h"

#include "decode/heap_record.h"

static inline CesHeapAction
insert_action(const xl_heap_insert *insert)
{
	if (!(insert->flags & XLH_INSERT_CONTAINS_NEW_TUPLE))
		return CES_HEAP_NOTHING;
	if (insert->flags & XLH_INSERT_ON_TOAST_RELATION)
		return CES_HEAP_CHUNK;
	return insert->flags & XLH_INSERT_IS_SPECULATIVE ? CES_HEAP_PROPOSE : CES_HEAP_INSERT;
}

static inline CesHeapAction
batch_action(const xl_heap_multi_insert *batch)
{
	if (!(batch->flags & XLH_INSERT_CONTAINS_NEW_TUPLE))
		return CES_HEAP_NOTHING;
	return batch->flags & XLH_INSERT_LAST_IN_MULTI ? CES_HEAP_BATCH_END : CES_HEAP_BATCH_PAGE;
}

/* The server logs no rows of its own catalogs. */
static inline CesHeapAction
action_of(XLogReaderState *record)
{
	uint8 kind = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;
	const void *data = XLogRecGetData(record);

	if (XLogRecGetRmid(record) == RM_HEAP2_ID && kind == XLOG_HEAP2_MULTI_INSERT)
		return batch_action(data);
	if (XLogRecGetRmid(record) != RM_HEAP_ID)
		return CES_HEAP_NOTHING;

	switch (kind)
	{
		case XLOG_HEAP_INSERT:
			return insert_action(data);
		case XLOG_HEAP_UPDATE:
		case XLOG_HEAP_HOT_UPDATE:
			return ((const xl_heap_update *) data)->flags & XLH_UPDATE_CONTAINS_NEW_TUPLE
					   ? CES_HEAP_UPDATE
					   : CES_HEAP_NOTHING;
		case XLOG_HEAP_DELETE:
			return ((const xl_heap_delete *) data)->flags & XLH_DELETE_IS_SUPER ? CES_HEAP_WITHDRAW
																				: CES_HEAP_DELETE;
		case XLOG_HEAP_CONFIRM:
			return CES_HEAP_CONFIRM;
		default:
			return CES_HEAP_NOTHING;
	}
}

/* Sets "file" unless the result is CES_HEAP_NOTHING. */
CesHeapAction
ces_heap_record_action(XLogReaderState *record, CesFileId *file)
{
	CesHeapAction action = action_of(record);
	const DecodedBkpBlock *block = XLogRecGetBlock(record, 0);

	if (action == CES_HEAP_NOTHING || ces_block_database(block) != MyDatabaseId ||
		XLogRecGetOrigin(record) == CES_OWN_ORIGIN)
		return CES_HEAP_NOTHING;
	*file = CES_FILE_ID(ces_block_tablespace(block), ces_block_file_number(block));
	return action;
}

/* The log keeps three fields of a row's header, and what follows the header's fixed part. */
static HeapTuple
make_row(xl_heap_header logged, const char *rest, Size length)
{
	HeapTuple row =
		palloc_extended(HEAPTUPLESIZE + SizeofHeapTupleHeader + length, MCXT_ALLOC_HUGE);
	HeapTupleHeader header = (HeapTupleHeader) ((char *) row + HEAPTUPLESIZE);

	*row = (HeapTupleData){.t_len = SizeofHeapTupleHeader + length, .t_data = header};
	memset(header, 0, SizeofHeapTupleHeader);
	header->t_infomask = logged.t_infomask;
	header->t_infomask2 = logged.t_infomask2;
	header->t_hoff = logged.t_hoff;
	memcpy((char *) header + SizeofHeapTupleHeader, rest, length);
	return row;
}

static HeapTuple
read_row(const char *data, Size length)
{
	xl_heap_header logged;

	Assert(length >= SizeOfHeapHeader);
	memcpy(&logged, data, SizeOfHeapHeader);
	return make_row(logged, data + SizeOfHeapHeader, length - SizeOfHeapHeader);
}

/* The row of an insert, an update, a proposal or a chunk.  Rows are made in the current context. */
HeapTuple
ces_heap_record_new_row(XLogReaderState *record)
{
	Size length;
	const char *data = XLogRecGetBlockData(record, 0, &length);

	return read_row(data, length);
}

/* What an update or a delete logged of the old row, or NULL. */
HeapTuple
ces_heap_record_old_row(XLogReaderState *record, CesHeapAction action)
{
	const char *data = XLogRecGetData(record);
	Size offset = action == CES_HEAP_UPDATE ? SizeOfHeapUpdate : SizeOfHeapDelete;

	Assert(action == CES_HEAP_UPDATE || action == CES_HEAP_DELETE);
	if (action == CES_HEAP_UPDATE
			? !(((const xl_heap_update *) data)->flags & XLH_UPDATE_CONTAINS_OLD)
			: !(((const xl_heap_delete *) data)->flags & XLH_DELETE_CONTAINS_OLD))
		return NULL;
	return read_row(data + offset, XLogRecGetDataLen(record) - offset);
}

/* The rows in one page of a batch. */
List *
ces_heap_record_batch(XLogReaderState *record)
{
	int count = ((const xl_heap_multi_insert *) XLogRecGetData(record))->ntuples;
	const char *data = XLogRecGetBlockData(record, 0, NULL);
	List *rows = NIL;

	for (int i = 0; i < count; i++)
	{
		const xl_multi_insert_tuple *logged = (const xl_multi_insert_tuple *) SHORTALIGN(data);
		xl_heap_header header = {.t_infomask2 = logged->t_infomask2,
								 .t_infomask = logged->t_infomask,
								 .t_hoff = logged->t_hoff};

		data = (const char *) logged + SizeOfMultiInsertTuple;
		rows = lappend(rows, make_row(header, data, logged->datalen));
		data += logged->datalen;
	}
	return rows;
}
