/*
 * driver.c
 *		Puts a producer's carriers, topic writers and probe behind the destination interface.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "common/error_numbers.h"
#include "dest/kafka/check.h"
#include "dest/kafka/driver.h"
#include "dest/kafka/options.h"
#include "dest/kafka/producer.h"

#define EXPLANATION_TIMEOUT_MS 1000

/* The usual budget lets a few partitions gather full batches.  Each one more adds to it. */
#define FEW_PARTITIONS 8
#define BUDGET_PER_PARTITION (768 * 1024)
#define MAX_BUDGETED_PARTITIONS 24

static CesSender *
open_sender(const CesConnection *original, CesTuning tuning)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "ces producer", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	const CesKafkaConnection *connection = ces_kafka_copy((const CesKafkaConnection *) original);
	Producer *producer = palloc0(sizeof(Producer));

	producer->memory = memory;
	ces_client_open(&producer->client, connection, tuning);
	ces_carriers_init(&producer->carriers, &producer->client, tuning);
	ces_topic_writers_init(&producer->writers, &producer->carriers);
	MemoryContextSwitchTo(previous);
	return &producer->client.sender;
}

static void
end_report(Producer *producer)
{
	if (producer->report != NULL)
		rd_kafka_event_destroy(producer->report);
	producer->report = NULL;
}

static void
release_probe(CesSender *sender)
{
	Producer *producer = (Producer *) sender;

	if (producer->probe != NULL)
		ces_thread_release(&producer->probe->thread);
	producer->probe = NULL;
}

static void
close_sender(CesSender *sender)
{
	Producer *producer = (Producer *) sender;

	end_report(producer);
	release_probe(sender);
	ces_carriers_close(&producer->carriers);
	ces_client_close(&producer->client, producer->memory);
}

static CesTopicWriter *
open_topic(CesSender *sender, const char *name)
{
	return ces_topic_writer_open(&((Producer *) sender)->writers, name);
}

/* Purged records, and the fatal error that purged them, only follow the report that says why. */
static bool
is_consequence(rd_kafka_resp_err_t code)
{
	return code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
		   code == RD_KAFKA_RESP_ERR__FATAL;
}

static void
refuse(Producer *producer, CesNews *news, CesReceipt *receipt, rd_kafka_resp_err_t code)
{
	ces_kafka_record_fault(&producer->refusal, code, &receipt->writer->settings);
	if (producer->report != NULL &&
		ces_carrier_takes_blame(producer->reporter, code,
								rd_kafka_event_message_count(producer->report)))
	{
		producer->refusal.class = CES_FAULT_TRY_AGAIN;
		producer->refusal.number = CES_ERROR_SEND_FAILED;
		producer->refusal.advice =
			"The batch was packed for a distant broker. Its events will be sent again in the usual way.";
	}
	news->failure = &producer->refusal;
	news->refused = receipt;
}

/* Reads the next few outcomes of the current report.  Returns false at its end. */
static bool
read_report(Producer *producer, CesNews *news)
{
	const rd_kafka_message_t *messages[CES_MAX_NEWS];
	int count = rd_kafka_event_message_array(producer->report, messages, lengthof(messages));

	/* The receipts have long left the cache, so we fetch several at a time. */
	for (int i = 0; i < count; i++)
		ces_receipt_prefetch(messages[i]->_private);

	for (int i = 0; i < count && news->failure == NULL; i++)
	{
		CesReceipt *receipt = messages[i]->_private;

		ces_topic_writer_take_report(receipt, messages[i]);
		if (messages[i]->err == RD_KAFKA_RESP_ERR_NO_ERROR)
			news->stored[news->stored_count++] = receipt;
		else if (!is_consequence(messages[i]->err))
			refuse(producer, news, receipt, messages[i]->err);
	}
	return count > 0;
}

/* librdkafka says that a gap has stopped it a moment before it reports the record that failed. */
static bool
awaits_explanation(Producer *producer, const CesFault *fatal_fault)
{
	if (fatal_fault->code != RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE)
		return false;
	if (producer->stop_time == 0)
		producer->stop_time = GetCurrentTimestamp();
	return !TimestampDifferenceExceeds(producer->stop_time, GetCurrentTimestamp(),
									   EXPLANATION_TIMEOUT_MS);
}

static void
send_due_batches(Producer *producer)
{
	CesQueueSet *queues = &producer->writers.queues;

	if (queues->handover_time != 0 &&
		GetCurrentTimestamp() > queues->handover_time + CES_HANDOVER_US)
	{
		queues->handover_time = 0;
		ces_client_wake(&producer->client);
	}
	ces_queues_send(queues, CES_MORE_TO_COME);
}

