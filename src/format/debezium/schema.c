/*
 * schema.c
 *		The Kafka Connect schemas of a table's keys and values, as the JSON converter writes them.
 *
 * A key's schema is among the bytes that choose its partition, so it must be Debezium's to the
 * letter, down to the default that it shows for a serial column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "format/debezium/schema.h"

/* clang-format off */
static const char envelope_fields[] =
	"{" CES_CONNECT_STRUCT
		CES_CONNECT_REQUIRED("string", "version") ","
		CES_CONNECT_REQUIRED("string", "connector") ","
		CES_CONNECT_REQUIRED("string", "name") ","
		CES_CONNECT_REQUIRED("int64", "ts_ms") ","
		"{" CES_CONNECT_TYPE("string") ",\"optional\":true" CES_CONNECT_NAME("io.debezium.data.Enum")
			",\"parameters\":{\"allowed\":\"true,first,first_in_data_collection,"
			"last_in_data_collection,last,false,incremental\"},"
			"\"default\":\"false\",\"field\":\"snapshot\"},"
		CES_CONNECT_REQUIRED("string", "db") ","
		CES_CONNECT_OPTIONAL("string", "sequence") ","
		CES_CONNECT_OPTIONAL("int64", "ts_us") ","
		CES_CONNECT_OPTIONAL("int64", "ts_ns") ","
		CES_CONNECT_REQUIRED("string", "schema") ","
		CES_CONNECT_REQUIRED("string", "table") ","
		CES_CONNECT_OPTIONAL("int64", "txId") ","
		CES_CONNECT_OPTIONAL("int64", "lsn") ","
		CES_CONNECT_OPTIONAL("int64", "xmin") ","
		CES_CONNECT_OPTIONAL("string", "origin") ","
		CES_CONNECT_OPTIONAL("int64", "origin_lsn")
	"],\"optional\":false" CES_CONNECT_NAME("io.debezium.connector.postgresql.Source")
	",\"field\":\"source\"},"
	"{" CES_CONNECT_STRUCT
		CES_CONNECT_REQUIRED("string", "id") ","
		CES_CONNECT_REQUIRED("int64", "total_order") ","
		CES_CONNECT_REQUIRED("int64", "data_collection_order")
	"],\"optional\":true" CES_CONNECT_NAME("event.block") ",\"field\":\"transaction\"},"
	CES_CONNECT_REQUIRED("string", "op") ","
	CES_CONNECT_OPTIONAL("int64", "ts_ms") ","
	CES_CONNECT_OPTIONAL("int64", "ts_us") ","
	CES_CONNECT_OPTIONAL("int64", "ts_ns");
/* clang-format on */

/* Returns NULL if the column has no default.  A generated column's expression does not count. */
static Node *
default_expression(Oid relid, AttrNumber number)
{
	Relation relation = RelationIdGetRelation(relid);
	TupleDesc descriptor = RelationGetDescr(relation);
	const TupleConstr *constraints = descriptor->constr;
	Node *expression = NULL;

	for (int i = 0; constraints && i < constraints->num_defval; i++)
		if (constraints->defval[i].adnum == number &&
			!TupleDescAttr(descriptor, number - 1)->attgenerated)
			expression = strip_implicit_coercions(stringToNode(constraints->defval[i].adbin));
	RelationClose(relation);
	return expression;
}

static Datum
parse(const CesDebeziumType *type, const char *text)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type->oid, &input, &parameter);
	return OidInputFunctionCall(input, pstrdup(text), parameter, -1);
}

/* A constant may have another type than its column.  Casts that could fail are not tried. */
static bool
append_constant(CesBuffer *buffer, CesDebeziumType *type, const Const *constant)
{
	Oid from = constant->consttype;
	bool is_integer = from == INT4OID || from == INT8OID;
	bool is_number = is_integer || from == NUMERICOID;
	CesDebeziumType *own_type = ces_debezium_type(from, -1);

	if (from == type->oid)
		type->append(buffer, type, constant->constvalue);
	else if (is_integer && type->append == ces_debezium_integer)
		own_type->append(buffer, own_type, constant->constvalue);
	else if (is_number && type->append == ces_debezium_decimal)
		type->append(buffer, type,
					 parse(type, OutputFunctionCall(&own_type->text.output, constant->constvalue)));
	else if (is_number && type->append == ces_debezium_float)
	{
		ces_append_value(buffer, &own_type->text, constant->constvalue, 0);
		if (is_integer)
			ces_append_literal(buffer, ".0");
	}
	else
		return false;
	return true;
}

