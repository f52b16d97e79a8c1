/*
 * admin.c
 *		Creates a probe's missing topics, and reads the settings of those that exist.
 *
 * All of this runs on the probe's thread, so it must not call PostgreSQL.
 */
#include "postgres.h"

#include "dest/kafka/admin.h"

#define CREATION_TIMEOUT_MS 30000
#define SETTINGS_TIMEOUT_MS 3000
#define POLL_INTERVAL_MS 50

#define MAX_BATCH_TOPICS 500

/* A controller refuses a request that takes it 10,000 records: one for each partition or setting.
 */
#define MAX_BATCH_RECORDS 8000
#define ASSUMED_DEFAULT_PARTITIONS 100

#define BROKER_DEFAULT (-1)
#define PARTITIONS "partitions"
#define REPLICATION_FACTOR "replication.factor"
#define CLEANUP_POLICY "cleanup.policy"
#define MAX_MESSAGE_BYTES "max.message.bytes"

typedef struct Request
{
	rd_kafka_AdminOptions_t *options;
	rd_kafka_queue_t *queue;
} Request;

static Request
begin_request(CesProbe *probe, rd_kafka_admin_op_t operation, int timeout_ms)
{
	Request request = {rd_kafka_AdminOptions_new(probe->handle, operation),
					   rd_kafka_queue_new(probe->handle)};

	rd_kafka_AdminOptions_set_request_timeout(request.options, timeout_ms, NULL, 0);
	return request;
}

/* Returns the answer, which may be a timeout; or NULL if nobody waits for the probe any more. */
static rd_kafka_event_t *
finish_request(CesProbe *probe, Request request)
{
	rd_kafka_event_t *answer = NULL;

	while (answer == NULL && !ces_thread_is_abandoned(&probe->thread))
		answer = rd_kafka_queue_poll(request.queue, POLL_INTERVAL_MS);
	rd_kafka_AdminOptions_destroy(request.options);
	rd_kafka_queue_destroy(request.queue);
	return answer;
}

static inline const char *
next_string(const char *string)
{
	return string + strlen(string) + 1;
}

static const char *
find_option(const CesProbe *probe, const char *wanted, const char *otherwise)
{
	for (const char *name = probe->topic_options; *name; name = next_string(next_string(name)))
		if (strcmp(name, wanted) == 0)
			return next_string(name);
	return otherwise;
}

static int
number_option(const CesProbe *probe, const char *name)
{
	const char *value = find_option(probe, name, NULL);

	return value ? (int) strtol(value, NULL, 10) : BROKER_DEFAULT;
}

static bool
is_compacting(const char *cleanup_policy)
{
	return strstr(cleanup_policy, "compact") != NULL;
}

static void
refuse(CesProbedTopic *topic, rd_kafka_resp_err_t code, const char *text)
{
	topic->result = code;
	strlcpy(topic->refusal, text && *text ? text : rd_kafka_err2str(code), sizeof(topic->refusal));
}

/* Returns NULL if librdkafka refuses the options. */
static rd_kafka_NewTopic_t *
plan_topic(const CesProbe *probe, CesProbedTopic *topic)
{
	char reason[CES_REFUSAL_SIZE];
	rd_kafka_NewTopic_t *plan =
		rd_kafka_NewTopic_new(topic->name, number_option(probe, PARTITIONS),
							  number_option(probe, REPLICATION_FACTOR), reason, sizeof(reason));

	if (plan == NULL)
	{
		refuse(topic, RD_KAFKA_RESP_ERR__INVALID_ARG, reason);
		return NULL;
	}
	for (const char *name = probe->topic_options; *name; name = next_string(next_string(name)))
	{
		if (topic->must_keep_all && strcmp(name, CLEANUP_POLICY) == 0)
			rd_kafka_NewTopic_set_config(plan, name, "delete");
		else if (strcmp(name, PARTITIONS) != 0 && strcmp(name, REPLICATION_FACTOR) != 0)
			rd_kafka_NewTopic_set_config(plan, name, next_string(name));
	}
	return plan;
}

static int
topics_per_batch(const CesProbe *probe)
{
	int partitions = number_option(probe, PARTITIONS);
	int records = 1 + (partitions > 0 ? partitions : ASSUMED_DEFAULT_PARTITIONS);

	for (const char *name = probe->topic_options; *name; name = next_string(next_string(name)))
		records++;
	return Max(Min(MAX_BATCH_RECORDS / records, MAX_BATCH_TOPICS), 1);
}

/* A topic that has been created stays unknown until the probe finds it. */
static void
take_creation(CesProbe *probe, const rd_kafka_topic_result_t *result)
{
	CesProbedTopic *topic = ces_probed_topic(probe, rd_kafka_topic_result_name(result));
	rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);

	if (topic == NULL)
		return;
	if (code != RD_KAFKA_RESP_ERR_NO_ERROR && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS)
		refuse(topic, code, rd_kafka_topic_result_error_string(result));
	else if (code == RD_KAFKA_RESP_ERR_NO_ERROR && probe->only_validates)
	{
		topic->result = RD_KAFKA_RESP_ERR_NO_ERROR;
		topic->can_be_created = true;
		topic->settings.is_compacted = is_compacting(find_option(probe, CLEANUP_POLICY, ""));
	}
}

