/*
 * probe.c
 *		Asks a destination, in the background, whether it has some topics.
 *
 * Records never time out, so a producer alone would not tell us soon that a broker is down or a
 * topic missing, and would not tell us at all while there is nothing to send.
 */
#include "postgres.h"

#include "lib/qunique.h"

#include "dest/kafka/admin.h"
#include "dest/kafka/probe.h"

#define REQUEST_TIMEOUT_MS 3000

/* librdkafka sends a request of its own for each new handle, and ours waits behind them. */
#define TIMEOUT_PER_HANDLE_MS 200

/* A topic that is being created is unknown for a moment. */
#define MAX_ROUNDS 4
#define PAUSE_BETWEEN_ROUNDS_US 400000

/* One that we have created takes as long as the broker needs for all those before it. */
#define MAX_ROUNDS_AFTER_CREATION 35
#define FIRST_PAUSE_AFTER_CREATION_US 20000
#define MAX_PAUSE_AFTER_CREATION_US 1000000

static void
take_answer(CesProbe *probe, const rd_kafka_metadata_topic_t *answer)
{
	CesProbedTopic *topic = ces_probed_topic(probe, answer->topic);

	if (topic == NULL || topic->refusal[0] != '\0' || topic->can_be_created ||
		(answer->err == RD_KAFKA_RESP_ERR_NO_ERROR && answer->partition_cnt == 0))
		return;

	topic->result = answer->err;
	topic->partition_count = answer->partition_cnt;
	if (probe->leader < 0 && answer->partition_cnt > 0)
		probe->leader = answer->partitions[0].leader;
}

