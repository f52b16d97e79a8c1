/*
 * absent.c
 *		What Debezium sends in the place of a value that the log lacks.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/md5.h"
#include "mb/pg_wchar.h"

#include "format/debezium/type.h"

/* This is Java's UUID.nameUUIDFromBytes(): an MD5 digest, with a version and a variant. */
static CesConnectValue
name_uuid(CesText name)
{
	char *text = palloc(CES_PLAIN_VALUE_SIZE);
	const char *problem;
	pg_uuid_t uuid;

	if (!pg_md5_binary(name.data, name.length, uuid.data, &problem))
		elog(ERROR, "could not compute MD5 hash: %s", problem);
	uuid.data[6] = (uuid.data[6] & 0x0F) | 0x30;
	uuid.data[8] = (uuid.data[8] & 0x3F) | 0x80;
	return ces_connect_string((CesText){text, ces_put_uuid(text, &uuid) - text});
}

/* A placeholder that was given in hexadecimal may not be UTF-8. */
static CesText
as_text(CesText bytes)
{
	bool is_text = pg_encoding_verifymbstr(PG_UTF8, bytes.data, bytes.length) == (int) bytes.length;

	return is_text ? bytes : ces_bytea_text(bytes);
}

static CesConnectValue
literal(CesText placeholder)
{
	return ces_connect_literal(as_text(placeholder));
}

static CesConnectValue
array_placeholder(const CesDebeziumType *element, CesText placeholder)
{
	CesConnectValue *items = palloc((placeholder.length + 1) * sizeof(CesConnectValue));

	if (element->oid == INT4OID || element->oid == INT8OID)
	{
		for (Size i = 0; i < placeholder.length; i++)
			items[i] = ces_connect_integer((int8) placeholder.data[i]);
		return ces_connect_list(items, placeholder.length, false);
	}
	items[0] = element->oid == UUIDOID ? name_uuid(placeholder)
									   : ces_debezium_placeholder(element, placeholder);
	return items[0].kind == CES_VALUE_LITERAL ? items[0] : ces_connect_list(items, 1, false);
}

/* For a large value that an update left unchanged.  It must never pass for NULL or for a value. */
CesConnectValue
ces_debezium_placeholder(const CesDebeziumType *type, CesText placeholder)
{
	CesConnectValue string = ces_connect_string(as_text(placeholder));

	if (type->element != NULL)
		return array_placeholder(type->element, placeholder);
	if (ces_is_hstore(type))
		return ces_hstore_value(type,
								ces_connect_list((CesConnectValue[]){string, string}, 2, true));
	if (type->schema.type == CES_CONNECT_STRING)
		return string;
	if (type->oid == BYTEAOID)
		return ces_connect_bytes(placeholder.data, placeholder.length);
	return literal(placeholder);
}

static CesConnectValue
struct_filler(const CesConnectSchema *schema)
{
	int count = ces_connect_field_count(schema);
	CesConnectValue *fields = palloc(count * sizeof(CesConnectValue));

	for (int i = 0; i < count; i++)
		fields[i] = ces_debezium_filler(&schema->fields[i].schema);
	return (CesConnectValue){.kind = CES_VALUE_STRUCT, .fields = fields};
}

/* For the other columns of an old row that has only its key: the least that the schema allows. */
CesConnectValue
ces_debezium_filler(const CesConnectSchema *schema)
{
	if (schema->is_optional)
		return ces_connect_null();
	if (schema->default_value.kind != CES_VALUE_NULL)
		return schema->default_value;

	switch (schema->type)
	{
		case CES_CONNECT_STRING:
			return ces_connect_string(ces_text(""));
		case CES_CONNECT_BYTES:
			/* Even a decimal zero takes a byte. */
			return ces_connect_bytes("", schema->name != NULL);
		case CES_CONNECT_BOOLEAN:
			return ces_connect_boolean(false);
		case CES_CONNECT_FLOAT32:
		case CES_CONNECT_FLOAT64:
			return ces_connect_float(0);
		case CES_CONNECT_ARRAY:
		case CES_CONNECT_MAP:
			return ces_connect_list(&schema->default_value, 0, false);
		case CES_CONNECT_STRUCT:
			return struct_filler(schema);
		default:
			return ces_connect_integer(0);
	}
}
