/*
 * settings.h
 *		The format options of Debezium's encodings, under Debezium's own names.
 */
#ifndef CES_FORMAT_DEBEZIUM_SETTINGS_H
#define CES_FORMAT_DEBEZIUM_SETTINGS_H

#include "format/format.h"

/* In each of these, the first is the default. */
typedef enum CesDecimalMode
{
	CES_DECIMAL_PRECISE,
	CES_DECIMAL_DOUBLE,
	CES_DECIMAL_STRING
} CesDecimalMode;

typedef enum CesTimeMode
{
	CES_TIME_ADAPTIVE,
	CES_TIME_ADAPTIVE_MICROSECONDS,
	CES_TIME_CONNECT,
	CES_TIME_ISOSTRING,
	CES_TIME_MICROSECONDS,
	CES_TIME_NANOSECONDS,
	CES_TIME_STRUCTURED
} CesTimeMode;

typedef enum CesBinaryMode
{
	CES_BINARY_BYTES,
	CES_BINARY_BASE64,
	CES_BINARY_BASE64_URL_SAFE,
	CES_BINARY_HEX
} CesBinaryMode;

/* What flattening makes of a delete. */
typedef enum CesDeleteMode
{
	CES_DELETE_NULL_VALUE, /* Debezium calls this "tombstone", but JSON spells the null */
	CES_DELETE_DROP,
	CES_DELETE_REWRITE,
	CES_DELETE_REWRITE_WITH_TOMBSTONE,
	CES_DELETE_TO_TOMBSTONE
} CesDeleteMode;

typedef struct CesDebeziumSettings
{
	const char *prefix; /* Debezium's topic.prefix, in the database's encoding */
	CesDecimalMode decimal_mode;
	CesTimeMode time_mode;
	CesBinaryMode binary_mode;
	bool has_string_intervals;
	bool has_hstore_maps;
	bool has_tombstones;
	bool has_transactions;
	CesText placeholder; /* the bytes that stand for a value that the log lacks */

	bool is_flat;
	CesDeleteMode delete_mode;
	const char *added_fields; /* these two are UTF-8 */
	const char *added_prefix;
} CesDebeziumSettings;

static inline bool
ces_rewrites_deletes(const CesDebeziumSettings *settings)
{
	return settings->delete_mode == CES_DELETE_REWRITE ||
		   settings->delete_mode == CES_DELETE_REWRITE_WITH_TOMBSTONE;
}

/* These are for a CesFormat. */
extern const CesFormatOption ces_debezium_options[];
extern void ces_debezium_describe_extras(const CesGroupConfig *group, CesFormatExtras *extras);

extern CesDebeziumSettings ces_debezium_settings(const CesGroupConfig *group);
extern void ces_debezium_check_settings(const List *chosen);

#endif
