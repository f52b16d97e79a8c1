/*
 * decoder.c
 *		Turns the reorder buffer's callbacks into a sink's.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "compat.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "catalog/history.h"
#include "decode/decoder.h"
#include "decode/missed.h"
#include "decode/relations.h"
#include "decode/truncated.h"

typedef struct ImageSpace
{
	CesImage image;
	Datum values[MaxHeapAttributeNumber];
	bool nulls[MaxHeapAttributeNumber];
	bool absent[MaxHeapAttributeNumber];
} ImageSpace;

typedef struct Decoder
{
	CesSink *sink;
	XLogReaderState *record;
	List *epochs;			   /* NIL to read them from the log */
	const CesEndedXids *ended; /* these two are NULL unless a worker's reader feeds us */
	CesUntracked *untracked;
	MemoryContext scratch;
	CesTransaction transaction;
	bool awaits_guards; /* it has truncated a tracked table, and they have left no word yet */
	bool has_begun;		/* the sink has been told of this transaction */
	CesMissed missed;
	CesScanCounts counts;
	ImageSpace old;
	ImageSpace new;
	bool unlogged[MaxHeapAttributeNumber];
} Decoder;

/* A transaction is replayed while the reader is on its commit record. */
static TimestampTz
local_commit_time(XLogReaderState *record)
{
	Assert(XLogRecGetRmid(record) == RM_XACT_ID);
	return ((xl_xact_commit *) XLogRecGetData(record))->xact_time;
}

/* This waits for the first change that the sink wants, so that it sees no empty transactions. */
static void
begin_for_sink(Decoder *decoder, ReorderBufferTXN *txn)
{
	List *epochs = decoder->epochs ? decoder->epochs : ces_epochs_load(decoder->sink->feature);

	Assert(txn->final_lsn > decoder->transaction.commit_lsn);
	decoder->transaction =
		(CesTransaction){.xid = txn->xid,
						 .epoch = ces_epoch_at(epochs, txn->final_lsn),
						 .begin_lsn = txn->first_lsn,
						 .commit_lsn = txn->final_lsn,
						 .end_lsn = txn->end_lsn,
						 .commit_time = ces_commit_time(txn),
						 .local_commit_time = local_commit_time(decoder->record)};
	decoder->has_begun = true;
	decoder->sink->begin(decoder->sink, &decoder->transaction);
}

static CesImage *
read_image(ImageSpace *space, Relation relation, HeapTuple tuple)
{
	space->image = (CesImage){.values = space->values, .nulls = space->nulls};
	heap_deform_tuple(tuple, RelationGetDescr(relation), space->values, space->nulls);
	return &space->image;
}

/* An update logs the old key only if it changes it, or if the key is toasted. */
static void
copy_unchanged_key(ImageSpace *old, const CesImage *new, Relation relation)
{
	Bitmapset *key = RelationGetIdentityKeyBitmap(relation);

	for (int member = -1; (member = bms_next_member(key, member)) >= 0;)
	{
		int i = member + FirstLowInvalidHeapAttributeNumber - 1;

		old->values[i] = new->values[i];
		old->nulls[i] = new->nulls[i];
	}
}

/* Unless the identity is full, the log has the old key at most, and NULL in place of the rest. */
static CesImage *
read_old_image(ImageSpace *space, Relation relation, HeapTuple tuple, const CesImage *new)
{
	int count = RelationGetNumberOfAttributes(relation);

	if (tuple != NULL)
		read_image(space, relation, tuple);
	else
	{
		space->image = (CesImage){.values = space->values, .nulls = space->nulls};
		memset(space->nulls, true, count);
		if (new != NULL)
			copy_unchanged_key(space, new, relation);
	}

	if (tuple == NULL || relation->rd_rel->relreplident != REPLICA_IDENTITY_FULL)
		space->image.absent = memcpy(space->absent, space->nulls, count);
	return &space->image;
}

static inline bool
is_on_disk(const ImageSpace *space, TupleDesc descriptor, int i)
{
	return !space->nulls[i] && TupleDescAttr(descriptor, i)->attlen == -1 &&
		   VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(space->values[i]));
}

/*
 * An update does not log the toasted values that it leaves alone.  We take them from the old row if
 * it has them.  Otherwise they are absent, and keep their pointers for toast.c.
 */
