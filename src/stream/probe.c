/*
 * probe.c
 *		Asks a destination, in the background, whether it has some topics.
 *
 * Records never time out, so a producer alone would not tell us soon that a broker is down or a
 * topic missing, and would not tell us at all while there is nothing to send.
 */
#include "postgres.h"

#include "stream/probe.h"

#define REQUEST_TIMEOUT_MS 3000

/* A topic that is being created is unknown for a moment. */
#define MAX_ROUNDS 4
#define PAUSE_BETWEEN_ROUNDS_US 400000

/* A request that names no topic may be refused, or may create topics, so each names one. */
static rd_kafka_resp_err_t
ask_for_topic(rd_kafka_t *handle, CesProbedTopic *topic)
{
	rd_kafka_topic_t *topic_handle = rd_kafka_topic_new(handle, topic->name, NULL);
	const struct rd_kafka_metadata *metadata;
	rd_kafka_resp_err_t result;

	if (topic_handle == NULL)
		return rd_kafka_last_error();

	result = rd_kafka_metadata(handle, 0, topic_handle, &metadata, REQUEST_TIMEOUT_MS);
	if (result == RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		if (metadata->topic_cnt > 0 &&
			(metadata->topics[0].err || metadata->topics[0].partition_cnt > 0))
		{
			topic->result = metadata->topics[0].err;
			topic->partition_count = metadata->topics[0].partition_cnt;
		}
		rd_kafka_metadata_destroy(metadata);
	}
	rd_kafka_topic_destroy(topic_handle);
	return result;
}

static bool
may_appear(const CesProbedTopic *topic)
{
	return topic->result == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
		   topic->result == RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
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
		probe->result = ask_for_topic(probe->handle, &probe->topics[i]);
		if (probe->result != RD_KAFKA_RESP_ERR_NO_ERROR || ces_task_is_abandoned(&probe->task))
			return false;
		any_may_appear |= may_appear(&probe->topics[i]);
	}
	return any_may_appear;
}

static void
run_probe(CesTask *task)
{
	CesProbe *probe = (CesProbe *) task;

	for (int round = 1; ask_round(probe) && round < MAX_ROUNDS; round++)
		pg_usleep(PAUSE_BETWEEN_ROUNDS_US);
}

static void
free_probe(CesTask *task)
{
	ces_client_unshare(((CesProbe *) task)->share);
	free(task);
}

CesProbe *
ces_probe_start(CesClient *client, const List *topic_names)
{
	int count = list_length(topic_names);
	CesProbe *probe = ces_task_alloc(offsetof(CesProbe, topics) + count * sizeof(CesProbedTopic));

	probe->handle = client->handle;
	probe->share = ces_client_share(client);
	probe->topic_count = count;
	for (int i = 0; i < count; i++)
	{
		strlcpy(probe->topics[i].name, list_nth(topic_names, i), CES_TOPIC_NAME_SIZE);
		probe->topics[i].result = RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART;
	}
	ces_task_start(&probe->task, run_probe, free_probe);
	return probe;
}
