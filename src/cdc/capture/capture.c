/*
 * capture.c
 *		The sink that turns changes into rows for the change tables.
 *
 * It also makes the rows of cdc.lsn_time_mapping and ces.capture_ddl, which share their batch and
 * so their transaction.
 *
 * A consumer goes over to a table's second instance at that instance's minimum LSN.  If the
 * transaction that enables it has already written to the table, only the first instance has those
 * rows, and no commit's LSN divides the two.  We then put the minimum one byte past the commit's
 * LSN, and the table's further rows in that transaction one byte past that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "cdc/capture/capture.h"
#include "cdc/capture/feed.h"
#include "decode/deferred.h"
#include "shmem/shared.h"

/* How far past a commit's LSN those two are. */
#define HAND_OVER_OFFSET 1
#define LATER_ROWS_OFFSET 2

typedef enum NoteKind
{
	NOTE_HAND_OVER,	   /* the table is the new instance's change table */
	NOTE_END,		   /* the table is a change table whose source was dropped */
	NOTE_TRUNCATION,   /* like NOTE_LOSS, unless the guards turn out to have seen it */
	NOTE_LASTING_LOSS, /* like NOTE_LOSS, but later transactions will have the same */
	NOTE_DDL_GAP,	   /* the text is the ID of a row of ces.gap */
	NOTE_LOSS		   /* the table is a change table, and the text says why it lacks rows */
} NoteKind;

typedef struct Note
{
	NoteKind kind;
	Oid relid;
	char *text;
} Note;

static void
add_note(CesCapture *capture, NoteKind kind, Oid relid, const char *text)
{
	MemoryContext previous;
	Note *note;
	ListCell *cell;

	foreach(cell, capture->notes)
	{
		note = lfirst(cell);
		if (note->kind == kind && note->relid == relid && strcmp(note->text, text) == 0)
			return;
	}

	previous = MemoryContextSwitchTo(capture->note_memory);
	note = palloc(sizeof(Note));
	*note = (Note){kind, relid, pstrdup(text)};
	capture->notes = lappend(capture->notes, note);
	MemoryContextSwitchTo(previous);
}

static void *
on_prepare(CesSink *sink, Relation leaf, List *lineage)
{
	return ces_feeds_load(leaf, lineage);
}

static void
on_begin(CesSink *sink, const CesTransaction *transaction)
{
	CesCapture *capture = (CesCapture *) sink;

	ces_lsn_set(&capture->start_lsn, transaction->epoch, transaction->commit_lsn);
	ces_lsn_set(&capture->later_lsn, transaction->epoch,
				transaction->commit_lsn + LATER_ROWS_OFFSET);
	capture->commit_lsn = transaction->commit_lsn;
	capture->epoch = transaction->epoch;
	capture->commit_time = transaction->local_commit_time;
	capture->seqval = InvalidXLogRecPtr;
	capture->command_id = 0;
	capture->has_ddl = capture->has_mark = false;
	capture->notes = capture->sources = capture->handed_over = NIL;
	capture->has_later_rows = false;
	MemoryContextReset(capture->note_memory);
}

static void
remember(CesCapture *capture, List **list, Oid relid)
{
	MemoryContext previous = MemoryContextSwitchTo(capture->note_memory);

	*list = lappend_oid(*list, relid);
	MemoryContextSwitchTo(previous);
}

/* Returns the __$start_lsn for the feed's next row. */
static Datum
choose_start_lsn(CesCapture *capture, CesFeed *feed)
{
	if (feed->last_commit != capture->commit_lsn)
		remember(capture, &capture->sources, feed->source);
	feed->last_commit = capture->commit_lsn;

	if (likely(capture->handed_over == NIL) || !list_member_oid(capture->handed_over, feed->source))
		return PointerGetDatum(&capture->start_lsn);
	capture->has_later_rows = true;
	return PointerGetDatum(&capture->later_lsn);
}

