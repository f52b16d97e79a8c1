/*
 * json.c
 *		SQL Server's JSON encoding.
 *
 * It has three layers: the envelope's "data" is a string of JSON, in which the old and current
 * rows are strings of JSON again.  A message's data is kept as it will stand in the envelope.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "format/cloudevents.h"
#include "format/column_list.h"
#include "format/json/json.h"
#include "format/json/row.h"
#include "format/value/sqlserver.h"

/* A quotation mark of the data, as the envelope spells it. */
#define Q "\\\""

/* A string of the data is inside two strings: its own, and the envelope's. */
#define STRING_DEPTH 2

typedef struct JsonTableState
{
	CesText head;		   /* up to the first of "cols" */
	CesColumnList columns; /* each of "cols", with a comma after it */
	CesText *key_openings; /* each of "pkkey", up to its value */
	CesRowWriter *rows;
} JsonTableState;

static CesText
make_head(CesBuffer *buffer, const CesTable *table)
{
	ces_append_literal(buffer, "{" Q "eventsource" Q ":{" Q "db" Q ":" Q);
	ces_append_name(buffer, table->database, STRING_DEPTH);
	ces_append_literal(buffer, Q "," Q "schema" Q ":" Q);
	ces_append_name(buffer, table->schema, STRING_DEPTH);
	ces_append_literal(buffer, Q "," Q "tbl" Q ":" Q);
	ces_append_name(buffer, table->name, STRING_DEPTH);
	ces_append_literal(buffer, Q "," Q "cols" Q ":[");
	return ces_buffer_take(buffer);
}

static void
append_column(CesBuffer *buffer, const CesColumn *column)
{
	char index[MAXINT8LEN + 1];

	ces_append_literal(buffer, "{" Q "name" Q ":" Q);
	ces_append_name(buffer, column->name, STRING_DEPTH);
	ces_append_literal(buffer, Q "," Q "type" Q ":" Q);
	ces_append_name(buffer, column->type_name, STRING_DEPTH);
	ces_append_literal(buffer, Q "," Q "index" Q ":");
	ces_append(buffer, index, pg_ltoa(column->index, index));
	ces_append_literal(buffer, "},");
}

static void *
prepare(const CesTableView *view)
{
	const CesTable *table = view->table;
	JsonTableState *json = palloc(sizeof(JsonTableState));
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	json->head = make_head(&buffer, table);
	ces_column_list_init(&json->columns, table, append_column);

	json->key_openings = palloc(table->key_count * sizeof(CesText));
	for (int i = 0; i < table->key_count; i++)
	{
		ces_append_literal(&buffer, "{" Q "columnname" Q ":" Q);
		ces_append_name(&buffer, table->columns[table->key[i]].name, STRING_DEPTH);
		ces_append_literal(&buffer, Q "," Q "value" Q ":" Q);
		json->key_openings[i] = ces_buffer_take(&buffer);
	}

	json->rows = ces_row_writer_create(view, STRING_DEPTH);
	pfree(buffer.data);
	return json;
}

static inline void
drop_last_comma(CesBuffer *data)
{
	if (data->data[data->length - 1] == ',')
		data->length--;
}

static void
append_key(CesBuffer *data, const JsonTableState *json, const CesEvent *event)
{
	const CesTable *table = event->view->table;
	const CesEventImage *subject = ces_event_subject(event);

	for (int i = 0; i < table->key_count; i++)
	{
		int source = table->columns[table->key[i]].source;

		if (subject->nulls[source])
			continue;
		ces_append_text(data, json->key_openings[i]);
		ces_append_value(data, &event->view->writers[table->key[i]], subject->values[source],
						 STRING_DEPTH);
		ces_append_literal(data, Q "},");
	}
	drop_last_comma(data);
}

