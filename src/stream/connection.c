/*
 * connection.c
 *		How to reach a group's destination, as librdkafka properties.
 */
#include "postgres.h"

#include "stream/connection.h"

/* Just under what an Apache Kafka broker takes by default. */
#define KAFKA_MAX_MESSAGE_BYTES (1024 * 1024)

static const char *const common_properties[][2] = {
	{"client.id", "ces"},

	/* Retries keep their order, and a refused batch stops all that come after it. */
	{"enable.idempotence", "true"},
	{"enable.gapless.guarantee", "true"},
	{"message.timeout.ms", "0"},

	/* The Java client's hash, so that a key keeps its partition when ces takes over a topic. */
	{"partitioner", "murmur2_random"},

	/* Our own budget bounds the queue. */
	{"queue.buffering.max.messages", "10000000"},
	{"queue.buffering.max.kbytes", "2097151"},

	{"linger.ms", "1"},
	{"batch.size", "786432"},
	{"socket.nagle.disable", "true"},
	{"socket.keepalive.enable", "true"},
	{"reconnect.backoff.max.ms", "2000"},
};

void
ces_connection_init(void)
{
}

static void
set_property(CesConnection *connection, const char *name, const char *value)
{
	connection->properties =
		lappend(lappend(connection->properties, pstrdup(name)), pstrdup(value));
}

/* The caller is in a transaction; the result is in its memory context. */
CesConnection *
ces_connection_resolve(const CesGroupConfig *group)
{
	CesConnection *connection = palloc0(sizeof(CesConnection));

	connection->max_message_bytes = KAFKA_MAX_MESSAGE_BYTES;
	for (Size i = 0; i < lengthof(common_properties); i++)
		set_property(connection, common_properties[i][0], common_properties[i][1]);
	set_property(connection, "message.max.bytes", psprintf("%d", connection->max_message_bytes));
	set_property(connection, "bootstrap.servers", group->brokers);
	return connection;
}

CesConnection *
ces_connection_copy(const CesConnection *connection)
{
	CesConnection *copy = palloc(sizeof(CesConnection));
	ListCell *cell;

	*copy = *connection;
	copy->properties = NIL;
	foreach(cell, connection->properties)
		copy->properties = lappend(copy->properties, pstrdup(lfirst(cell)));
	return copy;
}

/* Groups with equal connections share a producer. */
bool
ces_connection_equal(const CesConnection *a, const CesConnection *b)
{
	if (list_length(a->properties) != list_length(b->properties))
		return false;
	for (int i = list_length(a->properties) - 1; i >= 0; i--)
		if (strcmp(list_nth(a->properties, i), list_nth(b->properties, i)) != 0)
			return false;
	return true;
}
