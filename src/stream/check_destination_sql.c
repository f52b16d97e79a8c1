/*
 * check_destination_sql.c
 *		The rows of ces.check_destination(), and what ces.check_setup() knows of destinations.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "catalog/arguments.h"
#include "dest/destination.h"
#include "registry/check.h"
#include "shmem/groups.h"

#define MIN_REGISTRY_MS 2000

PG_FUNCTION_INFO_V1(ces_sql_try_destination);
PG_FUNCTION_INFO_V1(ces_sql_compacted_topics);

static List *
list_of_texts(ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	List *texts = NIL;
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
		texts = lappend(texts, TextDatumGetCString(element));
	return texts;
}

/* The text may be a broker's, so it is cut to what is valid in the database's encoding. */
static Datum
valid_text(const char *text)
{
	if (text == NULL)
		return (Datum) 0;
	return PointerGetDatum(
		cstring_to_text_with_len(text, pg_encoding_verifymbstr(GetDatabaseEncoding(), text,
															   strlen(text))));
}

/* Arguments: the group's id, its topics, and the deadline. */
Datum
ces_sql_try_destination(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	CesGroupConfig *group = ces_group_load(PG_GETARG_UUID_P(0));
	TimestampTz deadline = PG_GETARG_TIMESTAMPTZ(2);
	const CesConnection *connection;
	List *steps;
	ListCell *cell;

	ces_require_preload();
	if (group == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("the stream group has been dropped")));

	connection = ces_connection_resolve(group);
	InitMaterializedSRF(fcinfo, 0);
	steps = connection->driver->check(group, connection, list_of_texts(PG_GETARG_ARRAYTYPE_P(1)),
									  deadline);

	/* A broker that is silent uses up the time, which must not be blamed on the registry. */
	if (group->schema_registry != NULL)
		steps =
			lappend(steps,
					ces_registry_check(group, Max(deadline,
												  TimestampTzPlusMilliseconds(GetCurrentTimestamp(),
																			  MIN_REGISTRY_MS))));
	foreach(cell, steps)
	{
		const CesCheckStep *step = lfirst(cell);
		Datum values[] = {valid_text(step->name), valid_text(step->result),
						  valid_text(step->detail), Int32GetDatum(step->error_number),
						  valid_text(step->advice)};
		bool nulls[] = {false, false, !step->detail, !step->error_number, !step->advice};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* For each group in which the worker has found a compacted topic, one such topic. */
Datum
ces_sql_compacted_topics(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (ces_shared == NULL)
		return (Datum) 0;

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	foreach(cell, ces_group_status_list(MyDatabaseId))
	{
		CesGroupStatus *group = lfirst(cell);
		Datum values[] = {PointerGetDatum(&group->key.group_id),
						  CStringGetTextDatum(group->compacted_topic)};
		bool nulls[lengthof(values)] = {0};

		if (group->compacted_topic[0] != '\0')
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	LWLockRelease(ces_shared->lock);
	return (Datum) 0;
}
