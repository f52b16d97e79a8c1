/*
 * transaction_call.c
 *		librdkafka's transactional calls, each on a thread of its own.
 *
 * librdkafka offers to resume a call that has timed out.  But if the first answer arrives during
 * another call, an assertion aborts the process, and PostgreSQL restarts.  So each call blocks, and
 * after one has failed, no other is made on the handle.  That also keeps us from committing without
 * the checkpoint, which librdkafka would allow.
 */
#include "postgres.h"

#include "common/error_numbers.h"
#include "dest/kafka/transaction_call.h"

#define CALL_TIMEOUT_MS 30000
#define READ_TIMEOUT_MS 10000
#define READ_SLICE_MS 100

/*
 * librdkafka's own timeout must never strike: if the coordinator turns up after it, the request's
 * memory is used after it is freed.  We stop waiting instead, and the handle is then closed.
 */
#define LONGEST_ADMIN_TIMEOUT_MS 3600000

/* A coordinator takes a moment to load its state, or to finish an earlier transaction. */
#define READ_ATTEMPTS 400
#define READ_PAUSE_US 25000

#define DRAIN_ATTEMPTS 100
#define DRAIN_PAUSE_MS 50

/* Takes over the outcome of a call of librdkafka's, and returns whether it is good. */
static bool
succeeds(CesCall *call, rd_kafka_error_t *error)
{
	if (error == NULL)
		return true;
	call->result = rd_kafka_error_code(error);
	strlcpy(call->reason, rd_kafka_error_string(error), sizeof(call->reason));
	rd_kafka_error_destroy(error);
	return false;
}

