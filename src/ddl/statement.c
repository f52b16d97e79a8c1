/*
 * statement.c
 *		Collects what a DDL statement does to tracked tables, for the guards in SQL.
 *
 * A table that is not tracked costs an index lookup, and no SQL runs for it.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "compat.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "ddl/patterns.h"
#include "ddl/statement.h"

#define MAX_ARGUMENTS 7

static const char *const intent_names[] = {
	[CES_INTENT_UNKNOWN] = NULL,
	[CES_INTENT_RETYPE_COLUMN] = "retype column",
	[CES_INTENT_RESPELL_SCHEMA] = "respell schema",
	[CES_INTENT_RESPELL_DEBEZIUM] = "respell debezium",
	[CES_INTENT_RESPELL_TEXT] = "respell text",
	[CES_INTENT_REWRITE_COLUMN] = "rewrite column",
	[CES_INTENT_DROP_INDEX] = "drop index",
	[CES_INTENT_DROP] = "drop",
	[CES_INTENT_WEAKEN_IDENTITY] = "weaken identity",
	[CES_INTENT_SET_UNLOGGED] = "set unlogged",
	[CES_INTENT_LEAVE_HEAP] = "leave heap",
	[CES_INTENT_DETACH] = "detach",
	[CES_INTENT_DETACH_CONCURRENTLY] = "detach concurrently",
	[CES_INTENT_FINISH_DETACHING] = "finish detaching",
	[CES_INTENT_ATTACHED] = "attached",
	[CES_INTENT_TRUNCATED] = "truncated",
};

CesStatement *ces_current_statement = NULL;

typedef struct Arguments
{
	int count;
	Oid types[MAX_ARGUMENTS];
	Datum values[MAX_ARGUMENTS];
	char nulls[MAX_ARGUMENTS];
} Arguments;

static void
add_argument(Arguments *arguments, Oid type, Datum value)
{
	Assert(arguments->count < MAX_ARGUMENTS);
	arguments->types[arguments->count] = type;
	arguments->values[arguments->count] = value;
	arguments->nulls[arguments->count++] = type == TEXTOID && value == 0 ? 'n' : ' ';
}

static void
add_text(Arguments *arguments, const char *value)
{
	add_argument(arguments, TEXTOID, value ? CStringGetTextDatum(value) : (Datum) 0);
}

static void
add_text_and_issuer(Arguments *arguments, CesStatement *statement)
{
	if (statement->text_value == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(statement->memory);

		statement->text_value = cstring_to_text_with_len(statement->source, statement->length);
		MemoryContextSwitchTo(previous);
	}
	add_argument(arguments, TEXTOID, PointerGetDatum(statement->text_value));
	add_argument(arguments, OIDOID, ObjectIdGetDatum(GetUserId()));
}

/* If the query's one value is a note, of a table or of the filters, the statement keeps it. */
static void
run_query(CesStatement *statement, const char *query, Arguments *arguments)
{
	int result;

	SPI_connect();
	result = SPI_execute_with_args(query, arguments->count, arguments->types, arguments->values,
								   arguments->nulls, true, 0);
	if (result != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\": %s", query, SPI_result_code_string(result));

	if (SPI_gettypeid(SPI_tuptable->tupdesc, 1) == JSONBOID)
	{
		bool isnull;
		Datum note = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull);

		MemoryContextSwitchTo(statement->memory);
		if (!isnull)
			statement->notes = lappend(statement->notes, PG_DETOAST_DATUM_COPY(note));
	}
	else if (SPI_gettypeid(SPI_tuptable->tupdesc, 1) == TEXTOID)
	{
		MemoryContextSwitchTo(statement->memory);
		statement->filter_note = SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1);
	}
	SPI_finish();
}

/* Stable functions that the query calls directly see the latest snapshot. */
static void
call_guards(CesStatement *statement, const char *query, Arguments *arguments)
{
	MemoryContext memory = CurrentMemoryContext;
	CesElevation elevation;

	/* The guards' SQL exists only until the statement begins to drop the extension. */
	Assert(OidIsValid(statement->extension));
	Assert(IsTransactionState());

	CommandCounterIncrement();
	PushActiveSnapshot(GetLatestSnapshot());
	ces_elevate(&elevation);
	PG_TRY();
	{
		run_query(statement, query, arguments);
	}
	PG_CATCH();
	{
		ErrorData *error;

		/* Our own call stack tells the user nothing. */
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
		error->context = NULL;
		ReThrowError(error);
	}
	PG_END_TRY();
	ces_end_elevation(&elevation);
	PopActiveSnapshot();
}

static bool
is_listed(const char *table, Oid relid)
{
	CesConfigScan scan;
	bool found;

	ces_config_begin_key(&scan, table, F_OIDEQ, ObjectIdGetDatum(relid));
	found = ces_config_next(&scan);
	ces_config_end(&scan);
	return found;
}

