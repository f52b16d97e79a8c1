/*
 * json.h
 *		How Kafka Connect's JSON converter spells schemas and values.
 */
#ifndef CES_FORMAT_DEBEZIUM_JSON_H
#define CES_FORMAT_DEBEZIUM_JSON_H

#include "utils/builtins.h"

#include "common/text.h"
#include "format/debezium/connect.h"

extern void ces_json_append_schema(CesBuffer *buffer, const CesConnectSchema *schema);
extern void ces_json_append_value(CesBuffer *buffer, const CesConnectSchema *schema,
								  CesConnectValue value);
extern void ces_json_append_label(CesBuffer *buffer, const char *name);
extern void ces_json_begin_member(CesBuffer *buffer, const char *name);
extern void ces_json_append_member(CesBuffer *buffer, const char *name, const char *value);
extern void ces_json_escape_as_java_does(CesBuffer *json);

static inline void
ces_json_append_string(CesBuffer *buffer, CesText text)
{
	ces_append_literal(buffer, "\"");
	ces_append_escaped(buffer, text, 1);
	ces_append_literal(buffer, "\"");
}

static inline void
ces_json_append_integer(CesBuffer *buffer, int64 number)
{
	ces_buffer_advance(buffer, ces_put_integer(ces_buffer_reserve(buffer, MAXINT8LEN), number));
}

#endif
