/*
 * registry.c
 *		The ids that one group's registry has given to schemas.
 *
 * Schemas are asked for in the order in which records first need them, and none after one that has
 * failed.  So a backlog's versions reach a subject oldest first.
 *
 * An id means nothing to a registry that has been emptied or replaced.  We therefore keep looking
 * up the schema with the highest id, which is the least likely to get the same one again.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "auth/reply.h"
#include "registry/diagnosis.h"
#include "registry/registry.h"

#define RECHECK_INTERVAL_MS 5000

/* A schema as one topic uses it.  A key's schema is never a value's too. */
typedef struct Use
{
	const char *topic;
	const CesRecordSchema *schema;
} Use;

typedef struct Entry
{
	Use use;
	char status;
	bool is_wanted;
	CesRecordPart part;
	int32 id;
} Entry;

#define SH_PREFIX entries
#define SH_ELEMENT_TYPE Entry
#define SH_KEY_TYPE Use
#define SH_KEY use
#define SH_HASH_KEY(table, key)                                                                    \
	murmurhash32((uint32) ((uintptr_t) (key).topic * 31 + (uintptr_t) (key).schema))
#define SH_EQUAL(table, a, b) ((a).topic == (b).topic && (a).schema == (b).schema)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct CesRegistry
{
	const CesRegistryAccess *access; /* lasts until the next ces_registry_configure() */
	CesSubjectStrategy subjects[CES_PART_COUNT];
	CesRegistryVerb verb;
	CesTokenKeeper keeper;

	entries_hash *entries;
	List *wanted;				 /* of Use, oldest first */
	CesRegistryRequest *request; /* a recheck if there is a witness, then the first wanted ones */
	CesFault fault;				 /* why the first wanted one has no id */

	Entry witness; /* a copy; without a schema if there is none */
	TimestampTz next_recheck;
};

CesRegistry *
ces_registry_create(void)
{
	CesRegistry *registry = MemoryContextAllocZero(TopMemoryContext, sizeof(CesRegistry));

	registry->entries = entries_create(TopMemoryContext, CES_PART_COUNT, NULL);
	return registry;
}

static void
end_request(CesRegistry *registry)
{
	if (registry->request != NULL)
		ces_thread_release(&registry->request->thread);
	registry->request = NULL;
}

/* Nobody wants the ids that have been asked for any more.  This clears the fault. */
void
ces_registry_withdraw(CesRegistry *registry)
{
	ListCell *cell;

	end_request(registry);
	foreach(cell, registry->wanted)
		entries_lookup(registry->entries, *(Use *) lfirst(cell))->is_wanted = false;
	list_free_deep(registry->wanted);
	registry->wanted = NIL;
	ces_fault_clear(&registry->fault);
}

/* Also call this before the names of any topics are freed. */
void
ces_registry_forget(CesRegistry *registry)
{
	ces_registry_withdraw(registry);
	entries_reset(registry->entries);
	registry->witness = (Entry){0};
}

void
ces_registry_free(CesRegistry *registry)
{
	ces_registry_withdraw(registry);
	ces_keeper_reset(&registry->keeper);
	entries_destroy(registry->entries);
	pfree(registry);
}

/*
 * The caller is in a transaction, and its memory context must last until the next call.  Returns
 * true if the group has another registry now, and all ids must be asked for again.
 */
bool
ces_registry_configure(CesRegistry *registry, const CesGroupConfig *group)
{
	CesFormatExtras extras = ces_format_extras(group);
	const CesRegistryAccess *access = ces_registry_access(group);
	bool has_moved =
		registry->access != NULL && strcmp(registry->access->url, group->schema_registry) != 0;

	if (has_moved)
		ces_registry_forget(registry);
	if (registry->access != NULL &&
		!ces_token_source_is_same(&registry->access->token_source, &access->token_source))
		ces_keeper_reset(&registry->keeper);
	registry->access = access;
	registry->verb = extras.registers_schemas ? CES_REGISTER : CES_LOOK_UP;
	memcpy(registry->subjects, extras.subjects, sizeof(extras.subjects));
	return has_moved;
}

static pg_noinline void
want(CesRegistry *registry, Use use, CesRecordPart part)
{
	bool found;
	Entry *entry = entries_insert(registry->entries, use, &found);
	MemoryContext previous;

	if (found && entry->is_wanted)
		return;
	entry->is_wanted = true;
	entry->part = part;
	entry->id = CES_NO_SCHEMA_ID;

	previous = MemoryContextSwitchTo(TopMemoryContext);
	registry->wanted = lappend(registry->wanted, memcpy(palloc(sizeof(Use)), &use, sizeof(Use)));
	MemoryContextSwitchTo(previous);
}

/*
 * Returns CES_NO_SCHEMA_ID if the registry has yet to say.  With "may_ask", ces_registry_serve()
 * then asks it.  A topic is known by the address of its name.
 */
int32
ces_registry_id(CesRegistry *registry, const char *topic, CesRecordPart part,
				const CesRecordSchema *schema, bool may_ask)
{
	Use use = {topic, schema};
	const Entry *entry = entries_lookup(registry->entries, use);

	if (likely(entry != NULL && entry->id != CES_NO_SCHEMA_ID))
		return entry->id;
	if (may_ask)
		want(registry, use, part);
	return CES_NO_SCHEMA_ID;
}

/* Returns NULL unless a schema has failed.  No more are asked for until they are withdrawn. */
const CesFault *
ces_registry_fault(const CesRegistry *registry)
{
	return ces_fault_is_set(&registry->fault) ? &registry->fault : NULL;
}

