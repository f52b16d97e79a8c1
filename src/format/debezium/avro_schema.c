/*
 * avro_schema.c
 *		How Kafka Connect's Avro converters spell schemas.
 *
 * A key begins with its schema's id, so a row keeps its partition only if the registry takes our
 * schema for the one that Debezium has registered.  We therefore write the same properties, in the
 * same order.
 */
#include "postgres.h"

#include "nodes/pg_list.h"
#include "utils/builtins.h"

#include "format/debezium/avro_schema.h"
#include "format/debezium/json.h"
#include "format/debezium/type.h"

#define CONNECT_TYPE(name) "org.apache.kafka.connect.data." name
#define DEFAULT_DECIMAL_PRECISION 64

typedef struct Writer
{
	CesBuffer out;
	CesNameMode mode;
	const char *const *column_names;
	bool is_lenient; /* every column has a default */
	List *defined;	 /* the names of the records so far */
} Writer;

static const char *const primitive_names[] =
	{[CES_CONNECT_STRING] = "string",	[CES_CONNECT_BYTES] = "bytes",
	 [CES_CONNECT_BOOLEAN] = "boolean", [CES_CONNECT_INT8] = "int",
	 [CES_CONNECT_INT16] = "int",		[CES_CONNECT_INT32] = "int",
	 [CES_CONNECT_INT64] = "long",		[CES_CONNECT_FLOAT32] = "float",
	 [CES_CONNECT_FLOAT64] = "double"};

static void append_type(Writer *writer, const CesConnectSchema *schema, const char *namespace);

static void
append_raw(Writer *writer, const char *json)
{
	ces_append_text(&writer->out, ces_text(json));
}

static bool
is_named(const CesConnectSchema *schema, const char *name)
{
	return schema->name != NULL && strcmp(schema->name, name) == 0;
}

/* Avro's maps have only strings for keys.  Any other is an array of pairs, with the same bytes. */
static bool
is_avro_map(const CesConnectSchema *schema)
{
	return schema->keys != NULL && schema->keys->type == CES_CONNECT_STRING &&
		   !schema->keys->is_optional;
}

/* Bytes are a string with a character for each. */
static void
append_scalar(Writer *writer, const CesConnectSchema *schema, CesConnectValue value)
{
	if (value.kind == CES_VALUE_BYTES)
	{
		char *text = palloc(2 * (Size) value.length);
		char *out = text;

		for (Size i = 0; i < (Size) value.length; i++)
		{
			uint8 byte = value.data[i];

			if (IS_HIGHBIT_SET(byte))
				*out++ = (char) (0xC0 | byte >> 6);
			*out++ = (char) (IS_HIGHBIT_SET(byte) ? byte & 0xBF : byte);
		}
		value = ces_connect_string((CesText){text, out - text});
	}
	ces_json_append_value(&writer->out, schema, value);
}

/* That is the schema's own default, or else the least that it allows. */
static void
append_default(Writer *writer, const CesConnectSchema *schema)
{
	if (ces_avro_has_default(schema))
		append_scalar(writer, schema, schema->default_value);
	else if (schema->is_optional)
		append_raw(writer, "null");
	else if (schema->items != NULL)
		append_raw(writer, is_avro_map(schema) ? "{}" : "[]");
	else if (schema->fields == NULL)
		append_scalar(writer, schema,
					  ces_debezium_filler(
						  &(CesConnectSchema){.type = schema->type, .name = schema->name}));
	else
	{
		append_raw(writer, "{");
		for (const CesConnectField *field = schema->fields; field->name; field++)
		{
			ces_json_begin_member(&writer->out, field->name);
			append_default(writer, &field->schema);
		}
		append_raw(writer, "}");
	}
}

static int
integer_parameter(const CesConnectSchema *schema, const char *name, int otherwise)
{
	for (int i = 0; i < CES_CONNECT_MAX_PARAMETERS; i++)
		if (schema->parameters[i].name != NULL && strcmp(schema->parameters[i].name, name) == 0)
			return pg_strtoint32(schema->parameters[i].value);
	return otherwise;
}

