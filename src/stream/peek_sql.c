/*
 * peek_sql.c
 *		Reads a group's next events in the caller's own session, for ces.peek().
 *
 * The worker holds the slot, so we read a temporary copy of it, and confirm nothing.  The server
 * cannot be asked to stop replaying a transaction, however large.  So we read in a subtransaction,
 * and leave it by raising an error as soon as we have enough.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "replication/decode.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "catalog/topic_name.h"
#include "common/attempt.h"
#include "common/lsn.h"
#include "compat.h"
#include "decode/decoder.h"
#include "decode/reader.h"
#include "decode/slot.h"
#include "decode/spill.h"
#include "event/encoder.h"
#include "shmem/position.h"
#include "shmem/work.h"

/* We look at the clock after this many records of the log. */
#define RECORDS_PER_CHECK 256

PG_FUNCTION_INFO_V1(ces_sql_peek);

typedef enum Outcome
{
	READING,
	FINISHED, /* we have enough, or there is no more */
	TIMED_OUT
} Outcome;

typedef struct Target
{
	char topic[CES_TOPIC_NAME_SIZE];
	const char *table; /* NULL for a side topic */
} Target;

typedef struct Peek
{
	CesOutlet outlet;
	CesChannel channel;
	MemoryContext memory;
	const char *slot; /* the name of our copy */
	ReturnSetInfo *result;

	const CesGroupConfig *group; /* as it is now */
	CesPosition start;
	int max_events;
	TimestampTz deadline;
	const oidvector *readable; /* in order; NULL if the caller may read everything */

	LogicalDecodingContext *context;
	Outcome outcome;
	int events;
	bool has_withheld;

	/* Here "sequence" counts rows.  The second is a row that could not be encoded. */
	CesPosition row;
	CesPosition barred_row;
} Peek;

static inline Peek *
peek_of(CesChannel *channel)
{
	return (Peek *) ((char *) channel - offsetof(Peek, channel));
}

/* read_events() catches this. */
static void
stop(Peek *peek, Outcome outcome)
{
	peek->outcome = outcome;
	elog(ERROR, "stopped peeking");
}

static void
check_deadline(Peek *peek)
{
	if (GetCurrentTimestamp() >= peek->deadline)
		stop(peek, TIMED_OUT);
}

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *group)
{
	Peek *peek = (Peek *) outlet;

	return memcmp(&group->id, &peek->group->id, UUID_LEN) == 0 ? &peek->channel : NULL;
}

static void *
find_target(CesChannel *channel, const CesTable *table)
{
	Peek *peek = peek_of(channel);
	Target *target = MemoryContextAllocZero(peek->memory, sizeof(Target));

	ces_topic_name(target->topic, peek->group->topic, table->schema, table->name);
	if (OidIsValid(table->relid))
		target->table = MemoryContextStrdup(peek->memory,
											quote_qualified_identifier(table->schema, table->name));
	return target;
}

static void *
find_side_target(CesChannel *channel, CesSideTopic side)
{
	Peek *peek = peek_of(channel);
	const char *name = ces_format_extras(peek->group).topics[side];
	Target *target;

	if (name == NULL)
		return NULL;
	target = MemoryContextAllocZero(peek->memory, sizeof(Target));
	ces_topic_name(target->topic, name, "", "");
	return target;
}

static CesRowVerdict
begin_row(CesChannel *channel, const CesTransaction *transaction, Oid relid)
{
	Peek *peek = peek_of(channel);

	check_deadline(peek);
	if (peek->readable != NULL &&
		!bsearch(&relid, peek->readable->values, peek->readable->dim1, sizeof(Oid), oid_cmp))
	{
		peek->has_withheld = true;
		return CES_ROW_SKIPPED;
	}

	peek->row = (CesPosition){transaction->commit_lsn, channel->rows};
	if (peek->row.lsn == peek->barred_row.lsn && peek->row.sequence == peek->barred_row.sequence)
		return CES_ROW_BARRED;
	ces_work->in_row = true;
	return CES_ROW_TAKEN;
}

static void
stop_at_row(CesChannel *channel, const CesTransaction *transaction)
{
	stop(peek_of(channel), FINISHED);
}

