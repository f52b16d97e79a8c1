/*
 * type.c
 *		Chooses the converter and the Kafka Connect schema for a PostgreSQL type.
 *
 * A type that has no mapping of its own is a string of PostgreSQL's text.  Debezium would leave
 * such a column out.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "decode/relations.h"
#include "format/debezium/json.h"
#include "format/debezium/type.h"

typedef struct Mapping
{
	const char *type_name; /* extensions' types have no fixed OIDs */
	const char *zero;

	/* A type has either these three, or a function that also looks at its modifier and modes. */
	CesDebeziumConverter *convert;
	CesConnectType type;
	const char *name;
	CesDebeziumDescriber *describe;
} Mapping;

#define STRING .convert = ces_debezium_string, CES_CONNECT_STRING

static const Mapping mappings[] = {
	{"bool", "false", .convert = ces_debezium_boolean, CES_CONNECT_BOOLEAN},
	{"int2", "0", .convert = ces_debezium_integer, CES_CONNECT_INT16},
	{"int4", "0", .convert = ces_debezium_integer, CES_CONNECT_INT32},
	{"int8", "0", .convert = ces_debezium_integer, CES_CONNECT_INT64},
	{"oid", NULL, .convert = ces_debezium_integer, CES_CONNECT_INT64},
	{"float4", "0", .convert = ces_debezium_float, CES_CONNECT_FLOAT32},
	{"float8", "0", .convert = ces_debezium_float, CES_CONNECT_FLOAT64},
	{"text", "", STRING},
	{"varchar", "", STRING},
	{"bpchar", "", STRING},
	{"json", "{}", STRING, "io.debezium.data.Json"},
	{"jsonb", "{}", STRING, "io.debezium.data.Json"},
	{"xml", NULL, STRING, "io.debezium.data.Xml"},
	{"ltree", NULL, STRING, "io.debezium.data.Ltree"},
	{"tsvector", NULL, STRING, "io.debezium.data.Tsvector"},
	{"uuid", "00000000-0000-0000-0000-000000000000", STRING, "io.debezium.data.Uuid"},
	{"numeric", "0.0", .describe = ces_describe_numeric},
	{"money", .describe = ces_describe_money},
	{"hstore", .describe = ces_describe_hstore},
	{"bytea", .describe = ces_describe_bytea},
	{"bit", .describe = ces_describe_bits},
	{"varbit", .describe = ces_describe_bits},
	{"date", "epoch", .describe = ces_describe_date},
	{"time", "00:00", .describe = ces_describe_time},
	{"timetz", .describe = ces_describe_zoned_time},
	{"timestamp", "epoch", .describe = ces_describe_timestamp},
	{"timestamptz", "epoch", .describe = ces_describe_zoned_timestamp},
	{"interval", "0", .describe = ces_describe_interval},
	{"point", .describe = ces_describe_shape},
	{"line", .describe = ces_describe_shape},
	{"lseg", .describe = ces_describe_shape},
	{"box", .describe = ces_describe_shape},
	{"path", .describe = ces_describe_shape},
	{"polygon", .describe = ces_describe_shape},
	{"circle", .describe = ces_describe_shape},
	{"geometry", .describe = ces_describe_geometry},
	{"geography", .describe = ces_describe_geography},
	{"vector", .describe = ces_describe_vector},
	{"halfvec", .describe = ces_describe_half_vector},
	{"sparsevec", .describe = ces_describe_sparse_vector},
};

/* Notes how the type is stored, and returns its mapping or NULL. */
static const Mapping *
look_up(CesDebeziumType *type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type->oid));
	const Mapping *found = NULL;
	Form_pg_type form;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type->oid);
	form = (Form_pg_type) GETSTRUCT(tuple);
	type->length = form->typlen;
	type->by_value = form->typbyval;
	type->alignment = form->typalign;

	/* A user's table called "point" has a type of that name, which is not a base type. */
	for (Size i = 0; i < lengthof(mappings) && form->typtype == TYPTYPE_BASE; i++)
		if (namestrcmp(&form->typname, mappings[i].type_name) == 0)
			found = &mappings[i];
	ReleaseSysCache(tuple);
	return found;
}

static void
apply_mapping(CesDebeziumType *type, const Mapping *mapping, int32 typmod,
			  const CesDebeziumSettings *settings)
{
	type->zero = mapping->zero;
	if (mapping->describe != NULL)
	{
		mapping->describe(type, typmod, settings);
		return;
	}
	type->convert = mapping->convert;
	type->schema = (CesConnectSchema){.type = mapping->type,
									  .name = mapping->name,
									  .version = mapping->name != NULL};
}

static int
compare_labels(const ListCell *a, const ListCell *b)
{
	float4 first = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 second = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (first > second) - (first < second);
}

static void
describe_enum(CesDebeziumType *type)
{
	CatCList *found = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type->oid));
	List *labels = NIL;
	ListCell *cell;
	StringInfoData allowed;

	ces_relations_watch_enums();
	for (int i = 0; i < found->n_members; i++)
		labels = lappend(labels, GETSTRUCT(&found->members[i]->tuple));
	list_sort(labels, compare_labels);

	initStringInfo(&allowed);
	foreach(cell, labels)
		appendStringInfo(&allowed, "%s%s", cell == list_head(labels) ? "" : ",",
						 NameStr(((Form_pg_enum) lfirst(cell))->enumlabel));
	ReleaseSysCacheList(found);

	type->schema = (CesConnectSchema){CES_NAMED(STRING, "io.debezium.data.Enum"),
									  .parameters = {{"allowed", ces_utf8_name(allowed.data)}}};
	pfree(allowed.data);
}

static void
describe_array(CesDebeziumType *type, CesDebeziumType *element)
{
	element->schema.is_optional = true;
	type->element = element;
	type->convert = ces_debezium_array;
	type->schema = (CesConnectSchema){.type = CES_CONNECT_ARRAY, .items = &element->schema};
}

/* The result is in the current memory context. */
CesDebeziumType *
ces_debezium_type(Oid oid, int32 typmod, const CesDebeziumSettings *settings)
{
	CesDebeziumType *type = palloc(sizeof(CesDebeziumType));
	CesColumn column = {.base_typmod = typmod};
	const Mapping *mapping;
	Oid element;

	column.base_type = getBaseTypeAndTypmod(oid, &column.base_typmod);
	*type = (CesDebeziumType){.oid = column.base_type,
							  .convert = ces_debezium_string,
							  .schema.type = CES_CONNECT_STRING};
	ces_value_writer_init(&type->text, &column);

	if ((mapping = look_up(type)) != NULL)
		apply_mapping(type, mapping, column.base_typmod, settings);
	else if (type_is_enum(type->oid))
		describe_enum(type);
	else if (OidIsValid(element = get_element_type(type->oid)))
		describe_array(type, ces_debezium_type(element, column.base_typmod, settings));
	return type;
}

/* Whether values that have the same text come out the same. */
bool
ces_debezium_converts_alike(const CesDebeziumType *one, const CesDebeziumType *other)
{
	return one->convert == other->convert && one->scale == other->scale &&
		   (one->element == NULL || ces_debezium_converts_alike(one->element, other->element));
}

bool
ces_debezium_describes_alike(const CesDebeziumType *one, const CesDebeziumType *other)
{
	CesBuffer both;
	Size length;

	ces_buffer_init(&both);
	ces_json_append_schema(&both, &one->schema);
	length = both.length;
	ces_json_append_schema(&both, &other->schema);
	return both.length == 2 * length && memcmp(both.data, both.data + length, length) == 0;
}
