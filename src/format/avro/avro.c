/*
 * avro.c
 *		SQL Server's Binary encoding: an Avro datum, whose "data" is another.
 *
 * Avro writes a record as its fields and nothing else, so the order here is that of
 * schemas/ces.envelope.avsc and schemas/ces.data.avsc.
 */
#include "postgres.h"

#include "common/varint.h"
#include "format/avro/avro.h"
#include "format/cloudevents.h"
#include "format/column_list.h"
#include "format/json/row.h"
#include "format/value/sqlserver.h"

typedef struct AvroTable
{
	CesText head; /* up to "cols" */
	CesColumnList columns;
	CesText *key_openings; /* each of "pkkey", up to its value */
	CesRowWriter *rows;
} AvroTable;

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

#define put_literal(out, literal) put_string(out, "" literal, sizeof(literal) - 1)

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

/* Leaves room for the length of a string that is about to be appended.  Returns where it starts. */
static inline Size
open_string(CesBuffer *buffer, Size likely_prefix)
{
	ces_buffer_advance(buffer, ces_buffer_reserve(buffer, likely_prefix) + likely_prefix);
	return buffer->length;
}

/* The string has to move if its length takes more room or less. */
static inline void
close_string(CesBuffer *buffer, Size start, Size likely_prefix)
{
	Size length = buffer->length - start;
	Size prefix = ces_varint_length(ces_zigzag(length));
	Size prefix_start = start - likely_prefix;

	if (prefix != likely_prefix)
	{
		ces_buffer_reserve(buffer, prefix);
		memmove(buffer->data + prefix_start + prefix, buffer->data + start, length);
		buffer->length = prefix_start + prefix + length;
	}
	put_long(buffer->data + prefix_start, length);
}

static void
append_column(CesBuffer *buffer, const CesColumn *column)
{
	append_string(buffer, ces_name_text(column->name));
	append_string(buffer, ces_name_text(column->type_name));
	append_long(buffer, column->index);
}

static void *
prepare(const CesTableView *view)
{
	const CesTable *table = view->table;
	AvroTable *avro = palloc(sizeof(AvroTable));
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	append_string(&buffer, ces_name_text(table->database));
	append_string(&buffer, ces_name_text(table->schema));
	append_string(&buffer, ces_name_text(table->name));
	avro->head = ces_buffer_take(&buffer);
	ces_column_list_init(&avro->columns, table, append_column);

	avro->key_openings = palloc(table->key_count * sizeof(CesText));
	for (int i = 0; i < table->key_count; i++)
	{
		append_long(&buffer, 1);
		append_string(&buffer, ces_name_text(table->columns[table->key[i]].name));
		avro->key_openings[i] = ces_buffer_take(&buffer);
	}

	avro->rows = ces_row_writer_create(view, 0);
	pfree(buffer.data);
	return avro;
}

/* Avro writes an array as blocks, each after its count, and ends it with a count of zero. */
static void
append_columns(CesBuffer *data, const AvroTable *avro, const CesEvent *event)
{
	int count = event->view->table->column_count;

	for (int i = count - 1; event->carried && i >= 0; i--)
		count -= !event->carried[i];
	if (count > 0)
		append_long(data, count);
	ces_append_column_list(data, &avro->columns, event);
	append_long(data, 0);
}

static void
append_key(CesBuffer *data, const AvroTable *avro, const CesEvent *event)
{
	const CesTable *table = event->view->table;
	const CesEventImage *subject = ces_event_subject(event);

	for (int i = 0; i < table->key_count; i++)
	{
		int source = table->columns[table->key[i]].source;
		Size start;

		if (subject->nulls[source])
			continue;
		ces_append_text(data, avro->key_openings[i]);
		start = open_string(data, 1);
		ces_append_value(data, &event->view->writers[table->key[i]], subject->values[source], 0);
		close_string(data, start, 1);
	}
	append_long(data, 0);
}

static void
mark_final(CesMessage *message)
{
	message->data.data[message->final_flag_offset] = true;
}

static void
append_transaction(CesMessage *message, const CesEvent *event)
{
	char *out = ces_buffer_reserve(&message->data, 128);

	out = put_string(out, event->stamp->commit_lsn, CES_LSN_LENGTH);
	out = put_string(out, event->stamp->begin_lsn, CES_LSN_LENGTH);
	out = put_long(out, event->sequence);
	message->mark_final = mark_final;
	message->final_flag_offset = out - message->data.data;
	*out++ = false;
	ces_buffer_advance(&message->data, put_string(out, event->stamp->time, CES_TIME_LENGTH));
}

static inline void
append_row(CesBuffer *data, const AvroTable *avro, const CesEvent *event,
		   const CesEventImage *image)
{
	Size likely_prefix = image ? 2 : 1;
	Size start = open_string(data, likely_prefix);

	ces_append_row(data, avro->rows, event, image);
	close_string(data, start, likely_prefix);
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	const AvroTable *avro = event->view->format_state;
	CesBuffer *data = &message->data;

	ces_append_text(data, avro->head);
	append_columns(data, avro, event);
	append_key(data, avro, event);
	append_transaction(message, event);
	append_row(data, avro, event, event->old);
	append_row(data, avro, event, event->new);
}

static char *
wrap(char *out, const CesSegment *segment)
{
	const CesMessage *message = segment->message;
	const CesIdBase *id_base = segment->id_base;

	out = put_literal(out, "1.0");
	out = message->kind != CES_ROW_EVENT ? put_text(out, ces_message_type(message))
										 : put_literal(out, CES_ROW_EVENT_TYPE);
	out = put_text(out, ces_text(ces_event_source(id_base->stamp)));
	out = ces_put_segment_id(put_long(out, CES_UUID_LENGTH), segment);
	out = ces_put_logical_id(put_long(out, CES_LOGICAL_ID_LENGTH), id_base, message->sequence);
	out = put_string(out, id_base->stamp->time, CES_TIME_LENGTH);
	out = message->kind != CES_ROW_EVENT ? put_literal(out, "application/json")
										 : put_literal(out, "application/avro");
	out = put_string(out, ces_message_operation(message), CES_OPERATION_LENGTH);
	out = put_long(out, segment->index);
	*out++ = segment->is_last;
	return put_string(out, message->data.data + segment->offset, segment->length);
}

/* "application/cloudevents+avro" would promise CloudEvents' own Avro schema, which is another. */
const CesFormat ces_avro_format = {
	.name = "Binary",
	.number = 2,
	.content_type = "application/avro",
	.has_partial_rows = true,
	.can_cut = true,
	.options = ces_value_options,
	.prepare = prepare,
	.encode_row = encode_row,
	.encode_ddl = ces_cloudevents_encode_ddl,
	.encode_outbox = ces_cloudevents_encode_outbox,
	.boundary = ces_utf8_boundary,
	.wrap = wrap,
};