static bool
wants_event(CesChannel *channel, const CesTransaction *transaction, int64 sequence)
{
	return ces_position_precedes(peek_of(channel)->start,
								 (CesPosition){transaction->commit_lsn, sequence});
}

static Datum
bytes_or_null(CesText bytes, bool *isnull)
{
	*isnull = bytes.data == NULL;
	return *isnull ? (Datum) 0
				   : PointerGetDatum(cstring_to_text_with_len(bytes.data, (int) bytes.length));
}

static void
add_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	Peek *peek = (Peek *) outlet;
	const Target *target = record->target;
	CesLsn lsn;
	Datum values[7];
	bool nulls[7] = {0};

	values[0] = ces_lsn_set(&lsn, record->transaction->epoch, record->transaction->commit_lsn);
	values[1] = Int64GetDatum(record->sequence);
	values[2] = bytes_or_null(target->table ? ces_text(target->table) : (CesText){0}, &nulls[2]);
	values[3] = CStringGetTextDatum(target->topic);
	values[4] = bytes_or_null(record->key, &nulls[4]);
	values[5] = bytes_or_null(record->value, &nulls[5]);
	values[6] = BoolGetDatum(record->content_type != NULL &&
							 strcmp(record->content_type, "application/cloudevents+json") == 0);
	tuplestore_putvalues(peek->result->setResult, peek->result->setDesc, values, nulls);

	if (record->completes_event && ++peek->events == peek->max_events)
		stop(peek, FINISHED);
}

/* This ends only by an error. */
static void
decode(void *argument)
{
	Peek *peek = argument;
	XLogRecPtr end_lsn = ces_wal_end();
	XLogReaderState *reader;

	/* A commit that did not wait for the disk is still to be shown. */
	XLogFlush(end_lsn);
	if (MyReplicationSlot == NULL)
	{
		SPI_connect();
		ces_slot_copy_as(CES_STREAM, peek->slot);
		SPI_finish();
	}
	Assert(MyReplicationSlot != NULL);
	NewGUCNestLevel();
	ces_slot_permit_plugin();
	ces_value_settings_apply(GUC_ACTION_SAVE);

	MemoryContextSwitchTo(peek->memory);
	peek->context =
		CreateDecodingContext(Max(peek->start.lsn, MyReplicationSlot->data.confirmed_flush), NIL,
							  false,
							  XL_ROUTINE(.page_read = read_local_xlog_page,
										 .segment_open = wal_segment_open,
										 .segment_close = wal_segment_close),
							  NULL, NULL, NULL);
	MemoryContextSwitchTo(peek->context->context);
	ces_decoder_attach(peek->context, ces_encoder_create(&peek->outlet), NIL);

	reader = peek->context->reader;
	XLogBeginRead(reader, MyReplicationSlot->data.restart_lsn);
	InvalidateSystemCaches();
	for (int64 count = 0; reader->EndRecPtr < end_lsn; count++)
	{
		char *problem = NULL;

		MemoryContextSwitchTo(peek->context->context);
		if (XLogReadRecord(reader, &problem) == NULL)
			ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
							errmsg("could not read WAL: %s", problem ? problem : "no record")));
		LogicalDecodingProcessRecord(peek->context, reader);

		CHECK_FOR_INTERRUPTS();
		if (count % RECORDS_PER_CHECK == 0)
		{
			check_deadline(peek);
			if (peek->context->reorder->size >= (Size) logical_decoding_work_mem * 1024 / 2)
				ces_spill_require_room(peek->context->reorder);
		}
	}
	stop(peek, FINISHED);
}

/* Returns the error that cut the reading short, or NULL. */
static ErrorData *
read_events(Peek *peek)
{
	ErrorData *error;

	tuplestore_clear(peek->result->setResult);
	ces_channel_init(&peek->channel, peek->group);
	peek->channel.max_record_bytes = MaxAllocSize;
	peek->context = NULL;
	peek->events = 0;
	ces_work->in_row = false;

	error = ces_attempt(decode, peek, CES_ATTEMPT_UNDO);
	if (peek->context != NULL)
	{
		XLogReaderFree(peek->context->reader);
		MemoryContextDelete(peek->context->context);
	}
	InvalidateSystemCaches();
	return peek->outcome == READING ? error : NULL;
}

