/*
 * relations.c
 *		Remembers the plan that a sink has made for each table.
 *
 * A plan describes its table at the log's moment, so only an invalidation that is replayed from the
 * log outdates it.  The process also gets those of the present: from other backends, from an
 * overflow of their queue, and from emptying the caches around a worker's own transactions.  We
 * ignore these wherever we can tell them apart.  Heeding one by mistake only costs a new plan.
 *
 * An invalidation can arrive while a plan is in use, so it only marks the entry, and
 * ces_relations_sweep() frees it between transactions.  A process decodes one slot at a time, so
 * there is one cache.
 */
#include "postgres.h"

#include "access/xact.h"
#include "compat.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "decode/lineage.h"
#include "decode/relations.h"

#define BLOCK_BYTES 1024

/* A worker drops the plans that it has not used between two looks that are this far apart. */
#define IDLE_INTERVAL_MS (60 * 1000)

typedef struct RelationCache
{
	MemoryContext memory;
	HTAB *entries;
	HTAB *watched; /* syscache hash values of the objects that plans name */
	bool watches_enums;
	bool watches_definitions;
	bool watches_roles;
	bool trusts_log; /* the server replays every invalidation that a plan depends on */
	bool is_preparing;
	CesRelation *last_used;
	dlist_head stale; /* the entries that are not valid */
	MemoryContextCallback on_free;

	/* A period lasts from one of the worker's own transactions to the next. */
	uint64 period;
	int64 tables_in_period;
	uint64 idle_check_period;
	TimestampTz idle_check_time;
} RelationCache;

static RelationCache *cache = NULL;

/* This is true from ces_catalogs_enter_present() until ces_catalogs_leave_present(). */
static bool is_in_present = false;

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

	cache->watches_enums = cache->watches_definitions = cache->watches_roles = false;
	hash_seq_init(&scan, cache->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		entry->has_dependents = false;
		mark_stale(entry);
	}
}

/* Whether the invalidation that is being executed may come from the log. */
static bool
must_heed(void)
{
	/* Nothing is replayed while the sink has control. */
	if (cache == NULL || cache->is_preparing)
		return false;
	if (!cache->trusts_log)
		return true;

	/* The server sets the historic snapshot, and then reads the queue as the transaction starts. */
	return !is_in_present && !(HistoricSnapshotActive() && !IsTransactionState());
}

static void
on_relation_change(Datum unused, Oid relid)
{
	CesRelation *entry;

	if (!must_heed())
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
	if (must_heed() &&
		(hash_value == 0 || hash_search(cache->watched, &hash_value, HASH_FIND, NULL)))
		mark_all_stale();
}

/* The hash value is the label's, and does not tell which type it belongs to. */
static void
on_enum_change(Datum unused, int cache_id, uint32 hash_value)
{
	if (must_heed() && cache->watches_enums)
		mark_all_stale();
}

static void
on_definition_change(Datum unused, int cache_id, uint32 hash_value)
{
	if (must_heed() && cache->watches_definitions)
		mark_all_stale();
}

