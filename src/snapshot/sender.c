/*
 * sender.c
 *		Sends a job's chunks and markers to its group.
 *
 * Each is sent like a transaction.  One that is lost is read again.  For an exact job it must then
 * come out the same to the byte, or a consumer could not drop the repeats.  So its id and its time
 * follow from the halt, and its end from the rows alone, where another job's follows the clock.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/lsn.h"
#include "delivery/aside.h"
#include "delivery/outlet.h"
#include "event/encoder.h"
#include "snapshot/bookmark.h"
#include "snapshot/moment.h"
#include "snapshot/sender.h"

/* Live changes wait behind at most about this much. */
#define MAX_QUEUED_BYTES (12 * 1024 * 1024)

#define ROWS_PER_CLOCK_CHECK 64

/* An exact job's chunk ends at the first of these.  Changing one changes the ids of its events. */
#define EXACT_CHUNK_BYTES (1024 * 1024)
#define EXACT_CHUNK_ROWS 4096
#define EXACT_CHUNK_BLOCKS 256

/* A chunk of rows is numbered by the rows before it, from FIRST_ROWS on. */
#define START_MARKER 0
#define END_MARKER 1
#define FIRST_ROWS 2

struct CesChunkSender
{
	CesOutlet outlet;
	CesDelivery *delivery;
	CesTurn *turn;
	CesSink *sink;

	/* The job's step. */
	CesSnapshotJob *job;
	bool is_out_of_time;

	/* The chunk being sent. */
	CesChunk chunk;
	pg_uuid_t chunk_id;
	CesChannel channel;
	CesSpan span;
	Size bytes;
	int rows_until_clock_check;
	bool was_refused;
};

#define sender_of(pointer, field)                                                                  \
	((CesChunkSender *) ((char *) (pointer) -offsetof(CesChunkSender, field)))

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *config)
{
	CesChunkSender *sender = (CesChunkSender *) outlet;

	return memcmp(&config->id, &sender->job->group->id, UUID_LEN) == 0 ? &sender->channel : NULL;
}

static void *
find_topic(CesChannel *channel, const CesTable *table)
{
	CesChunkSender *sender = sender_of(channel, channel);

	return sender->delivery->outlet.target(&sender->job->group->channel, table);
}

/* Markers go where the group's DDL events do.  A chunk is no transaction, so it needs no other. */
static void *
find_side_topic(CesChannel *channel, CesSideTopic side)
{
	CesChunkSender *sender = sender_of(channel, channel);

	return side == CES_DDL_TOPIC
			   ? sender->delivery->outlet.side_target(&sender->job->group->channel, side)
			   : NULL;
}

/* See CesChunk.take_row. */
static bool
take_row(CesChunk *chunk)
{
	const CesSnapshotJob *job = sender_of(chunk, chunk)->job;

	if (unlikely(job->group->set_aside != NIL) &&
		ces_aside_skips_row(job->group, job->relid, chunk->row, true))
		return false;
	ces_group_note_work(job->group, job->relid, chunk->row, chunk->rows_done);
	ces_work->in_row = true;
	return true;
}

static void
send_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	CesChunkSender *sender = (CesChunkSender *) outlet;

	sender->bytes += record->key.length + record->value.length;
	sender->job->is_awaited = false;
	if (!sender->was_refused)
		sender->was_refused = !ces_delivery_send(sender->delivery, sender->job->group, record);
}

/* Waits until the group has room for more, or the turn is over. */
static void
check_time_and_room(CesChunkSender *sender)
{
	ces_work->is_suspended = true;
	sender->is_out_of_time =
		!ces_turn_await_room(sender->turn, sender->job->group, MAX_QUEUED_BYTES);
	ces_work->is_suspended = false;
}

static bool
is_full(CesChunk *chunk)
{
	CesChunkSender *sender = sender_of(chunk, chunk);

	/* A few large rows can use up the budget, so that is looked at after each. */
	if (--sender->rows_until_clock_check <= 0 ||
		ces_group_memory(sender->job->group) > MAX_QUEUED_BYTES)
	{
		sender->rows_until_clock_check = ROWS_PER_CLOCK_CHECK;
		check_time_and_room(sender);
	}
	return sender->is_out_of_time || sender->was_refused;
}

static bool
is_exact_chunk_full(CesChunk *chunk)
{
	const CesChunkSender *sender = sender_of(chunk, chunk);

	return sender->was_refused || sender->bytes >= EXACT_CHUNK_BYTES ||
		   chunk->rows_done - sender->job->read.rows >= EXACT_CHUNK_ROWS ||
		   chunk->blocks_read >= EXACT_CHUNK_BLOCKS;
}

CesChunkSender *
ces_chunk_sender_create(CesDelivery *delivery, CesTurn *turn)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesChunkSender *sender = palloc0(sizeof(CesChunkSender));

	sender->outlet = (CesOutlet){.channel = find_channel,
								 .target = find_topic,
								 .side_target = find_side_topic,
								 .send = send_record};
	sender->delivery = delivery;
	sender->turn = turn;
	sender->sink = ces_encoder_create(&sender->outlet);
	MemoryContextSwitchTo(previous);
	return sender;
}

/* The six bytes at either end of a UUID are free of its version and variant. */
static pg_uuid_t
exact_chunk_id(const CesSnapshotJob *job, uint64 number)
{
	pg_uuid_t id = job->id;

	for (int i = 0; i < 6; i++)
	{
		id.data[5 - i] ^= (uint8) (job->halt->lsn >> 8 * i);
		id.data[UUID_LEN - 1 - i] ^= (uint8) (number >> 8 * i);
	}
	return id;
}