/*
 * Returns NULL if Avro has no such type.  It has no decimal whose scale is negative or above its
 * precision, so only Connect's parameters can describe one of those.
 */
static const char *
begin_logical_type(Writer *writer, const CesConnectSchema *schema)
{
	int scale;
	int precision;

	if (is_named(schema, CONNECT_TYPE("Date")))
		return "date";
	if (is_named(schema, CONNECT_TYPE("Time")))
		return "time-millis";
	if (is_named(schema, CONNECT_TYPE("Timestamp")))
		return "timestamp-millis";
	if (!is_named(schema, CONNECT_TYPE("Decimal")))
		return NULL;

	scale = integer_parameter(schema, "scale", 0);
	precision = integer_parameter(schema, "connect.decimal.precision", DEFAULT_DECIMAL_PRECISION);
	if (scale < 0 || scale > precision)
		return NULL;
	append_raw(writer, psprintf(",\"scale\":%d,\"precision\":%d", scale, precision));
	return "decimal";
}

/* These let a converter rebuild Connect's schema. */
static void
append_connect_properties(Writer *writer, const CesConnectSchema *schema, const char *name)
{
	const char *logical_type = begin_logical_type(writer, schema);

	ces_json_append_member(&writer->out, "connect.doc", schema->doc);
	if (schema->version > 0)
		append_raw(writer, psprintf(",\"connect.version\":%d", schema->version));
	if (schema->parameters[0].name != NULL)
	{
		append_raw(writer, ",\"connect.parameters\":{");
		for (int i = 0; i < CES_CONNECT_MAX_PARAMETERS; i++)
			ces_json_append_member(&writer->out, schema->parameters[i].name,
								   schema->parameters[i].value);
		append_raw(writer, "}");
	}
	if (ces_avro_has_default(schema))
	{
		/* Here, unlike in Avro's own default, bytes are in Base64. */
		ces_json_begin_member(&writer->out, "connect.default");
		ces_json_append_value(&writer->out, schema, schema->default_value);
	}
	ces_json_append_member(&writer->out, "connect.name", name);
	if (schema->type == CES_CONNECT_INT8 || schema->type == CES_CONNECT_INT16)
		ces_json_append_member(&writer->out, "connect.type",
							   schema->type == CES_CONNECT_INT8 ? "int8" : "int16");
	ces_json_append_member(&writer->out, "logicalType", logical_type);
}

static void
append_fields(Writer *writer, const CesConnectSchema *schema, const char *namespace)
{
	const char **names = ces_avro_field_names(schema, writer->column_names);

	append_raw(writer, ",\"fields\":[");
	for (const CesConnectField *field = schema->fields; field->name; field++)
	{
		append_raw(writer, field == schema->fields ? "{" : ",{");
		ces_json_append_member(&writer->out, "name", *names++);
		ces_json_begin_member(&writer->out, "type");
		append_type(writer, &field->schema, namespace);
		ces_json_append_member(&writer->out, "doc", field->schema.doc);
		if (field->schema.is_optional || ces_avro_has_default(&field->schema) ||
			(writer->is_lenient && field->origin == CES_FROM_COLUMN))
		{
			ces_json_begin_member(&writer->out, "default");
			append_default(writer, &field->schema);
		}
		append_raw(writer, "}");
	}
	append_raw(writer, "]");
}

