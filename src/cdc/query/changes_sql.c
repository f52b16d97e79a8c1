/*
 * changes_sql.c
 *		What each capture instance's two query functions call.
 *
 * The check of the caller and the range, and the reading, share the query's snapshot.  Cleanup
 * raises its watermark before it deletes, so a range that passes the check is whole.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "parser/parse_func.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "catalog/names.h"
#include "cdc/query/changes.h"
#include "cdc/query/net.h"
#include "common/error_numbers.h"

PG_FUNCTION_INFO_V1(ces_sql_read_all_changes);
PG_FUNCTION_INFO_V1(ces_sql_read_net_changes);

/* Both functions take these; the first three are cdc.check_query_range()'s. */
enum
{
	ARG_INSTANCE,
	ARG_FROM_LSN,
	ARG_TO_LSN,
	ARG_OPTION,
	ARG_KEY
};

struct CesReading
{
	CesRange range;
	int column_count;
	int *sources; /* for each result column, its index in the change table */
	bool with_old;
	CesNetting *netting; /* NULL for all changes */
	bool merges;
};

/* Returns the option's index in "allowed", which has "count" words. */
static int
choose_option(FunctionCallInfo fcinfo, const char *const *allowed, int count)
{
	char *input = PG_ARGISNULL(ARG_OPTION) ? "" : text_to_cstring(PG_GETARG_TEXT_PP(ARG_OPTION));
	List *cleaned = ces_split_names(input, '\0');
	StringInfoData choices;

	initStringInfo(&choices);
	for (int i = 0; i < count; i++)
	{
		if (cleaned && pg_strcasecmp(linitial(cleaned), allowed[i]) == 0)
			return i;
		appendStringInfo(&choices, "%s'%s'", i > 0 ? ", " : "", allowed[i]);
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("\"%s\" is not a valid row_filter_option", input),
					ces_errnumber(CES_ERROR_BAD_CHANGE_QUERY),
					errhint("The allowed values are %s.", choices.data)));
}

static Oid
find_check(char *schema, char *name, bool missing_ok)
{
	return LookupFuncName(lappend(list_make1(makeString(schema)), makeString(name)), ARG_OPTION,
						  (Oid[]){TEXTOID, BYTEAOID, BYTEAOID}, missing_ok);
}

/* Fails unless the caller may read the whole range.  Returns the change table. */
static Oid
check_range(FunctionCallInfo fcinfo)
{
	LOCAL_FCINFO(call, ARG_OPTION);
	Oid function = find_check("cdc", "check_query_range", true);
	FmgrInfo check;

	/* The extension may have yet to be updated. */
	fmgr_info(OidIsValid(function) ? function : find_check("ces", "check_change_range", false),
			  &check);
	InitFunctionCallInfoData(*call, &check, ARG_OPTION, DEFAULT_COLLATION_OID, NULL, NULL);
	memcpy(call->args, fcinfo->args, ARG_OPTION * sizeof(NullableDatum));
	return DatumGetObjectId(FunctionCallInvoke(call));
}

/* Returns the column's index in the change table.  Fails if its type has changed since planning. */
static int
find_source(const CesRange *range, Form_pg_attribute wanted)
{
	Form_pg_attribute stored = ces_range_column(range, NameStr(wanted->attname));

	if (stored->atttypid != wanted->atttypid || stored->atttypmod != wanted->atttypmod)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" of change table \"%s\" is of type %s, not %s",
							   NameStr(wanted->attname), RelationGetRelationName(range->table),
							   format_type_with_typemod(stored->atttypid, stored->atttypmod),
							   format_type_with_typemod(wanted->atttypid, wanted->atttypmod)),
						errhint("If its type has just been changed, run the query again.")));
	return stored->attnum - 1;
}

static void
begin_reading(CesReading *reading, FunctionCallInfo fcinfo, TupleDesc wanted)
{
	Oid change_table = check_range(fcinfo);

	ces_range_open(&reading->range, change_table, AccessShareLock,
				   PointerGetDatum(PG_GETARG_BYTEA_PP(ARG_FROM_LSN)),
				   PointerGetDatum(PG_GETARG_BYTEA_PP(ARG_TO_LSN)));

	reading->column_count = wanted->natts;
	reading->sources = palloc(wanted->natts * sizeof(int));
	for (int i = 0; i < wanted->natts; i++)
		reading->sources[i] = find_source(&reading->range, TupleDescAttr(wanted, i));
}

