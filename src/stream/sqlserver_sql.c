/*
 * sqlserver_sql.c
 *		Lets the DDL guards see a column as a group with values=sqlserver sends it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "format/value/sqlserver.h"

PG_FUNCTION_INFO_V1(ces_sql_as_sqlserver);

/* Takes a type's name and perhaps a value's text, both as PostgreSQL's spelling has them. */
Datum
ces_sql_as_sqlserver(PG_FUNCTION_ARGS)
{
	CesColumn column = {0};
	CesValueWriter writer;
	TupleDesc descriptor;
	Datum values[3];
	bool nulls[3] = {false, PG_ARGISNULL(1), false};

	if (PG_ARGISNULL(0) || get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
		PG_RETURN_NULL();
	column.type_name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	parseTypeString(column.type_name, &column.base_type, &column.base_typmod, NULL);
	column.base_type = getBaseTypeAndTypmod(column.base_type, &column.base_typmod);
	ces_value_writer_init(&writer, &column);
	ces_sqlserver_adapt(&column, &writer);

	values[0] = CStringGetTextDatum(column.type_name);
	values[1] = PG_GETARG_DATUM(1);
	values[2] =
		ObjectIdGetDatum(ces_sqlserver_respells(column.base_type) ? column.base_type : InvalidOid);
	if (!nulls[1] && ces_sqlserver_respells(column.base_type))
	{
		int settings_level = NewGUCNestLevel();
		Oid input;
		Oid parameter;
		CesText spelled;

		ces_value_settings_apply(GUC_ACTION_SAVE);
		getTypeInputInfo(column.base_type, &input, &parameter);
		spelled =
			ces_value_text(&writer, OidInputFunctionCall(input, TextDatumGetCString(values[1]),
														 parameter, -1));
		values[1] = PointerGetDatum(cstring_to_text_with_len(spelled.data, (int) spelled.length));
		AtEOXact_GUC(true, settings_level);
	}
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(descriptor), values, nulls));
}
