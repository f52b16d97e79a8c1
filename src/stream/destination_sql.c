/*
 * destination_sql.c
 *		What the routines for destinations need from C.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/tuplestore.h"

#include "catalog/arguments.h"
#include "dest/destination.h"

PG_FUNCTION_INFO_V1(ces_sql_parse_client_options);
PG_FUNCTION_INFO_V1(ces_sql_destination_types);
PG_FUNCTION_INFO_V1(ces_sql_topic_name);

/* Arguments: the options as typed, and the destination type. */
Datum
ces_sql_parse_client_options(PG_FUNCTION_ARGS)
{
	const CesDestinationType *type = ces_destination_type(CES_GETARG_STRING(1));
	List *options = type->driver->parse_options(CES_GETARG_STRING(0), type->service);

	if (options == NIL)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(strlist_to_textarray(options));
}

Datum
ces_sql_destination_types(PG_FUNCTION_ARGS)
{
	static const char *const services[] = {[CES_SERVICE_KAFKA] = "Kafka",
										   [CES_SERVICE_EVENT_HUBS] = "Event Hubs",
										   [CES_SERVICE_WEBHOOK] = "Webhook"};
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (const CesDestinationType *type = ces_destination_types; type->name; type++)
	{
		Datum values[] = {CStringGetTextDatum(type->name),
						  CStringGetTextDatum(services[type->service])};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* Arguments: the group's pattern, and a table's schema and name. */
Datum
ces_sql_topic_name(PG_FUNCTION_ARGS)
{
	char topic[CES_TOPIC_NAME_SIZE];

	ces_topic_name(topic, CES_GETARG_STRING(0), CES_GETARG_STRING(1), CES_GETARG_STRING(2));
	PG_RETURN_TEXT_P(cstring_to_text(topic));
}
