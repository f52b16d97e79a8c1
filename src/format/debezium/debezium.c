/*
 * debezium.c
 *		The keys and values of Debezium's PostgreSQL connector, with Kafka Connect's JSON converter.
 *
 * Keys are Debezium's to the byte, so that a row keeps its partition, and its place in a compacted
 * topic, when ces takes over.  Every time in an event is its commit's, so a resend is the same too.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "format/debezium/debezium.h"
#include "format/debezium/schema.h"
#include "format/json/json.h"

typedef struct DebeziumTable
{
	CesDebeziumType **types; /* these two have one for each of table->columns */
	CesText *labels;		 /* ,"name": */

	/* What comes before and after a payload: nothing, without schemas. */
	CesText key_opening;
	CesText value_opening;
	CesText closing;

	/* The constant stretches of "source", named for their last fields. */
	CesText through_name;
	CesText through_database;
	CesText through_table;
} DebeziumTable;

/* Debezium's topic.prefix: what a location has before its placeholders, or the group's name. */
static const char *
topic_prefix(const CesGroupConfig *group)
{
	const char *end = strchr(group->topic, '{');

	if (end == NULL || end == group->topic)
		return group->name;
	return pnstrdup(group->topic, end - group->topic - (end[-1] == '.'));
}

static void
append_member(CesBuffer *buffer, const char *name, const char *value)
{
	ces_append_text(buffer, ces_text(psprintf(",\"%s\":\"", name)));
	ces_append_name(buffer, value, 1);
	ces_append_literal(buffer, "\"");
}

static void
prepare_source(DebeziumTable *debezium, CesBuffer *buffer, const CesDebeziumSchema *schema)
{
	ces_append_literal(buffer, ",\"source\":{\"version\":\"ces " CES_VERSION "\"");
	append_member(buffer, "connector", "postgresql");
	append_member(buffer, "name", schema->prefix);
	debezium->through_name = ces_buffer_take(buffer);

	append_member(buffer, "db", schema->table->database);
	debezium->through_database = ces_buffer_take(buffer);

	append_member(buffer, "schema", schema->table->schema);
	append_member(buffer, "table", schema->table->name);
	debezium->through_table = ces_buffer_take(buffer);
}

static CesText
make_opening(CesBuffer *buffer, const CesDebeziumSchema *schema,
			 void (*append_schema)(CesBuffer *buffer, const CesDebeziumSchema *schema))
{
	ces_append_literal(buffer, "{\"schema\":");
	append_schema(buffer, schema);
	ces_append_literal(buffer, ",\"payload\":");
	return ces_buffer_take(buffer);
}

static void *
prepare(const CesTableView *view)
{
	const CesTable *table = view->table;
	DebeziumTable *debezium = palloc(sizeof(DebeziumTable));
	CesDebeziumSchema schema = {.prefix = topic_prefix(view->group), .table = table};
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	debezium->types = schema.types =
		palloc(ces_described_columns(table) * sizeof(CesDebeziumType *));
	debezium->labels = palloc(ces_described_columns(table) * sizeof(CesText));
	for (int i = 0; i < ces_described_columns(table); i++)
	{
		const CesColumn *column = &table->columns[i];

		debezium->types[i] = ces_debezium_type(column->base_type, column->base_typmod);
		ces_append_literal(&buffer, ",\"");
		ces_append_name(&buffer, column->name, 1);
		ces_append_literal(&buffer, "\":");
		debezium->labels[i] = ces_buffer_take(&buffer);
	}
	prepare_source(debezium, &buffer, &schema);

	debezium->key_opening = debezium->value_opening = debezium->closing = ces_text("");
	if (view->group->schemas)
	{
		debezium->key_opening = make_opening(&buffer, &schema, ces_append_key_schema);
		debezium->value_opening = make_opening(&buffer, &schema, ces_append_value_schema);
		debezium->closing = ces_text("}");
	}
	pfree(buffer.data);
	return debezium;
}

/* Appends an object of "count" columns: those whose indexes are in "chosen", or else the first. */
static void
append_object(CesBuffer *buffer, const CesTableView *view, const CesEventImage *image,
			  const int *chosen, int count)
{
	const DebeziumTable *debezium = view->format_state;
	Size start = buffer->length;

	Assert(image->limited == NULL);
	for (int i = 0; i < count; i++)
	{
		int index = chosen ? chosen[i] : i;
		const CesColumn *column = &view->table->columns[index];
		CesDebeziumType *type = debezium->types[index];

		if (!ces_event_image_shows(image, index))
			continue;
		ces_append_text(buffer, debezium->labels[index]);
		if (image->nulls[column->source])
			ces_append_literal(buffer, "null");
		else
			type->append(buffer, type, image->values[column->source]);
	}

	/* The brace takes the place of the first label's comma. */
	if (buffer->length == start)
		ces_append_literal(buffer, ",");
	buffer->data[start] = '{';
	ces_append_literal(buffer, "}");
}

/* Java's JSON writer escapes in capitals, and escapes what takes two UTF-16 units. */
static void
escape_as_java_does(CesBuffer *key)
{
	const char *in = pnstrdup(key->data, key->length);

	for (key->length = 0; *in;)
	{
		int length = *in == '\\' ? 2 : pg_utf_mblen((const unsigned char *) in);

		if (strncmp(in, "\\u", 2) == 0)
		{
			length = strlen("\\u001f");
			ces_append(key, in, length);
			key->data[key->length - 1] = pg_ascii_toupper(in[length - 1]);
		}
		else if (length == MAX_MULTIBYTE_CHAR_LEN)
		{
			pg_wchar code = utf8_to_unicode((const unsigned char *) in) - 0x10000;

			ces_append_text(key, ces_text(psprintf("\\u%04X\\u%04X", 0xD800 + (code >> 10),
												   0xDC00 + (code & 0x3FF))));
		}
		else
			ces_append(key, in, length);
		in += length;
	}
}