static void
create_batch(CesProbe *probe, CesProbedTopic **topics, rd_kafka_NewTopic_t **plans, int count)
{
	Request request = begin_request(probe, RD_KAFKA_ADMIN_OP_CREATETOPICS, CREATION_TIMEOUT_MS);
	rd_kafka_event_t *answer;

	rd_kafka_AdminOptions_set_operation_timeout(request.options, CREATION_TIMEOUT_MS, NULL, 0);
	rd_kafka_AdminOptions_set_validate_only(request.options, probe->only_validates, NULL, 0);
	rd_kafka_CreateTopics(probe->handle, plans, count, request.options, request.queue);
	rd_kafka_NewTopic_destroy_array(plans, count);
	if ((answer = finish_request(probe, request)) == NULL)
		return;

	if (rd_kafka_event_error(answer) != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		for (int i = 0; i < count; i++)
			refuse(topics[i], rd_kafka_event_error(answer), rd_kafka_event_error_string(answer));
	}
	else
	{
		size_t result_count;
		const rd_kafka_topic_result_t **results =
			rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer),
												&result_count);

		for (size_t i = 0; i < result_count; i++)
			take_creation(probe, results[i]);
	}
	rd_kafka_event_destroy(answer);
}

/* A login with no right to a topic is not told whether it exists. */
static bool
may_be_missing(const CesProbedTopic *topic)
{
	return topic->result == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ||
		   topic->result == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
}

void
ces_admin_create_topics(CesProbe *probe)
{
	int limit = topics_per_batch(probe);

	for (int next = 0; next < probe->topic_count && !ces_thread_is_abandoned(&probe->thread);)
	{
		CesProbedTopic *topics[MAX_BATCH_TOPICS];
		rd_kafka_NewTopic_t *plans[MAX_BATCH_TOPICS];
		int count = 0;

		while (next < probe->topic_count && count < limit)
		{
			CesProbedTopic *topic = &probe->topics[next++];

			if (may_be_missing(topic) && (plans[count] = plan_topic(probe, topic)) != NULL)
				topics[count++] = topic;
		}
		if (count > 0)
			create_batch(probe, topics, plans, count);
	}
}

static void
take_setting(CesTopicSettings *settings, const rd_kafka_ConfigEntry_t *entry)
{
	const char *name = rd_kafka_ConfigEntry_name(entry);
	const char *value = rd_kafka_ConfigEntry_value(entry);

	if (value == NULL)
		return;
	if (strcmp(name, CLEANUP_POLICY) == 0)
		settings->is_compacted = is_compacting(value);
	else if (strcmp(name, MAX_MESSAGE_BYTES) == 0)
	{
		settings->max_message_bytes = (int) strtol(value, NULL, 10);
		settings->has_own_limit =
			rd_kafka_ConfigEntry_source(entry) == RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG;
	}
}

static void
take_settings(CesProbe *probe, const rd_kafka_ConfigResource_t *resource)
{
	CesProbedTopic *topic = ces_probed_topic(probe, rd_kafka_ConfigResource_name(resource));
	size_t count;
	const rd_kafka_ConfigEntry_t **entries = rd_kafka_ConfigResource_configs(resource, &count);

	if (topic == NULL)
		return;
	topic->settings_are_denied =
		rd_kafka_ConfigResource_error(resource) == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
	for (size_t i = 0; i < count; i++)
		take_setting(&topic->settings, entries[i]);
}

/* Returns false if there is no answer.  We ask a broker that we have to connect to anyway. */
static bool
read_batch(CesProbe *probe, rd_kafka_ConfigResource_t **resources, int count)
{
	Request request = begin_request(probe, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS, SETTINGS_TIMEOUT_MS);
	rd_kafka_event_t *answer;
	bool is_answered;

	rd_kafka_AdminOptions_set_broker(request.options, probe->leader, NULL, 0);
	rd_kafka_DescribeConfigs(probe->handle, resources, count, request.options, request.queue);
	rd_kafka_ConfigResource_destroy_array(resources, count);
	if ((answer = finish_request(probe, request)) == NULL)
		return false;

	is_answered = rd_kafka_event_error(answer) == RD_KAFKA_RESP_ERR_NO_ERROR;
	if (is_answered)
	{
		size_t result_count;
		const rd_kafka_ConfigResource_t **results =
			rd_kafka_DescribeConfigs_result_resources(rd_kafka_event_DescribeConfigs_result(answer),
													  &result_count);

		for (size_t i = 0; i < result_count; i++)
			take_settings(probe, results[i]);
	}
	rd_kafka_event_destroy(answer);
	return is_answered;
}

/* Naming the settings keeps the broker from sending all of them; the values are ignored. */
static rd_kafka_ConfigResource_t *
plan_question(const CesProbedTopic *topic)
{
	rd_kafka_ConfigResource_t *resource =
		rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic->name);

	rd_kafka_ConfigResource_set_config(resource, CLEANUP_POLICY, "");
	rd_kafka_ConfigResource_set_config(resource, MAX_MESSAGE_BYTES, "");
	return resource;
}

/* Settings only make for better advice, so we do without those that we cannot get. */
void
ces_admin_read_settings(CesProbe *probe)
{
	for (int next = 0; next < probe->topic_count && probe->leader >= 0;)
	{
		rd_kafka_ConfigResource_t *resources[MAX_BATCH_TOPICS];
		int count = 0;

		for (; next < probe->topic_count && count < MAX_BATCH_TOPICS; next++)
			if (probe->topics[next].partition_count > 0)
				resources[count++] = plan_question(&probe->topics[next]);
		if (count > 0 && !read_batch(probe, resources, count))
			return;
	}
}