static void
add_row(CesCapture *capture, CesFeed *feed, CesRowKind kind, const CesImage *image, bytea *mask,
		int32 command_id)
{
	CesLsn seqval;

	Assert(kind != CES_ROW_MERGED);
	Assert(command_id > capture->command_id);

	feed->values[CES_COLUMN_START_LSN] = choose_start_lsn(capture, feed);
	feed->values[CES_COLUMN_SEQVAL] = ces_lsn_set(&seqval, capture->epoch, capture->seqval);
	feed->values[CES_COLUMN_OPERATION] = Int32GetDatum(kind);
	feed->values[CES_COLUMN_MASK] = PointerGetDatum(mask);
	feed->values[CES_COLUMN_COMMAND_ID + feed->column_count] = Int32GetDatum(command_id);
	if (ces_feed_set_captured(feed, image))
		ces_batch_add(capture->batch, &feed->layout, feed->values, feed->nulls);
	else
		add_note(capture, NOTE_LOSS, feed->layout.relid, "a row has more than 1 GB of values");
}

/* Returns how many command ids the change took. */
static int
add_change(CesCapture *capture, CesFeed *feed, const CesRow *row)
{
	int32 id = capture->command_id;

	if (unlikely(row->old && row->old->absent))
		add_note(capture, NOTE_LASTING_LOSS, feed->layout.relid,
				 "the log lacks old rows until the table has REPLICA IDENTITY FULL again");

	if (row->operation == CES_UPDATE)
	{
		bytea *mask = ces_feed_update_mask(feed, row);

		if (mask == NULL)
			return 0;
		if (!ces_feed_changes_key(feed, row))
		{
			add_row(capture, feed, CES_ROW_BEFORE_UPDATE, row->old, mask, id + 1);
			add_row(capture, feed, CES_ROW_AFTER_UPDATE, row->new, mask, id + 1);
			return 1;
		}
	}

	if (row->old)
		add_row(capture, feed, CES_ROW_DELETED, row->old, feed->full_mask, ++id);
	if (row->new)
		add_row(capture, feed, CES_ROW_INSERTED, row->new, feed->full_mask, ++id);
	return id - capture->command_id;
}

static void
on_row(CesSink *sink, void *prepared, const CesRow *row)
{
	CesCapture *capture = (CesCapture *) sink;
	List *feeds = prepared;
	int ids = 0;
	ListCell *cell;

	/*
	 * The rows of a COPY share one WAL record.  It has more bytes than rows, so counting up from
	 * its start gives each row a position of its own.
	 */
	capture->seqval = Max(row->lsn, capture->seqval + 1);

	foreach(cell, feeds)
	{
		int taken = add_change(capture, lfirst(cell), row);

		ids = Max(ids, taken);
	}
	capture->command_id += ids;
	ces_status_note_captured_rows(1);
}

static void
on_truncate(CesSink *sink, void *prepared, Relation leaf)
{
	ListCell *cell;

	foreach(cell, (List *) prepared)
		add_note((CesCapture *) sink, NOTE_TRUNCATION, ((CesFeed *) lfirst(cell))->layout.relid,
				 "the table was truncated while ces was not loaded");
}

static void
note_missed_ddl(CesCapture *capture, const CesControl *loss)
{
	CesConfigScan feed;

	ces_config_begin_key(&feed, "capture_feed", F_OIDEQ, ObjectIdGetDatum(loss->relid));
	while (ces_config_next(&feed))
		add_note(capture, NOTE_LOSS, DatumGetObjectId(ces_config_value(&feed, "change_table")),
				 loss->payload);
	ces_config_end(&feed);
}

/* cdc/instances.sql, cdc/ddl.sql, ddl/listeners.sql and decode/missed.c send these. */
static void
on_control(CesSink *sink, const CesControl *control)
{
	CesCapture *capture = (CesCapture *) sink;
	CesLsn seqval;

	if (strcmp(control->kind, "cdc_mark") == 0)
		capture->has_mark = true;
	else if (strcmp(control->kind, "missed") == 0)
		note_missed_ddl(capture, control);
	else if (strcmp(control->kind, "cdc_gap") == 0)
		add_note(capture, NOTE_DDL_GAP, InvalidOid, control->name);
	else if (strcmp(control->kind, "cdc_end") == 0)
		add_note(capture, NOTE_END, control->relid, "");
	else if (strcmp(control->kind, "cdc_start") == 0 &&
			 list_member_oid(capture->sources, control->relid))
	{
		add_note(capture, NOTE_HAND_OVER, atooid(control->name), "");
		remember(capture, &capture->handed_over, control->relid);
	}
	if (strcmp(control->kind, "cdc_ddl") != 0)
		return;

	capture->has_ddl = true;
	ces_batch_add(capture->batch, &capture->ddl_history,
				  (Datum[]){CStringGetTextDatum(control->name),
							PointerGetDatum(&capture->start_lsn),
							ces_lsn_set(&seqval, capture->epoch, control->lsn),
							TimestampTzGetDatum(capture->commit_time),
							BoolGetDatum(strcmp(control->key, "true") == 0),
							CStringGetTextDatum(control->payload)},
				  (bool[6]){0});
}