static void
on_role_change(Datum unused, int cache_id, uint32 hash_value)
{
	if (must_heed() && cache->watches_roles)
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
	static const int definitions[] = {AUTHOID,	   COLLOID,		OPEROID,  PROCOID,
									  TSCONFIGMAP, TSCONFIGOID, TSDICTOID};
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
	fresh->trusts_log = ces_log_invalidates_open_transactions();
	fresh->period = 1;

	/* An error skips the plugin's shutdown callback, but not this. */
	fresh->on_free = (MemoryContextCallback){.func = forget_cache, .arg = fresh};
	MemoryContextRegisterResetCallback(fresh->memory, &fresh->on_free);
	cache = fresh;

	if (!registered)
	{
		CacheRegisterRelcacheCallback(on_relation_change, 0);
		CacheRegisterSyscacheCallback(DATABASEOID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(TYPEOID, on_catalog_change, 0);
		CacheRegisterSyscacheCallback(ENUMOID, on_enum_change, 0);
		CacheRegisterSyscacheCallback(AUTHOID, on_role_change, 0);
		CacheRegisterSyscacheCallback(AUTHMEMROLEMEM, on_role_change, 0);
		CacheRegisterSyscacheCallback(RELOID, on_catalog_change, 0);
		for (Size i = 0; i < lengthof(definitions); i++)
			CacheRegisterSyscacheCallback(definitions[i], on_definition_change, 0);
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
mark_valid(CesRelation *entry)
{
	if (!entry->is_valid)
		dlist_delete(&entry->stale_link);
	entry->is_valid = true;
}

static void
make_plan(CesRelation *entry, CesSink *sink, Relation relation)
{
	List *lineage = ces_lineage(relation);
	MemoryContext previous;

	entry->is_control = sink->control &&
						strcmp(RelationGetRelationName(relation), "control") == 0 &&
						entry->relid == ces_config_table("control");
	for (int i = 1; i < list_length(lineage); i++)
		ces_relations_watch_table(list_nth_oid(lineage, i));

	/*
	 * Blocks that doubled would stand half empty, and there may be very many tables.  Without a
	 * minimum size we could get a recycled context, which keeps the large chunks that are freed.
	 */
	entry->memory =
		AllocSetContextCreate(cache->memory, "ces relation", BLOCK_BYTES, BLOCK_BYTES, BLOCK_BYTES);
	previous = MemoryContextSwitchTo(entry->memory);
	entry->prepared = sink->prepare(sink, relation, lineage);
	MemoryContextSwitchTo(previous);

	/* A sink also skips a table for reasons of the present, such as a group that is gone. */
	entry->is_untracked =
		entry->prepared == NULL && !entry->is_control && !RelationIsUsedAsCatalogTable(relation);
	for (int i = 0; i < list_length(lineage) && entry->is_untracked; i++)
		entry->is_untracked = !ces_is_member(sink->feature, list_nth_oid(lineage, i));
}

/*
 * The entry becomes valid only once its plan is whole.  If it were valid and empty after an error,
 * whoever caught the error would go on to skip the table's rows.
 */
static pg_noinline void
prepare_entry(CesRelation *entry, CesSink *sink, Relation relation)
{
	Assert(!cache->is_preparing);
	elog(DEBUG1, "making a plan for table \"%s\"", RelationGetRelationName(relation));
	free_prepared(entry);

	cache->is_preparing = true;
	PG_TRY();
	{
		make_plan(entry, sink, relation);
	}
	PG_FINALLY();
	{
		cache->is_preparing = false;
	}
	PG_END_TRY();

	if (entry->prepared == NULL)
		free_prepared(entry);
	entry->is_only_watched = false;
	mark_valid(entry);
}

/*
 * A sink may leave part of a plan until a row needs it.  It does that work between these two calls,
 * in the plan's memory context, so that the objects which it names are watched.
 */
void
ces_relations_resume_plan(void)
{
	if (HistoricSnapshotActive())
		cache->is_preparing = true;
}

void
ces_relations_finish_plan(void)
{
	if (HistoricSnapshotActive())
		cache->is_preparing = false;
}

/* The result lasts until the next call for the same table, or the next sweep. */
CesRelation *
ces_relations_get(CesSink *sink, Relation relation)
{
	CesRelation *entry = cache->last_used;

	Assert(HistoricSnapshotActive() && !is_in_present);
	if (entry == NULL || entry->relid != RelationGetRelid(relation))
	{
		entry = cache->last_used = find_entry(RelationGetRelid(relation));
		cache->tables_in_period += entry->used_in != cache->period;
		entry->used_in = cache->period;
	}
	if (!entry->is_valid || entry->is_only_watched)
		prepare_entry(entry, sink, relation);
	return entry;
}

/* A snapshot has the sink make plans too, but in the present, and keeps none. */
static bool
is_plan_for_cache(void)
{
	return cache != NULL && cache->is_preparing;
}

/* Outdates all plans when the object changes. */
void
ces_relations_watch(int cache_id, Oid object)
{
	uint32 hash_value = GetSysCacheHashValue1(cache_id, ObjectIdGetDatum(object));

	Assert(cache_id == DATABASEOID || cache_id == NAMESPACEOID || cache_id == TYPEOID ||
		   cache_id == RELOID);
	if (is_plan_for_cache())
		hash_search(cache->watched, &hash_value, HASH_ENTER, NULL);
}

/* Outdates all plans when this table is invalidated. */
void
ces_relations_watch_table(Oid relid)
{
	CesRelation *entry;

	if (!is_plan_for_cache())
		return;
	entry = find_entry(relid);
	entry->is_only_watched |= !entry->is_valid;
	mark_valid(entry);
	entry->has_dependents = true;
}

/* Outdates all plans when any enum gains or renames a label. */
void
ces_relations_watch_enums(void)
{
	if (is_plan_for_cache())
		cache->watches_enums = true;
}

/* Outdates all plans when any function, operator, collation, role or text search object changes. */
void
ces_relations_watch_definitions(void)
{
	if (is_plan_for_cache())
		cache->watches_definitions = true;
}

/* Outdates all plans when any role, or its membership of another, changes. */
void
ces_relations_watch_roles(void)
{
	if (is_plan_for_cache())
		cache->watches_roles = true;
}

/* Whether the transaction that is being replayed has had a row of the table that the sink skipped.
 */
bool
ces_relations_skipped_row(Oid relid, TransactionId xid)
{
	CesRelation *entry = hash_search(cache->entries, &relid, HASH_FIND, NULL);

	return entry != NULL && entry->skipped_in == xid;
}

/* Frees the invalid entries, those of dropped tables among them.  None may be in use. */
void
ces_relations_sweep(void)
{
	while (!dlist_is_empty(&cache->stale))
	{
		CesRelation *entry =
			dlist_container(CesRelation, stale_link, dlist_pop_head_node(&cache->stale));

		Assert(!entry->is_valid && !entry->has_dependents);
		free_prepared(entry);
		hash_search(cache->entries, &entry->relid, HASH_REMOVE, NULL);
		cache->last_used = NULL;
	}
}

/* Keeps the memory for plans in proportion to the tables that are in use. */
static void
mark_idle_stale(void)
{
	TimestampTz now = GetCurrentTimestamp();
	HASH_SEQ_STATUS scan;
	CesRelation *entry;

	if (!TimestampDifferenceExceeds(cache->idle_check_time, now, IDLE_INTERVAL_MS))
		return;

	hash_seq_init(&scan, cache->entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
		if (entry->used_in <= cache->idle_check_period && !entry->has_dependents)
			mark_stale(entry);
	cache->idle_check_period = cache->period;
	cache->idle_check_time = now;
}

/*
 * Decoding fills the server's caches with the catalogs as they were, and a worker's own
 * transactions fill them with the catalogs as they are.  So a worker calls this before such a
 * transaction, and ces_catalogs_leave_present() after it.  Both empty the caches and keep the
 * plans.
 */
void
ces_catalogs_enter_present(void)
{
	Assert(!is_in_present && !HistoricSnapshotActive());
	is_in_present = true;
	InvalidateSystemCaches();
}

void
ces_catalogs_leave_present(void)
{
	Assert(is_in_present);
	InvalidateSystemCaches();
	is_in_present = false;

	if (cache == NULL)
		return;
	mark_idle_stale();
	cache->period++;
	cache->tables_in_period = 0;
	cache->last_used = NULL;
}

/*
 * Starts a transaction for commits to be replayed in, which the caller commits.  Without one the
 * server would start its own for each and roll it back, and pg_stat_database would count those.
 */
void
ces_catalogs_begin_replay(void)
{
	/* Starting reads the present's queue of invalidations. */
	Assert(!is_in_present);
	is_in_present = true;
	StartTransactionCommand();
	is_in_present = false;
}

/*
 * Outdates all plans, for a reason that is not in the log: what they point to is about to go, or
 * a setting has changed.  None is used again.
 */
void
ces_relations_forget(void)
{
	Assert(!HistoricSnapshotActive());
	if (cache != NULL)
		mark_all_stale();
}

/*
 * Counts the tables that have had rows since the worker's last own transaction.  The server has to
 * look up each of them again after the next one.
 */
int64
ces_relations_count(void)
{
	return cache ? cache->tables_in_period : 0;
}
