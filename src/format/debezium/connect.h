/*
 * connect.h
 *		Kafka Connect's schemas and values, which say what a record means and not how it is spelled.
 *
 * All strings here are UTF-8.
 */
#ifndef CES_FORMAT_DEBEZIUM_CONNECT_H
#define CES_FORMAT_DEBEZIUM_CONNECT_H

#include "common/buffer.h"

typedef enum CesConnectType
{
	CES_CONNECT_STRING,
	CES_CONNECT_BYTES,
	CES_CONNECT_BOOLEAN,
	CES_CONNECT_INT8,
	CES_CONNECT_INT16,
	CES_CONNECT_INT32,
	CES_CONNECT_INT64,
	CES_CONNECT_FLOAT32,
	CES_CONNECT_FLOAT64,
	CES_CONNECT_ARRAY,
	CES_CONNECT_MAP,
	CES_CONNECT_STRUCT
} CesConnectType;

typedef enum CesConnectKind
{
	CES_VALUE_NULL,
	CES_VALUE_BOOLEAN,
	CES_VALUE_INTEGER, /* of any width */
	CES_VALUE_FLOAT,   /* of either width */
	CES_VALUE_STRING,
	CES_VALUE_BYTES,
	CES_VALUE_ITEMS, /* of an array or a map */
	CES_VALUE_STRUCT,

	/*
	 * PostgreSQL's text of a value that its schema cannot hold, such as a NaN among decimals.
	 * Debezium would send NULL or a wrong value.
	 */
	CES_VALUE_LITERAL
} CesConnectKind;

typedef struct CesConnectValue CesConnectValue;
typedef struct CesConnectItems CesConnectItems;

/*
 * It is two words long, so that a converter returns it in registers.  A larger one would be written
 * in pieces and then copied whole, which stalls the processor for longer than converting takes.
 */
struct CesConnectValue
{
	CesConnectKind kind : 8;
	uint64 length : 56; /* of "data" */
	union
	{
		int64 integer; /* a boolean too */
		float8 real;
		const char *data; /* a string, bytes or a literal */
		CesConnectItems *items;
		const CesConnectValue *fields; /* one for each of the schema's */
	};
};

/* A small Datum can have a great many items, so they are made one at a time, and read once. */
struct CesConnectItems
{
	int count; /* of elements, or of pairs */

	/* A map gives a key, its value, the next key...  Each lasts until the next call. */
	CesConnectValue (*next)(CesConnectItems *items);
};

typedef struct CesConnectField CesConnectField;

#define CES_CONNECT_MAX_PARAMETERS 2

typedef struct CesConnectSchema
{
	CesConnectType type;
	bool is_optional;
	const char *name; /* these two may be NULL */
	const char *doc;
	int version; /* 0 for none */
	struct
	{
		const char *name; /* NULL if this one is not used */
		const char *value;
	} parameters[CES_CONNECT_MAX_PARAMETERS];
	CesConnectValue default_value; /* null for none; never compound or a literal */

	const CesConnectField *fields;		  /* of a struct; they end in one without a name */
	const struct CesConnectSchema *keys;  /* of a map */
	const struct CesConnectSchema *items; /* an array's elements, or a map's values */
} CesConnectSchema;

/* Where a field of a table's key or value comes from; see record.h. */
typedef enum CesFieldOrigin
{
	CES_FROM_STRUCT, /* it is a part of a CES_VALUE_STRUCT */
	CES_FROM_CONSTANT,
	CES_FROM_COLUMN,

	/* These are structs whose own fields have origins.  The two rows may be null. */
	CES_FROM_FIELDS,
	CES_FROM_OLD_ROW,
	CES_FROM_NEW_ROW,

	/* The rest are facts about the event. */
	CES_FROM_MILLISECONDS,
	CES_FROM_MICROSECONDS,
	CES_FROM_NANOSECONDS,
	CES_FROM_SNAPSHOT,
	CES_FROM_SNAPSHOT_OR_NULL,
	CES_FROM_SEQUENCE,
	CES_FROM_XID,
	CES_FROM_LSN,
	CES_FROM_OPERATION,
	CES_FROM_DELETED,
	CES_FROM_TRANSACTION,
	CES_FROM_TRANSACTION_ID,
	CES_FROM_TOTAL_ORDER,
	CES_FROM_TABLE_ORDER
} CesFieldOrigin;

struct CesConnectField
{
	const char *name;
	CesConnectSchema schema;
	CesFieldOrigin origin;
	int column;				  /* for CES_FROM_COLUMN: an index into table->columns */
	CesConnectValue constant; /* for CES_FROM_CONSTANT; never compound */
};

/* These are for initializers. */
#define CES_REQUIRED(field, of) .name = (field), .schema = {.type = CES_CONNECT_##of}
#define CES_OPTIONAL(field, of)                                                                    \
	.name = (field), .schema = {.type = CES_CONNECT_##of, .is_optional = true}
#define CES_STRING(literal)                                                                        \
	{                                                                                              \
		CES_VALUE_STRING, sizeof(literal) - 1, .data = "" literal                                  \
	}
#define CES_NAMED(of, as) .type = CES_CONNECT_##of, .name = (as), .version = 1

static inline CesConnectValue
ces_connect_null(void)
{
	return (CesConnectValue){.kind = CES_VALUE_NULL};
}

static inline CesConnectValue
ces_connect_boolean(bool flag)
{
	return (CesConnectValue){.kind = CES_VALUE_BOOLEAN, .integer = flag};
}

static inline CesConnectValue
ces_connect_integer(int64 number)
{
	return (CesConnectValue){.kind = CES_VALUE_INTEGER, .integer = number};
}

static inline CesConnectValue
ces_connect_float(float8 number)
{
	return (CesConnectValue){.kind = CES_VALUE_FLOAT, .real = number};
}

static inline CesConnectValue
ces_connect_string(CesText text)
{
	return (CesConnectValue){.kind = CES_VALUE_STRING, .length = text.length, .data = text.data};
}

static inline CesConnectValue
ces_connect_literal(CesText text)
{
	return (CesConnectValue){.kind = CES_VALUE_LITERAL, .length = text.length, .data = text.data};
}

static inline CesConnectValue
ces_connect_bytes(const void *data, Size length)
{
	return (CesConnectValue){.kind = CES_VALUE_BYTES, .length = length, .data = data};
}

static inline CesText
ces_connect_text(CesConnectValue value)
{
	return (CesText){value.data, value.length};
}

static inline CesConnectValue
ces_connect_items(CesConnectItems *items)
{
	return (CesConnectValue){.kind = CES_VALUE_ITEMS, .items = items};
}

/* These two copy the values into the current memory context, but not what they point to. */
extern CesConnectValue ces_connect_struct(const CesConnectValue *fields, int count);
extern CesConnectValue ces_connect_list(const CesConnectValue *items, int count, bool is_map);

#define CES_STRUCT_OF(...)                                                                         \
	ces_connect_struct((CesConnectValue[]){__VA_ARGS__},                                           \
					   sizeof((CesConnectValue[]){__VA_ARGS__}) / sizeof(CesConnectValue))

extern int ces_connect_field_count(const CesConnectSchema *schema);
extern const CesConnectField *ces_connect_find_field(const CesConnectSchema *schema,
													 const char *name);

#endif
