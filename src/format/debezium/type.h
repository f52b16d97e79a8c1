/*
 * type.h
 *		What Debezium's PostgreSQL connector makes of each type: a schema, and values that fit it.
 */
#ifndef CES_FORMAT_DEBEZIUM_TYPE_H
#define CES_FORMAT_DEBEZIUM_TYPE_H

#include "format/debezium/connect.h"
#include "format/debezium/settings.h"
#include "format/value/value.h"

typedef struct CesDebeziumType CesDebeziumType;

/*
 * Converts a value that is not NULL.  The result may point into the value, into the current memory
 * context, or into "space", which has CES_PLAIN_VALUE_SIZE bytes.  If the schema is a string's,
 * only a string may be left there, and one in which JSON would escape nothing.
 */
typedef CesConnectValue CesDebeziumConverter(CesDebeziumType *type, Datum value, char *space);

struct CesDebeziumType
{
	Oid oid;
	CesDebeziumConverter *convert;
	CesConnectSchema schema; /* without a default; a column or an array may make it optional */

	/* What a schema shows for a default that a function computes; NULL if it shows no defaults. */
	const char *zero;

	/*
	 * The digits after the point that a decimal or a time is sent with, or 0 if the converter has
	 * no use for them.
	 */
	int scale;
	bool has_fixed_scale; /* it is a numeric with a modifier */
	int fixed_scale;

	CesValueWriter text;

	CesDebeziumType *element; /* of an array */
	int16 length;
	bool by_value;
	char alignment;
};

/* Fills in the converter, the schema and what else the type needs. */
typedef void CesDebeziumDescriber(CesDebeziumType *type, int32 typmod,
								  const CesDebeziumSettings *settings);

extern CesDebeziumType *ces_debezium_type(Oid oid, int32 typmod,
										  const CesDebeziumSettings *settings);
extern bool ces_debezium_converts_alike(const CesDebeziumType *one, const CesDebeziumType *other);
extern bool ces_debezium_describes_alike(const CesDebeziumType *one, const CesDebeziumType *other);

/* value.c */
extern CesDebeziumConverter ces_debezium_string, ces_debezium_literal, ces_debezium_boolean,
	ces_debezium_array;
extern CesDebeziumDescriber ces_describe_bytea, ces_describe_bits;

/* hstore.c */
extern CesDebeziumDescriber ces_describe_hstore;
extern CesConnectValue ces_hstore_value(const CesDebeziumType *type, CesConnectValue map);
extern bool ces_is_hstore(const CesDebeziumType *type);

/* number.c */
extern CesDebeziumConverter ces_debezium_integer, ces_debezium_float;
extern CesDebeziumDescriber ces_describe_numeric, ces_describe_money;

/* time.c */
extern CesDebeziumDescriber ces_describe_date, ces_describe_time, ces_describe_zoned_time,
	ces_describe_timestamp, ces_describe_zoned_timestamp, ces_describe_interval;

/* time_structured.c */
extern void ces_describe_structured_time(CesDebeziumType *type, int precision);

/* geometry.c */
extern CesDebeziumDescriber ces_describe_shape, ces_describe_geometry, ces_describe_geography;

/* vector.c */
extern CesDebeziumDescriber ces_describe_vector, ces_describe_half_vector,
	ces_describe_sparse_vector;

/* default.c */
extern CesConnectValue ces_debezium_default(CesDebeziumType *type, Oid relid, AttrNumber number);

/* absent.c */
extern CesConnectValue ces_debezium_placeholder(const CesDebeziumType *type, CesText placeholder);
extern CesConnectValue ces_debezium_filler(const CesConnectSchema *schema);

#endif
