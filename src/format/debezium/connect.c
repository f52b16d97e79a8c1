/*
 * connect.c
 *		Makes compound values of Kafka Connect, and looks into its schemas.
 */
#include "postgres.h"

#include "format/debezium/connect.h"

typedef struct ListedItems
{
	CesConnectItems items;
	const CesConnectValue *next;
} ListedItems;

static const CesConnectValue *
copy_values(const CesConnectValue *values, int count)
{
	return memcpy(palloc(count * sizeof(CesConnectValue)), values, count * sizeof(CesConnectValue));
}

CesConnectValue
ces_connect_struct(const CesConnectValue *fields, int count)
{
	return (CesConnectValue){.kind = CES_VALUE_STRUCT, .fields = copy_values(fields, count)};
}

static CesConnectValue
next_listed(CesConnectItems *items)
{
	return *((ListedItems *) items)->next++;
}

/* For a map, "count" is that of its keys and values together. */
CesConnectValue
ces_connect_list(const CesConnectValue *items, int count, bool is_map)
{
	ListedItems *list = palloc(sizeof(ListedItems));

	*list = (ListedItems){{is_map ? count / 2 : count, next_listed}, copy_values(items, count)};
	return ces_connect_items(&list->items);
}

int
ces_connect_field_count(const CesConnectSchema *schema)
{
	int count = 0;

	while (schema->fields[count].name != NULL)
		count++;
	return count;
}

/* Returns NULL if the struct has no such field. */
const CesConnectField *
ces_connect_find_field(const CesConnectSchema *schema, const char *name)
{
	for (const CesConnectField *field = schema->fields; field->name; field++)
		if (strcmp(field->name, name) == 0)
			return field;
	return NULL;
}
