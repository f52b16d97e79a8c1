/*
 * check.c
 *		Tries a destination from a user's session, and reports each step.
 *
 * We connect exactly as a worker would, and tell from librdkafka's complaint how far it got.  All
 * that can block runs on threads, which a cancelled check abandons.
 */
#include "postgres.h"

#include <netdb.h>

#include "compat.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "common/error_numbers.h"
#include "dest/kafka/check.h"
#include "dest/kafka/diagnosis.h"
#include "dest/kafka/transaction_call.h"

#define BROKERS_SIZE 2048

/* What comes before the topics, in order. */
typedef enum Stage
{
	STAGE_CREDENTIAL,
	STAGE_TOKEN,
	STAGE_LOOKUP,
	STAGE_CONNECTION,
	STAGE_TLS,
	STAGE_LOGIN,
	STAGE_COUNT
} Stage;

static const char *const stage_names[] = {"credential", "token", "name lookup",
										  "connection", "TLS",	 "login"};

typedef struct Lookup
{
	CesThread thread;
	char brokers[BROKERS_SIZE];
	char answers[CES_FAULT_TEXT_SIZE];
	bool has_address;
} Lookup;

typedef struct Check
{
	const CesKafkaConnection *connection;
	TimestampTz deadline;
	CesClient client;
	Lookup *lookup;
	CesProbe *probe;
	CesProbe *positions_probe; /* these two are for exactly-once delivery */
	CesCall *rehearsal;

	const char *details[STAGE_COUNT]; /* NULL for a stage that does not apply */
	Stage failed_stage;				  /* STAGE_COUNT if none */
	CesFault fault;
} Check;

/* On the lookup's thread.  "broker" is host:port. */
static void
look_up_broker(Lookup *lookup, char *broker)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	struct addrinfo *found;
	char *host = broker + (broker[0] == '[');
	char address[NI_MAXHOST] = "";
	Size used = strlen(lookup->answers);
	int failure;

	host[strcspn(host, host == broker ? ":" : "]")] = '\0';
	failure = getaddrinfo(host, NULL, &hints, &found);
	if (failure == 0)
	{
		getnameinfo(found->ai_addr, found->ai_addrlen, address, sizeof(address), NULL, 0,
					NI_NUMERICHOST);
		freeaddrinfo(found);
		lookup->has_address = true;
	}
	snprintf(lookup->answers + used, sizeof(lookup->answers) - used, "%s%s: %s", used ? "; " : "",
			 host, failure == 0 ? address : gai_strerror(failure));
}

static void
run_lookup(CesThread *thread)
{
	Lookup *lookup = (Lookup *) thread;
	char *rest;

	for (char *broker = strtok_r(lookup->brokers, ",", &rest);
		 broker != NULL && !ces_thread_is_abandoned(thread); broker = strtok_r(NULL, ",", &rest))
		look_up_broker(lookup, broker);
}

static void
free_lookup(CesThread *thread)
{
	free(thread);
}

/* Sleeps until there may be news.  Returns false once the time is up. */
static bool
wait_for_news(Check *check)
{
	bool has_time = ces_threads_wait(check->deadline);

	/* Nothing was sent, so there is no report, but this serves everything else. */
	ces_client_next_report(&check->client);
	return has_time;
}

static bool
fail_with(Check *check, Stage stage, const CesFault *fault)
{
	check->failed_stage = stage;
	check->fault = *fault;
	return false;
}

static bool
fail(Check *check, Stage stage, rd_kafka_resp_err_t code, const char *text)
{
	CesFault fault;

	ces_kafka_fault(&fault, CES_FAULT_UNREACHABLE, code, text);
	return fail_with(check, stage, &fault);
}

static bool
open_client(Check *check)
{
	return ces_client_open(&check->client, check->connection, (CesTuning){0}) ||
		   fail_with(check, STAGE_CREDENTIAL, &check->client.fatal_fault);
}

static bool
get_token(Check *check)
{
	CesClient *client = &check->client;

	while (ces_renewal_lacks_token(&client->renewal))
		if (client->renewal.keeper.failures > 0 || !wait_for_news(check))
			return fail_with(check, STAGE_TOKEN, &client->sender.connection_fault);
	return true;
}

