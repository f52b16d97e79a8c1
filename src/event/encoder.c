/*
 * encoder.c
 *		The sink that turns row changes into each group's numbered events.
 *
 * An event says whether it is its transaction's last for the group.  So each channel holds its
 * latest message back, until the next event or the commit settles that.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "decode/toast.h"
#include "event/control.h"
#include "event/encoder.h"
#include "event/rights.h"
#include "event/route.h"
#include "event/segment.h"
#include "event/tally.h"
#include "event/truncation.h"
#include "shmem/work.h"

/* Limits on the messages that are kept for reuse between transactions. */
#define MAX_SPARE_MESSAGES 64
#define MAX_SPARE_BYTES (256 * 1024)

typedef struct Encoder
{
	CesSink sink;
	CesOutlet *outlet;
	MemoryContext memory;
	MemoryContext tally_memory; /* emptied for each transaction */
	CesStamp stamp;
	CesChannel *touched; /* the channels with rows in this transaction */
	CesBuffer envelope;
	int spare_count;
	CesMessage *spares[MAX_SPARE_MESSAGES];
} Encoder;

static CesMessage *
take_message(Encoder *encoder)
{
	MemoryContext previous;
	CesMessage *message;

	if (encoder->spare_count > 0)
		return encoder->spares[--encoder->spare_count];

	previous = MemoryContextSwitchTo(encoder->memory);
	message = palloc0(sizeof(CesMessage));
	ces_buffer_init(&message->type);
	ces_buffer_init(&message->key);
	ces_buffer_init(&message->partition_key);
	ces_buffer_init(&message->data);
	MemoryContextSwitchTo(previous);
	return message;
}

static void
return_message(Encoder *encoder, CesMessage *message)
{
	if (encoder->spare_count < MAX_SPARE_MESSAGES &&
		message->data.capacity + message->key.capacity + message->partition_key.capacity <=
			MAX_SPARE_BYTES)
	{
		message->type.length = message->key.length = message->data.length = 0;
		message->to_all_partitions = message->has_tombstone = message->omits_value = false;
		message->mark_final = NULL;
		message->schemas[CES_KEY_PART] = message->schemas[CES_VALUE_PART] = NULL;
		message->has_partition_key = false;
		message->partition_key.length = 0;
		encoder->spares[encoder->spare_count++] = message;
		return;
	}
	pfree(message->type.data);
	pfree(message->key.data);
	pfree(message->partition_key.data);
	pfree(message->data.data);
	pfree(message);
}

static void
send_held(Encoder *encoder, CesChannel *channel, bool is_final)
{
	CesMessage *message = channel->held;

	if (message == NULL)
		return;

	/* Events leave in the order of their numbers, and only the last one counted is final. */
	Assert(message->sequence == channel->sequence - !is_final);

	message->is_final = is_final;
	if (is_final && message->mark_final)
		message->mark_final(message);
	ces_send_message(encoder->outlet, channel, message, &encoder->envelope);
	channel->held = NULL;
	return_message(encoder, message);
}

static inline void
count_event(Encoder *encoder, CesChannel *channel)
{
	if (channel->sequence++ == 0)
	{
		Assert(channel->held == NULL);
		ces_id_base_set_stamp(&channel->id_base, &encoder->stamp);
	}
	send_held(encoder, channel, false);
}

/* Counts another row in the channel.  Returns false to skip it; or else call end_row() after it. */
static inline bool
begin_row(Encoder *encoder, CesChannel *channel, Oid relid)
{
	CesOutlet *outlet = encoder->outlet;
	CesRowVerdict verdict = CES_ROW_TAKEN;

	if (channel->rows++ == 0)
	{
		channel->next_touched = encoder->touched;
		encoder->touched = channel;
	}
	if (outlet->begin_row != NULL)
		verdict = outlet->begin_row(channel, &encoder->stamp.transaction, relid);
	if (verdict == CES_ROW_TAKEN)
		return true;

	count_event(encoder, channel);
	if (verdict == CES_ROW_BARRED)
		outlet->stop_at_row(channel, &encoder->stamp.transaction);
	return false;
}

static inline void
end_row(void)
{
	ces_work->in_row = false;
}

/* Counts another event in the channel.  Returns the message to encode it in, or NULL to skip it. */
static CesMessage *
next_message(Encoder *encoder, CesChannel *channel)
{
	CesOutlet *outlet = encoder->outlet;

	count_event(encoder, channel);
	if (outlet->wants && !outlet->wants(channel, &encoder->stamp.transaction, channel->sequence))
		return NULL;
	channel->held = take_message(encoder);
	channel->held->sequence = channel->sequence;
	return channel->held;
}

static void
add_boundary(Encoder *encoder, CesChannel *channel)
{
	CesMessage *message = next_message(encoder, channel);

	if (message == NULL)
		return;
	message->format = channel->tally->format;
	message->target = channel->tally->target;
	message->relid = InvalidOid;
	message->kind = CES_NOTICE_EVENT;
	message->format->encode_boundary(&channel->tally->boundary, message);
}

