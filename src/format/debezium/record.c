/*
 * record.c
 *		What the keys and values of a table's records consist of.
 */
#include "postgres.h"

#include "access/transam.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "format/debezium/envelope.h"
#include "format/debezium/record.h"

/* A schema is named after the table's topic, and so has only the characters that a topic may. */
static const char *
schema_name(const CesDebeziumTable *model, const char *suffix)
{
	const CesTable *table = model->table;
	char *name =
		psprintf("%s.%s.%s.%s", model->settings.prefix, table->schema, table->name, suffix);
	char *out = name;

	for (const char *in = name; *in != '\0';)
	{
		char first = *in;

		in += pg_mblen(in);
		*out++ = !IS_HIGHBIT_SET(first) && (isalnum((unsigned char) first) || strchr(".-", first))
					 ? first
					 : '_';
	}
	*out = '\0';
	return name;
}

/* A masked column is a string or bytes, which has no other parameter. */
static void
mark_mask(CesConnectSchema *schema, const CesColumn *column)
{
	if (!column->is_disguised && !column->is_truncated)
		return;
	Assert(schema->parameters[0].name == NULL);
	schema->parameters[0].name = column->is_disguised ? "masked" : "truncateLength";
	schema->parameters[0].value =
		column->is_disguised ? "true" : psprintf("%d", column->truncated_to);
}

static CesConnectField
describe_column(CesDebeziumTable *model, int index)
{
	const CesColumn *column = &model->table->columns[index];
	CesDebeziumType *type =
		ces_debezium_type(column->base_type, column->base_typmod, &model->settings);
	CesConnectField field = {ces_utf8_name(column->name), type->schema, CES_FROM_COLUMN,
							 .column = index};

	model->types[index] = type;
	field.schema.is_optional |= !column->not_null;
	if (!column->hides_default)
		field.schema.default_value =
			ces_debezium_default(type, model->table->relid, column->number);
	mark_mask(&field.schema, column);
	return field;
}

static CesConnectSchema
key_schema(const CesDebeziumTable *model)
{
	const CesTable *table = model->table;
	CesConnectField *fields = palloc0((table->key_count + 1) * sizeof(CesConnectField));

	for (int i = 0; i < table->key_count; i++)
		fields[i] = model->columns[table->key[i]];
	return (CesConnectSchema){CES_CONNECT_STRUCT, .name = schema_name(model, "Key"),
							  .fields = fields};
}

static CesConnectSchema
row_schema(const CesDebeziumTable *model)
{
	Size size = model->table->column_count * sizeof(CesConnectField);

	return (CesConnectSchema){CES_CONNECT_STRUCT, .is_optional = true,
							  .name = schema_name(model, "Value"),
							  .fields = memcpy(palloc0(size + sizeof(CesConnectField)),
											   model->columns, size)};
}

static CesConnectSchema
value_schema(const CesDebeziumTable *model)
{
	const CesDebeziumSettings *settings = &model->settings;
	const CesConnectField *envelope =
		ces_envelope_fields(&model->row, model->table, settings->prefix);

	if (settings->is_flat)
		return (CesConnectSchema){CES_CONNECT_STRUCT, .name = model->row.name,
								  .fields =
									  ces_flat_fields(model->columns, model->table->column_count,
													  envelope, settings)};
	return (CesConnectSchema){CES_CONNECT_STRUCT, .name = schema_name(model, "Envelope"),
							  .version = 2, .fields = envelope};
}

/* The result is in the current memory context. */
CesDebeziumTable *
ces_debezium_table(const CesTableView *view)
{
	CesDebeziumTable *model = palloc(sizeof(CesDebeziumTable));
	int count = ces_described_columns(view->table);

	*model = (CesDebeziumTable){.table = view->table,
								.settings = ces_debezium_settings(view->group),
								.types = palloc(count * sizeof(CesDebeziumType *)),
								.columns = palloc(count * sizeof(CesConnectField))};
	for (int i = 0; i < count; i++)
		model->columns[i] = describe_column(model, i);
	model->key = key_schema(model);
	model->row = row_schema(model);
	model->value = value_schema(model);
	return model;
}

