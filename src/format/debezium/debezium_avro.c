/*
 * debezium_avro.c
 *		The keys and values of Debezium's PostgreSQL connector, with an Avro converter.
 *
 * Avro writes a record as its fields, with nothing around them.  So a table's key and its value are
 * each a flat list of pieces, in which neighbouring constants have been spelled together.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/memutils.h"

#include "format/debezium/avro_value.h"
#include "format/debezium/debezium.h"
#include "format/debezium/debezium_avro.h"
#include "format/debezium/record.h"

typedef enum Option
{
	KEY_STRATEGY,
	VALUE_STRATEGY,
	AUTO_REGISTER,
	SCHEMA_NAME_MODE,
	FIELD_NAME_MODE,
	OPTION_COUNT
} Option;

/* Choices are in the order of their enums. */
static const char *const strategies[] = {"TopicNameStrategy", "RecordNameStrategy",
										 "TopicRecordNameStrategy", NULL};
static const char *const name_modes[] = {"avro", "avro_unicode", NULL};

#define STRATEGY                                                                                   \
	CES_OPTION_CHOICE, .choices = strategies, .package = "io.confluent.kafka.serializers.subject."

static const CesFormatOption options[] = {
	[KEY_STRATEGY] = {"key.subject.name.strategy", STRATEGY},
	[VALUE_STRATEGY] = {"value.subject.name.strategy", STRATEGY},
	[AUTO_REGISTER] = {"auto.register.schemas", CES_OPTION_BOOLEAN, .fallback = "true"},
	[SCHEMA_NAME_MODE] = {"schema.name.adjustment.mode", CES_OPTION_CHOICE, .choices = name_modes},
	[FIELD_NAME_MODE] = {"field.name.adjustment.mode", CES_OPTION_CHOICE, .choices = name_modes},
	[OPTION_COUNT] = {.more = ces_debezium_options},
};

typedef struct Piece
{
	CesText constants;
	const CesConnectField *field; /* follows them; NULL in the last piece */
} Piece;

typedef struct Plan
{
	const CesDebeziumTable *model;
	const CesRecordSchema *schemas[CES_PART_COUNT];
	const Piece *pieces[CES_PART_COUNT];
} Plan;

static void
describe_extras(const CesGroupConfig *group, CesFormatExtras *extras)
{
	const List *chosen = group->format_options;

	ces_debezium_describe_extras(group, extras);
	extras->subjects[CES_KEY_PART] = ces_option_choice(chosen, &options[KEY_STRATEGY]);
	extras->subjects[CES_VALUE_PART] = ces_option_choice(chosen, &options[VALUE_STRATEGY]);
	extras->registers_schemas = ces_option_boolean(chosen, &options[AUTO_REGISTER]);
}

/* Sending NULL instead, as Debezium does, would alter the row. */
static pg_noinline void
refuse_value(const CesConnectField *field)
{
	ereport(
		ERROR,
		(errcode(ERRCODE_DATA_EXCEPTION),
		 errmsg("the Avro schema of column \"%s\" cannot hold its value",
				pg_any_to_server(field->name, strlen(field->name), PG_UTF8)),
		 errhint(
			 "It has no place for a decimal NaN or infinity, an array of several dimensions, a time out of range, or a large value that the log lacks. With decimal.handling.mode=string, a group can send any decimal.")));
}

static inline void
append_field(CesBuffer *buffer, const CesConnectField *field, CesConnectValue value)
{
	if (unlikely(!ces_avro_append_value(buffer, &field->schema, value)))
		refuse_value(field);
}

static void
end_piece(CesBuffer *pieces, CesBuffer *constants, const CesConnectField *field)
{
	Piece piece = {{memcpy(palloc(constants->length), constants->data, constants->length),
					constants->length},
				   field};

	ces_append(pieces, (const char *) &piece, sizeof(piece));
	constants->length = 0;
}

static void
add_pieces(CesBuffer *pieces, CesBuffer *constants, const CesConnectSchema *schema)
{
	Assert(!schema->is_optional);
	for (const CesConnectField *field = schema->fields; field->name; field++)
	{
		if (field->origin == CES_FROM_CONSTANT)
			append_field(constants, field, field->constant);
		else if (field->origin == CES_FROM_FIELDS)
			add_pieces(pieces, constants, &field->schema);
		else
			end_piece(pieces, constants, field);
	}
}

static void
plan_part(Plan *plan, CesRecordPart part, const CesConnectSchema *schema)
{
	CesBuffer pieces;
	CesBuffer constants;

	ces_buffer_init(&pieces);
	ces_buffer_init(&constants);
	ces_append_schema_frame(&constants);
	add_pieces(&pieces, &constants, schema);
	end_piece(&pieces, &constants, NULL);

	plan->pieces[part] = (const Piece *) ces_buffer_take(&pieces).data;
	pfree(pieces.data);
	pfree(constants.data);
}

