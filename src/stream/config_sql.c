/*
 * config_sql.c
 *		Tells SQL which encodings there are, and what each can do.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/tuplestore.h"

#include "catalog/arguments.h"
#include "format/format.h"

PG_FUNCTION_INFO_V1(ces_sql_encodings);
PG_FUNCTION_INFO_V1(ces_sql_format_has_truncations);
PG_FUNCTION_INFO_V1(ces_sql_group_exists);
PG_FUNCTION_INFO_V1(ces_sql_parse_format_options);
PG_FUNCTION_INFO_V1(ces_sql_side_topics);

Datum
ces_sql_encodings(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (int i = 0; ces_formats[i] != NULL; i++)
	{
		const CesFormat *format = ces_formats[i];

		/* New columns go last: until the extension is updated, SQL takes only the first ones. */
		Datum values[] = {CStringGetTextDatum(format->name),
						  BoolGetDatum(ces_format_can_segment(format)),
						  Int32GetDatum(format->number),
						  BoolGetDatum(format->has_partial_rows),
						  BoolGetDatum(format->can_cut),
						  BoolGetDatum(format->has_schemas)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

Datum
ces_sql_group_exists(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(ces_group_load(PG_GETARG_UUID_P(0)) != NULL);
}

Datum
ces_sql_format_has_truncations(PG_FUNCTION_ARGS)
{
	const CesGroupConfig *group = ces_group_load(PG_GETARG_UUID_P(0));

	PG_RETURN_BOOL(group != NULL && ces_format_extras(group).has_truncations);
}

/* Arguments: the options as typed, and the encoding. */
Datum
ces_sql_parse_format_options(PG_FUNCTION_ARGS)
{
	const CesFormat *format = ces_format_by_name(CES_GETARG_STRING(1));
	List *chosen = ces_format_options_parse(format->options, format->name, CES_GETARG_STRING(0));

	if (chosen == NIL)
		PG_RETURN_NULL();
	if (format->check_options)
		format->check_options(chosen);
	PG_RETURN_ARRAYTYPE_P(strlist_to_textarray(chosen));
}

/* Arguments: the group's id, and whether to count the topic for DDL events. */
Datum
ces_sql_side_topics(PG_FUNCTION_ARGS)
{
	const CesGroupConfig *group = ces_group_load(PG_GETARG_UUID_P(0));
	CesFormatExtras extras = group ? ces_format_extras(group) : (CesFormatExtras){0};
	List *names = NIL;

	for (CesSideTopic side = 0; side < CES_SIDE_TOPIC_COUNT; side++)
		if (extras.topics[side] && side != CES_OUTBOX_TOPIC &&
			(side != CES_DDL_TOPIC || PG_GETARG_BOOL(1)))
			names = lappend(names, unconstify(char *, extras.topics[side]));
	PG_RETURN_ARRAYTYPE_P(strlist_to_textarray(names));
}