/* Gives the range's current row, with this operation and mask in the place of its own. */
static void
fill_row(CesReading *reading, CesRowKind kind, const bytea *mask, Datum *values, bool *nulls)
{
	TupleTableSlot *row = reading->range.row;

	slot_getallattrs(row);
	for (int i = 0; i < reading->column_count; i++)
	{
		int source = reading->sources[i];
		bool is_mask = source == CES_COLUMN_MASK;

		nulls[i] = is_mask ? mask == NULL : row->tts_isnull[source];
		values[i] = is_mask							 ? PointerGetDatum(mask)
					: source == CES_COLUMN_OPERATION ? Int32GetDatum(kind)
													 : row->tts_values[source];
	}
}

static List *
key_names(FunctionCallInfo fcinfo)
{
	List *names = NIL;
	Datum *elements = NULL;
	int count = 0;

	if (!PG_ARGISNULL(ARG_KEY))
		deconstruct_array(PG_GETARG_ARRAYTYPE_P(ARG_KEY), NAMEOID, NAMEDATALEN, false,
						  TYPALIGN_CHAR, &elements, NULL, &count);
	if (count == 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("net changes need a key"),
				 errhint("If the table has lost its key, add it again, or read all changes.")));
	for (int i = 0; i < count; i++)
		names = lappend(names, NameStr(*DatumGetName(elements[i])));
	return names;
}

/* Makes the checks.  The arguments in "fcinfo" and the active snapshot must outlast the result. */
CesReading *
ces_changes_open(FunctionCallInfo fcinfo, TupleDesc wanted, bool is_net)
{
	static const char *const of_all[] = {"all", "all update old"};
	static const char *const of_net[] = {"all", "all with mask", "all with merge"};
	int option = is_net ? choose_option(fcinfo, of_net, lengthof(of_net))
						: choose_option(fcinfo, of_all, lengthof(of_all));
	CesReading *reading = palloc0(sizeof(CesReading));

	begin_reading(reading, fcinfo, wanted);
	reading->with_old = !is_net && option == 1;
	reading->merges = is_net && option == 2;
	if (is_net)
		reading->netting = ces_net_open(&reading->range, key_names(fcinfo), option == 1);
	return reading;
}

static bool
next_change(CesReading *reading, CesRowKind *kind, const bytea **mask)
{
	bool isnull;

	do
	{
		if (!ces_range_next(&reading->range))
			return false;
		*kind = ces_range_kind(&reading->range);
	} while (*kind == CES_ROW_BEFORE_UPDATE && !reading->with_old);

	*mask = (bytea *) DatumGetPointer(
		slot_getattr(reading->range.row, CES_ATTNUM(CES_COLUMN_MASK), &isnull));
	return true;
}

/* The values last until the next call. */
bool
ces_changes_next(CesReading *reading, Datum *values, bool *nulls)
{
	CesRowKind kind;
	const bytea *mask;

	if (!(reading->netting ? ces_net_next(reading->netting, &kind, &mask)
						   : next_change(reading, &kind, &mask)))
		return false;
	fill_row(reading, reading->merges && kind != CES_ROW_DELETED ? CES_ROW_MERGED : kind, mask,
			 values, nulls);
	return true;
}

void
ces_changes_close(CesReading *reading)
{
	if (reading->netting)
		ces_net_close(reading->netting);
	ces_range_close(&reading->range);
}

static Datum
return_changes(FunctionCallInfo fcinfo, bool is_net)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	CesReading *reading;
	Datum *values;
	bool *nulls;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	values = palloc(set->setDesc->natts * sizeof(Datum));
	nulls = palloc(set->setDesc->natts * sizeof(bool));

	reading = ces_changes_open(fcinfo, set->setDesc, is_net);
	while (ces_changes_next(reading, values, nulls))
		tuplestore_putvalues(set->setResult, set->setDesc, values, nulls);
	ces_changes_close(reading);
	return (Datum) 0;
}

Datum
ces_sql_read_all_changes(PG_FUNCTION_ARGS)
{
	return return_changes(fcinfo, false);
}

Datum
ces_sql_read_net_changes(PG_FUNCTION_ARGS)
{
	return return_changes(fcinfo, true);
}