static bool
look_up_names(Check *check)
{
	Lookup *lookup = ces_thread_alloc(sizeof(Lookup));

	strlcpy(lookup->brokers, check->details[STAGE_CONNECTION], sizeof(lookup->brokers));
	ces_thread_start(&lookup->thread, run_lookup, free_lookup);
	check->lookup = lookup;

	while (!ces_thread_is_done(&lookup->thread))
		if (!wait_for_news(check))
			return fail(check, STAGE_LOOKUP, RD_KAFKA_RESP_ERR__RESOLVE, "no answer in time");
	check->details[STAGE_LOOKUP] = pstrdup(lookup->answers);
	return lookup->has_address ||
		   fail(check, STAGE_LOOKUP, RD_KAFKA_RESP_ERR__RESOLVE, lookup->answers);
}

static bool
fail_to_connect(Check *check)
{
	const CesFault *fault = &check->client.sender.connection_fault;

	if (!ces_fault_is_set(fault))
		return fail(check, STAGE_CONNECTION, RD_KAFKA_RESP_ERR__TIMED_OUT, "no answer in time");
	return fail_with(check,
					 fault->number == CES_ERROR_TLS		? STAGE_TLS
					 : fault->number == CES_ERROR_LOGIN ? STAGE_LOGIN
														: STAGE_CONNECTION,
					 fault);
}

/*
 * Not being reached is no refusal: another address or another broker may yet answer.  Nor is a
 * failed login, while another password may yet work.
 */
static bool
is_refused(const Check *check, const CesFault *fault)
{
	return ces_fault_is_set(fault) && fault->number != CES_ERROR_UNREACHABLE &&
		   (fault->number != CES_ERROR_LOGIN || check->connection->second_password == NULL);
}

static List *
requests_for(const List *topics)
{
	List *requests = NIL;
	ListCell *cell;

	foreach(cell, topics)
	{
		CesTopicRequest *request = palloc0(sizeof(CesTopicRequest));

		strlcpy(request->name, lfirst(cell), sizeof(request->name));
		requests = lappend(requests, request);
	}
	return requests;
}

static bool
ask_for_topics(Check *check, const List *topics)
{
	const CesFault *fault = &check->client.sender.connection_fault;

	for (;;)
	{
		check->probe = ces_probe_start(&check->client, requests_for(topics), CES_PROBE_TO_CHECK);
		while (!ces_thread_is_done(&check->probe->thread))
			if (!wait_for_news(check) || is_refused(check, fault))
				return fail_to_connect(check);

		if (check->probe->result == RD_KAFKA_RESP_ERR_NO_ERROR)
			return true;

		/* With no complaint, the broker may only be slower than a probe's patience. */
		if (!wait_for_news(check) || ces_fault_is_set(fault))
			return fail_to_connect(check);
		ces_thread_release(&check->probe->thread);
		check->probe = NULL;
	}
}

