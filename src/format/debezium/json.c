/*
 * json.c
 *		How Kafka Connect's JSON converter spells schemas and values.
 */
#include "postgres.h"

#include <math.h>

#include "common/base64.h"
#include "compat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "format/debezium/float.h"
#include "format/debezium/json.h"

static const char *const type_names[] =
	{[CES_CONNECT_STRING] = "string",	[CES_CONNECT_BYTES] = "bytes",
	 [CES_CONNECT_BOOLEAN] = "boolean", [CES_CONNECT_INT8] = "int8",
	 [CES_CONNECT_INT16] = "int16",		[CES_CONNECT_INT32] = "int32",
	 [CES_CONNECT_INT64] = "int64",		[CES_CONNECT_FLOAT32] = "float",
	 [CES_CONNECT_FLOAT64] = "double",	[CES_CONNECT_ARRAY] = "array",
	 [CES_CONNECT_MAP] = "map",			[CES_CONNECT_STRUCT] = "struct"};

void
ces_json_append_label(CesBuffer *buffer, const char *name)
{
	ces_json_append_string(buffer, ces_text(name));
	ces_append_literal(buffer, ":");
}

static void
append_base64(CesBuffer *buffer, CesText bytes)
{
	Size length = (bytes.length + 2) / 3 * 4;
	char *out = ces_put_literal(ces_buffer_reserve(buffer, length + 2), "\"");

	out += pg_b64_encode((const void *) bytes.data, bytes.length, out, length);
	ces_buffer_advance(buffer, ces_put_literal(out, "\""));
}

static void
append_float(CesBuffer *buffer, float8 number, bool is_single)
{
	if (isnan(number))
		ces_append_literal(buffer, "\"NaN\"");
	else if (isinf(number))
		ces_json_append_string(buffer, ces_text(number < 0 ? "-Infinity" : "Infinity"));
	else
		ces_buffer_advance(buffer,
						   ces_put_java_float(ces_buffer_reserve(buffer, CES_JAVA_FLOAT_LENGTH),
											  number, is_single));
}

static void
append_next(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectItems *items)
{
	ces_json_append_value(buffer, schema, items->next(items));
}

/* A map is an object if its keys are strings, and otherwise an array of pairs. */
static void
append_items(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectItems *items)
{
	bool is_object = schema->keys != NULL && schema->keys->type == CES_CONNECT_STRING;
	bool has_pairs = schema->keys != NULL && !is_object;

	ces_append(buffer, is_object ? "{" : "[", 1);
	for (int i = 0; i < items->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (i > 0)
			ces_append_literal(buffer, ",");
		if (has_pairs)
			ces_append_literal(buffer, "[");
		if (schema->keys != NULL)
		{
			append_next(buffer, schema->keys, items);
			ces_append(buffer, is_object ? ":" : ",", 1);
		}
		append_next(buffer, schema->items, items);
		if (has_pairs)
			ces_append_literal(buffer, "]");
	}
	ces_append(buffer, is_object ? "}" : "]", 1);
}

/* The names of these fields are our own, and need no escapes. */
static void
append_struct(CesBuffer *buffer, const CesConnectSchema *schema, const CesConnectValue *values)
{
	for (const CesConnectField *field = schema->fields; field->name; field++)
	{
		ces_append(buffer, field == schema->fields ? "{\"" : ",\"", 2);
		ces_append_text(buffer, ces_text(field->name));
		ces_append_literal(buffer, "\":");
		ces_json_append_value(buffer, &field->schema, *values++);
	}
	ces_append_literal(buffer, "}");
}

void
ces_json_append_value(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectValue value)
{
	switch (value.kind)
	{
		case CES_VALUE_NULL:
			ces_append_literal(buffer, "null");
			break;
		case CES_VALUE_BOOLEAN:
			if (value.integer)
				ces_append_literal(buffer, "true");
			else
				ces_append_literal(buffer, "false");
			break;
		case CES_VALUE_INTEGER:
			ces_json_append_integer(buffer, value.integer);
			break;
		case CES_VALUE_FLOAT:
			append_float(buffer, value.real, schema->type == CES_CONNECT_FLOAT32);
			break;
		case CES_VALUE_STRING:
			ces_json_append_string(buffer, ces_connect_text(value));
			break;
		case CES_VALUE_BYTES:
			append_base64(buffer, ces_connect_text(value));
			break;
		case CES_VALUE_ITEMS:
			append_items(buffer, schema, value.items);
			break;
		case CES_VALUE_STRUCT:
			append_struct(buffer, schema, value.fields);
			break;
		case CES_VALUE_LITERAL:
			/* It is an object because a string such as "NaN" could pass for Base64. */
			ces_append_literal(buffer, "{\"literal\":");
			ces_json_append_string(buffer, ces_connect_text(value));
			ces_append_literal(buffer, "}");
			break;
	}
}

