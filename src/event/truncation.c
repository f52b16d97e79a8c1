/*
 * truncation.c
 *		Records a gap for each group whose table was truncated, or had its rows changed by other
 *		DDL, while the guards were absent.
 *
 * The guards announce or record a truncation after it has happened, so only the commit shows
 * whether they have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "postmaster/bgworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "catalog/groups.h"
#include "common/lsn.h"
#include "decode/deferred.h"
#include "decode/lineage.h"
#include "decode/missed.h"
#include "event/truncation.h"
#include "format/format.h"

#define WARNING_INTERVAL_MS (60 * 1000)

typedef struct Truncation
{
	char *group;
	char *table;
	const char *reason; /* NULL for a truncation */
} Truncation;

/* A process decodes one transaction at a time, but an error can leave an earlier one's here. */
static MemoryContext memory = NULL;
static List *truncations = NIL;

/* A group that has asked for DDL events gets one for a truncation; see decode/truncated.c.  That is
 * enough unless it needs deletes. */
static void
note_for_groups(Oid relid, const char *table, const char *reason)
{
	ListCell *cell;

	if (memory == NULL)
		memory = AllocSetContextCreate(TopMemoryContext, "ces truncations", ALLOCSET_SMALL_SIZES);

	foreach(cell, ces_members_load(relid))
	{
		const CesMember *member = lfirst(cell);
		const CesGroupConfig *group = ces_group_load(&member->group_id);
		MemoryContext previous;
		Truncation *truncation;

		if (group == NULL ||
			(reason == NULL && member->ddl_events && !ces_format_extras(group).needs_deletes))
			continue;
		previous = MemoryContextSwitchTo(memory);
		truncation = palloc(sizeof(Truncation));
		*truncation = (Truncation){pstrdup(group->name), pstrdup(table), reason};
		truncations = lappend(truncations, truncation);
		MemoryContextSwitchTo(previous);
	}
}

/* This is a sink's truncate(). */
void
ces_truncation_note(CesSink *sink, void *prepared, Relation leaf)
{
	ListCell *cell;

	foreach(cell, ces_lineage(leaf))
	{
		Oid relid = lfirst_oid(cell);
		char *schema = get_namespace_name(get_rel_namespace(relid));

		note_for_groups(relid, quote_qualified_identifier(schema, get_rel_name(relid)), NULL);
	}
}

/* Takes a control record from decode/missed.c, whose reasons are constants. */
void
ces_truncation_note_loss(const CesControl *loss)
{
	note_for_groups(loss->relid, loss->name, loss->payload);
}

/* A lasting loss must not fill the log.  All of one transaction's losses get the same answer. */
static bool
is_warning_due(const CesTransaction *transaction)
{
	static CesTransaction warned;

	if (TimestampDifferenceExceeds(warned.local_commit_time, transaction->local_commit_time,
								   WARNING_INTERVAL_MS))
		warned = *transaction;
	return warned.commit_lsn == transaction->commit_lsn;
}

/* A slot's own client cannot have anything written for it. */
static void
record(const Truncation *truncation, const CesTransaction *transaction)
{
	const char *reason = truncation->reason ? truncation->reason
											: "the table was truncated while ces was not loaded";
	bool is_lasting = ces_missed_is_lasting(reason);
	CesLsn space;
	Datum lsn = ces_lsn_set(&space, transaction->epoch, transaction->commit_lsn);

	if (!is_lasting || is_warning_due(transaction))
		ereport(WARNING, (errmsg("stream group \"%s\" misses changes to table %s",
								 truncation->group, truncation->table),
						  errdetail("The cause is that %s.", reason)));
	if (MyBgworkerEntry == NULL || strcmp(MyBgworkerEntry->bgw_library_name, "ces") != 0)
		return;

	(is_lasting
		 ? ces_defer_range_sql
		 : ces_defer_sql)("SELECT ces_internal.record_loss('stream', $1, $2, $3, $4, $5, $6)", 6,
						  (Oid[]){TEXTOID, TEXTOID, TEXTOID, BOOLOID, BYTEAOID, BYTEAOID},
						  (Datum[]){CStringGetTextDatum(truncation->group),
									CStringGetTextDatum(truncation->table),
									CStringGetTextDatum(reason), BoolGetDatum(is_lasting), lsn,
									lsn});
}

/* Call this at a commit.  With NULL, as a transaction begins, it only forgets. */
void
ces_truncations_conclude(const CesTransaction *transaction)
{
	ListCell *cell;

	if (likely(truncations == NIL))
		return;
	foreach(cell, truncations)
		if (transaction != NULL &&
			(((Truncation *) lfirst(cell))->reason || !transaction->is_truncation_guarded))
			record(lfirst(cell), transaction);
	truncations = NIL;
	MemoryContextReset(memory);
}
