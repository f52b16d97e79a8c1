/*
 * reader.c
 *		Decodes WAL inside a worker, from the slot that the worker holds.
 *
 * The reader never sleeps.  Where it must wait, it returns to the worker's loop, which sees the
 * current catalogs and can be told to stop.
 */
#include "postgres.h"

#include "access/heapam_xlog.h"
#include "access/xact.h"
#include "access/xlog_internal.h"
#include "compat.h"
#include "miscadmin.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/lock.h"
#include "storage/procarray.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "decode/decoder.h"
#include "decode/reader.h"
#include "decode/relations.h"
#include "decode/reread.h"
#include "decode/shortcut.h"
#include "decode/sieve.h"
#include "decode/slot.h"
#include "decode/spill.h"
#include "decode/wal.h"
#include "shmem/shared.h"

/* About a millisecond of work, after which the worker's loop gets a turn. */
#define RECORDS_PER_READ 2000

/* The sink gets the transactions that commit from "start_lsn", or the slot's position, on. */
CesReader *
ces_reader_open(CesSink *sink, XLogRecPtr start_lsn)
{
	CesReader *reader = MemoryContextAllocZero(TopMemoryContext, sizeof(CesReader));
	MemoryContext previous = CurrentMemoryContext;
	CesUntracked *untracked;
	int settings_level;

	reader->position = Max(start_lsn, MyReplicationSlot->data.confirmed_flush);
	reader->next_record_lsn = MyReplicationSlot->data.restart_lsn;

	/*
	 * A context created outside a transaction marks the process PROC_IN_LOGICAL_DECODING.  Others
	 * would then overlook our transactions, and take the rows that we write for aborted.
	 */
	InvalidateSystemCaches();
	StartTransactionCommand();
	settings_level = NewGUCNestLevel();
	ces_slot_permit_plugin();

	MemoryContextSwitchTo(TopMemoryContext);
	reader->context =
		CreateDecodingContext(reader->position, NIL, false, ces_wal_routine(), NULL, NULL, NULL);
	MemoryContextSwitchTo(reader->context->context);
	reader->epochs = ces_epochs_load(sink->feature);
	ces_decoder_attach(reader->context, sink, reader->epochs);
	reader->ended = ces_ended_xids_create(MyReplicationSlot->data.catalog_xmin);
	untracked = ces_untracked_create();
	ces_decoder_join_reader(reader->context, reader->ended, untracked);
	reader->sieve = ces_sieve_create(reader->context, untracked);
	reader->rereader = ces_rereader_attach(reader->context);

	AtEOXact_GUC(true, settings_level);
	CommitTransactionCommand();
	InvalidateSystemCaches();
	MemoryContextSwitchTo(previous);

	XLogBeginRead(reader->context->reader, reader->next_record_lsn);
	return reader;
}

void
ces_reader_close(CesReader *reader)
{
	FreeDecodingContext(reader->context);
	pfree(reader);
}

