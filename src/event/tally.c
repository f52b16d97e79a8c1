/*
 * tally.c
 *		Counts a group's changes in one transaction, for its transaction metadata.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "event/tally.h"

#define USUAL_TABLES 4

typedef struct Entry
{
	Oid relid;
	char status;
	CesTableCount *table;
} Entry;

#define SH_PREFIX counts
#define SH_ELEMENT_TYPE Entry
#define SH_KEY_TYPE Oid
#define SH_KEY relid
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* The caller fills in the format and the target. */
CesTally *
ces_tally_create(MemoryContext memory, const CesEvent *first)
{
	const CesGroupConfig *group = first->view->group;
	CesTally *tally = MemoryContextAlloc(memory, sizeof(CesTally));

	*tally = (CesTally){.boundary = {.group_id = group->id,
									 .has_schemas = group->schemas,
									 .stamp = first->stamp,
									 .first_lsn = first->lsn},
						.by_relid = counts_create(memory, USUAL_TABLES, NULL)};
	return tally;
}

/* Gives the event its places in the transaction. */
void
ces_tally_count(CesTally *tally, CesEvent *event)
{
	const CesTable *table = event->view->table;
	bool found;
	Entry *entry = counts_insert(tally->by_relid, table->relid, &found);

	if (!found)
	{
		MemoryContext previous = MemoryContextSwitchTo(tally->by_relid->ctx);

		entry->table = palloc(sizeof(CesTableCount));
		*entry->table = (CesTableCount){.name = psprintf("%s.%s", table->schema, table->name)};
		tally->boundary.tables = lappend(tally->boundary.tables, entry->table);
		MemoryContextSwitchTo(previous);
	}
	event->total_order = ++tally->boundary.count;
	event->table_order = ++entry->table->count;
}