/* Returns whether the table, or one above it, is tracked. */
bool
ces_is_tracked(Oid relid)
{
	return is_listed("tracked_relation", relid);
}

/* Returns whether this very table was added to a stream group or a capture instance. */
bool
ces_is_tracked_by_name(Oid relid)
{
	return is_listed("tracker", relid);
}

bool
ces_has_guards(void)
{
	return !IsBinaryUpgrade && !XactReadOnly && OidIsValid(ces_config_table("tracked_relation"));
}

/* Records a tracked table's shape and what is to happen to it.  The guards may refuse the intent at
 * once. */
void
ces_statement_note(CesStatement *statement, Oid relid, CesIntent intent)
{
	Arguments arguments = {0};

	Assert(statement == ces_current_statement);
	Assert(intent.kind < lengthof(intent_names));

	add_argument(&arguments, OIDOID, ObjectIdGetDatum(relid));
	add_text(&arguments, intent_names[intent.kind]);
	add_text(&arguments, intent.subject);
	add_argument(&arguments, OIDOID, ObjectIdGetDatum(intent.new_type));
	add_argument(&arguments, INT4OID, Int32GetDatum(intent.new_typmod));
	add_text_and_issuer(&arguments, statement);

	/* picture() is table_shape(), under the name that the SQL of every release has. */
	call_guards(statement,
				"SELECT ces_internal.note_ddl(ces_internal.picture($1),"
				" ces_internal.guarded_features(), $2, $3, format_type(nullif($4, 0), $5), $6, $7)",
				&arguments);
}

static bool
any_filter_names_objects(void)
{
	CesConfigScan scan;
	bool found = false;

	ces_config_begin(&scan, "group_member");
	while (!found && ces_config_next(&scan))
	{
		char *filter = ces_config_text(&scan, "row_filter");

		found = filter != NULL && strstr(filter, "::reg") != NULL;
	}
	ces_config_end(&scan);
	return found;
}

/* Call this before any object gets another name; see filters.sql, which ces 1.0 lacks. */
void
ces_statement_note_filters(CesStatement *statement)
{
	CesMismatch mismatch;

	if (any_filter_names_objects() && !ces_find_version_mismatch(&mismatch))
		call_guards(statement, "SELECT ces_internal.note_filters()", &(Arguments){0});
}

/* "columns" is a list of ObjectAddress; see release_columns(), which ces 1.0 lacks. */
void
ces_statement_release_columns(CesStatement *statement, List *columns, const char *label)
{
	ArrayBuildState *tables = NULL;
	ArrayBuildState *numbers = NULL;
	Arguments arguments = {0};
	CesMismatch mismatch;
	ListCell *cell;

	if (columns == NIL || ces_find_version_mismatch(&mismatch))
		return;
	foreach(cell, columns)
	{
		const ObjectAddress *column = lfirst(cell);

		tables = accumArrayResult(tables, ObjectIdGetDatum(column->objectId), false, OIDOID,
								  statement->memory);
		numbers = accumArrayResult(numbers, Int32GetDatum(column->objectSubId), false, INT4OID,
								   statement->memory);
	}
	add_argument(&arguments, OIDARRAYOID, makeArrayResult(tables, statement->memory));
	add_argument(&arguments, INT4ARRAYOID, makeArrayResult(numbers, statement->memory));
	add_text(&arguments, label);
	add_argument(&arguments, OIDOID, ObjectIdGetDatum(GetUserId()));
	call_guards(statement, "SELECT ces_internal.release_columns($1, $2, $3, $4)", &arguments);
}

/* Call this when a type that the table uses has changed; see names.sql, which ces 1.0 lacks. */
void
ces_statement_list_naming_columns(CesStatement *statement, Oid relid)
{
	Arguments arguments = {0};
	CesMismatch mismatch;

	add_argument(&arguments, OIDOID, ObjectIdGetDatum(relid));
	if (!ces_find_version_mismatch(&mismatch))
		call_guards(statement, "SELECT ces_internal.list_naming_columns($1)", &arguments);
}

void
ces_statement_remember(CesStatement *statement, List **list, Oid relid)
{
	MemoryContext previous = MemoryContextSwitchTo(statement->memory);

	Assert(list == &statement->truncated || list == &statement->emptied ||
		   list == &statement->attached || list == &statement->reshaped ||
		   list == &statement->touched || list == &statement->reparented ||
		   list == &statement->dropped);
	*list = lappend_oid(*list, relid);
	MemoryContextSwitchTo(previous);
}

static void
add_oids(Arguments *arguments, List *oids)
{
	ArrayBuildState *array = initArrayResult(OIDOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, oids)
		accumArrayResult(array, ObjectIdGetDatum(lfirst_oid(cell)), false, OIDOID, NULL);
	add_argument(arguments, OIDARRAYOID, makeArrayResult(array, CurrentMemoryContext));
}

