/*
 * protobuf.c
 *		The Protobuf encoding's data: the message Change of schemas/ces.proto.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "format/column_list.h"
#include "format/protobuf/protobuf.h"
#include "format/protobuf/wire.h"

/* Field numbers, where the generated header has no name for them. */
#define CHANGE_COMMIT_LSN 6
#define CHANGE_BEGIN_LSN 7
#define CHANGE_COMMIT_TIME 8
#define CHANGE_SEQUENCE_NUMBER 9
#define CHANGE_OLD 10
#define CHANGE_CURRENT 11
#define CHANGE_FINAL_EVENT 12
#define CHANGE_ABSENT 13
#define VALUE_WHOLE_LENGTH 10

#define KIND(name) CES__V1__VALUE__KIND_##name

/* Room for a field's tag, and its number or length. */
#define MAX_HEADING (1 + CES_MAX_VARINT_LENGTH)

typedef struct ProtobufTable
{
	CesText head; /* the fields before "columns" */
	CesColumnList columns;
	CesText *labels; /* each column's key in a row's map */
} ProtobufTable;

/* The protobuf-c string for one in the database's encoding. */
static char *
name_string(const char *name)
{
	CesText text = ces_name_text(name);

	return pnstrdup(text.data, text.length);
}

static void
append_packed(CesBuffer *buffer, const Ces__V1__Change *fields)
{
	char *out = ces_buffer_reserve(buffer, ces__v1__change__get_packed_size(fields));

	buffer->length += ces__v1__change__pack(fields, (uint8 *) out);
}

static void
append_column(CesBuffer *buffer, const CesColumn *column)
{
	Ces__V1__Column description = CES__V1__COLUMN__INIT;
	Ces__V1__Column *pointer = &description;
	Ces__V1__Change fields = CES__V1__CHANGE__INIT;

	description.name = name_string(column->name);
	description.type = name_string(column->type_name);
	description.index = column->index;
	fields.n_columns = 1;
	fields.columns = &pointer;
	append_packed(buffer, &fields);
}

static void
append_head(CesBuffer *buffer, const CesTable *table)
{
	Ces__V1__Change fields = CES__V1__CHANGE__INIT;

	fields.database = name_string(table->database);
	fields.schema = name_string(table->schema);
	fields.table = name_string(table->name);
	fields.n_key = table->key_count;
	fields.key = palloc(table->key_count * sizeof(char *));
	for (int i = 0; i < table->key_count; i++)
		fields.key[i] = name_string(table->columns[table->key[i]].name);
	append_packed(buffer, &fields);
}

static void *
prepare(const CesTableView *view)
{
	const CesTable *table = view->table;
	ProtobufTable *protobuf = palloc(sizeof(ProtobufTable));
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	append_head(&buffer, table);
	protobuf->head = ces_buffer_take(&buffer);
	ces_column_list_init(&protobuf->columns, table, append_column);

	protobuf->labels = palloc(table->column_count * sizeof(CesText));
	for (int i = 0; i < table->column_count; i++)
	{
		CesText name = ces_name_text(table->columns[i].name);
		char *out = ces_buffer_reserve(&buffer, ces_field_size(name.length));

		ces_buffer_advance(&buffer, ces_put_bytes_field(out, CES_MAP_KEY, name));
		protobuf->labels[i] = ces_buffer_take(&buffer);
	}
	pfree(buffer.data);
	return protobuf;
}

static char *
put_fixed_field(char *out, int field, const void *number, int size)
{
	out = ces_put_tag(out, field,
					  size == 4 ? PROTOBUF_C_WIRE_TYPE_32BIT : PROTOBUF_C_WIRE_TYPE_64BIT);
#ifdef WORDS_BIGENDIAN
	for (int i = 0; i < size; i++)
		out[i] = ((const char *) number)[size - 1 - i];
	return out + size;
#else
	return ces_put(out, number, size);
#endif
}

static char *
put_instant(char *out, int field, Timestamp instant)
{
	int64 microseconds;

	if (TIMESTAMP_NOT_FINITE(instant) ||
		pg_add_s64_overflow(instant, CES_UNIX_EPOCH_USECS, &microseconds))
		return NULL;
	return ces_put_varint_field(out, field, ces_zigzag(microseconds));
}

/* Writes the field of a Value that is a number.  Returns NULL for any other value. */
static inline char *
put_number(char *out, Oid type, Datum value)
{
	switch (type)
	{
		case BOOLOID:
			return ces_put_varint_field(out, KIND(BOOLEAN), DatumGetBool(value));
		case INT2OID:
			return ces_put_varint_field(out, KIND(INTEGER), ces_zigzag(DatumGetInt16(value)));
		case INT4OID:
			return ces_put_varint_field(out, KIND(INTEGER), ces_zigzag(DatumGetInt32(value)));
		case INT8OID:
			return ces_put_varint_field(out, KIND(INTEGER), ces_zigzag(DatumGetInt64(value)));
		case FLOAT4OID:
			return put_fixed_field(out, KIND(REAL), &(float4){DatumGetFloat4(value)}, 4);
		case FLOAT8OID:
			return put_fixed_field(out, KIND(DOUBLE_PRECISION), &(float8){DatumGetFloat8(value)},
								   8);
		case DATEOID:
			if (DATE_NOT_FINITE(DatumGetDateADT(value)))
				return NULL;
			return ces_put_varint_field(out, KIND(DATE),
										ces_zigzag(DatumGetDateADT(value) + CES_UNIX_EPOCH_DAYS));
		case TIMESTAMPOID:
			return put_instant(out, KIND(TIMESTAMP), DatumGetTimestamp(value));
		case TIMESTAMPTZOID:
			return put_instant(out, KIND(TIMESTAMPTZ), DatumGetTimestampTz(value));
		default:
			return NULL;
	}
}

