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
};

/* Takes all the rows of a function's call. */
typedef struct CallResult
{
	ReturnSetInfo *set;
	Datum *values;
	bool *nulls;
} CallResult;

typedef struct NetReading
{
	CesReading reading;
	CallResult result;
	bool merges;
} NetReading;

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

/* Makes the checks.  The arguments in "fcinfo" and the active snapshot must outlast the result. */
CesReading *
ces_all_changes_open(FunctionCallInfo fcinfo, TupleDesc wanted)
{
	static const char *const options[] = {"all", "all update old"};
	CesReading *reading = palloc(sizeof(CesReading));

	reading->with_old = choose_option(fcinfo, options, lengthof(options)) == 1;
	begin_reading(reading, fcinfo, wanted);
	return reading;
}

/* The values last until the next call. */
bool
ces_all_changes_next(CesReading *reading, Datum *values, bool *nulls)
{
	while (ces_range_next(&reading->range))
	{
		CesRowKind kind = ces_range_kind(&reading->range);
		bool isnull;
		Datum mask = slot_getattr(reading->range.row, CES_ATTNUM(CES_COLUMN_MASK), &isnull);

		if (reading->with_old || kind != CES_ROW_BEFORE_UPDATE)
		{
			fill_row(reading, kind, (bytea *) DatumGetPointer(mask), values, nulls);
			return true;
		}
	}
	return false;
}

void
ces_all_changes_close(CesReading *reading)
{
	ces_range_close(&reading->range);
}

static CallResult
begin_result(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	return (CallResult){set, palloc(set->setDesc->natts * sizeof(Datum)),
						palloc(set->setDesc->natts * sizeof(bool))};
}

static void
emit(CallResult *result)
{
	tuplestore_putvalues(result->set->setResult, result->set->setDesc, result->values,
						 result->nulls);
}

Datum
ces_sql_read_all_changes(PG_FUNCTION_ARGS)
{
	CallResult result = begin_result(fcinfo);
	CesReading *reading = ces_all_changes_open(fcinfo, result.set->setDesc);

	while (ces_all_changes_next(reading, result.values, result.nulls))
		emit(&result);
	ces_all_changes_close(reading);
	return (Datum) 0;
}

static void
emit_net_change(void *argument, CesRowKind kind, const bytea *mask)
{
	NetReading *net = argument;

	fill_row(&net->reading, net->merges && kind != CES_ROW_DELETED ? CES_ROW_MERGED : kind,
			 kind == CES_ROW_AFTER_UPDATE ? mask : NULL, net->result.values, net->result.nulls);
	emit(&net->result);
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

Datum
ces_sql_read_net_changes(PG_FUNCTION_ARGS)
{
	static const char *const options[] = {"all", "all with mask", "all with merge"};
	int option = choose_option(fcinfo, options, lengthof(options));
	NetReading net = {.result = begin_result(fcinfo), .merges = option == 2};

	begin_reading(&net.reading, fcinfo, net.result.set->setDesc);
	ces_net_changes(&net.reading.range, key_names(fcinfo), option == 1, emit_net_change, &net);
	ces_range_close(&net.reading.range);
	return (Datum) 0;
}