/* Returns the ID as pg_current_xact_id() gave it, or one zero byte for no transaction. */
static Datum
transaction_id(TransactionId xid)
{
	StringInfoData id;

	pq_begintypsend(&id);
	if (TransactionIdIsValid(xid))
	{
		FullTransactionId next = ReadNextFullTransactionId();

		pq_sendint64(&id, U64FromFullTransactionId(next) -
							  (TransactionId) (XidFromFullTransactionId(next) - xid));
	}
	else
		pq_sendbyte(&id, 0);
	return PointerGetDatum(pq_endtypsend(&id));
}

/*
 * A transaction reads the clock before it logs its commit, so commit times can be a little out of
 * order.  We make them rise with the LSN: ranges of time then neither skip nor repeat.
 */
static void
add_mapping(CesCapture *capture, const CesLsn *lsn, TimestampTz time, TransactionId xid,
			const CesLsn *begin_lsn)
{
	/* Each transaction is stored once, and in the order of the commits. */
	Assert(memcmp(lsn->bytes, capture->mapped_lsn.bytes, CES_LSN_SIZE) > 0);

	capture->mapped_lsn = *lsn;
	capture->mapped_time = Max(time, capture->mapped_time + 1);
	ces_batch_add(capture->batch, &capture->mapping,
				  (Datum[]){PointerGetDatum(lsn), TimestampTzGetDatum(capture->mapped_time),
							TimestampTzGetDatum(capture->mapped_time), transaction_id(xid),
							PointerGetDatum(begin_lsn)},
				  (bool[5]){0});
}

/* Has the note recorded along with the batch.  Returns whether it is of a gap. */
static bool
record_note(CesCapture *capture, const Note *note)
{
	Datum text = CStringGetTextDatum(note->text);
	Datum first = PointerGetDatum(&capture->start_lsn);
	Datum last = capture->has_later_rows ? PointerGetDatum(&capture->later_lsn) : first;
	CesLsn hand_over;

	switch (note->kind)
	{
		case NOTE_HAND_OVER:
			ces_lsn_set(&hand_over, capture->epoch, capture->commit_lsn + HAND_OVER_OFFSET);
			ces_defer_sql("SELECT ces_internal.cdc_record_bound($1, false, $2)", 2,
						  (Oid[]){REGCLASSOID, BYTEAOID},
						  (Datum[]){ObjectIdGetDatum(note->relid), PointerGetDatum(&hand_over)});
			return false;
		case NOTE_END:
			ces_defer_sql("SELECT ces_internal.cdc_record_bound($1, true, $2)", 2,
						  (Oid[]){REGCLASSOID, BYTEAOID},
						  (Datum[]){ObjectIdGetDatum(note->relid), last});
			return false;
		case NOTE_DDL_GAP:
			ces_defer_sql("SELECT ces_internal.cdc_move_gap($1, $2, $3)", 3,
						  (Oid[]){TEXTOID, BYTEAOID, BYTEAOID}, (Datum[]){text, first, last});
			return true;
		case NOTE_TRUNCATION:
		case NOTE_LASTING_LOSS:
		case NOTE_LOSS:
			ces_defer_sql("SELECT ces_internal.cdc_record_loss($1, $2, $3, $4, $5)", 5,
						  (Oid[]){REGCLASSOID, TEXTOID, BYTEAOID, BYTEAOID, BOOLOID},
						  (Datum[]){ObjectIdGetDatum(note->relid), text, first, last,
									BoolGetDatum(note->kind == NOTE_LASTING_LOSS)});
			return true;
	}
	pg_unreachable();
}