static void
append_transaction(CesMessage *message, const CesEvent *event)
{
	char *out = ces_buffer_reserve(&message->data, 256);

	out = ces_put_literal(out, "]," Q "transaction" Q ":{" Q "commitlsn" Q ":" Q);
	out = ces_put(out, event->stamp->commit_lsn, CES_LSN_LENGTH);
	out = ces_put_literal(out, Q "," Q "beginlsn" Q ":" Q);
	out = ces_put(out, event->stamp->begin_lsn, CES_LSN_LENGTH);
	out = ces_put_literal(out, Q "," Q "sequencenumber" Q ":");
	out = ces_put_unsigned(out, event->sequence);
	out = ces_put_literal(out, "," Q "finalevent" Q ":");
	message->mark_final = ces_cloudevents_mark_final;
	message->final_flag_offset = out - message->data.data;
	out = ces_put_literal(out, CES_NOT_FINAL "," Q "committime" Q ":" Q);
	out = ces_put(out, event->stamp->time, CES_TIME_LENGTH);
	ces_buffer_advance(&message->data, ces_put_literal(out, Q "}},"));
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	const JsonTableState *json = event->view->format_state;
	CesBuffer *data = &message->data;

	ces_append_text(data, json->head);
	ces_append_column_list(data, &json->columns, event);
	drop_last_comma(data);
	ces_append_literal(data, "]," Q "pkkey" Q ":[");
	append_key(data, json, event);
	append_transaction(message, event);

	ces_append_literal(data, Q "eventrow" Q ":{" Q "old" Q ":" Q);
	ces_append_row(data, json->rows, event, event->old);
	ces_append_literal(data, Q "," Q "current" Q ":" Q);
	ces_append_row(data, json->rows, event, event->new);
	ces_append_literal(data, Q "}}");
}

/* The data's escapes all take two bytes, so an odd run of backslashes ends inside one. */
static Size
boundary(const char *data, Size length)
{
	Size backslashes = 0;

	length = ces_utf8_boundary(data, length);
	while (backslashes < length && data[length - 1 - backslashes] == '\\')
		backslashes++;
	return length - backslashes % 2;
}

static char *
wrap(char *out, const CesSegment *segment)
{
	const CesMessage *message = segment->message;
	const char *source = ces_event_source(segment->id_base->stamp);

	out = ces_put_literal(out, "{\"specversion\":\"1.0\",\"type\":\"");
	if (message->kind != CES_ROW_EVENT)
		out = ces_put(out, message->type.data, message->type.length);
	else
		out = ces_put_literal(out, CES_ROW_EVENT_TYPE);
	out = ces_put_literal(out, "\",\"source\":\"");
	out = ces_put(out, source, strlen(source));
	out = ces_put_literal(out, "\",\"id\":\"");
	out = ces_put_segment_id(out, segment);
	out = ces_put_literal(out, "\",\"logicalid\":\"");
	out = ces_put_logical_id(out, segment->id_base, message->sequence);
	out = ces_put_literal(out, "\",\"time\":\"");
	out = ces_put(out, segment->id_base->stamp->time, CES_TIME_LENGTH);
	out = ces_put_literal(out, "\",\"datacontenttype\":\"application/json\",\"operation\":\"");
	out = ces_put(out, ces_message_operation(message), CES_OPERATION_LENGTH);
	out = ces_put_literal(out, "\",\"segmentindex\":");
	out = ces_put_unsigned(out, segment->index);
	if (segment->is_last)
		out = ces_put_literal(out, ",\"finalsegment\":true,\"data\":\"");
	else
		out = ces_put_literal(out, ",\"finalsegment\":false,\"data\":\"");
	out = ces_put(out, message->data.data + segment->offset, segment->length);
	return ces_put_literal(out, "\"}");
}

const CesFormat ces_json_format = {
	.name = "JSON",
	.number = 1,
	.content_type = "application/cloudevents+json",
	.is_text = true,
	.has_partial_rows = true,
	.can_cut = true,
	.options = ces_value_options,
	.prepare = prepare,
	.encode_row = encode_row,
	.encode_ddl = ces_cloudevents_encode_ddl,
	.encode_outbox = ces_cloudevents_encode_outbox,
	.boundary = boundary,
	.wrap = wrap,
};