/* This leaves much litter, which must not stay as long as the plan does. */
static void
find_schemas(Plan *plan, const List *chosen)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ces Avro schemas", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	const CesDebeziumTable *model = plan->model;
	CesNameMode mode = ces_option_choice(chosen, &options[SCHEMA_NAME_MODE]);
	const char **names =
		ces_avro_column_names(model->columns, ces_described_columns(model->table),
							  ces_option_choice(chosen, &options[FIELD_NAME_MODE]));

	if (model->table->key_count > 0)
		plan->schemas[CES_KEY_PART] = ces_avro_schema(&model->key, CES_KEY_PART, mode, names);
	plan->schemas[CES_VALUE_PART] = ces_avro_schema(&model->value, CES_VALUE_PART, mode, names);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

static void *
prepare(const CesTableView *view)
{
	Plan *plan = palloc0(sizeof(Plan));

	plan->model = ces_debezium_table(view);
	plan_part(plan, CES_KEY_PART, &plan->model->key);
	plan_part(plan, CES_VALUE_PART, &plan->model->value);
	find_schemas(plan, view->group->format_options);
	return plan;
}

static void
append_row(CesBuffer *buffer, const CesDebeziumTable *model, const CesConnectSchema *schema,
		   const CesEventImage *row)
{
	char space[CES_PLAIN_VALUE_SIZE];

	ces_buffer_advance(buffer,
					   ces_avro_put_branch(ces_buffer_reserve(buffer, 1), schema, row == NULL));
	for (const CesConnectField *field = schema->fields; row != NULL && field->name; field++)
		append_field(buffer, field, ces_debezium_column(model, row, field->column, space));
}

static void
encode_part(const CesEvent *event, CesRecordPart part, CesMessage *message, CesBuffer *buffer)
{
	const Plan *plan = event->view->format_state;
	char space[CES_PLAIN_VALUE_SIZE];

	message->schemas[part] = plan->schemas[part];
	for (const Piece *piece = plan->pieces[part];; piece++)
	{
		const CesConnectField *field = piece->field;

		if (piece->constants.length > 0)
			ces_append_text(buffer, piece->constants);
		if (field == NULL)
			return;

		if (field->origin == CES_FROM_COLUMN)
			append_field(buffer, field,
						 ces_debezium_column(plan->model, ces_event_subject(event), field->column,
											 space));
		else if (field->origin == CES_FROM_OLD_ROW)
			append_row(buffer, plan->model, &field->schema, event->old);
		else if (field->origin == CES_FROM_NEW_ROW)
			append_row(buffer, plan->model, &field->schema, event->new);
		else
			append_field(buffer, field, ces_debezium_fact(field->origin, event, space));
	}
}

static bool
encode_key(const CesEvent *event, CesMessage *message)
{
	if (event->view->table->key_count > 0)
		encode_part(event, CES_KEY_PART, message, &message->key);
	return event->view->table->key_count > 0;
}

static void
encode_row(const CesEvent *event, CesMessage *message)
{
	if (ces_debezium_has_value(((const Plan *) event->view->format_state)->model, event, message))
		encode_part(event, CES_VALUE_PART, message, &message->data);
}

static void
append_framed(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectValue value)
{
	ces_append_schema_frame(buffer);
	if (!ces_avro_append_value(buffer, schema, value))
		elog(ERROR, "a value does not fit the schema \"%s\"", schema->name);
}

/* All notices of a kind have the same schemas, which "known" keeps for the next one. */
static void
encode_notice(CesDebeziumNotice notice, const CesRecordSchema **known, CesMessage *message)
{
	if (known[CES_VALUE_PART] == NULL)
	{
		known[CES_KEY_PART] =
			ces_avro_schema(notice.key_schema, CES_KEY_PART, CES_NAME_UNDERSCORE, NULL);
		known[CES_VALUE_PART] =
			ces_avro_schema(notice.value_schema, CES_VALUE_PART, CES_NAME_UNDERSCORE, NULL);
	}
	memcpy(message->schemas, known, sizeof(message->schemas));
	message->has_key = true;
	append_framed(&message->key, notice.key_schema, notice.key);
	append_framed(&message->data, notice.value_schema, notice.value);
}

static void
encode_boundary(const CesBoundaryEvent *event, CesMessage *message)
{
	static const CesRecordSchema *known[CES_PART_COUNT];

	encode_notice(ces_debezium_boundary(event), known, message);
}

static void
encode_heartbeat(const CesGroupConfig *group, const CesStamp *stamp, CesMessage *message)
{
	static const CesRecordSchema *known[CES_PART_COUNT];

	encode_notice(ces_debezium_heartbeat(group, stamp), known, message);
}

/* Our own events are not Debezium's, and are the same under either converter. */
static void
encode_ddl(const CesDdlEvent *event, CesMessage *message)
{
	ces_debezium_format.encode_ddl(event, message);
}

static void
encode_outbox(const CesOutboxEvent *event, CesMessage *message)
{
	ces_debezium_format.encode_outbox(event, message);
}

const CesFormat ces_debezium_avro_format = {
	.name = "DebeziumAvro",
	.number = 5,
	.has_tombstones = true,
	.without_registry = &ces_debezium_format,
	.options = options,
	.check_options = ces_debezium_check_options,
	.describe_extras = describe_extras,
	.prepare = prepare,
	.encode_key = encode_key,
	.encode_row = encode_row,
	.encode_ddl = encode_ddl,
	.encode_outbox = encode_outbox,
	.encode_boundary = encode_boundary,
	.encode_heartbeat = encode_heartbeat,
};
