/*
 * avro.c
 *		SQL Server's Binary encoding: an Avro datum, whose "data" is another.
 *
 * Avro writes a record as its fields and nothing else, so the order here is that of
 * schemas/ces.envelope.avsc and schemas/ces.data.avsc.
 */
#include "postgres.h"

#include "encode/column_list.h"
#include "encode/format.h"
#include "encode/row_json.h"
#include "encode/varint.h"

typedef struct AvroRoute
{
	CesText head; /* up to "cols" */
	CesColumnList columns;
	CesText *key_names;
	CesRowWriter *rows;
} AvroRoute;

static inline char *
put_long(char *out, int64 value)
{
	return ces_put_varint(out, ces_zigzag(value));
}

static inline char *
put_string(char *out, const char *data, Size length)
{
	return ces_put(put_long(out, length), data, length);
}

static inline char *
put_text(char *out, CesText text)
{
	return put_string(out, text.data, text.length);
}

static inline void
append_long(CesBuffer *buffer, int64 value)
{
	ces_buffer_advance(buffer, put_long(ces_buffer_reserve(buffer, CES_MAX_VARINT_LENGTH), value));
}

static inline void
append_string(CesBuffer *buffer, CesText text)
{
	append_long(buffer, text.length);
	ces_append_text(buffer, text);
}

static void
append_column(CesBuffer *buffer, const CesColumn *column)
{
	append_string(buffer, ces_name_text(column->name));
	append_string(buffer, ces_name_text(column->type_name));
	append_long(buffer, column->index);
}

static void *
prepare(const CesRoute *route)
{
	const CesTable *table = route->table;
	AvroRoute *avro = palloc(sizeof(AvroRoute));
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	append_string(&buffer, ces_name_text(table->database));
	append_string(&buffer, ces_name_text(table->schema));
	append_string(&buffer, ces_name_text(table->name));
	avro->head = ces_buffer_take(&buffer);
	pfree(buffer.data);

	ces_column_list_init(&avro->columns, table, append_column);
	avro->key_names = palloc(table->key_count * sizeof(CesText));
	for (int i = 0; i < table->key_count; i++)
		avro->key_names[i] = ces_name_text(table->columns[table->key[i]].name);
	avro->rows = ces_row_writer_create(table, 0);
	return avro;
}

/* An array is blocks, each after its count, and then a count of zero. */
static void
append_columns(CesBuffer *data, const AvroRoute *avro, const CesEvent *event)
{
	int count = event->route->table->column_count;

	for (int i = count - 1; event->carried && i >= 0; i--)
		count -= !event->carried[i];
	if (count > 0)
		append_long(data, count);
	ces_append_column_list(data, &avro->columns, event);
	append_long(data, 0);
}

static void
append_key(CesBuffer *data, const AvroRoute *avro, const CesEvent *event)
{
	const CesTable *table = event->route->table;
	const CesImage *subject = ces_event_subject(event);

	for (int i = 0; i < table->key_count; i++)
	{
		int source = table->columns[table->key[i]].source;
		char space[CES_PLAIN_VALUE_SIZE];

		if (subject->nulls[source])
			continue;
		append_long(data, 1);
		append_string(data, avro->key_names[i]);
		append_string(data, ces_value_text_in(space, &event->route->writers[table->key[i]],
											  subject->values[source]));
	}
	append_long(data, 0);
}

static void
append_transaction(CesMessage *message, const CesEvent *event)
{
	char *out = ces_buffer_reserve(&message->data, 128);

	out = put_string(out, event->stamp->commit_lsn, CES_LSN_LENGTH);
	out = put_string(out, event->stamp->begin_lsn, CES_LSN_LENGTH);
	out = put_long(out, event->sequence);
	message->final_flag_offset = out - message->data.data;
	*out++ = false;
	ces_buffer_advance(&message->data, put_string(out, event->stamp->time, CES_TIME_LENGTH));
}

/* The row's length goes before it, in two bytes for most rows.  Any other row has to move. */
static void
append_row(CesBuffer *data, const AvroRoute *avro, const CesEvent *event, const CesImage *image)
{
	const Size usual_prefix = 2;
	Size start = data->length;
	Size length;
	Size prefix;

	ces_buffer_advance(data, ces_buffer_reserve(data, usual_prefix) + usual_prefix);
	ces_append_row(data, avro->rows, event, image);
	length = data->length - start - usual_prefix;
	prefix = ces_varint_length(ces_zigzag(length));

	if (prefix != usual_prefix)
	{
		ces_buffer_reserve(data, prefix);
		memmove(data->data + start + prefix, data->data + start + usual_prefix, length);
		data->length = start + prefix + length;
	}
	put_long(data->data + start, length);
}

static void
encode(const CesEvent *event, CesMessage *message)
{
	const AvroRoute *avro = event->route->format_state;
	CesBuffer *data = &message->data;

	ces_append_text(data, avro->head);
	append_columns(data, avro, event);
	append_key(data, avro, event);
	append_transaction(message, event);
	append_row(data, avro, event, event->old);
	append_row(data, avro, event, event->new);
}

static void
mark_final(CesMessage *message)
{
	message->data.data[message->final_flag_offset] = true;
}

static char *
wrap(char *out, const CesSegment *segment)
{
	const CesMessage *message = segment->message;
	const CesOrigin *origin = segment->origin;

	out = put_text(out, ces_text("1.0"));
	out = put_text(out, ces_message_type(message));
	out = put_text(out, ces_text(ces_event_source(origin->stamp)));
	out = ces_put_segment_id(put_long(out, CES_UUID_LENGTH), segment);
	out = ces_put_logical_id(put_long(out, CES_LOGICAL_ID_LENGTH), origin, message->sequence);
	out = put_string(out, origin->stamp->time, CES_TIME_LENGTH);
	out = put_text(out, ces_text(message->notice ? "application/json" : "application/avro"));
	out = put_string(out, ces_message_operation(message), CES_OPERATION_LENGTH);
	out = put_long(out, segment->index);
	*out++ = segment->is_last;
	return put_string(out, message->data.data + segment->offset, segment->length);
}

/* "application/cloudevents+avro" would promise CloudEvents' own Avro schema, which is another. */
const CesFormat ces_avro_format = {
	.name = "Binary",
	.content_type = "application/avro",
	.prepare = prepare,
	.encode = encode,
	.mark_final = mark_final,
	.boundary = ces_utf8_boundary,
	.wrap = wrap,
};