static bool
is_defined(const Writer *writer, const char *name)
{
	ListCell *cell;

	foreach(cell, writer->defined)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

/* A record is defined once, and only named after that.  "outer" is the namespace around it. */
static void
append_record(Writer *writer, const CesConnectSchema *schema, const char *outer, bool is_connects)
{
	const char *name = ces_avro_full_name(schema->name, writer->mode);
	const char *short_name = strrchr(name, '.') + 1;
	const char *namespace = pnstrdup(name, short_name - 1 - name);
	bool is_near = strcmp(namespace, outer) == 0;

	if (is_defined(writer, name))
	{
		ces_json_append_string(&writer->out, ces_text(is_near ? short_name : name));
		return;
	}
	writer->defined = lappend(writer->defined, unconstify(char *, name));

	append_raw(writer, "{\"type\":\"record\"");
	ces_json_append_member(&writer->out, "name", short_name);
	ces_json_append_member(&writer->out, "namespace", is_near ? NULL : namespace);
	append_fields(writer, schema, namespace);
	if (is_connects)
		append_connect_properties(writer, schema, name);
	append_raw(writer, "}");
}

static void
append_collection(Writer *writer, const CesConnectSchema *schema, const char *namespace)
{
	append_raw(writer, is_avro_map(schema) ? "{\"type\":\"map\",\"values\":"
										   : "{\"type\":\"array\",\"items\":");
	if (schema->keys == NULL || is_avro_map(schema))
		append_type(writer, schema->items, namespace);
	else
	{
		CesConnectField fields[] = {{"key", .schema = *schema->keys},
									{"value", .schema = *schema->items},
									{0}};
		CesConnectSchema pair = {CES_CONNECT_STRUCT, .name = "io.confluent.connect.avro.MapEntry",
								 .fields = fields};

		append_record(writer, &pair, namespace, false);
	}
	append_connect_properties(writer, schema, schema->name);
	append_raw(writer, "}");
}

/* One with no properties is just its name. */
static void
append_primitive(Writer *writer, const CesConnectSchema *schema)
{
	Size start = writer->out.length;
	Size bare_end;

	Assert(schema->type < lengthof(primitive_names));
	append_raw(writer, "{");
	ces_json_append_member(&writer->out, "type", primitive_names[schema->type]);
	bare_end = writer->out.length;
	append_connect_properties(writer, schema, schema->name);
	if (writer->out.length > bare_end)
		append_raw(writer, "}");
	else
	{
		writer->out.length = start;
		ces_json_append_string(&writer->out, ces_text(primitive_names[schema->type]));
	}
}

static void
append_type(Writer *writer, const CesConnectSchema *schema, const char *namespace)
{
	if (schema->is_optional)
		append_raw(writer, ces_avro_has_default(schema) ? "[" : "[\"null\",");

	if (schema->fields != NULL)
		append_record(writer, schema, namespace, true);
	else if (schema->items != NULL)
		append_collection(writer, schema, namespace);
	else
		append_primitive(writer, schema);

	if (schema->is_optional)
		append_raw(writer, ces_avro_has_default(schema) ? ",\"null\"]" : "]");
}

static const char *
spell(Writer writer, const CesConnectSchema *schema)
{
	ces_buffer_init(&writer.out);
	append_type(&writer, schema, "");
	ces_append(&writer.out, "", 1);
	return writer.out.data;
}

/*
 * A registry refuses a new field that has no default, and Debezium shows none for many a column
 * that is NOT NULL.  The lenient text is for when such a column has been added.  A key has none:
 * the registry might take the other text after a restart, and the new id would move every row.
 */
const CesRecordSchema *
ces_avro_schema(const CesConnectSchema *schema, CesRecordPart part, CesNameMode mode,
				const char *const *column_names)
{
	Writer writer = {.mode = mode, .column_names = column_names};
	CesRecordSchema result = {.text = spell(writer, schema),
							  .name = ces_avro_full_name(schema->name, mode)};

	Assert(schema->type == CES_CONNECT_STRUCT && !schema->is_optional);
	writer.is_lenient = part == CES_VALUE_PART;
	result.lenient_text = spell(writer, schema);
	if (strcmp(result.lenient_text, result.text) == 0)
		result.lenient_text = NULL;
	return ces_record_schema(&result);
}