static void
restore_unchanged_values(Decoder *decoder, CesRow *row)
{
	TupleDesc descriptor = RelationGetDescr(row->leaf);
	ImageSpace *new = &decoder->new;

	for (int i = 0; i < descriptor->natts; i++)
	{
		if (!is_on_disk(new, descriptor, i))
			continue;

		if (!row->old->nulls[i] && !is_on_disk(&decoder->old, descriptor, i))
			new->values[i] = row->old->values[i];
		else
		{
			if (new->image.absent == NULL)
			{
				new->image.absent = memset(new->absent, false, descriptor->natts);
				row->unlogged = memset(decoder->unlogged, false, descriptor->natts);
				row->ended = decoder->ended;
			}
			decoder->unlogged[i] = new->absent[i] = new->nulls[i] = true;

			/* A key that we copied is no more at hand in the old row than in the new. */
			if (row->old->absent != NULL)
				row->old->absent[i] = row->old->nulls[i] = true;
		}
	}
}

static void
send_row(Decoder *decoder, void *prepared, Relation relation, const CesChange *change)
{
	CesRow row = {.operation = change->operation, .leaf = relation, .lsn = change->lsn};

	if (row.operation != CES_DELETE)
		row.new = read_image(&decoder->new, relation, change->new);

	if (row.operation != CES_INSERT)
	{
		row.old = read_old_image(&decoder->old, relation, change->old, row.new);
		if (row.operation == CES_UPDATE && HeapTupleHasExternal(change->new))
			restore_unchanged_values(decoder, &row);
	}

	Assert(decoder->has_begun);
	decoder->counts.commands++;
	decoder->sink->row(decoder->sink, prepared, &row);
}

static void
send_control(Decoder *decoder, ReorderBufferTXN *txn, Relation relation, const CesChange *change)
{
	CesConfigScan source = {.descriptor = RelationGetDescr(relation), .row = change->new};
	CesControl control = {.lsn = change->lsn,
						  .kind = ces_config_text(&source, "kind"),
						  .relid = DatumGetObjectId(ces_config_value(&source, "relid")),
						  .group_id = DatumGetUUIDP(ces_config_value(&source, "group_id")),
						  .name = ces_config_text(&source, "name"),
						  .key = ces_config_text(&source, "key"),
						  .payload = ces_config_text(&source, "payload")};

	if (strcmp(control.kind, "guarded") == 0 || strcmp(control.kind, "truncated nothing") == 0)
	{
		decoder->missed.is_guarded = true;
		return;
	}
	if (ces_missed_take_repeat(&decoder->missed, &control))
		return;
	if (!decoder->has_begun)
		begin_for_sink(decoder, txn);
	decoder->sink->control(decoder->sink, &control);
}

/* Sends the control records that stand in for the guards' own. */
static void
send_missed(Decoder *decoder, ReorderBufferTXN *txn, List *controls)
{
	ListCell *cell;

	foreach(cell, controls)
	{
		if (!decoder->has_begun)
			begin_for_sink(decoder, txn);
		decoder->sink->control(decoder->sink, lfirst(cell));
	}
}

static void
settle_truncations(Decoder *decoder, ReorderBufferTXN *txn)
{
	if (decoder->awaits_guards)
	{
		send_missed(decoder, txn, decoder->missed.truncations);
		ces_missed_note_sent(&decoder->missed);
	}
	decoder->missed.truncations = decoder->missed.truncated = NIL;
}

static void
on_begin(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
	Decoder *decoder = context->output_plugin_private;

	decoder->has_begun = decoder->awaits_guards = false;
	ces_missed_begin(&decoder->missed);
	ces_relations_sweep();
}

/*
 * The guards follow each truncation that they allow with a record of DDL, with a gap, or with word
 * that the table was empty.  They are there for all of a transaction or for none of it.
 */
static bool
is_word_from_guards(Relation relation, const CesChange *change)
{
	CesConfigScan row = {.descriptor = RelationGetDescr(relation), .row = change->new};
	const char *name = RelationGetRelationName(relation);
	bool is_gap = strcmp(name, "gap") == 0;

	if (change->operation != CES_INSERT || (!is_gap && strcmp(name, "control") != 0) ||
		RelationGetRelid(relation) != ces_config_table(name))
		return false;
	return is_gap || strcmp(ces_config_text(&row, "kind"), "ddl") == 0 ||
		   strcmp(ces_config_text(&row, "kind"), "cdc_ddl") == 0 ||
		   strcmp(ces_config_text(&row, "kind"), "truncated nothing") == 0;
}

