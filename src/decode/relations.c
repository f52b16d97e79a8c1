/*
 * relations.c
 *		Remembers what a sink has prepared for each table.
 *
 * Tables are looked up on first use.  An invalidation can arrive while an entry is in use, so it
 * only marks the entry; ces_relations_sweep() frees it between transactions.  A process decodes
 * one slot at a time, so there is one cache.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "decode/relations.h"
#include "decode/table.h"

#define BLOCK_BYTES 1024

typedef struct RelationCache
{
	MemoryContext memory;
	HTAB *entries;
	HTAB *watched; /* syscache hash values of the schemas and types that entries name */
	CesRelation *last_used;
	dlist_head stale; /* the entries that are not valid */
	MemoryContextCallback on_free;
} RelationCache;

static RelationCache *cache = NULL;

static void
mark_stale(CesRelation *entry)
{
	if (entry->is_valid)
		dlist_push_tail(&cache->stale, &entry->stale_link);
	entry->is_valid = false;
}

static void
mark_all_stale(void)
{
	HASH_SEQ_STATUS scan;
	CesRelation *entry;

	hash_seq_init(&scan, cache->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		entry->has_dependents = false;
		mark_stale(entry);
	}
}

static void
on_relation_change(Datum unused, Oid relid)
{
	CesRelation *entry;

	if (cache == NULL)
		return;

	entry = hash_search(cache->entries, &relid, HASH_FIND, NULL);
	if (!OidIsValid(relid) || (entry && entry->has_dependents))
		mark_all_stale();
	else if (entry)
		mark_stale(entry);
}

static void
on_catalog_change(Datum unused, int cache_id, uint32 hash_value)
{
	if (cache && (hash_value == 0 || hash_search(cache->watched, &hash_value, HASH_FIND, NULL)))
		mark_all_stale();
}

static void
forget_cache(void *freed)
{
	if (cache == freed)
		cache = NULL;
}

/* Starts an empty cache that lasts as long as the current memory context. */
void
ces_relations_open(void)
{
	static bool registered = false;
	RelationCache *fresh = palloc0(sizeof(RelationCache));
	HASHCTL entries = {.keysize = sizeof(Oid),
					   .entrysize = sizeof(CesRelation),
					   .hcxt = CurrentMemoryContext};
	HASHCTL watched = {.keysize = sizeof(uint32),
					   .entrysize = sizeof(uint32),
					   .hcxt = CurrentMemoryContext};
	int flags = HASH_ELEM | HASH_BLOBS | HASH_CONTEXT;

	fresh->memory = CurrentMemoryContext;
	fresh->entries = hash_create("ces relations", 64, &entries, flags);
	fresh->watched = hash_create("ces watched objects", 64, &watched, flags);
	dlist_init(&fresh->stale);

	/* An error skips the plugin's shutdown callback, but not this. */
	fresh->on_free = (MemoryContextCallback){.func = forget_cache, .arg = fresh};
	MemoryContextRegisterResetCallback(fresh->memory, &fresh->on_free);
	cache = fresh;

	if (!registered)
	{
		CacheRegisterRelcacheCallback(on_relation_change, 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(TYPEOID, on_catalog_change, 0);
		registered = true;
	}
}

static CesRelation *
find_entry(Oid relid)
{
	bool found;
	CesRelation *entry = hash_search(cache->entries, &relid, HASH_ENTER, &found);

	if (!found)
	{
		*entry = (CesRelation){.relid = relid};
		dlist_push_tail(&cache->stale, &entry->stale_link);
	}
	return entry;
}

static void
free_prepared(CesRelation *entry)
{
	if (entry->memory)
		MemoryContextDelete(entry->memory);
	entry->memory = NULL;
	entry->prepared = NULL;
}

static void
prepare_entry(CesRelation *entry, CesSink *sink, Relation relation)
{
	List *lineage;
	MemoryContext previous;

	/* Valid from here on, so that an invalidation that arrives meanwhile is not lost. */
	dlist_delete(&entry->stale_link);
	entry->is_valid = true;
	free_prepared(entry);

	entry->is_control = sink->control &&
						strcmp(RelationGetRelationName(relation), "control") == 0 &&
						entry->relid == ces_config_table("control");

	lineage = ces_lineage(relation);
	for (int i = 1; i < list_length(lineage); i++)
		ces_relations_watch_table(list_nth_oid(lineage, i));

	/* Blocks that doubled would stand half empty, and there may be very many tables. */
	entry->memory =
		AllocSetContextCreate(cache->memory, "ces relation", 0, BLOCK_BYTES, BLOCK_BYTES);
	previous = MemoryContextSwitchTo(entry->memory);
	entry->prepared = sink->prepare(sink, relation, lineage);
	MemoryContextSwitchTo(previous);
	if (entry->prepared == NULL)
		free_prepared(entry);
}

CesRelation *
ces_relations_get(CesSink *sink, Relation relation)
{
	CesRelation *entry = cache->last_used;

	if (entry == NULL || entry->relid != RelationGetRelid(relation))
		entry = cache->last_used = find_entry(RelationGetRelid(relation));
	if (!entry->is_valid)
		prepare_entry(entry, sink, relation);
	return entry;
}

/* Has every table prepared again when this schema (NAMESPACEOID) or type (TYPEOID) changes. */
void
ces_relations_watch(int cache_id, Oid object)
{
	uint32 hash_value = GetSysCacheHashValue1(cache_id, ObjectIdGetDatum(object));

	if (cache)
		hash_search(cache->watched, &hash_value, HASH_ENTER, NULL);
}

/* Likewise when this table, which stores no tracked rows itself, is invalidated. */
void
ces_relations_watch_table(Oid relid)
{
	CesRelation *entry = find_entry(relid);

	if (!entry->is_valid)
		dlist_delete(&entry->stale_link);
	entry->is_valid = true;
	entry->has_dependents = true;
}

/* Frees the invalid entries, those of dropped tables among them.  None may be in use. */
void
ces_relations_sweep(void)
{
	while (!dlist_is_empty(&cache->stale))
	{
		CesRelation *entry =
			dlist_container(CesRelation, stale_link, dlist_pop_head_node(&cache->stale));

		free_prepared(entry);
		hash_search(cache->entries, &entry->relid, HASH_REMOVE, NULL);
		cache->last_used = NULL;
	}
}

int64
ces_relations_count(void)
{
	return cache ? hash_get_num_entries(cache->entries) : 0;
}