/* A group's first change in a transaction comes after the record of its beginning. */
static pg_noinline void
tally_event(Encoder *encoder, const CesRoute *route, CesEvent *event)
{
	CesChannel *channel = route->channel;

	if (channel->tally == NULL)
	{
		channel->tally = ces_tally_create(encoder->tally_memory, event);
		channel->tally->format = route->format;
		channel->tally->target = route->boundary_target;
		add_boundary(encoder, channel);
	}
	ces_tally_count(channel->tally, event);
}

/* Numbers one of the route's events.  Returns the message to encode it in, or NULL to skip it. */
static inline CesMessage *
begin_event(Encoder *encoder, const CesRoute *route, CesEvent *event)
{
	CesMessage *message;

	event->view = &route->view;
	event->stamp = &encoder->stamp;
	if (unlikely(route->has_boundaries) && encoder->stamp.transaction.snapshot_id == NULL)
		tally_event(encoder, route, event);
	if ((message = next_message(encoder, route->channel)) == NULL)
		return NULL;

	event->sequence = message->sequence;
	message->format = route->format;
	message->target = route->target;
	message->relid = route->view.table->relid;
	message->kind = CES_ROW_EVENT;
	message->operation = event->operation;
	message->first_segment_index = route->view.group->first_segment_index;
	return message;
}

static void
add_event(Encoder *encoder, CesRoute *route, const CesRow *row, CesOperation operation)
{
	CesEvent event = {.lsn = row->lsn, .operation = operation};
	CesMessage *message = begin_event(encoder, route, &event);

	if (message == NULL)
		return;

	ces_shape_row(&route->shaper, row, &event);
	ces_key_encode(&route->key, &event, message);
	route->format->encode_row(&event, message);
}

static bool
changes_key(const CesTable *table, const CesRow *row)
{
	for (int i = 0; i < table->key_count; i++)
		if (ces_column_changed(&table->columns[table->key[i]], row))
			return true;
	return false;
}

static inline bool
passes(const CesRoute *route, const CesImage *image)
{
	return image && (!route->filter || ces_filter_passes(route->filter, image));
}

static inline void
route_row(Encoder *encoder, CesRoute *route, const CesRow *row)
{
	bool had_row = passes(route, row->old);
	bool has_row = passes(route, row->new);

	if (route->masker != NULL && (had_row || has_row))
		row = ces_mask_row(route->masker, row);

	/* One event under a new key would leave the old key's row downstream for ever. */
	if (had_row && has_row && !changes_key(route->view.table, row))
	{
		add_event(encoder, route, row, CES_UPDATE);
		return;
	}
	if (had_row)
		add_event(encoder, route, row, CES_DELETE);
	if (has_row)
		add_event(encoder, route, row, CES_INSERT);
}

/* Either step can fail, so they come after begin_row(), and stop only the route's group. */
static inline void
open_route(Encoder *encoder, CesRoute *route, Relation leaf, XLogRecPtr lsn)
{
	if (unlikely(lsn >= route->allowed_until))
		route->allowed_until = ces_rights_check(route->member, lsn);
	if (unlikely(!route->is_complete))
		ces_route_complete(route, encoder->outlet, leaf);
}

/*
 * For an update that did not log some of its values.  They are read first, so that every later step
 * treats them like the others, and only for the columns that the group gets.
 */
static pg_noinline void
route_unlogged_row(Encoder *encoder, CesRoute *route, const CesRow *row)
{
	CesOutlet *outlet = encoder->outlet;
	CesWholeness wholeness =
		passes(route, row->new) ? ces_toast_complete_row(row, route->view.table) : CES_WHOLE_IN_LOG;

	route_row(encoder, route, row);

	/* The event that has the new row is the latest, and is held unless the outlet declined it. */
	if (wholeness != CES_WHOLE_IN_LOG && route->channel->held != NULL && outlet->note_unlogged)
		outlet->note_unlogged(route->channel, &encoder->stamp.transaction, row,
							  route->member->relid, wholeness == CES_MADE_WHOLE);
}

static void
on_row(CesSink *sink, void *prepared, const CesRow *row)
{
	Encoder *encoder = (Encoder *) sink;
	ListCell *cell;

	Assert((row->old == NULL) == (row->operation == CES_INSERT));
	Assert((row->new == NULL) == (row->operation == CES_DELETE));

	foreach(cell, (List *) prepared)
	{
		CesRoute *route = lfirst(cell);

		if (unlikely(route->channel->screen != NULL) &&
			!route->channel->screen(route->channel, &encoder->stamp.transaction,
									route->member->relid, row->lsn))
			continue;
		if (!begin_row(encoder, route->channel, route->member->relid))
			continue;
		open_route(encoder, route, row->leaf, row->lsn);
		if (unlikely(row->unlogged != NULL))
			route_unlogged_row(encoder, route, row);
		else
			route_row(encoder, route, row);
		end_row();
	}
}

