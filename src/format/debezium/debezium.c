/*
 * debezium.c
 *		The keys and values of Debezium's PostgreSQL connector, with Kafka Connect's JSON converter.
 *
 * Keys are Debezium's to the byte, so that a row keeps its partition, and its place in a compacted
 * topic, when ces takes over.
 *
 * Most of a record is the same for all of a table's events.  So each schema of record.h is turned
 * into a template: stretches of finished JSON, and between them the fields that vary.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "format/debezium/debezium.h"
#include "format/debezium/json.h"
#include "format/debezium/record.h"
#include "format/json/json.h"

/* Stretches are copied this many bytes at a time, which is quicker than a call of memcpy(). */
#define STRIDE 32

/* A template is an array of these. */
typedef struct Step
{
	CesText text;				  /* may be read up to the next multiple of STRIDE */
	const CesConnectField *field; /* follows the text; NULL in the last step */
	const struct Step *row;		  /* the template of the field, if it is the old or the new row */
} Step;

typedef struct Templates
{
	const CesDebeziumTable *model;
	const Step *key;
	const Step *value;
	bool has_facts; /* the value has more than columns and constants */
} Templates;

/* A template that is being made. */
typedef struct Draft
{
	CesBuffer text;
	CesBuffer steps;
	const Step *row; /* the old and the new row share theirs */
} Draft;

/* A number that a value has several times, or that a transaction's events share. */
typedef struct Number
{
	uint64 value;
	Size length;
	char digits[MAXINT8LEN];
} Number;

typedef struct Digits
{
	Number time; /* microseconds */
	Number commit_lsn;
	Number xid;
	Number lsn;
} Digits;

static const Step *make_template(const CesConnectSchema *schema, bool with_schema);

static void
add_step(Draft *draft, const CesConnectField *field, const Step *row)
{
	Size length = draft->text.length;
	Step step = {{memcpy(palloc0(TYPEALIGN(STRIDE, length)), draft->text.data, length), length},
				 field,
				 row};

	ces_append(&draft->steps, (const char *) &step, sizeof(step));
	draft->text.length = 0;
}

static void
add_struct(Draft *draft, const CesConnectSchema *schema)
{
	ces_append_literal(&draft->text, "{");
	for (const CesConnectField *field = schema->fields; field->name; field++)
	{
		if (field != schema->fields)
			ces_append_literal(&draft->text, ",");
		ces_json_append_label(&draft->text, field->name);

		if (field->origin == CES_FROM_CONSTANT)
			ces_json_append_value(&draft->text, &field->schema, field->constant);
		else if (field->origin == CES_FROM_FIELDS)
			add_struct(draft, &field->schema);
		else if (field->origin == CES_FROM_OLD_ROW || field->origin == CES_FROM_NEW_ROW)
		{
			draft->row = draft->row ? draft->row : make_template(&field->schema, false);
			add_step(draft, field, draft->row);
		}
		else
			add_step(draft, field, NULL);
	}
	ces_append_literal(&draft->text, "}");
}

/* A brace must follow the payload. */
static void
open_payload(CesBuffer *buffer, const CesConnectSchema *schema)
{
	ces_append_literal(buffer, "{\"schema\":");
	ces_json_append_schema(buffer, schema);
	ces_append_literal(buffer, ",\"payload\":");
}

static const Step *
make_template(const CesConnectSchema *schema, bool with_schema)
{
	Draft draft = {0};
	const Step *steps;

	ces_buffer_init(&draft.text);
	ces_buffer_init(&draft.steps);
	if (with_schema)
		open_payload(&draft.text, schema);
	add_struct(&draft, schema);
	if (with_schema)
		ces_append_literal(&draft.text, "}");
	add_step(&draft, NULL, NULL);

	steps = (const Step *) ces_buffer_take(&draft.steps).data;
	pfree(draft.text.data);
	pfree(draft.steps.data);
	return steps;
}