static Size
extra_budget(const Producer *producer)
{
	int partitions = Max(producer->writers.most_partitions - FEW_PARTITIONS, 0);

	return Max((Size) Min(partitions, MAX_BUDGETED_PARTITIONS) * BUDGET_PER_PARTITION,
			   ces_carriers_budget(&producer->carriers));
}

static bool
poll_sender(CesSender *sender, CesNews *news)
{
	Producer *producer = (Producer *) sender;
	CesQueueSet *queues = &producer->writers.queues;
	const CesFault *fatal_fault;

	news->stored_count = 0;
	news->failure = NULL;
	news->refused = NULL;

	while (producer->report ||
		   (producer->report = ces_carriers_next_report(&producer->carriers, &producer->reporter)))
	{
		if (read_report(producer, news))
			return news->failure == NULL;
		end_report(producer);
	}

	ces_carriers_serve(&producer->carriers);
	sender->extra_budget = extra_budget(producer);
	send_due_batches(producer);
	fatal_fault = ces_carriers_fatal_fault(&producer->carriers);
	if (queues->refused && !is_consequence(queues->refusal))
		refuse(producer, news, queues->refused, queues->refusal);
	else if (fatal_fault != NULL && !awaits_explanation(producer, fatal_fault))
		news->failure = fatal_fault;
	return false;
}

static TimestampTz
flush(CesSender *sender, CesUrgency urgency)
{
	return ces_queues_send(&((Producer *) sender)->writers.queues, urgency);
}

static bool
hasten(CesSender *sender, CesUrgency urgency)
{
	Producer *producer = (Producer *) sender;
	CesQueueSet *queues = &producer->writers.queues;

	if (queues->handover_time == 0)
		return false;

	/* With more to send, we must see acknowledgements sooner than hurrying would let us. */
	if (urgency == CES_SHORT_OF_ROOM)
		pg_usleep(CES_HANDOVER_US - Max(GetCurrentTimestamp() - queues->handover_time, 0));
	else
	{
		ces_client_hurry(&producer->client);
		queues->handover_time = 0;
	}
	return true;
}

/* A sender without a handle is about to be closed, so nobody misses its probe. */
static void
start_probe(CesSender *sender, const List *requests)
{
	Producer *producer = (Producer *) sender;

	Assert(producer->probe == NULL);
	if (producer->client.handle != NULL)
		producer->probe = ces_probe_start(&producer->client, requests, CES_PROBE_TO_SEND);
}

static CesProbeState
probe_state(CesSender *sender)
{
	CesProbe *probe = ((Producer *) sender)->probe;

	if (probe == NULL)
		return CES_PROBE_NONE;
	if (!ces_thread_is_done(&probe->thread))
		return CES_PROBE_RUNNING;
	return probe->result == RD_KAFKA_RESP_ERR_NO_ERROR ? CES_PROBE_ANSWERED : CES_PROBE_UNANSWERED;
}

static bool
read_probe(CesSender *sender, CesTopicWriter *writer, CesFault *fault)
{
	const CesProbe *probe = ((Producer *) sender)->probe;
	const CesProbedTopic *topic = ces_probed_topic(probe, writer->name);

	Assert(topic != NULL);
	if (probe->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_kafka_fault(fault, CES_FAULT_UNREACHABLE, probe->result, NULL);
	else if (topic->result != RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_probed_topic_fault(topic, fault);
	else
	{
		if (topic->settings.max_message_bytes > 0)
			writer->settings = topic->settings;
		ces_topic_writer_set_partition_count(writer, topic->partition_count);
		return true;
	}
	return false;
}

/*
 * A broker that is shutting down may answer that there are no brokers.  From 2.10 on librdkafka
 * then forgets them all, ours included, and never connects again.
 */
static void
end_probe(CesSender *sender)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) sender->connection;

	if (probe_state(sender) == CES_PROBE_UNANSWERED)
		rd_kafka_brokers_add(((Producer *) sender)->client.handle,
							 ces_kafka_property(connection, "bootstrap.servers"));
	release_probe(sender);
}

static void
age(CesSender *sender)
{
	ces_topic_writers_age(&((Producer *) sender)->writers);
}

const CesDriver ces_kafka_driver = {.parse_options = ces_options_parse,
									.resolve = ces_kafka_resolve,
									.is_same = ces_kafka_is_same,
									.check = ces_kafka_check,
									.open = open_sender,
									.close = close_sender,
									.open_topic = open_topic,
									.close_topic = ces_topic_writer_close,
									.send = ces_topic_writer_send,
									.partition_of = ces_kafka_partition_of,
									.poll = poll_sender,
									.flush = flush,
									.hasten = hasten,
									.start_probe = start_probe,
									.probe_state = probe_state,
									.read_probe = read_probe,
									.end_probe = end_probe,
									.age = age,
									.clean_up = ces_clients_clean_up};
