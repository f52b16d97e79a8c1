/*
 * shortcut.c
 *		Replays a plain transaction in the reorder buffer's stead.
 *
 * The buffer starts and aborts a subtransaction around each replay, to undo what it did to the
 * caches.  That costs as much as encoding a row.  It also looks up the table anew for each row.  A
 * transaction that has nothing but rows, all under one snapshot, does nothing to the caches, so we
 * replay it ourselves and have the buffer forget it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "compat.h"
#include "miscadmin.h"
#include "replication/origin.h"
#include "replication/snapbuild.h"
#include "utils/snapmgr.h"

#include "decode/files.h"
#include "decode/shortcut.h"

/* A row with a large value may follow chunks, which the buffer must put together. */
static inline bool
is_plain_row(ReorderBufferChange *change)
{
	if (change->action == REORDER_BUFFER_CHANGE_DELETE)
		return change->data.tp.oldtuple != NULL;
	return (change->action == REORDER_BUFFER_CHANGE_INSERT ||
			change->action == REORDER_BUFFER_CHANGE_UPDATE) &&
		   change->data.tp.newtuple != NULL &&
		   !HeapTupleHasExternal(ces_change_tuple(change->data.tp.newtuple));
}

/* Any flag tells of something more, such as a change to the catalogs or a spill. */
static bool
is_plain(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
	XLogReaderState *commit = context->reader;
	dlist_iter changes;

	if (txn->base_snapshot == NULL || txn->txn_flags != 0 || txn->nsubtxns > 0 ||
		XLogRecGetOrigin(commit) != InvalidRepOriginId ||
		SnapBuildCurrentState(context->snapshot_builder) != SNAPBUILD_CONSISTENT ||
		SnapBuildXactNeedsSkip(context->snapshot_builder, commit->ReadRecPtr))
		return false;

	dlist_foreach(changes, &txn->changes)
		if (!is_plain_row(dlist_container(ReorderBufferChange, node, changes.cur)))
			return false;
	return true;
}

static void
replay(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
	Relation table = NULL;
	CesFileId table_file = 0;
	dlist_iter changes;

	context->callbacks.begin_cb(context, txn);
	dlist_foreach(changes, &txn->changes)
	{
		ReorderBufferChange *change = dlist_container(ReorderBufferChange, node, changes.cur);
		CesFileId file = CES_FILE_ID(ces_change_tablespace(change), ces_change_file_number(change));

		CHECK_FOR_INTERRUPTS();
		if (table == NULL || file != table_file)
		{
			if (table != NULL)
				RelationClose(table);
			if ((table = ces_file_open_table(file)) == NULL)
				ces_file_fail_to_map(file);
			table_file = file;
		}
		if (ces_has_decoded_rows(table))
			context->callbacks.change_cb(context, txn, table, change);
	}
	if (table != NULL)
		RelationClose(table);
	context->callbacks.commit_cb(context, txn, txn->final_lsn);

	/* The caller's transaction is going to commit. */
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		elog(ERROR, "decoding has written to the database");
}

/*
 * Call this in a transaction, with the context's reader on the commit record of "xid", before that
 * record is processed.  It may do nothing.
 */
void
ces_shortcut_commit(LogicalDecodingContext *context, TransactionId xid)
{
	XLogReaderState *commit = context->reader;
	ReorderBuffer *buffer = context->reorder;
	ReorderBufferTXN *txn = ces_buffered_transaction(buffer, xid, commit->ReadRecPtr);
	MemoryContext previous;

	Assert(IsTransactionState() && XLogRecGetRmid(commit) == RM_XACT_ID);
	if (!is_plain(context, txn))
		return;

	txn->final_lsn = commit->ReadRecPtr;
	txn->end_lsn = commit->EndRecPtr;
	ces_commit_time(txn) = ((xl_xact_commit *) XLogRecGetData(commit))->xact_time;

	previous = MemoryContextSwitchTo(CurTransactionContext);
	SetupHistoricSnapshot(txn->base_snapshot, NULL);
	PG_TRY();
	{
		replay(context, txn);
	}
	PG_FINALLY();
	{
		TeardownHistoricSnapshot(false);
	}
	PG_END_TRY();
	MemoryContextSwitchTo(previous);

	/* These are for pg_stat_replication_slots. */
	buffer->totalTxns++;
	buffer->totalBytes += txn->total_size;
	ReorderBufferForget(buffer, xid, commit->ReadRecPtr);
}