/* NULL asks for every topic that has a handle.  Returns false if the probe should end. */
static bool
ask(CesProbe *probe, rd_kafka_topic_t *only_topic, int timeout_ms)
{
	const struct rd_kafka_metadata *metadata;

	probe->result = rd_kafka_metadata(probe->handle, 0, only_topic, &metadata, timeout_ms);
	if (probe->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		return false;

	for (int i = 0; i < metadata->topic_cnt; i++)
		take_answer(probe, &metadata->topics[i]);
	rd_kafka_metadata_destroy(metadata);
	return !ces_thread_is_abandoned(&probe->thread);
}

static bool
open_handle(CesProbe *probe, CesProbedTopic *topic)
{
	if (topic->handle == NULL)
		topic->handle = rd_kafka_topic_new(probe->handle, topic->name, NULL);
	if (topic->handle == NULL)
		probe->result = rd_kafka_last_error();
	return topic->handle != NULL;
}

/* Only a request that names its topic is sure to let the broker create it. */
static bool
ask_by_name(CesProbe *probe, CesProbedTopic *topic)
{
	return open_handle(probe, topic) && ask(probe, topic->handle, REQUEST_TIMEOUT_MS);
}

static bool
ask_for_all(CesProbe *probe)
{
	for (int i = 0; i < probe->topic_count; i++)
		if (!open_handle(probe, &probe->topics[i]))
			return false;
	return ask(probe, NULL, REQUEST_TIMEOUT_MS + TIMEOUT_PER_HANDLE_MS * probe->topic_count);
}

static bool
may_appear(const CesProbedTopic *topic)
{
	return topic->refusal[0] == '\0' && (topic->result == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
										 topic->result == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE);
}

/* Returns whether another round could give a different answer. */
static bool
ask_round(CesProbe *probe)
{
	bool any_may_appear = false;

	for (int i = 0; i < probe->topic_count; i++)
	{
		if (!may_appear(&probe->topics[i]))
			continue;
		if (!ask_by_name(probe, &probe->topics[i]))
			return false;
		any_may_appear |= may_appear(&probe->topics[i]);
	}
	return any_may_appear;
}

static bool
awaits_topics(const CesProbe *probe)
{
	for (int i = 0; i < probe->topic_count; i++)
		if (may_appear(&probe->topics[i]))
			return true;
	return false;
}

static void
create_missing_topics(CesProbe *probe)
{
	long pause_us = FIRST_PAUSE_AFTER_CREATION_US;

	ces_admin_create_topics(probe);
	for (int round = 0; round < MAX_ROUNDS_AFTER_CREATION && awaits_topics(probe); round++)
	{
		pg_usleep(pause_us);
		pause_us = Min(2 * pause_us, MAX_PAUSE_AFTER_CREATION_US);
		if (ces_thread_is_abandoned(&probe->thread) || !ask_for_all(probe))
			return;
	}
}

/* The first question soon tells whether a broker is up; the second settles all that exist. */
static bool
find_existing_topics(CesProbe *probe)
{
	return ask_by_name(probe, &probe->topics[0]) && (probe->topic_count == 1 || ask_for_all(probe));
}

static void
run_probe(CesThread *thread)
{
	CesProbe *probe = (CesProbe *) thread;

	if (probe->topic_options != NULL)
	{
		if (find_existing_topics(probe))
			create_missing_topics(probe);
	}
	else if (probe->topic_count == 1 || find_existing_topics(probe))
		for (int round = 1; ask_round(probe) && round < MAX_ROUNDS; round++)
			pg_usleep(PAUSE_BETWEEN_ROUNDS_US);

	if (probe->reads_settings && probe->result == RD_KAFKA_RESP_ERR_NO_ERROR &&
		!ces_thread_is_abandoned(thread))
		ces_admin_read_settings(probe);

	for (int i = 0; i < probe->topic_count; i++)
		if (probe->topics[i].handle)
			rd_kafka_topic_destroy(probe->topics[i].handle);
}

static void
free_probe(CesThread *thread)
{
	ces_client_unshare(((CesProbe *) thread)->share);
	free(thread);
}

static Size
packed_size(const List *texts)
{
	Size size = 1;
	ListCell *cell;

	foreach(cell, texts)
		size += strlen(lfirst(cell)) + 1;
	return size;
}

/* The thread may outlast the connection, so it gets a copy.  "space" is zeroed. */
static const char *
pack(char *space, const List *texts)
{
	char *out = space;
	ListCell *cell;

	foreach(cell, texts)
		out = stpcpy(out, lfirst(cell)) + 1;
	return space;
}

/* Like ces_probe_start(), but creates missing topics with other options than the group's. */
CesProbe *
ces_probe_start_with(CesClient *client, const List *requests, CesProbePurpose purpose,
					 const List *topic_options)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) client->sender.connection;
	int count = list_length(requests);
	CesProbe *probe = ces_thread_alloc(offsetof(CesProbe, topics) + count * sizeof(CesProbedTopic) +
									   packed_size(topic_options));

	Assert(count > 0);
	probe->handle = client->handle;
	probe->share = ces_client_share(client);
	probe->only_validates = purpose == CES_PROBE_TO_CHECK;
	probe->reads_settings = purpose == CES_PROBE_TO_CHECK ||
							(purpose == CES_PROBE_TO_SEND && connection->reads_settings);
	probe->leader = -1;
	if (topic_options != NIL)
		probe->topic_options = pack((char *) &probe->topics[count], topic_options);

	for (int i = 0; i < count; i++)
	{
		const CesTopicRequest *request = list_nth(requests, i);

		strlcpy(probe->topics[i].name, request->name, CES_TOPIC_NAME_SIZE);
		probe->topics[i].must_keep_all = request->must_keep_all;
		probe->topics[i].result = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
	}

	/* A broker refuses to create a topic that one request names twice. */
	qsort(probe->topics, count, sizeof(CesProbedTopic), ces_compare_topic_names);
	probe->topic_count =
		qunique(probe->topics, count, sizeof(CesProbedTopic), ces_compare_topic_names);
	ces_thread_start(&probe->thread, run_probe, free_probe);
	return probe;
}

/* "requests" is a list of CesTopicRequest. */
CesProbe *
ces_probe_start(CesClient *client, const List *requests, CesProbePurpose purpose)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) client->sender.connection;

	return ces_probe_start_with(client, requests, purpose, connection->topic_options);
}