/* Call this only if there are patterns; see stream/pattern_ddl.sql, which ces 1.0 lacks. */
static void
follow_patterns(CesStatement *statement, List *tables)
{
	Arguments arguments = {0};

	add_oids(&arguments, tables);
	add_oids(&arguments, statement->reparented);
	add_oids(&arguments, statement->dropped);
	call_guards(statement,
				"SELECT ces_internal.follow_patterns($1, $2, $3, ces_internal.guarded_features(),"
				" ces_internal.all_patterns())",
				&arguments);
}

/* Gives every tracked table its own replica identity back. */
void
ces_statement_end_tracking(CesStatement *statement)
{
	call_guards(statement, "SELECT ces_internal.end_tracking()", &(Arguments){0});
	statement->extension = InvalidOid;
}

/*
 * The hook hears of a table before TRUNCATE has locked it, and the name may then come to mean
 * another table.  New storage proves that this is the one that was truncated.
 */
static bool
was_truncated(Oid relid)
{
	Relation table;
	bool result;

	if (get_rel_relkind(relid) != RELKIND_RELATION || !ces_is_tracked(relid))
		return false;
	table = RelationIdGetRelation(relid);
	if (!RelationIsValid(table))
		return false;
	result = ces_has_new_storage(table);
	RelationClose(table);
	return result;
}

static void
report_notes(CesStatement *statement)
{
	ArrayBuildState *notes = initArrayResult(JSONBOID, statement->memory, false);
	Arguments arguments = {0};
	ListCell *cell;

	foreach(cell, statement->notes)
		accumArrayResult(notes, PointerGetDatum(lfirst(cell)), false, JSONBOID, NULL);
	add_argument(&arguments, JSONBARRAYOID, makeArrayResult(notes, statement->memory));
	add_text_and_issuer(&arguments, statement);
	call_guards(statement, "SELECT ces_internal.finish_ddl($1, $2, $3)", &arguments);
}

/* Has the guards judge, announce and follow what the statement did. */
static void
finish(CesStatement *statement)
{
	ListCell *cell;
	List *tables;

	if (!OidIsValid(statement->extension))
		return;

	if (statement->unused_count > 0 && statement->unused_count == list_length(statement->truncated))
	{
		statement->truncated = NIL;
		call_guards(
			statement,
			"SELECT ces_internal.send_control('truncated nothing', NULL, NULL, NULL, NULL, NULL)",
			&(Arguments){0});
	}
	list_sort(statement->truncated, list_oid_cmp);
	list_deduplicate_oid(statement->truncated);
	foreach(cell, statement->truncated)
	{
		Oid relid = lfirst_oid(cell);
		const char *subject = list_member_oid(statement->emptied, relid) ? "emptied" : NULL;

		if (was_truncated(relid))
			ces_statement_note(statement, relid,
							   (CesIntent){.kind = CES_INTENT_TRUNCATED, .subject = subject});
	}
	list_sort(statement->attached, list_oid_cmp);
	list_deduplicate_oid(statement->attached);
	foreach(cell, statement->attached)
		if (has_superclass(lfirst_oid(cell)))
			ces_statement_note(statement, lfirst_oid(cell),
							   (CesIntent){.kind = CES_INTENT_ATTACHED});

	if (statement->notes != NIL || statement->alters_tracked)
		report_notes(statement);
	if (statement->filter_note)
	{
		Arguments arguments = {0};

		add_text(&arguments, statement->filter_note);
		call_guards(statement, "SELECT ces_internal.check_filters($1)", &arguments);
	}
	if (statement->publication)
	{
		Arguments arguments = {0};

		add_text(&arguments, statement->publication);
		call_guards(statement, "SELECT ces_internal.check_publication($1)", &arguments);
	}

	tables = ces_patternable_tables(statement->touched);
	if ((tables != NIL || statement->dropped != NIL) && ces_hold_patterns())
		follow_patterns(statement, tables);
}

/* The statement's text ends at "length" or at a NUL, whichever comes first. */
void
ces_guard_statement(const char *source, int length, CesStatementBody body, void *argument)
{
	CesStatement *outer = ces_current_statement;
	CesStatement statement = {.extension = get_extension_oid("ces", false),
							  .source = source,
							  .length = strnlen(source, length)};
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "ces statement", ALLOCSET_SMALL_SIZES);

	statement.memory = memory;
	ces_current_statement = &statement;
	PG_TRY();
	{
		body(&statement, argument);
		Assert(ces_current_statement == &statement);
		finish(&statement);
	}
	PG_FINALLY();
	{
		ces_current_statement = outer;
		MemoryContextDelete(memory);
	}
	PG_END_TRY();
}