static void *
prepare(const CesTableView *view)
{
	Templates *templates = palloc(sizeof(Templates));

	templates->model = ces_debezium_table(view);
	templates->key = make_template(&templates->model->key, view->group->schemas);
	templates->value = make_template(&templates->model->value, view->group->schemas);
	templates->has_facts = false;
	for (const Step *step = templates->value; step->field != NULL; step++)
		templates->has_facts |= step->field->origin != CES_FROM_COLUMN;
	return templates;
}

/* Leaves room for a fact of put_fact(), or a plain value in quotation marks, after the text. */
static inline char *
put_stretch(CesBuffer *buffer, CesText text)
{
	char *out = ces_buffer_reserve(buffer, text.length + STRIDE + CES_PLAIN_VALUE_SIZE);

	if (text.length > 4 * STRIDE)
		return ces_put(out, text.data, text.length);
	for (Size done = 0; done < text.length; done += STRIDE)
		memcpy(out + done, text.data + done, STRIDE);
	return out + text.length;
}

static inline void
set_number(Number *number, uint64 value)
{
	if (number->value != value || number->length == 0)
		number->length = ces_put_unsigned(number->digits, value) - number->digits;
	number->value = value;
}

static inline char *
put_number(char *out, const Number *number)
{
	memcpy(out, number->digits, MAXINT8LEN);
	return out + number->length;
}

/* A short cut that spells a fact as ces_debezium_fact() has it.  Returns NULL if it cannot. */
static inline char *
put_fact(char *out, CesFieldOrigin origin, const CesEvent *event, const Digits *digits)
{
	/* A replication origin can give its commits any time. */
	bool is_usual_time = (int64) digits->time.value >= 1000;

	switch (origin)
	{
		case CES_FROM_MILLISECONDS:
			return is_usual_time ? put_number(out, &digits->time) - 3 : NULL;
		case CES_FROM_MICROSECONDS:
			return is_usual_time ? put_number(out, &digits->time) : NULL;
		case CES_FROM_NANOSECONDS:
			return is_usual_time ? ces_put_literal(put_number(out, &digits->time), "000") : NULL;
		case CES_FROM_XID:
			return TransactionIdIsValid(digits->xid.value) ? put_number(out, &digits->xid) : NULL;
		case CES_FROM_LSN:
			return put_number(out, &digits->lsn);
		case CES_FROM_SEQUENCE:
			out = ces_put_literal(out, "\"[\\\"");
			out = put_number(out, &digits->commit_lsn);
			out = put_number(ces_put_literal(out, "\\\",\\\""), &digits->lsn);
			return ces_put_literal(out, "\\\"]\"");
		case CES_FROM_SNAPSHOT:
			return event->stamp->transaction.snapshot_id ? NULL : ces_put_literal(out, "\"false\"");
		case CES_FROM_TRANSACTION:
			return event->total_order > 0 ? NULL : ces_put_literal(out, "null");
		default:
			return NULL;
	}
}

/*
 * "out" is the buffer's end, as put_stretch() has left it.  Most values are integers or strings.  A
 * string that its converter has to make is made in its place, just after the quotation mark.
 */
static inline void
append_column(CesBuffer *buffer, char *out, const CesDebeziumTable *model,
			  const CesEventImage *image, const CesConnectField *field)
{
	char space[CES_PLAIN_VALUE_SIZE];
	bool is_string = field->schema.type == CES_CONNECT_STRING;
	CesConnectValue value =
		ces_debezium_column(model, image, field->column, is_string ? out + 1 : space);

	if (value.kind == CES_VALUE_INTEGER)
		ces_buffer_advance(buffer, ces_put_integer(out, value.integer));
	else if (value.kind != CES_VALUE_STRING)
	{
		Assert(value.kind != CES_VALUE_LITERAL || value.data != out + 1);
		ces_json_append_value(buffer, &field->schema, value);
	}
	else if (value.data != out + 1)
		ces_json_append_string(buffer, ces_connect_text(value));
	else
	{
		*out = '"';
		ces_buffer_advance(buffer, ces_put_literal(out + 1 + value.length, "\""));
	}
}

