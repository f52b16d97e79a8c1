/*
 * schema.c
 *		The schemas that records name by a registry's id.
 *
 * A record can outlive its table's plan, and a registry that has lost its schemas must be given
 * them again.  So a worker keeps each version that it has met, as the registry itself does.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "format/schema.h"

static uint32
hash_schema(const void *key, Size size)
{
	const char *text = ((const CesRecordSchema *) key)->text;

	return hash_bytes((const unsigned char *) text, strlen(text));
}

/* The other fields follow from the text. */
static int
compare_schemas(const void *one, const void *other, Size size)
{
	return strcmp(((const CesRecordSchema *) one)->text, ((const CesRecordSchema *) other)->text);
}

static const char *
keep(const char *text)
{
	return text ? MemoryContextStrdup(TopMemoryContext, text) : NULL;
}

/* Returns the lasting schema that is equal to "model". */
const CesRecordSchema *
ces_record_schema(const CesRecordSchema *model)
{
	static HTAB *schemas = NULL;
	CesRecordSchema *schema;

	if (schemas == NULL)
	{
		HASHCTL control = {.keysize = sizeof(CesRecordSchema),
						   .entrysize = sizeof(CesRecordSchema),
						   .hash = hash_schema,
						   .match = compare_schemas};

		schemas =
			hash_create("ces schemas", 16, &control, HASH_ELEM | HASH_FUNCTION | HASH_COMPARE);
	}

	if ((schema = hash_search(schemas, model, HASH_FIND, NULL)) != NULL)
		return schema;
	return hash_search(schemas,
					   &(CesRecordSchema){keep(model->text), keep(model->name),
										  keep(model->lenient_text)},
					   HASH_ENTER, NULL);
}
