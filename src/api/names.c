/*
 * names.c
 *		Gives SQL the reader of names.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "catalog/names.h"

PG_FUNCTION_INFO_V1(ces_sql_split_names);

Datum
ces_sql_split_names(PG_FUNCTION_ARGS)
{
	List *names = ces_split_names(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_CHAR(1));
	ArrayBuildState *result = NULL;
	ListCell *cell;

	if (names == NIL)
		PG_RETURN_NULL();
	foreach(cell, names)
		result = accumArrayResult(result, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
								  CurrentMemoryContext);
	return makeArrayResult(result, CurrentMemoryContext);
}
