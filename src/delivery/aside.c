/*
 * aside.c
 *		Leaves out what a person has set aside.
 *
 * The records of an event that the destination refused are kept in a table.  We meet such an event
 * inside a decoding callback, where we cannot write.  Its records wait in memory, with tickets that
 * hold the group's position until the worker's loop has stored them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"

#include "catalog/config.h"
#include "delivery/aside.h"
#include "delivery/roster.h"

/* The values of ces.set_aside_request.scope. */
typedef enum Scope
{
	SCOPE_EVENT,		/* one event, whose records are kept */
	SCOPE_ROW,			/* one change that cannot be encoded */
	SCOPE_SNAPSHOT_ROW, /* the same in a snapshot */

	/* A table's events are still made and then dropped, so that the others keep their numbers. */
	SCOPE_TABLE_EVENTS,

	/* From one of a table's changes that cannot be encoded on, none is looked at. */
	SCOPE_TABLE_ROWS
} Scope;

static const char *const scope_names[] = {"event", "row", "snapshot row", "table events",
										  "table rows"};

typedef struct Request
{
	Scope scope;
	CesPosition position; /* of the event; for a table, the end of what is set aside */
	Oid relid;
	CesRowId row;
} Request;

typedef struct KeptRecord
{
	CesGroup *group;
	CesReceipt *receipt; /* valid only while its span is not lost */
	CesSpan span;
	CesPosition position;
	int number; /* within its event */
	text *key;
	text *value;
} KeptRecord;

static List *kept_records = NIL;

static Request *
read_request(CesConfigScan *row)
{
	const char *scope = ces_config_text(row, "scope");
	Request *request = palloc0(sizeof(Request));

	while (request->scope < SCOPE_TABLE_ROWS && strcmp(scope_names[request->scope], scope) != 0)
		request->scope++;
	request->position.lsn = DatumGetLSN(ces_config_value(row, "commit_lsn"));
	request->position.sequence = DatumGetInt64(ces_config_value(row, "sequence"));
	request->relid = DatumGetObjectId(ces_config_value(row, "relid"));
	request->row.major = DatumGetLSN(ces_config_value(row, "row_major"));
	request->row.minor = DatumGetInt64(ces_config_value(row, "row_minor"));
	return request;
}

/* Call this right after ces_roster_reload(), in the same transaction. */
void
ces_aside_reload(CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
		ces_cell_group(cell)->set_aside = NIL;

	ces_sql("SELECT * FROM ces_internal.events_to_set_aside", 0, NULL, NULL);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		CesConfigScan event = {.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[i]};
		CesGroup *group =
			ces_roster_find(delivery, DatumGetUUIDP(ces_config_value(&event, "group_id")));
		MemoryContext previous = MemoryContextSwitchTo(delivery->config_memory);

		if (group != NULL)
			group->set_aside = lappend(group->set_aside, read_request(&event));
		MemoryContextSwitchTo(previous);
	}
}

static bool
covers_row(const Request *request, CesRowId row, bool in_snapshot)
{
	if (request->scope == (in_snapshot ? SCOPE_SNAPSHOT_ROW : SCOPE_ROW))
		return ces_row_id_equal(request->row, row);
	return request->scope == SCOPE_TABLE_ROWS && !in_snapshot &&
		   row.major < request->position.lsn &&
		   !ces_position_precedes((CesPosition){row.major, row.minor},
								  (CesPosition){request->row.major, request->row.minor});
}

/* Whether to pass the row by without looking at it. */
bool
ces_aside_skips_row(const CesGroup *group, Oid relid, CesRowId row, bool in_snapshot)
{
	ListCell *cell;

	foreach(cell, group->set_aside)
		if (((Request *) lfirst(cell))->relid == relid &&
			covers_row(lfirst(cell), row, in_snapshot))
			return true;
	return false;
}

bool
ces_aside_drops_record(const CesGroup *group, const CesRecord *record)
{
	ListCell *cell;

	foreach(cell, group->set_aside)
	{
		const Request *request = lfirst(cell);

		if (request->scope == SCOPE_TABLE_EVENTS && request->relid == record->relid &&
			record->transaction->snapshot_id == NULL &&
			record->transaction->commit_lsn < request->position.lsn)
			return true;
	}
	return false;
}

static bool
is_to_be_kept(const CesGroup *group, CesPosition position)
{
	ListCell *cell;

	foreach(cell, group->set_aside)
	{
		const Request *request = lfirst(cell);

		if (request->scope == SCOPE_EVENT &&
			memcmp(&request->position, &position, sizeof(position)) == 0)
			return true;
	}
	return false;
}

/* Returns true if the record has been taken.  The group has a sender. */
bool
ces_aside_take(CesGroup *group, const CesRecord *record)
{
	CesPosition position = {record->transaction->commit_lsn, record->sequence};
	const KeptRecord *last = kept_records ? llast(kept_records) : NULL;
	CesRecord weightless = *record;
	MemoryContext previous;
	KeptRecord *kept;

	if (record->transaction->snapshot_id || !is_to_be_kept(group, position))
		return false;

	/* Its bytes cannot leave before the event ends, so they must not count against the budget. */
	weightless.key.length = weightless.value.length = 0;

	previous = MemoryContextSwitchTo(TopMemoryContext);
	kept = palloc(sizeof(KeptRecord));
	*kept =
		(KeptRecord){.group = group,
					 .receipt = &ces_group_issue_ticket(group, &weightless)->receipt,
					 .span = ces_group_begin_span(group),
					 .position = position,
					 .number = 1,
					 .key = cstring_to_text_with_len(record->key.data ? record->key.data : "",
													 record->key.length),
					 .value = cstring_to_text_with_len(record->value.data ? record->value.data : "",
													   record->value.length)};
	if (last && last->group == group && memcmp(&last->position, &position, sizeof(position)) == 0)
		kept->number = last->number + 1;
	kept_records = lappend(kept_records, kept);
	group->has_unstored_records = true;
	MemoryContextSwitchTo(previous);
	return true;
}

bool
ces_aside_has_records(void)
{
	return kept_records != NIL;
}

/* The caller is in a transaction of the worker's own. */
void
ces_aside_store(void)
{
	ListCell *cell;

	foreach(cell, kept_records)
	{
		KeptRecord *kept = lfirst(cell);

		ces_sql("SELECT ces_internal.store_set_aside($1, $2, $3, $4, $5, $6)", 6,
				(Oid[]){UUIDOID, LSNOID, INT8OID, INT4OID, BYTEAOID, BYTEAOID},
				(Datum[]){UUIDPGetDatum(&kept->group->id), LSNGetDatum(kept->position.lsn),
						  Int64GetDatum(kept->position.sequence), Int32GetDatum(kept->number),
						  PointerGetDatum(kept->key), PointerGetDatum(kept->value)});
	}
}

/* Call this once that transaction has committed, and before the groups are reloaded. */
void
ces_aside_acknowledge(void)
{
	ListCell *cell;

	foreach(cell, kept_records)
	{
		KeptRecord *kept = lfirst(cell);

		if (ces_group_fate(kept->group, kept->span) != CES_LOST)
			ces_groups_acknowledge(&kept->receipt, 1);
		kept->group->has_unstored_records = false;
		pfree(kept->key);
		pfree(kept->value);
	}
	list_free_deep(kept_records);
	kept_records = NIL;
}
