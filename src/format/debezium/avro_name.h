/*
 * avro_name.h
 *		Turns the names that Avro forbids into ones that it allows, as Debezium does.
 */
#ifndef CES_FORMAT_DEBEZIUM_AVRO_NAME_H
#define CES_FORMAT_DEBEZIUM_AVRO_NAME_H

#include "format/debezium/connect.h"

/* Debezium calls these "avro" and "avro_unicode". */
typedef enum CesNameMode
{
	CES_NAME_UNDERSCORE,
	CES_NAME_UNICODE
} CesNameMode;

/* The results are in the current memory context. */
extern const char *ces_avro_full_name(const char *name, CesNameMode mode);
extern const char **ces_avro_column_names(const CesConnectField *columns, int count,
										  CesNameMode mode);
extern const char **ces_avro_field_names(const CesConnectSchema *schema,
										 const char *const *column_names);

#endif