static List *
report_topics(List *steps, const Check *check)
{
	if (check->failed_stage != STAGE_COUNT)
		return ces_check_add_step(steps, "topic", "skipped", NULL);

	for (int i = 0; i < check->probe->topic_count; i++)
	{
		const CesProbedTopic *topic = &check->probe->topics[i];
		CesFault fault;

		if (topic->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		{
			ces_probed_topic_fault(topic, &fault);
			steps =
				ces_check_add_failure(steps, "topic", psprintf("\"%s\": ", topic->name), &fault);
		}
		else if (topic->can_be_created)
			steps = ces_check_add_step(steps, "topic", "ok",
									   psprintf("\"%s\" will be created", topic->name));
		else
			steps = ces_check_add_step(steps, "topic", "ok",
									   psprintf("\"%s\" has %d partition%s", topic->name,
												topic->partition_count,
												topic->partition_count == 1 ? "" : "s"));
	}
	return steps;
}

/* A warning's detail is only the topic's name; stream/compaction.sql judges what it would lose. */
static List *
report_compaction(List *steps, const Check *check)
{
	const char *unreadable = NULL;

	for (int i = 0; check->failed_stage == STAGE_COUNT && i < check->probe->topic_count; i++)
	{
		const CesProbedTopic *topic = &check->probe->topics[i];

		if (topic->settings.is_compacted)
			steps = ces_check_add_step(steps, "compaction", "warning", pstrdup(topic->name));
		else if (topic->settings_are_denied && unreadable == NULL)
			unreadable = topic->name;
	}
	if (unreadable != NULL)
		steps =
			ces_check_add_step(steps, "compaction", "skipped",
							   psprintf("the login lacks DescribeConfigs on \"%s\"", unreadable));
	return steps;
}

/* Returns false if the time is up first. */
static bool
await_thread(Check *check, CesThread *thread)
{
	while (!ces_thread_is_done(thread))
		if (!wait_for_news(check))
			return false;
	return true;
}

/* Returns false, with the reason, if the group could not commit a transaction. */
static bool
rehearse_transaction(Check *check, CesFault *fault)
{
	*fault = (CesFault){CES_FAULT_UNREACHABLE, CES_ERROR_TIMED_OUT,
						"no coordinator of transactions has answered", CES_NO_COORDINATOR_ADVICE,
						.text = "the time is up"};

	check->positions_probe = ces_positions_probe_start(&check->client, CES_PROBE_TO_CHECK);
	if (!await_thread(check, &check->positions_probe->thread) ||
		!ces_positions_probe_read(check->positions_probe, fault))
		return false;

	check->rehearsal =
		ces_call_start(&check->client, CES_CALL_REHEARSE,
					   check->positions_probe->topics[0].can_be_created ? "" : "check");
	if (!await_thread(check, &check->rehearsal->thread))
		return false;
	if (check->rehearsal->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_call_fault(check->rehearsal, fault);
	return check->rehearsal->result == RD_KAFKA_RESP_ERR_NO_ERROR;
}

static List *
report_transactions(List *steps, Check *check, const char *id)
{
	CesFault fault;

	if (check->failed_stage != STAGE_COUNT)
		return ces_check_add_step(steps, "transactions", "skipped", NULL);
	if (!rehearse_transaction(check, &fault))
		return ces_check_add_failure(steps, "transactions", "", &fault);
	return ces_check_add_step(steps, "transactions", "ok",
							  psprintf("the group's id is \"%s\"", id));
}

/* Under the group's own id, a check would fence the worker. */
static const CesKafkaConnection *
with_id_for_check(const CesKafkaConnection *original, const char *id)
{
	CesKafkaConnection *connection = ces_kafka_copy(original);

	ces_kafka_set_property(connection, "transactional.id", psprintf("%s-check", id));
	return connection;
}

static Check *
plan_check(const CesGroupConfig *group, const CesKafkaConnection *connection, TimestampTz deadline)
{
	Check *check = palloc0(sizeof(Check));

	check->connection = group->transactional_id
							? with_id_for_check(connection, group->transactional_id)
							: connection;
	check->deadline = deadline;
	check->failed_stage = STAGE_COUNT;
	check->details[STAGE_CREDENTIAL] = group->credential;
	check->details[STAGE_TOKEN] = connection->token_source.resource;
	check->details[STAGE_CONNECTION] = group->brokers;
	check->details[STAGE_LOGIN] = ces_kafka_property(connection, "sasl.mechanism");
	if (ces_kafka_property(connection, "ssl.certificate.pem"))
		check->details[STAGE_LOGIN] = "client certificate";
	if (ces_kafka_property(connection, "ssl.endpoint.identification.algorithm"))
		check->details[STAGE_TLS] = "certificate and host name verified";
	return check;
}

/* Returns a list of CesCheckStep.  "topics" is a list of C strings, and not empty. */
List *
ces_kafka_check(const CesGroupConfig *group, const CesConnection *connection, const List *topics,
				TimestampTz deadline)
{
	Check *check = plan_check(group, (const CesKafkaConnection *) connection, deadline);
	List *volatile steps = NIL;

	PG_TRY();
	{
		if (open_client(check) && get_token(check) && look_up_names(check))
			ask_for_topics(check, topics);
		steps = ces_check_stages(stage_names, check->details, STAGE_COUNT, check->failed_stage,
								 &check->fault);
		steps = report_compaction(report_topics(steps, check), check);
		if (group->transactional_id != NULL)
			steps = report_transactions(steps, check, group->transactional_id);
	}
	PG_FINALLY();
	{
		if (check->lookup)
			ces_thread_release(&check->lookup->thread);
		if (check->probe)
			ces_thread_release(&check->probe->thread);
		if (check->positions_probe)
			ces_thread_release(&check->positions_probe->thread);
		if (check->rehearsal)
			ces_thread_release(&check->rehearsal->thread);
		ces_client_close(&check->client, NULL);
	}
	PG_END_TRY();
	return steps;
}