static const char *
subject_of(const CesRegistry *registry, const Entry *entry)
{
	switch (registry->subjects[entry->part])
	{
		case CES_SUBJECT_BY_RECORD:
			return entry->use.schema->name;
		case CES_SUBJECT_BY_BOTH:
			return psprintf("%s-%s", entry->use.topic, entry->use.schema->name);
		default:
			return psprintf("%s-%s", entry->use.topic,
							entry->part == CES_KEY_PART ? "key" : "value");
	}
}

static void
add_call(CesRegistry *registry, CesRegistryVerb verb, const Entry *entry)
{
	ces_registry_add_call(registry->request, registry->access, verb, subject_of(registry, entry),
						  entry->use.schema);
}

/* Returns false while a token is lacking, with a fault if the service has failed to give one. */
static bool
has_login(CesRegistry *registry, CesFault *fault)
{
	const CesTokenSource *source = &registry->access->token_source;
	CesTokenKeeper *keeper = &registry->keeper;

	if (source->resource == NULL)
		return true;
	ces_keeper_serve(keeper, source);
	if (ces_keeper_has_token(keeper))
		return true;
	if (keeper->failures > 0 && keeper->request == NULL)
		ces_fault_no_token(fault, source->kind, keeper->failure);
	return false;
}

/* New ids must never mix with those of an earlier registry, so each request has a recheck. */
static void
start_request(CesRegistry *registry)
{
	CesFault fault = {0};
	ListCell *cell;

	if (!ces_registry_is_usable(registry->access, &fault) || !has_login(registry, &fault))
	{
		if (registry->wanted != NIL)
			registry->fault = fault;
		return;
	}

	registry->request = ces_registry_request(registry->access, registry->keeper.token);
	if (registry->witness.use.schema != NULL)
		add_call(registry, CES_RECHECK, &registry->witness);
	foreach(cell, registry->wanted)
	{
		if (registry->request->count == CES_MAX_REGISTRY_CALLS)
			break;
		add_call(registry, registry->verb,
				 entries_lookup(registry->entries, *(Use *) lfirst(cell)));
	}
	ces_registry_start(registry->request);
}

static int32
id_in_reply(const CesHttpReply *reply)
{
	const char *digits;
	char *end;
	long id;

	if (reply->result != CURLE_OK || reply->status != CES_HTTP_OK ||
		(digits = ces_reply_field(reply->body, reply->length, "id")) == NULL)
		return CES_NO_SCHEMA_ID;
	id = strtol(digits, &end, 10);
	return end > digits && *end == '\0' && id >= 0 && id <= PG_INT32_MAX ? (int32) id
																		 : CES_NO_SCHEMA_ID;
}

/* A registry that fails to answer has shown nothing. */
static bool
disowns(const CesHttpReply *reply, int32 id)
{
	int32 found = id_in_reply(reply);

	return found != CES_NO_SCHEMA_ID
			   ? found != id
			   : reply->status == CES_HTTP_NOT_FOUND &&
					 ces_reply_field(reply->body, reply->length, "error_code") != NULL;
}

/* Returns false if the call has failed. */
static bool
take_id(CesRegistry *registry, const CesRegistryCall *call)
{
	Use *use = linitial(registry->wanted);
	Entry *entry = entries_lookup(registry->entries, *use);

	if ((entry->id = id_in_reply(&call->reply)) == CES_NO_SCHEMA_ID)
	{
		ces_registry_diagnose(&registry->fault, call);
		return false;
	}
	entry->is_wanted = false;
	if (registry->witness.use.schema == NULL || entry->id > registry->witness.id)
		registry->witness = *entry;
	registry->wanted = list_delete_first(registry->wanted);
	pfree(use);
	return true;
}

/* Returns false if the registry has lost our schemas. */
static bool
finish_request(CesRegistry *registry)
{
	const CesRegistryRequest *request = registry->request;
	const CesRegistryCall *call = request->calls;

	if (call->reply.status == CES_HTTP_UNAUTHORIZED)
		ces_keeper_hasten(&registry->keeper);
	if (call->verb == CES_RECHECK)
	{
		if (disowns(&call->reply, registry->witness.id))
		{
			ces_registry_forget(registry);
			return false;
		}
		if (call->reply.result != CURLE_OK && request->count > 1)
			ces_registry_diagnose(&registry->fault, call);
		call++;
	}
	while (call < request->calls + request->made_count && take_id(registry, call))
		call++;
	end_request(registry);
	return true;
}

static bool
has_questions(const CesRegistry *registry, TimestampTz now)
{
	return registry->request == NULL && !ces_fault_is_set(&registry->fault) &&
		   (registry->wanted != NIL ||
			(registry->witness.use.schema != NULL && now >= registry->next_recheck));
}

/*
 * Takes in the ids that have arrived, and asks for more.  Returns false if the registry has lost
 * our schemas, and all ids must be asked for again.
 */
bool
ces_registry_serve(CesRegistry *registry, TimestampTz now)
{
	bool has_reply = registry->request != NULL && ces_thread_is_done(&registry->request->thread);
	bool remembers = true;
	MemoryContext scratch;
	MemoryContext previous;

	/* A token's life counts from when we take it in, so it must not lie about. */
	if (registry->keeper.request != NULL)
		ces_keeper_serve(&registry->keeper, &registry->access->token_source);
	if (!has_reply && !has_questions(registry, now))
		return true;

	scratch = AllocSetContextCreate(CurrentMemoryContext, "ces registry", ALLOCSET_DEFAULT_SIZES);
	previous = MemoryContextSwitchTo(scratch);
	registry->next_recheck = TimestampTzPlusMilliseconds(now, RECHECK_INTERVAL_MS);
	if (has_reply)
		remembers = finish_request(registry);
	if (!has_reply || has_questions(registry, now))
		start_request(registry);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return remembers;
}
