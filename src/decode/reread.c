/*
 * reread.c
 *		Fetches the rows that the sieve left in the log, while their transaction is replayed.
 *
 * The slot holds the log from before any open transaction began, so the rows are still there.  A
 * run that has only untracked tables is not read at all.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "decode/chunks.h"
#include "decode/decoder.h"
#include "decode/reread.h"
#include "decode/run.h"
#include "decode/wal.h"

struct CesRereader
{
	LogicalDecodingContext *context;

	/* These two are set when the transaction first needs them. */
	XLogReaderState *record;
	xl_xact_parsed_commit commit;

	/* The run that is being replayed.  A file's table is NULL if the catalogs do not name it. */
	ReorderBufferTXN *txn;
	CesRun run;
	Relation tables[CES_RUN_MAX_FILES];

	/* What we have of the current row, all in that memory. */
	MemoryContext row_memory;
	HTAB *large_values;
	CesChange proposal; /* "new" is NULL if there is none */
};

/* Returns whether any of the run's rows may matter. */
static bool
open_tables(CesRereader *rereader)
{
	const CesRun *run = &rereader->run;
	bool matters = false;

	for (int i = 0; i < run->file_count; i++)
	{
		Relation table = ces_file_open_table(run->files[i]);

		rereader->tables[i] = table;
		if (table == NULL ||
			(ces_has_decoded_rows(table) &&
			 !ces_decoder_skip_table(rereader->context, rereader->txn, table, run->spans[0].start)))
			matters = true;
	}
	return matters;
}

static void
close_tables(CesRereader *rereader)
{
	for (int i = 0; i < rereader->run.file_count; i++)
		if (rereader->tables[i] != NULL)
			RelationClose(rereader->tables[i]);
}

static void
end_row(CesRereader *rereader)
{
	MemoryContextReset(rereader->row_memory);
	rereader->large_values = NULL;
	rereader->proposal.new = NULL;
}

static void
send_change(CesRereader *rereader, Relation table, CesChange change)
{
	if (change.new != NULL)
		change.new = ces_chunks_attach(rereader->large_values, change.new, RelationGetDescr(table));
	ces_decoder_take_change(rereader->context, rereader->txn, table, &change);
}

static void
replay_row_record(CesRereader *rereader, Relation table, CesHeapAction action)
{
	XLogReaderState *record = rereader->record;
	CesChange change = {.operation = CES_INSERT, .lsn = record->ReadRecPtr};
	ListCell *cell;

	switch (action)
	{
		case CES_HEAP_INSERT:
			change.new = ces_heap_record_new_row(record);
			send_change(rereader, table, change);
			break;
		case CES_HEAP_UPDATE:
		case CES_HEAP_DELETE:
			change.operation = action == CES_HEAP_UPDATE ? CES_UPDATE : CES_DELETE;
			change.old = ces_heap_record_old_row(record, action);
			change.new = action == CES_HEAP_UPDATE ? ces_heap_record_new_row(record) : NULL;
			send_change(rereader, table, change);
			break;
		case CES_HEAP_BATCH_PAGE:
		case CES_HEAP_BATCH_END:
			foreach(cell, ces_heap_record_batch(record))
			{
				change.new = lfirst(cell);
				send_change(rereader, table, change);
			}
			if (action == CES_HEAP_BATCH_PAGE && rereader->large_values != NULL)
				return;
			break;
		case CES_HEAP_PROPOSE:
			change.new = ces_heap_record_new_row(record);
			rereader->proposal = change;
			return;
		case CES_HEAP_CONFIRM:
			if (rereader->proposal.new == NULL)
				elog(ERROR, "the log confirms at %X/%X a row that it has not proposed",
					 LSN_FORMAT_ARGS(change.lsn));
			send_change(rereader, table, rereader->proposal);
			break;
		case CES_HEAP_WITHDRAW:
			break;
		case CES_HEAP_NOTHING:
		case CES_HEAP_CHUNK:
			elog(ERROR, "unexpected record at %X/%X", LSN_FORMAT_ARGS(change.lsn));
	}
	end_row(rereader);
}

