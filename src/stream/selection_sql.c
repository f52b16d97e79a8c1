/*
 * selection_sql.c
 *		Checks a row filter as it is set, and when its columns change.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "catalog/config.h"
#include "event/filter_parse.h"
#include "format/value/value.h"

PG_FUNCTION_INFO_V1(ces_sql_check_filter);
PG_FUNCTION_INFO_V1(ces_sql_respell_filter);

/* Does as "author" all that a reader will do, short of looking at a row. */
static Expr *
parse_as(Oid author, const char *search_path, const char *source, Relation relation)
{
	CesElevation rights;
	Expr *parsed;

	ces_restrict_to(author, &rights);
	set_config_option("search_path", search_path, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true,
					  0, false);

	parsed = ces_filter_parse(source, relation, NULL);
	ExecInitExpr(ces_filter_plan(parsed), NULL);

	ces_end_restriction(&rights);
	return parsed;
}

/* Text that means the same to a reader, under its fixed settings, as the author's did here. */
static char *
spell_out(Expr *parsed, Relation relation)
{
	int settings_level = NewGUCNestLevel();
	char *spelling;

	ces_value_settings_apply(GUC_ACTION_SAVE);
	spelling = deparse_expression((Node *) parsed,
								  deparse_context_for(RelationGetRelationName(relation),
													  RelationGetRelid(relation)),
								  false, false);
	AtEOXact_GUC(true, settings_level);
	return spelling;
}

static Datum
column_names(Expr *parsed, Relation relation)
{
	ArrayBuildState *names = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, ces_filter_columns(parsed))
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), lfirst_int(cell));

		accumArrayResult(names, CStringGetTextDatum(NameStr(column->attname)), false, TEXTOID,
						 NULL);
	}
	return makeArrayResult(names, CurrentMemoryContext);
}

/* (relid, source, author, search_path) gives (row_filter, filter_columns). */
Datum
ces_sql_check_filter(PG_FUNCTION_ARGS)
{
	Relation relation = table_open(PG_GETARG_OID(0), AccessShareLock);
	Expr *parsed = parse_as(PG_GETARG_OID(2), text_to_cstring(PG_GETARG_TEXT_PP(3)),
							text_to_cstring(PG_GETARG_TEXT_PP(1)), relation);
	Datum values[] = {CStringGetTextDatum(spell_out(parsed, relation)),
					  column_names(parsed, relation)};
	bool nulls[lengthof(values)] = {0};
	TupleDesc descriptor;

	table_close(relation, NoLock);
	if (get_call_result_type(fcinfo, NULL, &descriptor) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	PG_RETURN_DATUM(HeapTupleGetDatum(heap_form_tuple(descriptor, values, nulls)));
}

/* (relid, group_id) gives the stored filter for today's columns, or fails as a reader would. */
Datum
ces_sql_respell_filter(PG_FUNCTION_ARGS)
{
	Relation relation = table_open(PG_GETARG_OID(0), AccessShareLock);
	const CesMember *member = NULL;
	int settings_level = NewGUCNestLevel();
	char *spelling;
	Expr *parsed;
	ListCell *cell;

	foreach(cell, ces_members_load(RelationGetRelid(relation)))
		if (memcmp(&((CesMember *) lfirst(cell))->group_id, PG_GETARG_UUID_P(1), UUID_LEN) == 0)
			member = lfirst(cell);
	if (member == NULL || member->row_filter == NULL)
		elog(ERROR, "table \"%s\" has no row filter", RelationGetRelationName(relation));

	ces_value_settings_apply(GUC_ACTION_SAVE);
	ces_filter_check_names(member->row_filter);
	parsed = ces_filter_parse(member->row_filter, relation, member);
	ces_filter_plan(parsed);
	spelling = spell_out(parsed, relation);
	AtEOXact_GUC(true, settings_level);
	table_close(relation, NoLock);
	PG_RETURN_TEXT_P(cstring_to_text(spelling));
}