void
ces_json_begin_member(CesBuffer *buffer, const char *name)
{
	if (buffer->data[buffer->length - 1] != '{')
		ces_append_literal(buffer, ",");
	ces_json_append_label(buffer, name);
}

/* Does nothing if the value is NULL. */
void
ces_json_append_member(CesBuffer *buffer, const char *name, const char *value)
{
	if (value == NULL)
		return;
	ces_json_begin_member(buffer, name);
	ces_json_append_string(buffer, ces_text(value));
}

static void append_schema(CesBuffer *buffer, const CesConnectSchema *schema, const char *field);

static void
append_inner_schemas(CesBuffer *buffer, const CesConnectSchema *schema)
{
	if (schema->keys != NULL)
	{
		ces_json_begin_member(buffer, "keys");
		append_schema(buffer, schema->keys, NULL);
	}
	if (schema->items != NULL)
	{
		ces_json_begin_member(buffer, schema->keys ? "values" : "items");
		append_schema(buffer, schema->items, NULL);
	}
	if (schema->fields == NULL)
		return;

	ces_append_literal(buffer, ",\"fields\":[");
	for (const CesConnectField *field = schema->fields; field->name; field++)
	{
		if (field != schema->fields)
			ces_append_literal(buffer, ",");
		append_schema(buffer, &field->schema, field->name);
	}
	ces_append_literal(buffer, "]");
}

static void
append_schema(CesBuffer *buffer, const CesConnectSchema *schema, const char *field)
{
	ces_append_literal(buffer, "{");
	ces_json_append_member(buffer, "type", type_names[schema->type]);
	append_inner_schemas(buffer, schema);
	ces_append_text(buffer,
					ces_text(schema->is_optional ? ",\"optional\":true" : ",\"optional\":false"));
	ces_json_append_member(buffer, "name", schema->name);
	if (schema->version > 0)
	{
		ces_json_begin_member(buffer, "version");
		ces_json_append_integer(buffer, schema->version);
	}
	ces_json_append_member(buffer, "doc", schema->doc);
	if (schema->parameters[0].name != NULL)
	{
		ces_append_literal(buffer, ",\"parameters\":{");
		for (int i = 0; i < CES_CONNECT_MAX_PARAMETERS; i++)
			ces_json_append_member(buffer, schema->parameters[i].name, schema->parameters[i].value);
		ces_append_literal(buffer, "}");
	}
	if (schema->default_value.kind != CES_VALUE_NULL)
	{
		ces_json_begin_member(buffer, "default");
		ces_json_append_value(buffer, schema, schema->default_value);
	}
	ces_json_append_member(buffer, "field", field);
	ces_append_literal(buffer, "}");
}

void
ces_json_append_schema(CesBuffer *buffer, const CesConnectSchema *schema)
{
	append_schema(buffer, schema, NULL);
}

/* Java's JSON writer escapes in capitals, and escapes what takes two UTF-16 units. */
void
ces_json_escape_as_java_does(CesBuffer *json)
{
	bool may_differ = false;
	const char *in;

	for (Size i = 0; i < json->length; i++)
		may_differ |= json->data[i] == '\\' || (uint8) json->data[i] >= 0xF0;
	if (!may_differ)
		return;

	in = pnstrdup(json->data, json->length);
	for (json->length = 0; *in;)
	{
		int length = *in == '\\' ? 2 : pg_utf_mblen((const unsigned char *) in);

		if (strncmp(in, "\\u", 2) == 0)
		{
			length = strlen("\\u001f");
			ces_append(json, in, length);
			json->data[json->length - 1] = pg_ascii_toupper(in[length - 1]);
		}
		else if (length == MAX_MULTIBYTE_CHAR_LEN)
		{
			pg_wchar code = utf8_to_unicode((const unsigned char *) in) - 0x10000;

			ces_append_text(json, ces_text(psprintf("\\u%04X\\u%04X", 0xD800 + (code >> 10),
													0xDC00 + (code & 0x3FF))));
		}
		else
			ces_append(json, in, length);
		in += length;
	}
}
