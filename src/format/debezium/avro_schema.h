/*
 * avro_schema.h
 *		How Kafka Connect's Avro converters spell schemas.
 */
#ifndef CES_FORMAT_DEBEZIUM_AVRO_SCHEMA_H
#define CES_FORMAT_DEBEZIUM_AVRO_SCHEMA_H

#include <math.h>

#include "format/debezium/avro_name.h"
#include "format/schema.h"

/* "column_names" is what ces_avro_column_names() returned, or NULL if there are no columns. */
extern const CesRecordSchema *ces_avro_schema(const CesConnectSchema *schema, CesRecordPart part,
											  CesNameMode mode, const char *const *column_names);

/*
 * A union's default must be of its first type, so this also says whether null comes second.  JSON
 * has no number for NaN or infinity.
 */
static inline bool
ces_avro_has_default(const CesConnectSchema *schema)
{
	return schema->default_value.kind != CES_VALUE_NULL &&
		   (schema->default_value.kind != CES_VALUE_FLOAT || isfinite(schema->default_value.real));
}

#endif