/* This is a CesFormat's check_options(). */
void
ces_debezium_check_options(const List *chosen)
{
	CesGroupConfig group = {.name = "", .topic = "", .format_options = unconstify(List *, chosen)};
	CesDebeziumSettings settings;

	ces_debezium_check_settings(chosen);
	settings = ces_debezium_settings(&group);
	ces_flat_fields(NULL, 0, NULL, &settings);
}

/*
 * Settles which records a delete makes.  Returns false if there is no value to encode: the message
 * is then a tombstone, or nothing at all.
 */
bool
ces_debezium_has_value(const CesDebeziumTable *model, const CesEvent *event, CesMessage *message)
{
	const CesDebeziumSettings *settings = &model->settings;

	if (event->operation != CES_DELETE || event->old == NULL)
		return true;

	message->has_tombstone &= settings->has_tombstones;
	if (!settings->is_flat || settings->delete_mode == CES_DELETE_REWRITE_WITH_TOMBSTONE)
		return true;

	message->omits_value = settings->delete_mode != CES_DELETE_REWRITE;
	message->has_tombstone = message->omits_value && settings->delete_mode != CES_DELETE_DROP;
	return !message->omits_value;
}

CesConnectValue
ces_debezium_absent_column(const CesDebeziumTable *model, const CesEventImage *image, int index)
{
	if (ces_event_image_lacks(image, &model->table->columns[index]))
		return ces_debezium_placeholder(model->types[index], model->settings.placeholder);
	return ces_debezium_filler(&model->columns[index].schema);
}

#define string_of(literal) ((CesConnectValue) CES_STRING(literal))

static inline CesConnectValue
operation_of(const CesEvent *event)
{
	static const char letters[] = {[CES_INSERT] = 'c', [CES_UPDATE] = 'u', [CES_DELETE] = 'd'};

	if (event->stamp->transaction.snapshot_id)
		return string_of("r");
	if (ces_event_subject(event) == NULL)
		return string_of("t");
	return ces_connect_string((CesText){&letters[event->operation], 1});
}

static CesConnectValue
sequence_of(const CesEvent *event, char *space)
{
	char *out = ces_put_literal(space, "[\"");

	out += pg_ulltoa_n(event->stamp->transaction.commit_lsn, out);
	out = ces_put_literal(out, "\",\"");
	out += pg_ulltoa_n(ces_debezium_lsn(event), out);
	return ces_connect_string((CesText){space, ces_put_literal(out, "\"]") - space});
}

/* The event has a place in a transaction. */
static CesConnectValue
transaction_fact(CesFieldOrigin origin, const CesEvent *event, char *space)
{
	CesConnectValue fields[] = {ces_debezium_transaction_id(event->stamp, event->lsn, space),
								ces_connect_integer(event->total_order),
								ces_connect_integer(event->table_order)};

	if (origin == CES_FROM_TRANSACTION)
		return ces_connect_struct(fields, lengthof(fields));
	return fields[origin - CES_FROM_TRANSACTION_ID];
}

CesConnectValue
ces_debezium_fact(CesFieldOrigin origin, const CesEvent *event, char *space)
{
	const CesTransaction *transaction = &event->stamp->transaction;

	switch (origin)
	{
		case CES_FROM_MILLISECONDS:
			return ces_connect_integer(ces_debezium_time(event->stamp) / 1000);
		case CES_FROM_MICROSECONDS:
			return ces_connect_integer(ces_debezium_time(event->stamp));
		case CES_FROM_NANOSECONDS:
			return ces_connect_integer(ces_debezium_time(event->stamp) * 1000);
		case CES_FROM_SNAPSHOT:
			return transaction->snapshot_id ? string_of("true") : string_of("false");
		case CES_FROM_SNAPSHOT_OR_NULL:
			return transaction->snapshot_id ? string_of("true") : ces_connect_null();
		case CES_FROM_SEQUENCE:
			return sequence_of(event, space);
		case CES_FROM_XID:
			return TransactionIdIsValid(transaction->xid) ? ces_connect_integer(transaction->xid)
														  : ces_connect_null();
		case CES_FROM_LSN:
			return ces_connect_integer(ces_debezium_lsn(event));
		case CES_FROM_OPERATION:
			return operation_of(event);
		case CES_FROM_DELETED:
			return event->new == NULL ? string_of("true") : string_of("false");
		default:
			Assert(origin >= CES_FROM_TRANSACTION);
			return event->total_order > 0 ? transaction_fact(origin, event, space)
										  : ces_connect_null();
	}
}