/* Debezium shows a constant as it is, a function call as the type's zero, and nothing else. */
static void
append_default(CesBuffer *buffer, CesDebeziumType *type, const Node *expression)
{
	Size start = buffer->length;

	if (expression == NULL || (type->placeholder == NULL && !type_is_enum(type->oid)))
		return;

	ces_append_literal(buffer, ",\"default\":");
	if (type->placeholder && (IsA(expression, FuncExpr) || IsA(expression, SQLValueFunction)))
		type->append(buffer, type, parse(type, type->placeholder));
	else if (!IsA(expression, Const) || ((const Const *) expression)->constisnull ||
			 !append_constant(buffer, type, (const Const *) expression))
		buffer->length = start;
}

static void
append_field(CesBuffer *buffer, const CesDebeziumSchema *schema, int index)
{
	const CesColumn *column = &schema->table->columns[index];
	CesDebeziumType *type = schema->types[index];

	if (buffer->data[buffer->length - 1] != '[')
		ces_append_literal(buffer, ",");
	ces_append_literal(buffer, "{");
	ces_append_text(buffer, ces_text(type->structure));
	ces_append_literal(buffer, ",\"optional\":");
	ces_append_text(buffer, ces_text(column->not_null ? "false" : "true"));
	if (type->meaning)
		ces_append_text(buffer, ces_text(type->meaning));
	if (!column->hides_default)
		append_default(buffer, type, default_expression(schema->table->relid, column->number));
	ces_append_literal(buffer, ",\"field\":\"");
	ces_append_name(buffer, column->name, 1);
	ces_append_literal(buffer, "\"}");
}

/* A schema is named after the table's topic, and so has only the characters that a topic may. */
static void
append_schema_name(CesBuffer *buffer, const CesDebeziumSchema *schema, const char *suffix)
{
	const CesTable *table = schema->table;
	const char *name = psprintf("%s.%s.%s.%s", schema->prefix, table->schema, table->name, suffix);

	ces_append_literal(buffer, ",\"name\":\"");
	for (; *name; name += pg_mblen(name))
	{
		bool is_allowed =
			!IS_HIGHBIT_SET(*name) && (isalnum((unsigned char) *name) || strchr(".-", *name));

		ces_append(buffer, is_allowed ? name : "_", 1);
	}
	ces_append_literal(buffer, "\"");
}

void
ces_append_key_schema(CesBuffer *buffer, const CesDebeziumSchema *schema)
{
	ces_append_literal(buffer, "{" CES_CONNECT_STRUCT);
	for (int i = 0; i < schema->table->key_count; i++)
		append_field(buffer, schema, schema->table->key[i]);
	ces_append_literal(buffer, "],\"optional\":false");
	append_schema_name(buffer, schema, "Key");
	ces_append_literal(buffer, "}");
}

static void
append_row_schema(CesBuffer *buffer, const CesDebeziumSchema *schema)
{
	ces_append_literal(buffer, "{" CES_CONNECT_STRUCT);
	for (int i = 0; i < schema->table->column_count; i++)
		append_field(buffer, schema, i);
	ces_append_literal(buffer, "],\"optional\":true");
	append_schema_name(buffer, schema, "Value");
}

void
ces_append_value_schema(CesBuffer *buffer, const CesDebeziumSchema *schema)
{
	ces_append_literal(buffer, "{" CES_CONNECT_STRUCT);
	append_row_schema(buffer, schema);
	ces_append_literal(buffer, ",\"field\":\"before\"},");
	append_row_schema(buffer, schema);
	ces_append_literal(buffer, ",\"field\":\"after\"},");
	ces_append_text(buffer, ces_text(envelope_fields));
	ces_append_literal(buffer, "],\"optional\":false");
	append_schema_name(buffer, schema, "Envelope");
	ces_append_literal(buffer, ",\"version\":2}");
}