/* "image" is where the template's own columns come from.  A key needs no digits. */
static void
fill_template(CesBuffer *buffer, const Step *step, const CesEvent *event,
			  const CesEventImage *image, const Digits *digits)
{
	const CesDebeziumTable *model = ((const Templates *) event->view->format_state)->model;

	for (; step->field != NULL; step++)
	{
		const CesConnectField *field = step->field;
		char *out = put_stretch(buffer, step->text);
		char space[CES_PLAIN_VALUE_SIZE];

		ces_buffer_advance(buffer, out);
		if (field->origin == CES_FROM_COLUMN)
			append_column(buffer, out, model, image, field);
		else if (step->row != NULL)
		{
			const CesEventImage *row = field->origin == CES_FROM_OLD_ROW ? event->old : event->new;

			if (row != NULL)
				fill_template(buffer, step->row, event, row, digits);
			else
				ces_append_literal(buffer, "null");
		}
		else if ((out = put_fact(out, field->origin, event, digits)) != NULL)
			ces_buffer_advance(buffer, out);
		else
			ces_json_append_value(buffer, &field->schema,
								  ces_debezium_fact(field->origin, event, space));
	}
	ces_buffer_advance(buffer, put_stretch(buffer, step->text));
}

static bool
encode_key(const CesEvent *event, CesMessage *message)
{
	const Templates *templates = event->view->format_state;

	if (event->view->table->key_count == 0)
		return false;
	fill_template(&message->key, templates->key, event, ces_event_subject(event), NULL);
	ces_json_escape_as_java_does(&message->key);
	return true;
}

static void
append_whole(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectValue value,
			 bool with_schema)
{
	if (with_schema)
		open_payload(buffer, schema);
	ces_json_append_value(buffer, schema, value);
	if (with_schema)
		ces_append_literal(buffer, "}");
}

/* To the JSON converter, a null that has a schema is a value like any other, and no tombstone. */
static void
encode_null_row(const CesEvent *event, const CesDebeziumTable *model, CesMessage *message)
{
	message->omits_value = message->has_tombstone = false;
	append_whole(&message->data, &model->row, ces_connect_null(), event->view->group->schemas);
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	const Templates *templates = event->view->format_state;
	static Digits digits;

	if (templates->has_facts)
	{
		set_number(&digits.time, ces_debezium_time(event->stamp));
		set_number(&digits.commit_lsn, event->stamp->transaction.commit_lsn);
		set_number(&digits.xid, event->stamp->transaction.xid);
		set_number(&digits.lsn, ces_debezium_lsn(event));
	}
	if (ces_debezium_has_value(templates->model, event, message))
		fill_template(&message->data, templates->value, event, ces_event_subject(event), &digits);
	else if (templates->model->settings.delete_mode == CES_DELETE_NULL_VALUE)
		encode_null_row(event, templates->model, message);
}

static void
encode_notice(CesDebeziumNotice notice, bool with_schemas, CesMessage *message)
{
	message->has_key = true;
	append_whole(&message->key, notice.key_schema, notice.key, with_schemas);
	ces_json_escape_as_java_does(&message->key);
	append_whole(&message->data, notice.value_schema, notice.value, with_schemas);
}

static void
encode_boundary(const CesBoundaryEvent *event, CesMessage *message)
{
	encode_notice(ces_debezium_boundary(event), event->has_schemas, message);
}

static void
encode_heartbeat(const CesGroupConfig *group, const CesStamp *stamp, CesMessage *message)
{
	encode_notice(ces_debezium_heartbeat(group, stamp), group->schemas, message);
}

/* Debezium has no such events.  They go as JSON CloudEvents, to topics of their own. */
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
	.options = ces_debezium_options,
	.check_options = ces_debezium_check_options,
	.describe_extras = ces_debezium_describe_extras,
	.prepare = prepare,
	.encode_key = encode_key,
	.encode_row = encode_row,
	.encode_ddl = encode_ddl,
	.encode_outbox = encode_outbox,
	.encode_boundary = encode_boundary,
	.encode_heartbeat = encode_heartbeat,
};