static bool
encode_key(const CesEvent *event, CesMessage *message)
{
	const CesTable *table = event->view->table;
	const DebeziumTable *debezium = event->view->format_state;
	CesBuffer *key = &message->key;
	bool may_differ = false;

	if (table->key_count == 0)
		return false;

	ces_append_text(key, debezium->key_opening);
	append_object(key, event->view, ces_event_subject(event), table->key, table->key_count);
	ces_append_text(key, debezium->closing);

	for (Size i = 0; i < key->length; i++)
		may_differ |= key->data[i] == '\\' || (uint8) key->data[i] >= 0xF0;
	if (may_differ)
		escape_as_java_does(key);
	return true;
}

static void
append_row(CesBuffer *data, const CesTableView *view, const CesEventImage *image)
{
	if (image)
		append_object(data, view, image, NULL, view->table->column_count);
	else
		ces_append_literal(data, "null");
}

/* "time" is the digits of the microseconds since 1970. */
static char *
put_milliseconds(char *out, CesText time)
{
	return ces_put(ces_put_literal(out, ",\"ts_ms\":"), time.data, time.length - 3);
}

static char *
put_finer_times(char *out, CesText time)
{
	out = ces_put(ces_put_literal(out, ",\"ts_us\":"), time.data, time.length);
	out = ces_put(ces_put_literal(out, ",\"ts_ns\":"), time.data, time.length);
	return ces_put_literal(out, "000");
}

/* What follows a value's rows fits in this, apart from the names in its source. */
#define MAX_TRAILER_BYTES 512

static char *
put_source(char *out, const CesEvent *event, CesText time)
{
	const DebeziumTable *debezium = event->view->format_state;
	const CesTransaction *transaction = &event->stamp->transaction;
	char lsn[MAXINT8LEN];
	int lsn_length =
		pg_ulltoa_n(transaction->snapshot_id ? transaction->commit_lsn : event->lsn, lsn);

	out = ces_put(out, debezium->through_name.data, debezium->through_name.length);
	out = put_milliseconds(out, time);
	if (transaction->snapshot_id)
		out = ces_put_literal(out, ",\"snapshot\":\"true\"");
	else
		out = ces_put_literal(out, ",\"snapshot\":\"false\"");
	out = ces_put(out, debezium->through_database.data, debezium->through_database.length);

	out = ces_put_literal(out, ",\"sequence\":\"[\\\"");
	out += pg_ulltoa_n(transaction->commit_lsn, out);
	out = ces_put(ces_put_literal(out, "\\\",\\\""), lsn, lsn_length);
	out = put_finer_times(ces_put_literal(out, "\\\"]\""), time);

	out = ces_put(out, debezium->through_table.data, debezium->through_table.length);
	out = ces_put_literal(out, ",\"txId\":");
	if (TransactionIdIsValid(transaction->xid))
		out += pg_ultoa_n(transaction->xid, out);
	else
		out = ces_put_literal(out, "null");
	out = ces_put(ces_put_literal(out, ",\"lsn\":"), lsn, lsn_length);
	return ces_put_literal(out, ",\"xmin\":null,\"origin\":null,\"origin_lsn\":null}");
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	static const char letters[] = {[CES_INSERT] = 'c', [CES_UPDATE] = 'u', [CES_DELETE] = 'd'};
	const DebeziumTable *debezium = event->view->format_state;
	const CesTransaction *transaction = &event->stamp->transaction;
	CesBuffer *data = &message->data;
	char digits[MAXINT8LEN + 1];
	CesText time = {digits, pg_lltoa(transaction->commit_time + CES_UNIX_EPOCH_USECS, digits)};
	char *out;

	ces_append_text(data, debezium->value_opening);
	ces_append_literal(data, "{\"before\":");
	append_row(data, event->view, event->old);
	ces_append_literal(data, ",\"after\":");
	append_row(data, event->view, event->new);

	out = ces_buffer_reserve(data, MAX_TRAILER_BYTES + debezium->through_name.length +
									   debezium->through_database.length +
									   debezium->through_table.length);
	out = ces_put_literal(put_source(out, event, time), ",\"transaction\":null,\"op\":\"");
	*out++ = transaction->snapshot_id ? 'r' : letters[event->operation];
	out = put_finer_times(put_milliseconds(ces_put_literal(out, "\""), time), time);
	ces_buffer_advance(data, ces_put_literal(out, "}"));
	ces_append_text(data, debezium->closing);
}

/*
 * Debezium has no such events.  They go as JSON CloudEvents, whose envelope tells them from rows.
 */
static void
encode_ddl(const CesDdlEvent *event, CesMessage *message)
{
	message->format = &ces_json_format;
	ces_json_format.encode_ddl(event, message);
}

static void
encode_outbox(const CesOutboxEvent *event, CesMessage *message)
{
	message->format = &ces_json_format;
	ces_json_format.encode_outbox(event, message);
}

const CesFormat ces_debezium_format = {
	.name = "Debezium",
	.number = 4,
	.is_text = true,
	.has_schemas = true,
	.has_tombstones = true,
	.prepare = prepare,
	.encode_key = encode_key,
	.encode_row = encode_row,
	.encode_ddl = encode_ddl,
	.encode_outbox = encode_outbox,
};
