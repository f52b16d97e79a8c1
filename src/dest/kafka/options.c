/*
 * options.c
 *		The librdkafka properties that a stream group may tune.
 *
 * Others load libraries, read files, redirect a login or break delivery, and releases keep adding
 * more.  So this is a list of what is allowed, for superusers too.
 */
#include "postgres.h"

#include "dest/kafka/options.h"
#include "dest/options.h"

static const CesClientOption options[] = {
	{"batch.num.messages", CES_CLIENT_NUMBER, .lowest = 1, .highest = 1000000},
	{"batch.size", CES_CLIENT_NUMBER, .lowest = 1, .highest = 1048576},
	{"broker.address.family", CES_CLIENT_WORD, .words = "any, v4, v6"},
	{"client.id", .type = CES_CLIENT_LABEL},
	{"compression.level", CES_CLIENT_NUMBER, .lowest = 0, .highest = 12},
	{"compression.type", CES_CLIENT_WORD, .words = "none, gzip, snappy, lz4, zstd",
	 .alias = "compression.codec"},
	{"connections.max.idle.ms", CES_CLIENT_NUMBER, .lowest = 0, .highest = 86400000},
	{"linger.ms", CES_CLIENT_NUMBER, .lowest = 0, .highest = 2000,
	 .alias = "queue.buffering.max.ms"},
	{"reconnect.backoff.max.ms", CES_CLIENT_NUMBER, .lowest = 100, .highest = 60000},
	{"request.timeout.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 300000},
	{"retry.backoff.ms", CES_CLIENT_NUMBER, .lowest = 1, .highest = 1000},
	{"socket.connection.setup.timeout.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 300000},
	{"socket.send.buffer.bytes", CES_CLIENT_NUMBER, .lowest = 0, .highest = 100000000},
	{"socket.timeout.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 300000},
	{"topic.metadata.refresh.interval.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 3600000},
	{"transaction.timeout.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 86400000},
	{NULL},
};

/* Where Event Hubs takes less.  Azure drops a connection after 240 seconds of silence. */
static const CesClientOption event_hubs_options[] = {
	{"batch.num.messages", CES_CLIENT_NUMBER, .lowest = 1, .highest = 4000},
	{"batch.size", CES_CLIENT_NUMBER, .lowest = 1, .highest = 1000000},
	{"compression.type", CES_CLIENT_WORD, .words = "none, gzip", .alias = "compression.codec"},
	{"connections.max.idle.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 239000},
	{"request.timeout.ms", CES_CLIENT_NUMBER, .lowest = 20001, .highest = 300000},
	{NULL},
};

bool
ces_option_is_allowed(const char *name)
{
	return ces_option_find(options, name) != NULL;
}

List *
ces_options_parse(const char *input, CesService service)
{
	return ces_options_read(input, options,
							service == CES_SERVICE_EVENT_HUBS ? event_hubs_options : NULL);
}
