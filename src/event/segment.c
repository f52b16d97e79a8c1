/*
 * segment.c
 *		Puts a message into as many envelopes as its size needs.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "event/segment.h"

static inline Size
envelope_bytes(const CesMessage *message)
{
	return CES_MAX_ENVELOPE_BYTES + message->type.length;
}

/* Without a key, an event's segments would scatter over the partitions. */
static void
key_by_event(CesMessage *message, const CesIdBase *id_base)
{
	char *out = ces_buffer_reserve(&message->key, CES_LOGICAL_ID_LENGTH);

	ces_buffer_advance(&message->key, ces_put_logical_id(out, id_base, message->sequence));
	message->has_key = true;
}

static void
send_segments(CesOutlet *outlet, CesChannel *channel, const CesMessage *message, CesRecord *record,
			  CesBuffer *scratch)
{
	const CesFormat *format = message->format;
	Size room = channel->max_record_bytes - envelope_bytes(message) - record->key.length;
	CesSegment segment = {.message = message,
						  .id_base = &channel->id_base,
						  .index = message->first_segment_index};

	/* The smallest message size leaves room beside the longest key and type. */
	Assert(channel->max_record_bytes > envelope_bytes(message) + record->key.length);

	do
	{
		Size rest = message->data.length - segment.offset;
		char *out;

		segment.is_last = rest <= room;
		segment.length =
			segment.is_last ? rest : format->boundary(message->data.data + segment.offset, room);

		out = ces_buffer_reserve(scratch, segment.length + envelope_bytes(message));
		record->value = (CesText){out, format->wrap(out, &segment) - out};
		Assert(segment.length > 0 || segment.is_last);
		Assert(record->value.length <= segment.length + envelope_bytes(message));
		if (segment.offset > 0 || !segment.is_last)
			record->segment++;
		record->completes_event = segment.is_last && !message->has_tombstone;
		outlet->send(outlet, channel, record);

		segment.offset += segment.length;
		segment.index++;
		CHECK_FOR_INTERRUPTS();
	} while (!segment.is_last);
}

void
ces_send_message(CesOutlet *outlet, CesChannel *channel, CesMessage *message, CesBuffer *scratch)
{
	const CesFormat *format = message->format;

	/* Every field is named, or the compiler would first clear the whole with a slow instruction. */
	CesRecord record = {.target = message->target,
						.key = {NULL, 0},
						.partition_key = {NULL, 0},
						.value = {NULL, 0},
						.content_type = format->content_type,
						.schemas = {message->schemas[CES_KEY_PART],
									message->schemas[CES_VALUE_PART]},
						.to_all_partitions = message->to_all_partitions,
						.transaction = &channel->id_base.stamp->transaction,
						.sequence = message->sequence,
						.relid = message->relid,
						.segment = 0,
						.completes_event = false};

	if (!message->has_key && ces_format_can_segment(format) &&
		message->data.length > channel->max_record_bytes - envelope_bytes(message))
		key_by_event(message, &channel->id_base);
	if (message->has_key)
		record.key = ces_buffer_text(&message->key);
	if (message->has_partition_key)
		record.partition_key = ces_buffer_text(&message->partition_key);

	if (ces_format_can_segment(format))
		send_segments(outlet, channel, message, &record, scratch);
	else if (!message->omits_value)
	{
		record.value = ces_buffer_text(&message->data);
		record.completes_event = !message->has_tombstone;
		outlet->send(outlet, channel, &record);
	}

	if (message->has_tombstone)
	{
		record.value = (CesText){NULL, 0};
		record.completes_event = true;
		outlet->send(outlet, channel, &record);
	}
}