static void
note_skipped(Decoder *decoder, ReorderBufferTXN *txn, CesRelation *entry, Relation relation,
			 XLogRecPtr lsn)
{
	entry->skipped_in = txn->xid;
	if (entry->is_untracked && decoder->untracked != NULL)
		ces_untracked_add(decoder->untracked, relation, lsn);
}

/* Whether a stream cannot tell which row has changed.  Capture has a stricter check of its own. */
static inline bool
names_no_row(const Decoder *decoder, Relation relation, const CesChange *change)
{
	return change->operation != CES_INSERT && change->old == NULL &&
		   decoder->missed.feature == CES_STREAM && !OidIsValid(RelationGetReplicaIndex(relation));
}

static inline void
handle_change(Decoder *decoder, ReorderBufferTXN *txn, Relation relation, const CesChange *change)
{
	CesRelation *entry = ces_relations_get(decoder->sink, relation);

	if (unlikely(decoder->awaits_guards) && is_word_from_guards(relation, change))
	{
		decoder->awaits_guards = false;
		settle_truncations(decoder, txn);
	}
	else if (unlikely(decoder->missed.truncated != NIL) &&
			 list_member_oid(decoder->missed.truncated, entry->relid))
		settle_truncations(decoder, txn);
	if (RelationIsUsedAsCatalogTable(relation))
	{
		ces_history_note_change(relation, change->lsn);
		ces_missed_note_catalog_change(&decoder->missed, relation);
	}

	if (entry->is_control)
	{
		if (change->operation == CES_INSERT)
			send_control(decoder, txn, relation, change);
	}
	else if (entry->prepared != NULL)
	{
		if (unlikely(names_no_row(decoder, relation, change)))
		{
			if (entry->unnamed_in != txn->xid)
				ces_missed_note_no_identity(&decoder->missed, relation);
			entry->unnamed_in = txn->xid;
			if (change->operation == CES_DELETE)
				return;
		}
		if (!decoder->has_begun)
			begin_for_sink(decoder, txn);
		send_row(decoder, entry->prepared, relation, change);
	}
	else
		note_skipped(decoder, txn, entry, relation, change->lsn);
}

void
ces_decoder_take_change(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation relation,
						const CesChange *change)
{
	Decoder *decoder = context->output_plugin_private;
	MemoryContext previous = MemoryContextSwitchTo(decoder->scratch);

	if (unlikely(OidIsValid(relation->rd_rel->relrewrite)))
		ces_missed_note_rewrite(&decoder->missed, relation->rd_rel->relrewrite);
	else
		handle_change(decoder, txn, relation, change);

	MemoryContextSwitchTo(previous);
	MemoryContextReset(decoder->scratch);
}

static void
on_change(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation relation,
		  ReorderBufferChange *buffered)
{
	CesChange change = {.operation = buffered->action == REORDER_BUFFER_CHANGE_INSERT ? CES_INSERT
									 : buffered->action == REORDER_BUFFER_CHANGE_UPDATE
										 ? CES_UPDATE
										 : CES_DELETE,
						.lsn = buffered->lsn,
						.old = ces_change_tuple(buffered->data.tp.oldtuple),
						.new = ces_change_tuple(buffered->data.tp.newtuple)};

	ces_decoder_take_change(context, txn, relation, &change);
}

/* Returns true if we need not see the table's rows from "lsn" up to the buffer's next change. */
bool
ces_decoder_skip_table(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation relation,
					   XLogRecPtr lsn)
{
	Decoder *decoder = context->output_plugin_private;
	MemoryContext previous = MemoryContextSwitchTo(decoder->scratch);
	bool skips = OidIsValid(relation->rd_rel->relrewrite);

	if (skips)
		ces_missed_note_rewrite(&decoder->missed, relation->rd_rel->relrewrite);
	else if (!decoder->awaits_guards && decoder->missed.truncated == NIL)
	{
		CesRelation *entry = ces_relations_get(decoder->sink, relation);

		if ((skips = entry->is_untracked))
			note_skipped(decoder, txn, entry, relation, lsn);
	}

	MemoryContextSwitchTo(previous);
	MemoryContextReset(decoder->scratch);
	return skips;
}

