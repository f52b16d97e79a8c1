/*
 * avro_value.h
 *		Kafka Connect's values in Avro's binary encoding.
 */
#ifndef CES_FORMAT_DEBEZIUM_AVRO_VALUE_H
#define CES_FORMAT_DEBEZIUM_AVRO_VALUE_H

#include "common/varint.h"
#include "format/debezium/avro_schema.h"

/* A union's branch, and a number. */
#define CES_AVRO_HEAD_BYTES (1 + CES_MAX_VARINT_LENGTH)

extern bool ces_avro_append_other(CesBuffer *buffer, const CesConnectSchema *schema,
								  CesConnectValue value);

/* Says which of an optional schema's two types follows. */
static inline char *
ces_avro_put_branch(char *out, const CesConnectSchema *schema, bool is_null)
{
	if (schema->is_optional)
		*out++ = (char) ces_zigzag(is_null == ces_avro_has_default(schema));
	return out;
}

/* Returns false if the schema cannot hold the value.  The buffer is then of no use. */
static inline bool
ces_avro_append_value(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectValue value)
{
	bool is_text = value.kind == CES_VALUE_STRING || value.kind == CES_VALUE_BYTES;
	Size length = value.length;
	char *out = ces_buffer_reserve(buffer, CES_AVRO_HEAD_BYTES + length);

	out = ces_avro_put_branch(out, schema, value.kind == CES_VALUE_NULL);
	if (is_text)
		out = ces_put(ces_put_varint(out, ces_zigzag(length)), value.data, length);
	else if (value.kind == CES_VALUE_INTEGER)
		out = ces_put_varint(out, ces_zigzag(value.integer));
	ces_buffer_advance(buffer, out);
	return is_text || value.kind == CES_VALUE_INTEGER ||
		   ces_avro_append_other(buffer, schema, value);
}

#endif
