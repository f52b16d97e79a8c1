/*
 * sieve.c
 *		Keeps untracked rows, and most of a large transaction's, out of the reorder buffer.
 *
 * The reorder buffer copies each row, and spills a large transaction with a system call for each.
 * So a row goes one of three ways:
 *
 * - It is dropped, if its file is known to be untracked.
 * - It is buffered as usual, while its transaction is small.
 * - Otherwise it stays in the log.  We note where, in a run, and give the run to the reorder buffer
 *   as one of the transaction's messages.  At the commit, reread.c fetches the rows.
 *
 * The buffer replays a run in its place among the transaction's changes, under the catalogs of that
 * moment.  For that to be right, a run must be queued before anything else that the buffer gets for
 * the transaction or its subtransactions.
 *
 * A row can take several records: see CesHeapAction.  All of them go the same way, and into the
 * same run.  Those of an untracked row are therefore kept in a run until the row is complete.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "replication/snapbuild.h"
#include "storage/standbydefs.h"
#include "utils/hsearch.h"

#include "decode/run.h"
#include "decode/sieve.h"

/* A transaction is large once it has this share of logical_decoding_work_mem. */
#define LARGE_FRACTION 64

/* A top-level transaction has one of these while it has a run, or is in the middle of a row. */
typedef struct Writer
{
	TransactionId top_xid;
	TransactionId row_xid; /* the transaction or subtransaction that writes the incomplete row */
	bool is_wanted;		   /* the run has a record that may be tracked */
	XLogRecPtr row_start;  /* of the incomplete row, or invalid */
	XLogRecPtr rows_end;   /* of the run's last complete row, or invalid */
	CesRun run;			   /* empty if the incomplete row is being buffered */
} Writer;

struct CesSieve
{
	LogicalDecodingContext *context;
	CesUntracked *untracked;
	HTAB *writers;
	int writer_count;
	Writer *last_used;
	StringInfoData packed;
};

