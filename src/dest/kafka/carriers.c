/*
 * carriers.c
 *		The librdkafka handles that carry one producer's batches.
 *
 * A handle has one connection to each broker.  In a round trip that takes five requests, and from a
 * default broker about 130 kB.  So while a producer has a backlog for distant brokers, it spreads
 * its partitions over extra handles.  Unless the user has chosen otherwise, those also use zstd,
 * and far larger batches.  The main handle stays, for probes and for quiet times.
 *
 * Each handle is a producer of its own to the broker, which keeps no order between them.  We do: a
 * partition has one batch on its way, and its carrier is chosen only once that has arrived.
 *
 * An extra carrier is opened when a partition first wants it.  It is CONNECTING until a broker has
 * answered it, so no record is stuck if the broker allows no more connections.  It is then READY.
 * When it is no longer wanted it is RETIRING, and is closed as soon as it has nothing on its way.
 * After trouble with any connection, all retire, and the main carrier does the work for a while.
 */
#include "postgres.h"

#include "nodes/value.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "dest/kafka/carriers.h"
#include "dest/kafka/probe.h"

/* A producer may have an extra carrier for each so much of its round trip. */
#define ROUND_TRIP_PER_CARRIER_US 1500

/* A partition has one batch on its way, so this is what it can carry in a round trip. */
#define LARGE_BATCH_BYTES (20 * 1000 * 1000)
#define LARGE_BATCH_RECORDS 100000

/* A worker encodes up to half of this.  One batch gathers while another is on its way. */
#define BUDGET_BYTES_PER_US 2400
#define MAX_PRODUCER_BUDGET ((Size) 112 * 1024 * 1024)
#define MAX_PROCESS_BUDGET (2 * MAX_PRODUCER_BUDGET)

#define PAUSE_AFTER_TROUBLE_MS 10000

/* Probes see only the main carrier.  Like a sender, an extra one with records gets minutes. */
#define MAX_TROUBLE_MS 120000

typedef enum ExtraState
{
	CONNECTING,
	READY,
	RETIRING
} ExtraState;

typedef struct Extra
{
	CesCarrier base;
	CesClient client;
	MemoryContext memory;
	ExtraState state;
	bool has_own_codec;
	CesProbe *probe;		   /* until a broker has answered */
	List *topics;			   /* of rd_kafka_topic_t */
	TimestampTz trouble_since; /* 0 if its connections have had none */
} Extra;

/* In the whole process. */
static int extra_count = 0;

/* The bootstrap.servers of those that have refused our codec, or our large batches. */
static List *refusers_of_codec = NIL;
static List *refusers_of_size = NIL;

static const CesKafkaConnection *
connection_of(const CesCarrier *carrier)
{
	return (const CesKafkaConnection *) carrier->client->sender.connection;
}

static String *
brokers_of(const CesCarrier *carrier)
{
	return makeString(pstrdup(ces_kafka_property(connection_of(carrier), "bootstrap.servers")));
}

static double
number_property(const CesCarrier *carrier, const char *name)
{
	return strtod(ces_kafka_property(connection_of(carrier), name), NULL);
}

/* The current memory context must be the one that the records will lie in. */
void
ces_carriers_init(CesCarriers *carriers, CesClient *client, CesTuning tuning)
{
	CesCarrier *carrier = &carriers->main;
	Size bytes;

	*carriers =
		(CesCarriers){.main.client = client, .memory = CurrentMemoryContext, .tuning = tuning};
	bytes = tuning.max_batch_bytes > 0 ? tuning.max_batch_bytes
									   : number_property(carrier, "batch.size");
	carrier->batching = (CesBatching){.max_bytes = bytes,
									  .max_records = number_property(carrier, "batch.num.messages"),
									  .linger_ms = number_property(carrier, "linger.ms"),
									  .safe_bytes = bytes};
}

/* Decides where the extra carrier departs from the main one, and returns its settings. */
static CesKafkaConnection *
plan_extra(const CesCarriers *carriers, Extra *extra)
{
	CesKafkaConnection *connection = ces_kafka_copy(connection_of(&carriers->main));
	String *brokers = brokers_of(&carriers->main);
	CesBatching *batching = &extra->base.batching;

	*batching = carriers->main.batching;

	/* It keeps its topics' handles to its end, and must not bring back one that is dropped. */
	ces_kafka_set_property(connection, "allow.auto.create.topics", "false");

	extra->has_own_codec = connection->may_choose_codec && !carriers->tuning.skips_compression &&
						   !list_member(refusers_of_codec, brokers);
	if (!extra->has_own_codec)
		return connection;
	ces_kafka_set_property(connection, "compression.type", "zstd");
	ces_kafka_set_property(connection, "compression.level", "1");
	ces_kafka_set_property(connection, "message.copy.max.bytes", "512");

	if (connection->may_choose_batch_size && carriers->tuning.max_batch_bytes == 0 &&
		!list_member(refusers_of_size, brokers))
	{
		batching->max_bytes = LARGE_BATCH_BYTES;
		batching->max_records = LARGE_BATCH_RECORDS;
		ces_kafka_set_property(connection, "batch.size", psprintf("%d", LARGE_BATCH_BYTES));
		ces_kafka_set_property(connection, "batch.num.messages",
							   psprintf("%d", LARGE_BATCH_RECORDS));
	}
	return connection;
}