/* The log lists a partitioned table's partitions along with it. */
static void
on_truncate(LogicalDecodingContext *context, ReorderBufferTXN *txn, int count, Relation relations[],
			ReorderBufferChange *change)
{
	Decoder *decoder = context->output_plugin_private;
	MemoryContext previous = MemoryContextSwitchTo(decoder->scratch);

	for (int i = 0; i < count; i++)
	{
		void *prepared = relations[i]->rd_rel->relkind == RELKIND_RELATION
							 ? ces_relations_get(decoder->sink, relations[i])->prepared
							 : NULL;

		if (prepared == NULL)
			continue;
		if (!decoder->has_begun)
			begin_for_sink(decoder, txn);
		decoder->awaits_guards = true;
		decoder->sink->truncate(decoder->sink, prepared, relations[i]);
	}
	if (decoder->awaits_guards && decoder->sink->feature == CES_STREAM)
		ces_missed_note_truncation(&decoder->missed, count, relations);
	for (int i = 0; i < count && decoder->has_begun && decoder->sink->truncate_table; i++)
		decoder->sink->truncate_table(decoder->sink, relations[i], change->lsn);

	MemoryContextSwitchTo(previous);
	MemoryContextReset(decoder->scratch);
}

static void
on_commit(LogicalDecodingContext *context, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
	Decoder *decoder = context->output_plugin_private;
	CesScanCounts *counts = &decoder->counts;
	MemoryContext previous;

	if (unlikely(rbtxn_has_catalog_changes(txn) || decoder->missed.losses != NIL))
	{
		previous = MemoryContextSwitchTo(decoder->scratch);
		settle_truncations(decoder, txn);
		ces_missed_conclude(&decoder->missed, txn);
		send_missed(decoder, txn, decoder->missed.losses);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(decoder->scratch);
	}

	/* This lets a walsender keep its client informed while we have nothing to say. */
	OutputPluginUpdateProgress(context, !decoder->has_begun);

	if (rbtxn_has_catalog_changes(txn))
		counts->schema_changes++;
	if (!decoder->has_begun)
		return;

	if (counts->transactions++ == 0)
		counts->first_begin_lsn = txn->first_lsn;
	counts->last_commit_lsn = commit_lsn;
	counts->last_commit_time = decoder->transaction.commit_time;

	previous = MemoryContextSwitchTo(decoder->scratch);
	decoder->transaction.is_truncation_guarded = !decoder->awaits_guards;
	decoder->sink->commit(decoder->sink, &decoder->transaction);
	MemoryContextSwitchTo(previous);
	MemoryContextReset(decoder->scratch);
}

static bool
is_own_write(LogicalDecodingContext *context, RepOriginId origin)
{
	return origin == CES_OWN_ORIGIN;
}

/*
 * When PostgreSQL 18 discards a large transaction that it knows to have aborted, it marks the
 * subtransactions as streamed.  Their abort then fails for a plugin that takes no streams.
 */
static void
ignore_stream_abort(ReorderBuffer *buffer, ReorderBufferTXN *txn, XLogRecPtr lsn)
{
}

void
ces_decoder_set_callbacks(OutputPluginCallbacks *callbacks)
{
	callbacks->begin_cb = on_begin;
	callbacks->change_cb = on_change;
	callbacks->truncate_cb = on_truncate;
	callbacks->commit_cb = on_commit;
	callbacks->filter_by_origin_cb = is_own_write;
}

/* The sink and the epochs must last as long as the decoding context. */
void
ces_decoder_attach(LogicalDecodingContext *context, CesSink *sink, List *epochs)
{
	MemoryContext previous = MemoryContextSwitchTo(context->context);
	Decoder *decoder = palloc0(sizeof(Decoder));

	decoder->sink = sink;
	decoder->record = context->reader;
	decoder->epochs = epochs;
	decoder->scratch =
		AllocSetContextCreate(context->context, "ces change", ALLOCSET_DEFAULT_SIZES);
	decoder->missed.feature = sink->feature;
	decoder->missed.memory =
		AllocSetContextCreate(context->context, "ces missed DDL", ALLOCSET_SMALL_SIZES);
	context->options.receive_rewrites = context->reorder->output_rewrites = true;
	context->output_plugin_private = decoder;
	ces_relations_open();
	ces_history_open();
	MemoryContextSwitchTo(previous);
	context->reorder->stream_abort = ignore_stream_abort;
}

/*
 * The caller keeps both in step with the log.  With "ended" the sink may read from TOAST tables,
 * and to "untracked" we add the tables that we skip.
 */
void
ces_decoder_join_reader(LogicalDecodingContext *context, const CesEndedXids *ended,
						CesUntracked *untracked)
{
	Decoder *decoder = context->output_plugin_private;

	decoder->ended = ended;
	decoder->untracked = untracked;
}

CesScanCounts *
ces_decoder_counts(LogicalDecodingContext *context)
{
	return &((Decoder *) context->output_plugin_private)->counts;
}