/* The result lives in the current memory context. */
CesSieve *
ces_sieve_create(LogicalDecodingContext *context, CesUntracked *untracked)
{
	CesSieve *sieve = palloc0(sizeof(CesSieve));
	HASHCTL writers = {.keysize = sizeof(TransactionId),
					   .entrysize = sizeof(Writer),
					   .hcxt = CurrentMemoryContext};

	sieve->context = context;
	sieve->untracked = untracked;
	sieve->writers =
		hash_create("ces writers", 16, &writers, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	initStringInfo(&sieve->packed);
	return sieve;
}

/* Tells the reorder buffer of the record's transaction, as decoding any record does. */
static inline ReorderBufferTXN *
note_transaction(CesSieve *sieve, XLogReaderState *record)
{
	ReorderBuffer *buffer = sieve->context->reorder;
	TransactionId xid = XLogRecGetXid(record);
	ReorderBufferTXN *txn;

	Assert(TransactionIdIsValid(xid));
	if (TransactionIdIsValid(XLogRecGetTopXid(record)))
		ReorderBufferAssignChild(buffer, XLogRecGetTopXid(record), xid, record->ReadRecPtr);
	txn = ces_buffered_transaction(buffer, xid, record->ReadRecPtr);
	return txn->toptxn ? txn->toptxn : txn;
}

static inline Writer *
find_writer(CesSieve *sieve, TransactionId top_xid)
{
	if (sieve->writer_count == 0)
		return NULL;
	if (sieve->last_used == NULL || sieve->last_used->top_xid != top_xid)
		sieve->last_used = hash_search(sieve->writers, &top_xid, HASH_FIND, NULL);
	return sieve->last_used;
}

static Writer *
add_writer(CesSieve *sieve, TransactionId top_xid)
{
	Writer *writer = hash_search(sieve->writers, &top_xid, HASH_ENTER, NULL);

	writer->is_wanted = false;
	writer->row_start = writer->rows_end = InvalidXLogRecPtr;
	ces_run_start(&writer->run);
	sieve->writer_count++;
	return sieve->last_used = writer;
}

static void
remove_writer(CesSieve *sieve, Writer *writer)
{
	hash_search(sieve->writers, &writer->top_xid, HASH_REMOVE, NULL);
	sieve->writer_count--;
	sieve->last_used = NULL;
}

static void
queue_run(CesSieve *sieve, TransactionId xid, const CesRun *run)
{
	ReorderBuffer *buffer = sieve->context->reorder;
	XLogRecPtr lsn;

	/* The buffer has forgotten a transaction that has aborted since. */
	if (!ReorderBufferXidHasBaseSnapshot(buffer, xid))
		return;

	resetStringInfo(&sieve->packed);
	ces_run_pack(run, &sieve->packed);

	/*
	 * The buffer wants its changes in the order of their LSNs.  The run comes after all that it has
	 * so far, and before the current record unless that is part of the run.
	 */
	lsn = Max(run->spans[run->span_count - 1].end, sieve->context->reader->ReadRecPtr) - 1;
	ReorderBufferQueueMessage(buffer, xid, NULL, lsn, true, "", sieve->packed.len,
							  sieve->packed.data);
}

/* Queues all that the writer has, and removes it.  It may be NULL. */
static void
finish_writer(CesSieve *sieve, Writer *writer)
{
	if (writer == NULL)
		return;
	if (writer->is_wanted)
		queue_run(sieve, writer->top_xid, &writer->run);
	remove_writer(sieve, writer);
}

/* Like that, but an incomplete row stays behind, to begin the next run. */
static void
queue_complete_rows(CesSieve *sieve, Writer *writer)
{
	CesRun complete;

	if (writer == NULL || XLogRecPtrIsInvalid(writer->row_start))
		finish_writer(sieve, writer);
	else if (!XLogRecPtrIsInvalid(writer->rows_end))
	{
		Assert(writer->is_wanted);
		ces_run_split(&writer->run, writer->rows_end, writer->row_start, &complete);
		queue_run(sieve, writer->top_xid, &complete);
		writer->rows_end = InvalidXLogRecPtr;
	}
}

/* An update deletes its old value's chunks between writing the new ones and the row. */
static inline bool
leaves_row_incomplete(CesHeapAction action, bool was_incomplete)
{
	return action == CES_HEAP_CHUNK || action == CES_HEAP_PROPOSE ||
		   (was_incomplete && (action == CES_HEAP_DELETE || action == CES_HEAP_BATCH_PAGE));
}

static inline bool
is_large(CesSieve *sieve, const ReorderBufferTXN *top)
{
	return top->total_size >= (Size) logical_decoding_work_mem * 1024 / LARGE_FRACTION &&
		   SnapBuildCurrentState(sieve->context->snapshot_builder) == SNAPBUILD_CONSISTENT;
}

static void
add_to_run(CesSieve *sieve, Writer *writer, XLogReaderState *record, CesFileId file,
		   bool is_untracked)
{
	/* Only with a snapshot is the transaction replayed, and told of others' catalog changes. */
	if (!is_untracked && !writer->is_wanted)
		writer->is_wanted = SnapBuildProcessChange(sieve->context->snapshot_builder,
												   writer->top_xid, record->ReadRecPtr);
	Assert(is_untracked || writer->is_wanted);
	ces_run_add(&writer->run, record, file, !XLogRecPtrIsInvalid(writer->row_start));
}

/* Returns false if the record is to be buffered. */
static inline bool
take_row_record(CesSieve *sieve, XLogReaderState *record, CesHeapAction action, CesFileId file)
{
	ReorderBufferTXN *top = note_transaction(sieve, record);
	Writer *writer = find_writer(sieve, top->xid);
	bool is_untracked =
		!rbtxn_has_catalog_changes(top) && ces_untracked_has(sieve->untracked, file);
	bool continues_row = writer != NULL && !XLogRecPtrIsInvalid(writer->row_start);
	bool is_incomplete;
	bool is_taken;

	/* An error may have cut the last row short.  A real row has too few files to fill a run. */
	if (continues_row &&
		(writer->row_xid != XLogRecGetXid(record) || writer->run.file_count == CES_RUN_MAX_FILES))
	{
		finish_writer(sieve, writer);
		writer = NULL;
		continues_row = false;
	}

	is_incomplete = leaves_row_incomplete(action, continues_row);
	if (is_untracked && !continues_row && !is_incomplete)
		return true;

	is_taken = continues_row ? writer->run.record_count > 0 : is_untracked || is_large(sieve, top);
	if (!is_taken && !continues_row)
	{
		finish_writer(sieve, writer);
		writer = NULL;
		if (!is_incomplete)
			return false;
	}

	if (writer == NULL)
		writer = add_writer(sieve, top->xid);
	if (is_taken)
		add_to_run(sieve, writer, record, file, is_untracked);

	if (is_incomplete && !continues_row)
	{
		writer->row_start = record->ReadRecPtr;
		writer->row_xid = XLogRecGetXid(record);
	}
	else if (!is_incomplete)
	{
		writer->row_start = InvalidXLogRecPtr;
		writer->rows_end = record->EndRecPtr;
		if (!writer->is_wanted || ces_run_is_long_enough(&writer->run))
			finish_writer(sieve, writer);
	}
	return is_taken;
}

/* If it does, the server queues a new snapshot in every open transaction of every database. */
static bool
changes_catalogs(ReorderBuffer *buffer, TransactionId xid, const xl_xact_parsed_commit *commit)
{
	for (int i = 0; i < commit->nsubxacts; i++)
		if (ReorderBufferXidHasCatalogChanges(buffer, commit->subxacts[i]))
			return true;
	return (commit->xinfo & XACT_XINFO_HAS_INVALS) ||
		   ReorderBufferXidHasCatalogChanges(buffer, xid);
}

/* Call this at least once before the record of any database's commit is processed. */
void
ces_sieve_prepare_for_commit(CesSieve *sieve, TransactionId xid,
							 const xl_xact_parsed_commit *commit, XLogRecPtr lsn)
{
	HASH_SEQ_STATUS scan;
	Writer *writer;

	finish_writer(sieve, find_writer(sieve, xid));
	if (likely(!changes_catalogs(sieve->context->reorder, xid, commit)))
		return;

	if (commit->dbId == MyDatabaseId)
		ces_untracked_forget(sieve->untracked, lsn);
	hash_seq_init(&scan, sieve->writers);
	while ((writer = hash_seq_search(&scan)) != NULL)
		queue_complete_rows(sieve, writer);
}

/* These transactions aborted, or were cut off by a crash. */
static void
remove_ended_writers(CesSieve *sieve, const xl_running_xacts *running)
{
	HASH_SEQ_STATUS scan;
	Writer *writer;

	hash_seq_init(&scan, sieve->writers);
	while ((writer = hash_seq_search(&scan)) != NULL)
		if (TransactionIdPrecedes(writer->top_xid, running->oldestRunningXid))
			remove_writer(sieve, writer);
}

static Writer *
writer_of(CesSieve *sieve, XLogReaderState *record)
{
	return TransactionIdIsValid(XLogRecGetXid(record))
			   ? find_writer(sieve, note_transaction(sieve, record)->xid)
			   : NULL;
}

/* Queues the runs that must come before what the server makes of this record. */
static inline void
prepare_for_record(CesSieve *sieve, XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record) & ~XLR_INFO_MASK;

	switch (XLogRecGetRmid(record))
	{
		case RM_XACT_ID:
			if ((info & XLOG_XACT_OPMASK) == XLOG_XACT_INVALIDATIONS)
				finish_writer(sieve, writer_of(sieve, record));
			break;
		case RM_HEAP_ID:
			if ((info & XLOG_HEAP_OPMASK) == XLOG_HEAP_TRUNCATE)
				finish_writer(sieve, writer_of(sieve, record));
			break;
		case RM_HEAP2_ID:
			/* In a user_catalog_table, this comes between a row's chunks and the row. */
			if ((info & XLOG_HEAP_OPMASK) == XLOG_HEAP2_NEW_CID)
				queue_complete_rows(sieve, writer_of(sieve, record));
			break;
		case RM_STANDBY_ID:
			if (info == XLOG_RUNNING_XACTS)
				remove_ended_writers(sieve, (xl_running_xacts *) XLogRecGetData(record));
			break;
		default:
			break;
	}
}

/* Takes the place of LogicalDecodingProcessRecord(). */
void
ces_sieve_process_record(CesSieve *sieve, XLogReaderState *record)
{
	CesFileId file;
	CesHeapAction action = ces_heap_record_action(record, &file);

	if (action != CES_HEAP_NOTHING)
	{
		if (take_row_record(sieve, record, action, file))
			return;
	}
	else if (unlikely(XLogRecGetRmid(record) == RM_LOGICALMSG_ID))
	{
		/* Any user can log a message, and it must not pass for a run. */
		if (TransactionIdIsValid(XLogRecGetXid(record)))
			note_transaction(sieve, record);
		return;
	}
	else
		prepare_for_record(sieve, record);
	LogicalDecodingProcessRecord(sieve->context, record);
}
