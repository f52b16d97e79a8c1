/*
 * json.h
 *		How Kafka Connect's JSON converter spells schemas and values.
 */
#ifndef CES_FORMAT_DEBEZIUM_JSON_H
#define CES_FORMAT_DEBEZIUM_JSON_H

#include "format/debezium/connect.h"

extern void ces_json_append_schema(CesBuffer *buffer, const CesConnectSchema *schema);
extern void ces_json_append_value(CesBuffer *buffer, const CesConnectSchema *schema,
								  const CesConnectValue *value);
extern void ces_json_append_label(CesBuffer *buffer, const char *name);
extern void ces_json_escape_as_java_does(CesBuffer *json);

#endif