/* Whether a failover would keep the WAL up to "lsn". */
bool
ces_standbys_have(XLogRecPtr lsn)
{
	if (max_wal_senders > 0 && SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0')
	{
		XLogRecPtr replicated;

		LWLockAcquire(SyncRepLock, LW_SHARED);
		replicated = WalSndCtl->lsn[SYNC_REP_WAIT_FLUSH];
		LWLockRelease(SyncRepLock);
		if (replicated < lsn)
			return false;
	}
	return ces_standby_slots_have(lsn);
}

/*
 * Notes what the record says of transactions that have ended.  Returns the one that it commits, if
 * the sink is to have that; or InvalidTransactionId.
 */
static TransactionId
follow_transactions(const CesReader *reader, XLogReaderState *record)
{
	uint8 info = XLogRecGetInfo(record) & ~XLR_INFO_MASK;
	uint8 kind = info & XLOG_XACT_OPMASK;
	xl_xact_parsed_commit commit;
	TransactionId xid;

	if (unlikely(XLogRecGetRmid(record) == RM_STANDBY_ID) && info == XLOG_RUNNING_XACTS)
		ces_ended_xids_note_running(reader->ended, (xl_running_xacts *) XLogRecGetData(record));
	if (XLogRecGetRmid(record) != RM_XACT_ID ||
		(kind != XLOG_XACT_COMMIT && kind != XLOG_XACT_COMMIT_PREPARED))
		return InvalidTransactionId;

	ParseCommitRecord(XLogRecGetInfo(record), (xl_xact_commit *) XLogRecGetData(record), &commit);
	xid = kind == XLOG_XACT_COMMIT ? XLogRecGetXid(record) : commit.twophase_xid;
	ces_sieve_prepare_for_commit(reader->sieve, xid, &commit, record->ReadRecPtr);
	if (commit.dbId != MyDatabaseId)
		return InvalidTransactionId;

	ces_ended_xids_note_commit(reader->ended, xid, &commit);
	return record->ReadRecPtr < reader->position ? InvalidTransactionId : xid;
}

/* A change of configuration is announced after it is visible, and before its locks are released. */
static bool
may_be_unannounced(TransactionId xid)
{
	LOCKTAG tag;

	if (likely(pg_atomic_read_u32(&ces_shared->configuration_commits) == 0))
		return false;
	SET_LOCKTAG_TRANSACTION(tag, xid);
	return LockWaiterCount(&tag) > 0;
}

/*
 * What the commit must wait for, or NULL.  It is in the log before other sessions see it and
 * before a standby has it, and a consumer must not learn of it sooner than they do.
 */
static const char *
reason_to_wait(TransactionId xid, XLogRecPtr end_lsn)
{
	/* The last test alone would pass once the committer's own wait had been cancelled. */
	if (!ces_standbys_have(end_lsn))
		return "synchronous standby";
	return TransactionIdIsInProgress(xid) || may_be_unannounced(xid) ? "commit" : NULL;
}

static bool
is_activity(XLogReaderState *record)
{
	uint8 kind = XLogRecGetInfo(record) & XLOG_HEAP_OPMASK;

	if (XLogRecGetOrigin(record) == CES_OWN_ORIGIN)
		return false;
	if (XLogRecGetRmid(record) == RM_HEAP_ID)
		return kind != XLOG_HEAP_LOCK && kind != XLOG_HEAP_INPLACE;
	return XLogRecGetRmid(record) == RM_HEAP2_ID && kind == XLOG_HEAP2_MULTI_INSERT;
}

/* The server spills the largest transaction whenever all together reach the limit. */
static inline void
check_disk_before_spill(CesReader *reader)
{
	Size limit = (Size) logical_decoding_work_mem * 1024;
	bool is_near = reader->context->reorder->size >= limit - limit / 8;

	if (unlikely(is_near && !reader->has_checked_disk))
		ces_spill_require_room(reader->context->reorder);
	reader->has_checked_disk = is_near;
}

/*
 * Starting a transaction and replaying a commit both change the memory context to one that ends
 * with the transaction.  The WAL reader grows its buffers in the current one, so we change back.
 */
static CesReadResult
read_records(CesReader *reader)
{
	MemoryContext memory = reader->context->context;
	XLogReaderState *record = reader->context->reader;
	CesScanCounts *counts = ces_reader_counts(reader);
	XLogRecPtr flushed = GetFlushRecPtr(NULL);

	reader->should_yield = false;
	for (int i = 0; i < RECORDS_PER_READ && !reader->should_yield; i++)
	{
		TransactionId xid;

		MemoryContextSwitchTo(memory);
		if (!reader->holds_record)
		{
			if (reader->next_record_lsn >= flushed)
				return CES_READ_CAUGHT_UP;
			ces_wal_read_record(record);
			reader->holds_record = true;
		}

		xid = follow_transactions(reader, record);
		if (TransactionIdIsValid(xid))
		{
			reader->waiting_for = reason_to_wait(xid, record->EndRecPtr);
			if (reader->waiting_for)
				return CES_READ_WAITING;
			if (reader->stops_before && reader->stops_before(reader->argument, record->ReadRecPtr))
				break;
			if (!IsTransactionState())
				ces_catalogs_begin_replay();
			ces_shortcut_commit(reader->context, xid);
		}

		Assert(!TransactionIdIsValid(xid) || TransactionIdDidCommit(xid));
		if (is_activity(record))
			reader->activity_lsn = record->EndRecPtr;
		MemoryContextSwitchTo(memory);
		ces_sieve_process_record(reader->sieve, record);
		if (TransactionIdIsValid(xid))
			ces_rereader_end_transaction(reader->rereader);

		check_disk_before_spill(reader);

		reader->holds_record = false;
		reader->next_record_lsn = record->EndRecPtr;
		reader->position = Max(reader->position, record->EndRecPtr);
		counts->log_records++;
		CHECK_FOR_INTERRUPTS();
	}
	return CES_READ_MORE;
}

/* Feeds the sink for a short while.  The caller is outside any transaction. */
CesReadResult
ces_reader_read(CesReader *reader)
{
	MemoryContext memory = CurrentMemoryContext;
	CesReadResult result;

	Assert(!IsTransactionState());
	result = read_records(reader);
	if (IsTransactionState())
		CommitTransactionCommand();
	MemoryContextSwitchTo(memory);
	return result;
}

bool
ces_reader_has_input(const CesReader *reader)
{
	return reader->next_record_lsn < GetFlushRecPtr(NULL);
}

CesScanCounts *
ces_reader_counts(CesReader *reader)
{
	return ces_decoder_counts(reader->context);
}

/* The end of the last record written, flushed or not: a position that a reader will reach. */
XLogRecPtr
ces_wal_end(void)
{
	XLogRecPtr next = GetXLogInsertRecPtr();

	/* At the start of a page, the next record would go after the page header. */
	if (XLogSegmentOffset(next, wal_segment_size) == SizeOfXLogLongPHD)
		return next - SizeOfXLogLongPHD;
	if (next % XLOG_BLCKSZ == SizeOfXLogShortPHD)
		return next - SizeOfXLogShortPHD;
	return next;
}