/* Adds a mapping row a few bytes into the commit's record, where no other commit can start. */
static void
map_commit(CesCapture *capture, const CesTransaction *transaction, int offset, bool has_changes)
{
	CesLsn lsn;
	CesLsn begin_lsn;

	ces_lsn_set(&lsn, transaction->epoch, transaction->commit_lsn + offset);
	ces_lsn_set(&begin_lsn, transaction->epoch, transaction->begin_lsn);
	add_mapping(capture, &lsn, capture->commit_time,
				has_changes ? transaction->xid : InvalidTransactionId, &begin_lsn);
}

static void
on_commit(CesSink *sink, const CesTransaction *transaction)
{
	CesCapture *capture = (CesCapture *) sink;
	bool has_changes = capture->command_id > 0 || capture->has_ddl;
	bool has_gap = false;
	ListCell *cell;

	foreach(cell, capture->notes)
		if (((Note *) lfirst(cell))->kind != NOTE_TRUNCATION || !transaction->is_truncation_guarded)
			has_gap |= record_note(capture, lfirst(cell));

	if (has_changes || has_gap || capture->has_mark)
		map_commit(capture, transaction, 0, has_changes || has_gap);

	/* A minimum LSN is now just past the commit or the gap, and the maximum must not be below it.
	 */
	if (has_gap || capture->handed_over != NIL)
		map_commit(capture, transaction, HAND_OVER_OFFSET, false);
	if (capture->has_later_rows)
		map_commit(capture, transaction, LATER_ROWS_OFFSET, true);
	if (capture->has_later_rows && has_gap)
		map_commit(capture, transaction, LATER_ROWS_OFFSET + 1, false);
}

/*
 * Lets the maximum LSN show that there is nothing more before "position".  The mark is one byte
 * earlier, where no record can start, so no commit has its LSN.  The caller is in a transaction of
 * the worker's own.
 */
void
ces_capture_mark_idle(CesCapture *capture, XLogRecPtr position)
{
	CesLsn lsn;

	Assert(position % 2 == 0);
	ces_lsn_set(&lsn, ces_epoch_at(ces_epochs_load(CES_CDC), position - 1), position - 1);
	if (memcmp(lsn.bytes, capture->mapped_lsn.bytes, CES_LSN_SIZE) > 0)
		add_mapping(capture, &lsn, GetCurrentTimestamp(), InvalidTransactionId, &lsn);
}

static CesLayout
layout_of(const char *schema, const char *name)
{
	Relation table =
		table_open(get_relname_relid(name, get_namespace_oid(schema, false)), AccessShareLock);
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesLayout layout = {.relid = RelationGetRelid(table),
						.descriptor = CreateTupleDescCopy(RelationGetDescr(table))};

	MemoryContextSwitchTo(previous);
	table_close(table, AccessShareLock);
	return layout;
}

static void
load_latest_mapping(CesCapture *capture)
{
	Datum values[2];
	bool nulls[2];

	ces_sql("SELECT start_lsn, tran_end_time FROM cdc.lsn_time_mapping"
			" ORDER BY start_lsn DESC LIMIT 1",
			0, NULL, NULL);
	if (SPI_processed == 0)
		return;
	heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, values, nulls);
	memcpy(capture->mapped_lsn.bytes, ces_lsn_bytes(values[0]), CES_LSN_SIZE);
	capture->mapped_time = DatumGetTimestampTz(values[1]);
}

/* The caller is in a transaction of the worker's own.  The result lasts as long as the process. */
CesCapture *
ces_capture_create(void)
{
	CesCapture *capture = MemoryContextAllocZero(TopMemoryContext, sizeof(CesCapture));

	capture->sink = (CesSink){.feature = CES_CDC,
							  .prepare = on_prepare,
							  .begin = on_begin,
							  .row = on_row,
							  .truncate = on_truncate,
							  .control = on_control,
							  .commit = on_commit};
	capture->batch = ces_batch_create();
	capture->note_memory =
		AllocSetContextCreate(TopMemoryContext, "ces capture notes", ALLOCSET_SMALL_SIZES);
	capture->mapping = layout_of("cdc", "lsn_time_mapping");
	capture->ddl_history = layout_of("ces", "capture_ddl");
	load_latest_mapping(capture);
	ces_sql("SELECT ces_internal.cdc_end_orphans()", 0, NULL, NULL);
	return capture;
}