static rd_kafka_resp_err_t
take_checkpoint(CesCall *call, rd_kafka_event_t *answer)
{
	const rd_kafka_group_result_t **groups;
	const rd_kafka_topic_partition_list_t *offsets;
	const rd_kafka_topic_partition_t *offset;
	size_t count;

	if (rd_kafka_event_error(answer) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return rd_kafka_event_error(answer);
	groups = rd_kafka_ListConsumerGroupOffsets_result_groups(answer, &count);
	if (count != 1)
		return RD_KAFKA_RESP_ERR__BAD_MSG;
	if (rd_kafka_group_result_error(groups[0]) != NULL)
		return rd_kafka_error_code(rd_kafka_group_result_error(groups[0]));
	offsets = rd_kafka_group_result_partitions(groups[0]);
	if (offsets == NULL || offsets->cnt != 1)
		return RD_KAFKA_RESP_ERR__BAD_MSG;

	offset = &offsets->elems[0];
	memset(call->checkpoint, 0, sizeof(call->checkpoint));
	if (offset->metadata != NULL)
		memcpy(call->checkpoint, offset->metadata,
			   Min(offset->metadata_size, sizeof(call->checkpoint) - 1));
	return offset->err == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART ? RD_KAFKA_RESP_ERR_NO_ERROR
																  : offset->err;
}

static rd_kafka_topic_partition_list_t *
list_offset(void)
{
	rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(1);

	rd_kafka_topic_partition_list_add(offsets, CES_POSITIONS_TOPIC, 0)->offset = 0;
	return offsets;
}

static rd_kafka_resp_err_t
ask_for_checkpoint(CesCall *call, bool must_be_stable)
{
	rd_kafka_topic_partition_list_t *offsets = list_offset();
	rd_kafka_ListConsumerGroupOffsets_t *request =
		rd_kafka_ListConsumerGroupOffsets_new(call->group, offsets);
	rd_kafka_AdminOptions_t *options =
		rd_kafka_AdminOptions_new(call->consumer, RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS);
	rd_kafka_queue_t *queue = rd_kafka_queue_new(call->consumer);
	rd_kafka_event_t *answer = NULL;
	rd_kafka_resp_err_t result;

	rd_kafka_AdminOptions_set_request_timeout(options, LONGEST_ADMIN_TIMEOUT_MS, NULL, 0);
	rd_kafka_error_destroy(
		rd_kafka_AdminOptions_set_require_stable_offsets(options, must_be_stable));
	rd_kafka_ListConsumerGroupOffsets(call->consumer, &request, 1, options, queue);

	for (int waited = 0;
		 answer == NULL && waited < READ_TIMEOUT_MS && !ces_thread_is_abandoned(&call->thread);
		 waited += READ_SLICE_MS)
		answer = rd_kafka_queue_poll(queue, READ_SLICE_MS);
	result = answer ? take_checkpoint(call, answer) : RD_KAFKA_RESP_ERR__TIMED_OUT;

	rd_kafka_event_destroy(answer);
	rd_kafka_queue_destroy(queue);
	rd_kafka_AdminOptions_destroy(options);
	rd_kafka_ListConsumerGroupOffsets_destroy(request);
	rd_kafka_topic_partition_list_destroy(offsets);
	return result;
}

/* A read that is not stable may miss a transaction that has just committed. */
static bool
read_checkpoint(CesCall *call, bool must_be_stable)
{
	for (int i = 0; i < READ_ATTEMPTS; i++)
	{
		call->result =
			call->consumer ? ask_for_checkpoint(call, must_be_stable) : RD_KAFKA_RESP_ERR__FAIL;
		if ((call->result != RD_KAFKA_RESP_ERR_UNSTABLE_OFFSET_COMMIT &&
			 call->result != RD_KAFKA_RESP_ERR_COORDINATOR_LOAD_IN_PROGRESS) ||
			ces_thread_is_abandoned(&call->thread))
			break;
		pg_usleep(READ_PAUSE_US);
	}
	strlcpy(call->reason, rd_kafka_err2str(call->result), sizeof(call->reason));
	return call->result == RD_KAFKA_RESP_ERR_NO_ERROR;
}

static bool
store_checkpoint(CesCall *call)
{
	rd_kafka_topic_partition_list_t *offsets = list_offset();
	rd_kafka_consumer_group_metadata_t *group = rd_kafka_consumer_group_metadata_new(call->group);
	bool is_stored;

	offsets->elems[0].metadata = call->checkpoint;
	offsets->elems[0].metadata_size = strlen(call->checkpoint);
	is_stored = succeeds(call, rd_kafka_send_offsets_to_transaction(call->handle, offsets, group,
																	CALL_TIMEOUT_MS));

	/* The list would free it. */
	offsets->elems[0].metadata = NULL;
	rd_kafka_consumer_group_metadata_destroy(group);
	rd_kafka_topic_partition_list_destroy(offsets);
	return is_stored;
}

static bool
initialize(CesCall *call)
{
	return succeeds(call, rd_kafka_init_transactions(call->handle, CALL_TIMEOUT_MS));
}

static bool
begin(CesCall *call)
{
	return succeeds(call, rd_kafka_begin_transaction(call->handle));
}

/* An abort waits until every record's report has been taken, which the worker no longer does. */
static void
drain_reports(rd_kafka_t *handle)
{
	rd_kafka_queue_t *events = rd_kafka_queue_get_main(handle);

	for (int pauses = 0; pauses < DRAIN_ATTEMPTS && rd_kafka_outq_len(handle) > 0;)
	{
		rd_kafka_event_t *event = rd_kafka_queue_poll(events, DRAIN_PAUSE_MS);

		if (event == NULL)
			pauses++;
		else
			rd_kafka_event_destroy(event);
	}
	rd_kafka_queue_destroy(events);
}

static void
abort_after_earlier(CesCall *call)
{
	while (call->earlier != NULL && !ces_thread_is_done(&call->earlier->thread))
		pg_usleep(READ_PAUSE_US);
	if (call->earlier != NULL && call->earlier->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	drain_reports(call->handle);
	succeeds(call, rd_kafka_abort_transaction(call->handle, CALL_TIMEOUT_MS));
}

static void
run_call(CesThread *thread)
{
	CesCall *call = (CesCall *) thread;

	switch (call->kind)
	{
		case CES_CALL_READ:
			read_checkpoint(call, false);
			break;
		case CES_CALL_FENCE:
			if (initialize(call) && read_checkpoint(call, true))
				begin(call);
			break;
		case CES_CALL_STORE:
			store_checkpoint(call);
			break;
		case CES_CALL_COMMIT:
			if (succeeds(call, rd_kafka_commit_transaction(call->handle, CALL_TIMEOUT_MS)))
				begin(call);
			break;
		case CES_CALL_ABORT:
			abort_after_earlier(call);
			break;
		case CES_CALL_REHEARSE:
			/* The checkpoint is the caller's sign that the topic for it exists. */
			if (initialize(call) && begin(call) &&
				(call->checkpoint[0] == '\0' ? read_checkpoint(call, false)
											 : store_checkpoint(call)))
				succeeds(call, rd_kafka_abort_transaction(call->handle, CALL_TIMEOUT_MS));
			break;
	}
}

static void
free_call(CesThread *thread)
{
	CesCall *call = (CesCall *) thread;

	if (call->earlier != NULL)
		ces_thread_release(&call->earlier->thread);
	if (call->consumer != NULL)
		ces_client_unshare(call->consumer_share);
	ces_client_unshare(call->share);
	free(call);
}

static bool
reads_checkpoint(CesCallKind kind, const char *checkpoint)
{
	return kind == CES_CALL_READ || kind == CES_CALL_FENCE ||
		   (kind == CES_CALL_REHEARSE && checkpoint[0] == '\0');
}

static CesCall *
start(CesClient *client, CesCallKind kind, const char *checkpoint, CesCall *earlier)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) client->sender.connection;
	CesCall *call = ces_thread_alloc(sizeof(CesCall));

	call->kind = kind;
	call->handle = client->handle;
	call->share = ces_client_share(client);
	call->earlier = earlier;
	if (reads_checkpoint(kind, checkpoint) &&
		(call->consumer = ces_client_consumer(client)->handle) != NULL)
		call->consumer_share = ces_client_share(ces_client_consumer(client));
	strlcpy(call->group, ces_kafka_property(connection, "transactional.id"), sizeof(call->group));
	strlcpy(call->checkpoint, checkpoint, sizeof(call->checkpoint));
	ces_thread_start(&call->thread, run_call, free_call);
	return call;
}