/*
 * A row that cannot be encoded is what a stopped group's owner has come to see, so it is only a
 * warning.  The encoder was holding the event before it back, and a second reading gets that.
 */
static void
read_up_to_failure(Peek *peek)
{
	ErrorData *error = read_events(peek);

	if (error != NULL && ces_work->in_row && error->sqlerrcode != ERRCODE_QUERY_CANCELED)
	{
		ereport(WARNING, (errmsg("stream group \"%s\" cannot encode the row after these events",
								 peek->group->name),
						  errdetail_internal("%s", error->message)));
		peek->barred_row = peek->row;
		error = peek->channel.held != NULL ? read_events(peek) : NULL;
	}
	if (error != NULL)
		ReThrowError(error);
}

/* A failed copy may have left the slot held, or not have made it. */
static void
drop_copy(const char *name)
{
	ReplicationSlot *slot;

	HOLD_INTERRUPTS();
	ces_work->in_row = false;
	if (MyReplicationSlot != NULL)
		ReplicationSlotRelease();
	slot = SearchNamedReplicationSlot(name, true);
	if (slot != NULL && ces_slot_active_pid(slot) == MyProcPid)
		ReplicationSlotDrop(name, true);
	RESUME_INTERRUPTS();
}

static void
check_session(void)
{
	if (!superuser())
		elog(ERROR, "only a superuser may read the log");
	PreventCommandDuringRecovery("peek()");
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) || MyReplicationSlot != NULL)
		ereport(ERROR, (errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
						errmsg("cannot peek in a transaction that has written"),
						errhint("Commit first. Only committed changes become events.")));
}

Datum
ces_sql_peek(PG_FUNCTION_ARGS)
{
	Peek *peek = palloc0(sizeof(Peek));
	Oid self = fcinfo->flinfo->fn_oid;

	check_session();
	InitMaterializedSRF(fcinfo, 0);
	*peek = (Peek){.outlet = {.lacks_registry = true,
							  .is_for_people = true,
							  .channel = find_channel,
							  .target = find_target,
							  .side_target = find_side_target,
							  .begin_row = begin_row,
							  .stop_at_row = stop_at_row,
							  .wants = wants_event,
							  .send = add_record},
				   .memory = CurrentMemoryContext,
				   .slot = psprintf("ces_peek_%d", MyProcPid),
				   .result = (ReturnSetInfo *) fcinfo->resultinfo,
				   .group = ces_group_load(PG_GETARG_UUID_P(0)),
				   .start = {PG_GETARG_LSN(1), PG_GETARG_INT64(2)},
				   .max_events = PG_GETARG_INT32(3),
				   .deadline = PG_GETARG_TIMESTAMPTZ(4)};
	if (peek->group == NULL)
		return (Datum) 0;
	if (!PG_GETARG_BOOL(5))
	{
		ArrayType *tables = PG_GETARG_ARRAYTYPE_P(6);

		peek->readable = buildoidvector((Oid *) ARR_DATA_PTR(tables),
										ArrayGetNItems(ARR_NDIM(tables), ARR_DIMS(tables)));
	}

	/* One at a time, so that readers cannot use up the server's slots. */
	LockDatabaseObject(ProcedureRelationId, self, 0, ExclusiveLock);
	PG_TRY();
	{
		read_up_to_failure(peek);
	}
	PG_FINALLY();
	{
		drop_copy(peek->slot);
	}
	PG_END_TRY();
	UnlockDatabaseObject(ProcedureRelationId, self, 0, ExclusiveLock);

	if (peek->has_withheld)
		ereport(NOTICE, (errmsg("events that you may not read were left out")));
	if (peek->outcome == TIMED_OUT)
		ereport(WARNING, (errmsg("the time was up before the end of the log"),
						  errdetail("Stream group \"%s\" may have more events.", peek->group->name),
						  errhint("Pass a longer timeout.")));
	return (Datum) 0;
}
