/*
 * hstore.c
 *		Debezium's hstore values: a map, or a string of that map's JSON.
 *
 * They are read from the type's text, such as "a"=>"1", "b"=>NULL
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/debezium/json.h"
#include "format/debezium/type.h"

typedef struct Pairs
{
	CesConnectItems items;
	const char *in;
	const char *end;
	char *word; /* has room for any key or value */
} Pairs;

static const CesConnectSchema key_schema = {.type = CES_CONNECT_STRING};
static const CesConnectSchema value_schema = {.type = CES_CONNECT_STRING, .is_optional = true};
static const CesConnectSchema map_schema = {.type = CES_CONNECT_MAP,
											.keys = &key_schema,
											.items = &value_schema};

static CesConnectValue
next_word(CesConnectItems *items)
{
	Pairs *pairs = (Pairs *) items;
	const char *in = pairs->in;
	Size length = 0;

	while (in < pairs->end && *in != '"' && *in != 'N')
		in++;
	if (in == pairs->end || *in == 'N')
	{
		pairs->in = Min(in + strlen("NULL"), pairs->end);
		return ces_connect_null();
	}

	for (in++; in < pairs->end && *in != '"'; in++)
	{
		in += *in == '\\' && in + 1 < pairs->end;
		pairs->word[length++] = *in;
	}
	pairs->in = Min(in + 1, pairs->end);
	return ces_connect_string((CesText){pairs->word, length});
}

static CesConnectValue
hstore_as_map(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text(&type->text, value);
	Pairs *pairs = palloc(sizeof(Pairs));

	*pairs = (Pairs){{0, next_word},
					 text.data,
					 text.data + text.length,
					 palloc_extended(text.length, MCXT_ALLOC_HUGE)};
	for (; pairs->in < pairs->end; pairs->items.count++)
	{
		CHECK_FOR_INTERRUPTS();
		next_word(&pairs->items);
		next_word(&pairs->items);
	}
	pairs->in = text.data;
	return ces_connect_items(&pairs->items);
}

/* Returns a map as the type's schema wants it. */
CesConnectValue
ces_hstore_value(const CesDebeziumType *type, CesConnectValue map)
{
	CesBuffer json;

	if (type->schema.type == CES_CONNECT_MAP)
		return map;
	ces_buffer_init(&json);
	ces_json_append_value(&json, &map_schema, map);
	return ces_connect_string(ces_buffer_text(&json));
}

static CesConnectValue
hstore_as_json(CesDebeziumType *type, Datum value, char *space)
{
	return ces_hstore_value(type, hstore_as_map(type, value, space));
}

bool
ces_is_hstore(const CesDebeziumType *type)
{
	return type->convert == hstore_as_map || type->convert == hstore_as_json;
}

void
ces_describe_hstore(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	type->convert = settings->has_hstore_maps ? hstore_as_map : hstore_as_json;
	type->schema = settings->has_hstore_maps
					   ? map_schema
					   : (CesConnectSchema){CES_NAMED(STRING, "io.debezium.data.Json")};
}