/* The client's last call must have succeeded. */
CesCall *
ces_call_start(CesClient *client, CesCallKind kind, const char *checkpoint)
{
	return start(client, kind, checkpoint, NULL);
}

/*
 * Call this just before closing the client.  It takes over "earlier", which is the call under way
 * or NULL.  If that fails, the transaction lasts until the next producer or the timeout ends it.
 */
void
ces_call_abort(CesClient *client, CesCall *earlier)
{
	ces_thread_release(&start(client, CES_CALL_ABORT, "", earlier)->thread);
}

static void
refuse(CesFault *fault, int number, const char *problem, const char *advice)
{
	fault->class = CES_FAULT_REFUSED;
	fault->number = number;
	fault->problem = problem;
	fault->advice = advice;
}

static void
refuse_positions_topic(CesFault *fault, int number)
{
	refuse(fault, number, "the login cannot use topic \"" CES_POSITIONS_TOPIC "\"",
		   "Create that topic with one partition, and grant the login Read on it. It stays empty.");
}

/* Explains why the call has failed. */
void
ces_call_fault(const CesCall *call, CesFault *fault)
{
	ces_kafka_fault(fault, CES_FAULT_UNREACHABLE, call->result, call->reason);
	switch (call->result)
	{
		case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
		case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
			fault->class = CES_FAULT_REFUSED;
			break;
		case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
			refuse(fault, CES_ERROR_NOT_AUTHORIZED, "the login may not keep the group's position",
				   "Grant it Read on the consumer groups that begin with \"ces-\".");
			break;
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
			refuse(fault, CES_ERROR_NOT_AUTHORIZED, "the login may not use a topic",
				   "Grant it Write on the group's topics, and Read on \"" CES_POSITIONS_TOPIC
				   "\".");
			break;
		case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
		case RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION:
			refuse(fault, CES_ERROR_CLIENT, "the destination does not support transactions",
				   "Exactly-once delivery needs Kafka 2.5 or later.");
			break;
		case RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE:
		case RD_KAFKA_RESP_ERR__TIMED_OUT:
			fault->problem = "no coordinator of transactions has answered";
			fault->advice = CES_NO_COORDINATOR_ADVICE;
			break;
		default:
			break;
	}
}

/* Looks for the topic of the checkpoints, and creates it if it is missing. */
CesProbe *
ces_positions_probe_start(CesClient *client, CesProbePurpose purpose)
{
	CesTopicRequest request = {.name = CES_POSITIONS_TOPIC};
	List *requests = list_make1(&request);
	List *options = lappend(list_make1("partitions"), "1");
	CesProbe *probe = ces_probe_start_with(client, requests, purpose, options);

	list_free(requests);
	list_free(options);
	return probe;
}

/* Returns false, with the reason, if the finished probe has not found the topic. */
bool
ces_positions_probe_read(const CesProbe *probe, CesFault *fault)
{
	if (probe->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_kafka_fault(fault, CES_FAULT_UNREACHABLE, probe->result, NULL);
	else if (probe->topics[0].result != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		ces_probed_topic_fault(&probe->topics[0], fault);
		refuse_positions_topic(fault, fault->number);
	}
	else
		return true;
	return false;
}