/* Starts an entry of the map "field", with room for the "length" bytes of its Value. */
static inline char *
open_entry(CesBuffer *data, int field, CesText label, Size length)
{
	char *out = ces_buffer_reserve(data, 3 * MAX_HEADING + label.length + length);

	out = ces_open_field(out, field, label.length + ces_field_size(length));
	return ces_open_field(ces_put(out, label.data, label.length), CES_MAP_VALUE, length);
}

static void
append_string_entry(CesBuffer *data, int field, const CesTableView *view,
					const CesEventImage *image, int index)
{
	const ProtobufTable *protobuf = view->format_state;
	const CesColumn *column = &view->table->columns[index];
	const CesLimitedValue *limited = ces_event_image_limited(image, index);
	Datum value = image->values[column->source];
	bool is_binary = column->base_type == BYTEAOID;
	Size whole = limited ? limited->whole_length : 0;
	bool is_cut = whole > 0;
	char space[CES_PLAIN_VALUE_SIZE];
	CesText text;
	char *out;

	if (limited)
		text = limited->text;
	else if (is_binary)
		text = ces_stored_bytes(value);
	else
		text = ces_value_text_in(space, &view->writers[index], value);

	out = open_entry(data, field, protobuf->labels[index],
					 ces_field_size(text.length) + (is_cut ? 1 + ces_varint_length(whole) : 0));
	out = ces_put_bytes_field(out, is_binary ? KIND(BINARY) : KIND(TEXT), text);
	if (is_cut)
		out = ces_put_varint_field(out, VALUE_WHOLE_LENGTH, whole);
	ces_buffer_advance(data, out);
}

static pg_noinline void
append_absence(CesBuffer *data, const CesColumn *column)
{
	CesText name = ces_name_text(column->name);
	char *out = ces_buffer_reserve(data, ces_field_size(name.length));

	ces_buffer_advance(data, ces_put_bytes_field(out, CHANGE_ABSENT, name));
}

static void
append_row(CesBuffer *data, int field, const CesEvent *event, const CesEventImage *image)
{
	const CesTableView *view = event->view;
	const ProtobufTable *protobuf = view->format_state;

	for (int i = 0; image && i < view->table->column_count; i++)
	{
		const CesColumn *column = &view->table->columns[i];
		Datum value = image->values[column->source];
		char number[MAX_HEADING];
		char *end;
		char *out;

		if (!ces_event_image_shows(image, i))
		{
			if (ces_event_image_lacks(image, column))
				append_absence(data, column);
			continue;
		}

		end = image->nulls[column->source] ? number : put_number(number, column->base_type, value);
		if (end == NULL)
		{
			append_string_entry(data, field, view, image, i);
			continue;
		}

		/* A copy of constant size needs no call, and the entry has room to spare. */
		out = open_entry(data, field, protobuf->labels[i], end - number);
		memcpy(out, number, sizeof(number));
		ces_buffer_advance(data, out + (end - number));
	}
}

static void
append_transaction(CesBuffer *data, const CesEvent *event)
{
	const CesStamp *stamp = event->stamp;
	char *out = ces_buffer_reserve(data, 4 * MAX_HEADING + 2 * CES_LSN_LENGTH);

	out = ces_put_bytes_field(out, CHANGE_COMMIT_LSN, (CesText){stamp->commit_lsn, CES_LSN_LENGTH});
	out = ces_put_bytes_field(out, CHANGE_BEGIN_LSN, (CesText){stamp->begin_lsn, CES_LSN_LENGTH});
	out = ces_put_varint_field(out, CHANGE_COMMIT_TIME,
							   ces_zigzag(stamp->transaction.commit_time + CES_UNIX_EPOCH_USECS));
	ces_buffer_advance(data, ces_put_varint_field(out, CHANGE_SEQUENCE_NUMBER, event->sequence));
}

static void
mark_final(CesMessage *message)
{
	char *out = ces_buffer_reserve(&message->data, MAX_HEADING);

	ces_buffer_advance(&message->data, ces_put_varint_field(out, CHANGE_FINAL_EVENT, true));
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	const ProtobufTable *protobuf = event->view->format_state;
	CesBuffer *data = &message->data;

	ces_append_text(data, protobuf->head);
	ces_append_column_list(data, &protobuf->columns, event);
	append_transaction(data, event);
	append_row(data, CHANGE_OLD, event, event->old);
	append_row(data, CHANGE_CURRENT, event, event->new);
	message->mark_final = mark_final;
}

const CesFormat ces_protobuf_format = {
	.name = "Protobuf",
	.number = 3,
	.content_type = "application/cloudevents+protobuf",
	.has_partial_rows = true,
	.can_cut = true,
	.prepare = prepare,
	.encode_row = encode_row,
	.encode_ddl = ces_cloudevents_encode_ddl,
	.encode_outbox = ces_cloudevents_encode_outbox,
	.boundary = ces_utf8_boundary,
	.wrap = ces_protobuf_wrap,
};