/* A subtransaction that was rolled back is not in the commit record, whose list is sorted. */
static inline bool
is_committing(const CesRereader *rereader, TransactionId xid)
{
	return xid == rereader->txn->xid ||
		   (rereader->commit.nsubxacts > 0 && TransactionIdIsNormal(xid) &&
			bsearch(&xid, rereader->commit.subxacts, rereader->commit.nsubxacts,
					sizeof(TransactionId), xidLogicalComparator) != NULL);
}

static void
replay_record(CesRereader *rereader)
{
	XLogReaderState *record = rereader->record;
	CesHeapAction action;
	CesFileId file;
	Relation table;
	int index;

	if (!is_committing(rereader, XLogRecGetXid(record)) ||
		(action = ces_heap_record_action(record, &file)) == CES_HEAP_NOTHING ||
		(index = ces_run_find_file(&rereader->run, file)) < 0)
		return;

	/* A mapped catalog that was rewritten since has lost its old file's name.  It logs no rows. */
	if ((table = rereader->tables[index]) == NULL)
	{
		if (action != CES_HEAP_DELETE || ces_heap_record_old_row(record, action) != NULL)
			ces_file_fail_to_map(file);
	}
	else if (action == CES_HEAP_CHUNK)
		rereader->large_values =
			ces_chunks_add(rereader->large_values, ces_heap_record_new_row(record),
						   RelationGetDescr(table));
	else if (ces_has_decoded_rows(table))
		replay_row_record(rereader, table, action);
}

/* A transaction is replayed while the context's own reader is on its commit record. */
static void
begin_transaction(CesRereader *rereader)
{
	XLogReaderState *commit = rereader->context->reader;

	Assert(XLogRecGetRmid(commit) == RM_XACT_ID);
	ParseCommitRecord(XLogRecGetInfo(commit), (xl_xact_commit *) XLogRecGetData(commit),
					  &rereader->commit);
	rereader->record = XLogReaderAllocate(wal_segment_size, NULL, ces_wal_routine(), NULL);
	if (rereader->record == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
}

static void
replay_span(CesRereader *rereader, CesSpan span)
{
	MemoryContext previous = MemoryContextSwitchTo(rereader->context->context);

	if (rereader->record == NULL)
		begin_transaction(rereader);
	XLogBeginRead(rereader->record, span.start);
	while (rereader->record->EndRecPtr < span.end)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(rereader->context->context);
		ces_wal_read_record(rereader->record);
		MemoryContextSwitchTo(rereader->row_memory);
		replay_record(rereader);
	}
	Assert(rereader->record->EndRecPtr == span.end);
	MemoryContextSwitchTo(previous);
}

static void
on_message(LogicalDecodingContext *context, ReorderBufferTXN *txn, XLogRecPtr lsn,
		   bool is_transactional, const char *prefix, Size size, const char *message)
{
	CesRereader *rereader = context->output_writer_private;

	rereader->txn = txn;
	ces_run_unpack(&rereader->run, message);
	if (open_tables(rereader))
		for (int i = 0; i < rereader->run.span_count; i++)
			replay_span(rereader, rereader->run.spans[i]);
	end_row(rereader);
	close_tables(rereader);
}

/* All of the context's messages must come from the sieve.  The result lasts as long as it does. */
CesRereader *
ces_rereader_attach(LogicalDecodingContext *context)
{
	CesRereader *rereader = MemoryContextAllocZero(context->context, sizeof(CesRereader));

	rereader->context = context;
	rereader->row_memory =
		AllocSetContextCreate(context->context, "ces reread row", ALLOCSET_DEFAULT_SIZES);
	context->output_writer_private = rereader;
	context->callbacks.message_cb = on_message;
	return rereader;
}

/* The next one may have begun earlier, and a WAL reader does not follow timelines backwards. */
void
ces_rereader_end_transaction(CesRereader *rereader)
{
	if (rereader->record != NULL)
		XLogReaderFree(rereader->record);
	rereader->record = NULL;
}
