/*
 * destination.c
 *		The destination types, and the driver behind each.
 */
#include "postgres.h"

#include "dest/destination.h"
#include "dest/http/driver.h"
#include "dest/kafka/driver.h"
#include "dest/kafka/transactor.h"

const CesDestinationType ces_destination_types[] = {
	{"AzureEventHubs", CES_SERVICE_EVENT_HUBS, &ces_kafka_driver},
	{"AzureEventHubsApacheKafka", CES_SERVICE_EVENT_HUBS, &ces_kafka_driver},
	{"Kafka", CES_SERVICE_KAFKA, &ces_kafka_driver},
	{"Webhook", CES_SERVICE_WEBHOOK, &ces_webhook_driver},
	{NULL},
};

/* "name" is spelled as the configuration tables hold it. */
const CesDestinationType *
ces_destination_type(const char *name)
{
	for (const CesDestinationType *type = ces_destination_types; type->name; type++)
		if (strcmp(type->name, name) == 0)
			return type;
	elog(ERROR, "unknown destination type \"%s\"", name);
}

/* The caller is in a transaction; see CesDriver.resolve. */
CesConnection *
ces_connection_resolve(const CesGroupConfig *group)
{
	const CesDestinationType *type = ces_destination_type(group->destination_type);
	CesConnection *connection = type->driver->resolve(group, type->service);

	connection->driver = group->transactional_id != NULL && type->service == CES_SERVICE_KAFKA
							 ? ces_kafka_transactional_driver()
							 : type->driver;
	return connection;
}

/* Groups with equal connections share a sender. */
bool
ces_connection_equal(const CesConnection *a, const CesConnection *b)
{
	return a->driver == b->driver && a->driver->is_same(a, b);
}

/* A driver that serves several types is called for each, which does no harm. */
void
ces_destinations_clean_up(void)
{
	for (const CesDestinationType *type = ces_destination_types; type->name; type++)
		type->driver->clean_up();
}