/* "only" is the one channel to get it, or NULL for all that take truncations among their rows. */
static void
add_truncations(Encoder *encoder, Relation table, XLogRecPtr lsn, const CesChannel *only)
{
	ListCell *cell;

	foreach(cell, ces_routes_for_truncation(encoder->outlet, table))
	{
		CesRoute *route = lfirst(cell);
		CesEvent event = {.lsn = lsn, .operation = CES_DELETE};
		CesMessage *message;

		if ((only && route->channel != only) ||
			!begin_row(encoder, route->channel, route->member->relid))
			continue;
		open_route(encoder, route, table, lsn);
		if ((message = begin_event(encoder, route, &event)) != NULL)
		{
			ces_key_for_truncation(&route->key, &event, message);
			route->format->encode_row(&event, message);
		}
		end_row();
	}
}

/*
 * A truncation's event takes its place, and its LSN, from the log's own record, since the guards
 * announce it later.  But only they can tell whether TRUNCATE ONLY has left any rows in a table
 * with children by INHERITS.
 */
static bool
needs_guards_word(Relation table)
{
	return table->rd_rel->relkind == RELKIND_RELATION && table->rd_rel->relhassubclass;
}

static void
on_truncate_table(CesSink *sink, Relation table, XLogRecPtr lsn)
{
	if (!needs_guards_word(table))
		add_truncations((Encoder *) sink, table, lsn, NULL);
}

static void
on_announced_truncation(Encoder *encoder, const CesControl *control, const CesChannel *channel)
{
	Relation table = RelationIdGetRelation(control->relid);

	if (needs_guards_word(table))
		add_truncations(encoder, table, control->lsn, channel);
	RelationClose(table);
}

static void *
control_target(CesOutlet *outlet, CesChannel *channel, const CesControl *control,
			   const CesTable *table)
{
	void *target =
		outlet->side_target ? outlet->side_target(channel, ces_control_side_topic(control)) : NULL;

	return target == NULL && outlet->target ? outlet->target(channel, table) : target;
}

static void
on_control(CesSink *sink, const CesControl *control)
{
	Encoder *encoder = (Encoder *) sink;
	CesOutlet *outlet = encoder->outlet;
	CesTable table;
	const CesGroupConfig *group =
		ces_control_table(control, &table) ? ces_group_load(control->group_id) : NULL;
	CesChannel *channel = group ? outlet->channel(outlet, group) : NULL;
	CesMessage *message;

	if (strcmp(control->kind, "missed") == 0)
		ces_truncation_note_loss(control);
	if (channel && ces_control_is_truncation(control) && ces_format_extras(group).has_truncations)
	{
		on_announced_truncation(encoder, control, channel);
		return;
	}
	if (channel == NULL || !begin_row(encoder, channel, table.relid))
		return;
	if ((message = next_message(encoder, channel)) != NULL)
	{
		message->format = ces_outlet_format(outlet, group);
		message->target = control_target(outlet, channel, control, &table);
		message->relid = table.relid;
		message->first_segment_index = group->first_segment_index;
		ces_control_encode(control, &table, group, &encoder->stamp, message);
	}
	end_row();
}

static void *
on_prepare(CesSink *sink, Relation leaf, List *lineage)
{
	return ces_routes_build(((Encoder *) sink)->outlet, leaf, lineage);
}

static void
on_begin(CesSink *sink, const CesTransaction *transaction)
{
	Encoder *encoder = (Encoder *) sink;

	/* Held messages still need the previous stamp, so its commit must have sent them. */
	Assert(encoder->touched == NULL);
	ces_stamp_set(&encoder->stamp, transaction);
	ces_truncations_conclude(NULL);
	MemoryContextReset(encoder->tally_memory);
}

static void
on_commit(CesSink *sink, const CesTransaction *transaction)
{
	Encoder *encoder = (Encoder *) sink;

	ces_truncations_conclude(transaction);
	for (; encoder->touched; encoder->touched = encoder->touched->next_touched)
	{
		if (unlikely(encoder->touched->tally != NULL))
			add_boundary(encoder, encoder->touched);
		send_held(encoder, encoder->touched, true);
		encoder->touched->tally = NULL;
		encoder->touched->rows = encoder->touched->sequence = 0;
	}
}

/* The sink lives in the current memory context. */
CesSink *
ces_encoder_create(CesOutlet *outlet)
{
	Encoder *encoder = palloc0(sizeof(Encoder));

	encoder->sink = (CesSink){.feature = CES_STREAM,
							  .prepare = on_prepare,
							  .begin = on_begin,
							  .row = on_row,
							  .truncate = ces_truncation_note,
							  .truncate_table = on_truncate_table,
							  .control = on_control,
							  .commit = on_commit};
	encoder->outlet = outlet;
	encoder->memory = CurrentMemoryContext;
	encoder->tally_memory =
		AllocSetContextCreate(CurrentMemoryContext, "ces tallies", ALLOCSET_DEFAULT_SIZES);
	ces_buffer_init(&encoder->envelope);
	return &encoder->sink;
}