static void
begin_chunk(CesChunkSender *sender, uint64 number)
{
	const CesSnapshotJob *job = sender->job;
	const CesReader *reader = sender->delivery->reader;
	CesGroupConfig stand_in = *job->group->config;
	XLogRecPtr position = job->halt ? job->halt->lsn : reader->position;
	TimestampTz time = job->halt ? job->halt->time : GetCurrentTimestamp();

	/* A chunk's events are numbered from 1 like a transaction's, so it needs an id of its own. */
	stand_in.id = sender->chunk_id = job->halt
										 ? exact_chunk_id(job, number)
										 : *DatumGetUUIDP(OidFunctionCall0(F_GEN_RANDOM_UUID));
	ces_channel_init(&sender->channel, &stand_in);
	sender->channel.max_record_bytes = job->group->channel.max_record_bytes;

	sender->chunk = (CesChunk){.sink = sender->sink,
							   .transaction = ces_snapshot_transaction(reader, position, time,
																	   &sender->chunk_id),
							   .group_id = &job->group->id,
							   .is_exact = job->is_exact,
							   .files = job->files,
							   .filter = job->filter,
							   .rows_done = job->read.rows,
							   .take_row = take_row,
							   .is_full = job->is_exact ? is_exact_chunk_full : is_full};
	sender->span = ces_group_begin_span(job->group);
	sender->bytes = 0;
	sender->was_refused = false;
}

static void
end_chunk(CesChunkSender *sender, const CesCursor *cursor)
{
	ces_group_end_span(sender->job->group, &sender->span);
	if (sender->was_refused)
		ces_job_fail(sender->job);
	else
		ces_job_advance(sender->job, cursor, sender->span);
	ces_bookmark_chunk(sender->delivery, sender->job, !sender->was_refused);
}

/* A marker goes the way of a DDL event, and so to every partition. */
static void
send_marker(CesChunkSender *sender, int marker)
{
	const CesSnapshotJob *job = sender->job;
	const CesTransaction *transaction = &sender->chunk.transaction;
	CesCursor cursor = job->read;
	CesControl control = {.kind = "ddl",
						  .relid = job->relid,
						  .group_id = &job->group->id,
						  .name = marker == START_MARKER ? "SNAPSHOT_START" : "SNAPSHOT_END"};
	char start[CES_LSN_LENGTH + 1] = {0};

	begin_chunk(sender, marker);
	if (marker == START_MARKER)
		cursor.start_lsn = transaction->commit_lsn;
	cursor.is_done = marker == END_MARKER;
	ces_put_lsn(start, ces_epoch_at(sender->delivery->reader->epochs, cursor.start_lsn),
				cursor.start_lsn);

	ces_sql("SELECT * FROM ces_internal.snapshot_marker($1, $2, $3, $4, $5, $6)", 6,
			(Oid[]){OIDOID, TEXTOID, UUIDOID, TEXTOID, BOOLOID, BOOLOID},
			(Datum[]){ObjectIdGetDatum(job->relid), CStringGetTextDatum(control.name),
					  UUIDPGetDatum(&job->id), CStringGetTextDatum(start),
					  BoolGetDatum(job->is_exact),
					  BoolGetDatum(marker == START_MARKER ? job->filter == NULL : job->is_whole)});
	control.key = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	control.payload = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 2);
	control.lsn = transaction->commit_lsn;

	sender->sink->begin(sender->sink, transaction);
	sender->sink->control(sender->sink, &control);
	sender->sink->commit(sender->sink, transaction);
	end_chunk(sender, &cursor);
}

/* Returns false if a lock was in the way. */
static bool
send_rows(CesChunkSender *sender, Snapshot view)
{
	const CesSnapshotJob *job = sender->job;
	CesCursor cursor = job->read;
	bool could_read;

	begin_chunk(sender, FIRST_ROWS + cursor.rows);
	sender->chunk.view = view;

	ces_group_note_work(job->group, job->relid, (CesRowId){0}, cursor.rows + 1);
	ces_work->in_snapshot = true;
	could_read = ces_snapshot_read(&sender->chunk, job->relid, &cursor);
	ces_work->in_snapshot = false;

	cursor.is_done = cursor.leaf == CES_ALL_LEAVES_READ && cursor.start_lsn == InvalidXLogRecPtr;
	end_chunk(sender, &cursor);
	return could_read;
}

/*
 * Sends as much of the job as its turn has time for.  The table is locked, and "view" shows what
 * is to be sent of it.  Returns false if a lock was in the way.
 */
bool
ces_chunks_send(CesChunkSender *sender, CesSnapshotJob *job, Snapshot view)
{
	sender->job = job;
	sender->is_out_of_time = sender->was_refused = false;

	if (job->read.leaf == CES_ALL_LEAVES_READ)
	{
		/* A consumer drops rows at the end, so no row that was lost on its way may be missing. */
		Assert(job->acknowledged.leaf == CES_ALL_LEAVES_READ);
		send_marker(sender, END_MARKER);
		return true;
	}

	if (job->has_markers && !OidIsValid(job->read.leaf) && job->read.start_lsn == InvalidXLogRecPtr)
		send_marker(sender, START_MARKER);
	while (!sender->was_refused && !sender->is_out_of_time && ces_group_can_send(job->group))
	{
		if (!send_rows(sender, view))
			return false;
		if (job->read.leaf == CES_ALL_LEAVES_READ || !job->is_exact)
			break;
		check_time_and_room(sender);
	}
	return true;
}