static Extra *
open_extra(CesCarriers *carriers, const char *topic)
{
	static uint64 last_id = 0;
	MemoryContext memory =
		AllocSetContextCreate(carriers->memory, "ces extra carrier", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Extra *extra = palloc(sizeof(Extra));
	CesTopicRequest request = {0};

	*extra = (Extra){.base = {.client = &extra->client, .id = ++last_id},
					 .memory = memory,
					 .state = CONNECTING};
	strlcpy(request.name, topic, sizeof(request.name));
	if (ces_client_open(&extra->client, plan_extra(carriers, extra), carriers->tuning))
		extra->probe =
			ces_probe_start_with(&extra->client, list_make1(&request), CES_PROBE_TO_CONNECT, NIL);
	extra_count++;
	MemoryContextSwitchTo(previous);
	return extra;
}

static void
close_extra(CesCarriers *carriers, int slot)
{
	Extra *extra = carriers->extras[slot];
	ListCell *cell;

	if (extra->probe != NULL)
		ces_thread_release(&extra->probe->thread);
	foreach(cell, extra->topics)
		rd_kafka_topic_destroy(lfirst(cell));
	ces_client_close(&extra->client, extra->memory);
	carriers->extras[slot] = NULL;
	extra_count--;
}

/* Drops what the extra carriers have on its way.  The caller closes the main one's client. */
void
ces_carriers_close(CesCarriers *carriers)
{
	for (int slot = 0; slot < CES_MAX_EXTRA_CARRIERS; slot++)
		if (carriers->extras[slot] != NULL)
			close_extra(carriers, slot);
}

/*
 * Returns the carrier for a partition's next batch, or NULL if the batch should wait for one that
 * is connecting.  The producer's partitions are numbered in turn, and so spread evenly.
 */
CesCarrier *
ces_carriers_choose(CesCarriers *carriers, uint32 number, const char *topic)
{
	Extra **extra;

	if (likely(carriers->width == 0))
		return &carriers->main;

	extra = &carriers->extras[number % carriers->width];
	if (*extra == NULL && extra_count < CES_MAX_EXTRA_CLIENTS)
		*extra = open_extra(carriers, topic);
	if (*extra == NULL || (*extra)->state == RETIRING)
		return &carriers->main;
	return (*extra)->state == READY ? &(*extra)->base : NULL;
}

/* For an extra carrier, which keeps the handle.  Returns NULL if librdkafka refuses the topic. */
rd_kafka_topic_t *
ces_carrier_open_topic(CesCarrier *carrier, const char *name)
{
	Extra *extra = (Extra *) carrier;
	rd_kafka_topic_t *topic = rd_kafka_topic_new(extra->client.handle, name, NULL);
	MemoryContext previous = MemoryContextSwitchTo(extra->memory);

	Assert(carrier->id != 0);

	/* librdkafka gives the same handle again, with one more reference. */
	if (list_member_ptr(extra->topics, topic))
		rd_kafka_topic_destroy(topic);
	else if (topic != NULL)
		extra->topics = lappend(extra->topics, topic);
	MemoryContextSwitchTo(previous);
	return topic;
}

/* Has new extra carriers take the place of those that there are. */
void
ces_carriers_renew(CesCarriers *carriers)
{
	for (int slot = 0; slot < CES_MAX_EXTRA_CARRIERS; slot++)
		if (carriers->extras[slot] != NULL)
			carriers->extras[slot]->state = RETIRING;
}

/* Returns false if no broker has answered. */
static bool
finish_connecting(Extra *extra)
{
	bool is_answered = extra->probe->result == RD_KAFKA_RESP_ERR_NO_ERROR;

	ces_thread_release(&extra->probe->thread);
	extra->probe = NULL;
	if (is_answered && extra->state == CONNECTING)
		extra->state = READY;
	return is_answered;
}

/* Returns false if it has had trouble. */
static bool
look_after(CesCarriers *carriers, Extra *extra)
{
	CesSender *own = &extra->client.sender;
	bool is_sound = own->connection_faults == 0 && !ces_fault_is_set(&extra->client.fatal_fault);

	if (ces_fault_is_set(&own->warning))
		carriers->main.client->sender.warning = own->warning;
	ces_fault_clear(&own->warning);

	if (extra->probe != NULL && ces_thread_is_done(&extra->probe->thread))
		is_sound &= finish_connecting(extra);
	if (is_sound)
		return true;

	if (extra->trouble_since == 0)
		extra->trouble_since = GetCurrentTimestamp();
	else if (!ces_fault_is_set(&extra->client.fatal_fault) &&
			 TimestampDifferenceExceeds(extra->trouble_since, GetCurrentTimestamp(),
										MAX_TROUBLE_MS))
		ces_kafka_fault(&extra->client.fatal_fault, CES_FAULT_FATAL, RD_KAFKA_RESP_ERR__TRANSPORT,
						own->connection_fault.text);
	return false;
}

static int
width_for(const CesCarriers *carriers)
{
	if (!carriers->distance.has_far_backlog || !connection_of(&carriers->main)->may_have_extras ||
		!TimestampDifferenceExceeds(carriers->trouble_time, GetCurrentTimestamp(),
									PAUSE_AFTER_TROUBLE_MS))
		return 0;

	/* While it lasts, partitions keep their carriers, however the round trip varies. */
	if (carriers->width > 0)
		return carriers->width;
	return Min(carriers->distance.round_trip_us / ROUND_TRIP_PER_CARRIER_US,
			   CES_MAX_EXTRA_CARRIERS);
}

/* Call this at each poll, with no report in hand: it closes the carriers that have retired. */
void
ces_carriers_serve(CesCarriers *carriers)
{
	for (int slot = 0; slot < CES_MAX_EXTRA_CARRIERS; slot++)
		if (carriers->extras[slot] != NULL && !look_after(carriers, carriers->extras[slot]))
			carriers->trouble_time = GetCurrentTimestamp();

	ces_distance_observe(&carriers->distance, carriers->main.client);
	if ((carriers->width = width_for(carriers)) == 0)
		ces_carriers_renew(carriers);

	for (int slot = 0; slot < CES_MAX_EXTRA_CARRIERS; slot++)
	{
		const Extra *extra = carriers->extras[slot];

		if (extra != NULL && extra->state == RETIRING && extra->base.batches_in_flight == 0)
			close_extra(carriers, slot);
	}
}

/* The memory for records that keeps the extra carriers busy.  All of a process's share a limit. */
Size
ces_carriers_budget(const CesCarriers *carriers)
{
	Size share = 0;

	for (int slot = 0; slot < carriers->width; slot++)
		if (carriers->extras[slot] != NULL)
			share += MAX_PROCESS_BUDGET / Max(extra_count, CES_MAX_EXTRA_CARRIERS);
	share = Min(share, MAX_PRODUCER_BUDGET);
	return Min(share, (Size) carriers->distance.round_trip_us * BUDGET_BYTES_PER_US);
}

/* Returns the next batch of delivery reports and says whose it is, or returns NULL. */
rd_kafka_event_t *
ces_carriers_next_report(CesCarriers *carriers, CesCarrier **carrier)
{
	rd_kafka_event_t *report = ces_client_next_report(carriers->main.client);

	*carrier = &carriers->main;
	for (int slot = 0; report == NULL && slot < CES_MAX_EXTRA_CARRIERS; slot++)
	{
		if (carriers->extras[slot] == NULL)
			continue;
		*carrier = &carriers->extras[slot]->base;
		report = ces_client_next_report((*carrier)->client);
	}
	return report;
}

/*
 * Whether the broker may have refused a batch for what we chose ourselves, and not for its records.
 * If so, this process does not choose that again for these brokers.
 */
bool
ces_carrier_takes_blame(const CesCarrier *carrier, rd_kafka_resp_err_t code, Size records)
{
	MemoryContext previous;
	List **refusers;

	if (carrier->id == 0 || !((const Extra *) carrier)->has_own_codec)
		return false;
	if (code == RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE ||
		code == RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT)
		refusers = &refusers_of_codec;
	else if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE && records > 1 &&
			 carrier->batching.max_bytes > carrier->batching.safe_bytes)
		refusers = &refusers_of_size;
	else
		return false;

	previous = MemoryContextSwitchTo(TopMemoryContext);
	*refusers = list_append_unique(*refusers, brokers_of(carrier));
	MemoryContextSwitchTo(previous);
	return true;
}

/* NULL unless the producer is of no more use.  An extra carrier with no records just closes. */
const CesFault *
ces_carriers_fatal_fault(const CesCarriers *carriers)
{
	if (ces_fault_is_set(&carriers->main.client->fatal_fault))
		return &carriers->main.client->fatal_fault;
	for (int slot = 0; slot < CES_MAX_EXTRA_CARRIERS; slot++)
	{
		const Extra *extra = carriers->extras[slot];

		if (extra != NULL && extra->base.batches_in_flight > 0 &&
			ces_fault_is_set(&extra->client.fatal_fault))
			return &extra->client.fatal_fault;
	}
	return NULL;
}
