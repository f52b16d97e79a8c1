/*
 * added_sql.c
 *		Finds out what value a table's rows have in a column that consumers have not seen before.
 *
 * We look at the rows and not at the default.  The value may also come from a domain, an identity,
 * a generation expression, or a column that a child had already.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_inherits.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/rows.h"
#include "format/value/value.h"

PG_FUNCTION_INFO_V1(ces_sql_common_value);

typedef struct Survey
{
	MemoryContext memory;
	CesColumn column;

	/* These two are for the table that is being read. */
	AttrNumber number;
	bool is_new;

	/* These three are of the first row. */
	bool has_rows;
	bool is_null;
	Datum value;

	bool is_common;
	bool is_stored; /* a row has a value of its own, not the column's default for old rows */
} Survey;

/* Returns true if the rest of this table's rows can tell nothing more. */
static bool
survey_row(TupleTableSlot *row, void *argument)
{
	Survey *survey = argument;
	const CesColumn *column = &survey->column;
	HeapTuple stored = ExecFetchSlotHeapTuple(row, false, NULL);
	bool is_null;
	Datum value = slot_getattr(row, survey->number, &is_null);
	bool is_stored = HeapTupleHeaderGetNatts(stored->t_data) >= survey->number;

	if (!survey->has_rows)
	{
		MemoryContext previous = MemoryContextSwitchTo(survey->memory);

		survey->has_rows = true;
		survey->is_null = is_null;
		survey->value = is_null ? 0 : datumCopy(value, column->by_value, column->length);
		MemoryContextSwitchTo(previous);
	}
	survey->is_stored |= is_stored;
	survey->is_common =
		is_null == survey->is_null &&
		(is_null || datum_image_eq(value, survey->value, column->by_value, column->length));

	/* If adding the column has not rewritten this row, it has rewritten none. */
	return !survey->is_common || (survey->is_new && !is_stored);
}

/* A child's own column of the same name is merged with the new one, and keeps its values. */
static bool
is_only_inherited(Oid child, const char *name)
{
	HeapTuple row = SearchSysCacheAttName(child, name);
	Form_pg_attribute attribute;
	bool result;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for column \"%s\" of relation %u", name, child);
	attribute = (Form_pg_attribute) GETSTRUCT(row);
	result = !attribute->attislocal && attribute->attinhcount == 1;
	ReleaseSysCache(row);
	return result;
}

static Datum
spell(const Survey *survey)
{
	int settings_level = NewGUCNestLevel();
	CesValueWriter writer;
	CesText spelling;

	ces_value_settings_apply(GUC_ACTION_SAVE);
	ces_value_writer_init(&writer, &survey->column);
	spelling = ces_value_text(&writer, survey->value);
	AtEOXact_GUC(true, settings_level);
	return CStringGetTextDatum(
		pg_any_to_server(pnstrdup(spelling.data, spelling.length), (int) spelling.length, PG_UTF8));
}

/*
 * (relid, column_name, is_new) gives (is_common, is_stored, value).  "is_new" says that the
 * statement which has just run added the column.  The value is spelled as in an event.
 */
Datum
ces_sql_common_value(PG_FUNCTION_ARGS)
{
	Oid root = PG_GETARG_OID(0);
	char *name = text_to_cstring(PG_GETARG_TEXT_PP(1));
	Survey survey = {.memory = CurrentMemoryContext, .is_null = true, .is_common = true};
	Datum values[3] = {0};
	bool nulls[lengthof(values)] = {0};
	TupleDesc descriptor;
	ListCell *cell;

	survey.column.base_type = getBaseType(get_atttype(root, get_attnum(root, name)));
	get_typlenbyval(survey.column.base_type, &survey.column.length, &survey.column.by_value);

	foreach(cell, find_all_inheritors(root, AccessShareLock, NULL))
	{
		Oid leaf = lfirst_oid(cell);

		survey.number = get_attnum(leaf, name);
		survey.is_new = PG_GETARG_BOOL(2) && (leaf == root || is_only_inherited(leaf, name));
		ces_find_stored_row(leaf, survey_row, &survey);
		if (!survey.is_common)
			break;
	}

	values[0] = BoolGetDatum(survey.is_common);
	values[1] = BoolGetDatum(survey.is_stored);
	nulls[2] = !survey.is_common || survey.is_null;
	if (!nulls[2])
		values[2] = spell(&survey);
	if (get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls)));
}
