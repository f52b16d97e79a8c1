/*
 * truncated.c
 *		Makes the DDL events for a truncation that the guards did not announce.
 *
 * They are control records like those of announce_ddl(), but that a partition has no bound.  The
 * guards' own come after the truncation, so the decoder holds ours back until it has to know: at
 * the next row of a truncated table, or at the commit.  If a trigger or a subscription wrote that
 * row, the guards' record is still to come.  It is dropped, or a consumer would lose the new rows.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "commands/dbcommands.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/groups.h"
#include "decode/lineage.h"
#include "decode/truncated.h"

static char *
json_string(const char *value)
{
	StringInfoData json;

	initStringInfo(&json);
	escape_json(&json, value);
	return json.data;
}

static char *
json_schema(Oid relid)
{
	return json_string(get_namespace_name(get_rel_namespace(relid)));
}

/* "partition" is InvalidOid if all of the table was truncated. */
static CesControl *
make_event(const CesMember *member, Oid partition)
{
	CesControl *event = palloc(sizeof(CesControl));
	const char *operation = OidIsValid(partition) ? "TRUNCATE_PARTITION" : "TRUNCATE";
	char *schema = json_schema(member->relid);
	char *table = json_string(get_rel_name(member->relid));
	const char *particulars = "";

	if (OidIsValid(partition))
		particulars = psprintf(", \"partition_schema\": %s, \"partition\": %s",
							   json_schema(partition), json_string(get_rel_name(partition)));
	*event = (CesControl){
		.kind = "ddl",
		.relid = member->relid,
		.group_id = &member->group_id,
		.name = operation,
		.key = psprintf("[%s,%s]", schema, table),
		.payload = psprintf("{\"db\": %s, \"tbl\": %s, \"schema\": %s, \"operation\": \"%s\"%s}",
							json_string(get_database_name(MyDatabaseId)), table, schema, operation,
							particulars)};
	return event;
}

/* Returns the truncated tables at or below "root"; or just InvalidOid, if they are all that it has.
 */
static List *
truncated_parts(Oid root, List *truncated)
{
	List *parts = NIL;
	bool is_whole = true;
	ListCell *cell;

	foreach(cell, find_all_inheritors(root, NoLock, NULL))
	{
		if (list_member_oid(truncated, lfirst_oid(cell)))
			parts = lappend_oid(parts, lfirst_oid(cell));
		else if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			is_whole = false;
	}
	return is_whole ? list_make1_oid(InvalidOid) : parts;
}

/* Adds to "truncations" the events for the groups that have asked for them. */
void
ces_missed_note_truncation(CesMissed *missed, int count, Relation relations[])
{
	MemoryContext previous = MemoryContextSwitchTo(missed->memory);
	List *truncated = NIL;
	List *roots = NIL;
	ListCell *root;
	ListCell *member;
	ListCell *part;

	Assert(missed->feature == CES_STREAM);
	for (int i = 0; i < count; i++)
	{
		if (relations[i]->rd_rel->relkind != RELKIND_RELATION)
			continue;
		truncated = lappend_oid(truncated, RelationGetRelid(relations[i]));
		roots = list_concat_unique_oid(roots, ces_lineage(relations[i]));
	}

	/* The guards tell only once of a subscription's truncations, and that now covers this one. */
	foreach(part, missed->sent_early)
		if (list_member_oid(roots, ((CesControl *) lfirst(part))->relid))
			missed->sent_early = foreach_delete_current(missed->sent_early, part);

	foreach(root, roots)
	{
		foreach(member, ces_members_load(lfirst_oid(root)))
		{
			if (!((CesMember *) lfirst(member))->ddl_events)
				continue;
			foreach(part, truncated_parts(lfirst_oid(root), truncated))
				missed->truncations =
					lappend(missed->truncations, make_event(lfirst(member), lfirst_oid(part)));
		}
	}
	if (missed->truncations != NIL)
		missed->truncated = list_concat(missed->truncated, truncated);
	MemoryContextSwitchTo(previous);
}

/* Call this when "truncations" have been sent. */
void
ces_missed_note_sent(CesMissed *missed)
{
	MemoryContext previous = MemoryContextSwitchTo(missed->memory);

	missed->sent_early = list_concat(missed->sent_early, missed->truncations);
	MemoryContextSwitchTo(previous);
}

static Datum
payload_of(const CesControl *control)
{
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(control->payload));
}

/* Returns whether the guards' record tells of a truncation whose event has been sent. */
bool
ces_missed_take_repeat(CesMissed *missed, const CesControl *control)
{
	ListCell *cell;

	foreach(cell, missed->sent_early)
	{
		const CesControl *sent = lfirst(cell);

		if (strcmp(control->kind, sent->kind) == 0 && control->relid == sent->relid &&
			memcmp(control->group_id, sent->group_id, sizeof(pg_uuid_t)) == 0 &&
			DatumGetBool(
				DirectFunctionCall2(jsonb_contains, payload_of(control), payload_of(sent))))
		{
			missed->sent_early = list_delete_cell(missed->sent_early, cell);
			return true;
		}
	}
	return false;
}
