/*
 * partition_queue.c
 *		Gathers each partition's records into batches, and decides when librdkafka gets them.
 *
 * librdkafka could only wait a fixed time for a batch to fill, whereas we know whether more
 * records are about to come.  It keeps one batch on its way to a partition, and its thread spins
 * while another waits, so the next batch waits here too.
 *
 * At a distance, a batch is thus all that a partition carries in a round trip.  So an extra carrier
 * (carriers.c) takes as much as will fit in the broker's limit once it is compressed.
 *
 * rd_kafka_produce_batch() is the cheaper call, but takes no headers.  An interceptor cannot supply
 * them: it may not change a message, and with one a failed rd_kafka_new() frees memory twice.
 *
 * A broker checks a producer's sequence numbers only once it has stored a batch of that producer's
 * in the partition.  If the very first batch fails while a second is on its way, the second is
 * stored: out of order, and librdkafka may even conclude that the first was too.  It is free to
 * split what we give it, so one record goes ahead alone.  Brokers forget idle producers, so the
 * same goes for a partition that we have not used for some minutes.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "dest/kafka/headers.h"
#include "dest/kafka/partition_queue.h"
#include "dest/kafka/shrinkage.h"

/* Gathering more would save the broker little, and cost us cache misses inside librdkafka. */
#define WORTHWHILE_RECORDS 800

/* How long a batch that is not full may wait for more while the worker is busy. */
#define MAX_GATHERING_MS 200

/* To have work, a broker needs this much on its way, and more for its distance. */
#define MIN_BYTES_IN_FLIGHT (3 * 1024 * 1024)
#define BYTES_IN_FLIGHT_PER_US 400

/* More than Kafka's framing and our header take. */
#define FRAMING_PER_RECORD 96

/* With fewer records than this on their way to a partition, librdkafka sends another request. */
#define PIPELINED_RECORDS 5

#define RECORDS_PER_RUN 64

/* librdkafka's lingering covers the time that it takes to hand over this many records. */
#define QUICK_HANDOVER_RECORDS 100

/* If even a broker's quickest answer takes this long, pausing a partition is cheap beside it. */
#define SLOW_TRIP_US 10000

/* Kafka's default limit.  The margin is for records that differ from the samples around them. */
#define USUAL_LIMIT_BYTES (1024 * 1024)
#define SHARE_OF_LIMIT 0.75
#define BYTES_PER_SAMPLED_BYTE 8

/* On a slow link a large batch would take so long that the group seemed to have stalled. */
#define LARGE_BATCH_US 2000000

/* zstd has a cost for each batch, and so has pausing a partition.  Past this, neither matters. */
#define WORTHWHILE_LARGE_BYTES (4 * 1024 * 1024)

/* What is left of a record's framing, key and header after compression. */
#define SHRUNK_FRAMING_PER_RECORD 8

/* Whether the broker knows our producer in a partition. */
typedef enum Standing
{
	UNKNOWN,
	KNOWN_EARLIER, /* it has stored nothing since ces_queue_age() last ran */
	KNOWN
} Standing;

struct CesPartitionQueue
{
	CesQueueSet *set;
	rd_kafka_topic_t *main_topic; /* on the main carrier */
	const CesTopicSettings *settings;
	int partition;
	uint32 number; /* among the producer's queues */

	/* Of its latest batch.  Once that has arrived, the carrier may be gone, and its topic too. */
	CesCarrier *carrier;
	uint64 carrier_id;
	rd_kafka_topic_t *topic;
	bool has_large_batches;
	Standing standing;

	CesSpool spool;
	TimestampTz waiting_since; /* when its next batch was begun */
	bool has_live_records;	   /* waiting, and not of a snapshot */
	dlist_node link;		   /* in queues->gathering, if is_gathering() */

	int records_in_flight;
	Size bytes_in_flight;
	TimestampTz send_time;
	Size timely_bytes; /* what would arrive in LARGE_BATCH_US, at the pace of the last batch */
};

/* A batch is one request to the broker, or a few if its records are large. */
typedef struct Request
{
	Size bytes;
	int records;

	/* These are only for a carrier of large batches. */
	double shrunk_bytes;
	double share; /* that the latest sample kept */
	Size next_sample_bytes;
} Request;

/* Records without headers, which librdkafka is about to get in one call. */
typedef struct Run
{
	int count;
	rd_kafka_message_t messages[RECORDS_PER_RUN];
} Run;

static inline bool
is_gathering(const CesPartitionQueue *queue)
{
	return queue->records_in_flight == 0 && queue->spool.waiting_records > 0;
}

CesPartitionQueue *
ces_queue_create(CesQueueSet *queues, rd_kafka_topic_t *topic, const CesTopicSettings *settings,
				 int partition)
{
	CesPartitionQueue *queue = MemoryContextAlloc(queues->memory, sizeof(CesPartitionQueue));

	*queue = (CesPartitionQueue){.set = queues,
								 .main_topic = topic,
								 .settings = settings,
								 .partition = partition,
								 .number = queues->queues_created++,
								 .topic = topic};
	return queue;
}

/* If it has records, they stay in the producer's memory, and the producer must be discarded. */
void
ces_queue_destroy(CesPartitionQueue *queue)
{
	if (is_gathering(queue))
		dlist_delete(&queue->link);
	pfree(queue);
}

static void
hand_over_run(CesPartitionQueue *queue, Run *run)
{
	CesQueueSet *queues = queue->set;
	const rd_kafka_message_t *message = run->messages;
	int count = run->count;

	run->count = 0;
	if (count == 0 || queues->refused != NULL ||
		rd_kafka_produce_batch(queue->topic, queue->partition, 0, run->messages, count) == count)
		return;

	/* It would go on after a record that is too large, but delivery gives us none. */
	while (message->err == RD_KAFKA_RESP_ERR_NO_ERROR)
		message++;
	queues->refused = message->_private;
	queues->refusal = message->err;
}

static void
produce(CesPartitionQueue *queue, const CesSpooled *record, Run *run, int64 unix_time_ms)
{
	CesQueueSet *queues = queue->set;
	CesHeaderPool *pool = record->header_pool;
	rd_kafka_headers_t *headers;

	if (pool != NULL || run->count == RECORDS_PER_RUN)
		hand_over_run(queue, run);
	if (unlikely(queues->refused != NULL))
		return;
	if (pool == NULL)
	{
		run->messages[run->count++] = (rd_kafka_message_t){.payload = (void *) record->value.data,
														   .len = record->value.length,
														   .key = (void *) record->key.data,
														   .key_len = record->key.length,
														   ._private = record->receipt};
		return;
	}

	headers = ces_headers_take(pool);
	queues->refusal =
		rd_kafka_producev(queue->carrier->client->handle, RD_KAFKA_V_RKT(queue->topic),
						  RD_KAFKA_V_PARTITION(queue->partition),
						  RD_KAFKA_V_TIMESTAMP(unix_time_ms),
						  RD_KAFKA_V_KEY(record->key.data, record->key.length),
						  RD_KAFKA_V_VALUE((void *) record->value.data, record->value.length),
						  RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(record->receipt),
						  RD_KAFKA_V_END);
	if (likely(queues->refusal == RD_KAFKA_RESP_ERR_NO_ERROR))
		return;

	queues->refused = record->receipt;
	ces_headers_return(pool, headers);
}

/* Whether a large batch that gains the next record will still shrink to what the topic takes. */
static bool
will_shrink_enough(const CesPartitionQueue *queue, Size bytes, Request *request)
{
	int own_limit = queue->settings->max_message_bytes;
	int limit = own_limit > 0 ? Min(own_limit, USUAL_LIMIT_BYTES) : USUAL_LIMIT_BYTES;

	if (request->bytes + bytes > request->next_sample_bytes)
	{
		CesText sample = ces_spool_sample(&queue->spool, CES_SHRINKAGE_SAMPLE_BYTES);

		request->share = ces_share_after_shrinking(sample);
		request->next_sample_bytes =
			request->bytes + bytes + BYTES_PER_SAMPLED_BYTE * sample.length;
	}
	request->shrunk_bytes += request->share * (double) bytes + SHRUNK_FRAMING_PER_RECORD;
	return request->shrunk_bytes <= SHARE_OF_LIMIT * limit;
}

/* A carrier of large batches makes one request of all that it is given. */
static bool
fits_in_large_batch(const CesPartitionQueue *queue, Size bytes, Request *request)
{
	const CesBatching *batching = &queue->carrier->batching;
	bool shrinks_enough = will_shrink_enough(queue, bytes, request);
	Size total = request->bytes + bytes;

	if (request->records == batching->max_records)
		return false;
	return request->records == 0 || total <= batching->safe_bytes ||
		   (shrinks_enough && total <= Min(batching->max_bytes, queue->timely_bytes));
}

/* Returns whether the batch may have the record, and counts it if so. */
static bool
admit(CesPartitionQueue *queue, const CesSpooled *record, Request *request)
{
	const CesBatching *batching = &queue->carrier->batching;
	Size bytes = record->key.length + record->value.length + FRAMING_PER_RECORD;

	if (queue->standing == UNKNOWN && queue->records_in_flight > 0)
		return false;
	if (unlikely(queue->has_large_batches))
	{
		if (!fits_in_large_batch(queue, bytes, request))
			return false;
	}
	else if (request->bytes + bytes > batching->max_bytes ||
			 request->records == batching->max_records)
	{
		if (queue->records_in_flight >= PIPELINED_RECORDS)
			return false;
		*request = (Request){0};
	}

	request->bytes += bytes;
	request->records++;
	queue->bytes_in_flight += bytes;
	queue->records_in_flight++;
	return true;
}

/* Returns false if the batch must wait for a carrier. */
static bool
choose_carrier(CesPartitionQueue *queue)
{
	CesCarriers *carriers = queue->set->carriers;
	const char *name = rd_kafka_topic_name(queue->main_topic);
	CesCarrier *carrier = ces_carriers_choose(carriers, queue->number, name);

	if (carrier == NULL)
		return false;
	if (unlikely(carrier->id != queue->carrier_id))
	{
		rd_kafka_topic_t *topic = carrier->id != 0 ? ces_carrier_open_topic(carrier, name) : NULL;

		if (topic == NULL)
			carrier = &carriers->main;
		queue->topic = topic ? topic : queue->main_topic;

		/* To the broker, this is another producer. */
		queue->standing = UNKNOWN;
	}
	queue->carrier = carrier;
	queue->carrier_id = carrier->id;
	queue->has_large_batches = carrier->batching.max_bytes > carrier->batching.safe_bytes;
	return true;
}

static void
fill_batch(CesPartitionQueue *queue, TimestampTz now)
{
	int64 unix_time_ms = (now + CES_UNIX_EPOCH_USECS) / 1000;
	Request request = {0};
	const CesSpooled *record;
	Run run;

	run.count = 0;
	while ((record = ces_spool_peek(&queue->spool)) != NULL && admit(queue, record, &request))
	{
		produce(queue, record, &run, unix_time_ms);
		ces_spool_take(&queue->spool);
	}
	hand_over_run(queue, &run);
}

/*
 * If librdkafka set off with a part of the batch, the rest would wait a round trip, with its thread
 * spinning.  Near a quick broker, that costs less than a pause for each batch.
 */
static bool
is_worth_a_pause(const CesPartitionQueue *queue)
{
	const CesQueueSet *queues = queue->set;

	return (queues->carriers->distance.has_far_backlog ||
			queues->shortest_trip_us >= SLOW_TRIP_US) &&
		   queue->standing != UNKNOWN &&
		   (queue->spool.waiting_records > QUICK_HANDOVER_RECORDS ||
			queue->spool.waiting_bytes > queue->carrier->batching.safe_bytes);
}

/* Pausing waits for another of librdkafka's threads, but never for the network. */
static void
fill_batch_while_paused(CesPartitionQueue *queue, TimestampTz now)
{
	CesClient *client = queue->carrier->client;
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(1);

	rd_kafka_topic_partition_list_add(list, rd_kafka_topic_name(queue->topic), queue->partition);
	rd_kafka_pause_partitions(client->handle, list);
	fill_batch(queue, now);
	rd_kafka_resume_partitions(client->handle, list);
	rd_kafka_topic_partition_list_destroy(list);
	ces_client_wake(client);
}

static void
send_batch(CesPartitionQueue *queue)
{
	CesQueueSet *queues = queue->set;
	TimestampTz now;

	/* A partition has one batch on its way at a time, which keeps its order between carriers. */
	Assert(is_gathering(queue));
	if (!choose_carrier(queue))
		return;
	dlist_delete(&queue->link);

	now = GetCurrentTimestamp();
	if (is_worth_a_pause(queue))
		fill_batch_while_paused(queue, now);
	else
		fill_batch(queue, now);

	Assert(queue->standing != UNKNOWN || queue->records_in_flight == 1);
	queue->carrier->batches_in_flight++;
	queues->bytes_in_flight += queue->bytes_in_flight;
	queue->has_live_records &= queue->spool.waiting_records > 0;
	queue->waiting_since = queue->send_time = now;
	if (queue->carrier_id == 0)
		queues->handover_time = now;
}

static inline bool
is_full(const CesPartitionQueue *queue)
{
	const CesCarriers *carriers = queue->set->carriers;
	const CesBatching *batching = &carriers->main.batching;

	/* The queues fill in step, and must leave half of the budget for what is on its way. */
	if (unlikely(queue->has_large_batches) && queue->standing != UNKNOWN)
		return queue->spool.waiting_bytes >= batching->max_bytes &&
			   (queue->spool.waiting_bytes >= WORTHWHILE_LARGE_BYTES ||
				2 * queue->spool.waiting_bytes * queue->set->queues_created >=
					carriers->main.client->sender.extra_budget);

	return queue->standing == UNKNOWN || queue->spool.waiting_bytes >= batching->max_bytes ||
		   queue->spool.waiting_records >= batching->max_records ||
		   (queue->spool.waiting_records >= WORTHWHILE_RECORDS && batching->linger_ms == 0);
}

static void
start_gathering(CesPartitionQueue *queue)
{
	dlist_head *gathering = &queue->set->gathering;

	if (!dlist_is_empty(gathering) &&
		queue->waiting_since <
			dlist_head_element(CesPartitionQueue, link, gathering)->waiting_since)
		dlist_push_head(gathering, &queue->link);
	else
		dlist_push_tail(gathering, &queue->link);
}

void
ces_queue_add(CesPartitionQueue *queue, const CesSpooled *record)
{
	bool is_first = queue->spool.waiting_records == 0;

	ces_spool_add(&queue->spool, queue->set->memory, record);
	queue->has_live_records |= !record->receipt->is_snapshot;
	if (is_first)
		queue->waiting_since = GetCurrentTimestamp();
	if (queue->records_in_flight > 0)
		return;
	if (is_first)
		start_gathering(queue);
	if (is_full(queue))
		send_batch(queue);
}

static void
note_trip(CesQueueSet *queues, int64 trip_us)
{
	if (trip_us > 0 && (queues->shortest_trip_us == 0 || trip_us < queues->shortest_trip_us))
		queues->shortest_trip_us = trip_us;
}

/* The broker has stored one of the queue's records. */
void
ces_queue_acknowledge(CesPartitionQueue *queue)
{
	int64 trip_us;

	Assert(queue->records_in_flight > 0);
	if (--queue->records_in_flight > 0)
		return;

	queue->standing = KNOWN;
	queue->carrier->batches_in_flight--;
	trip_us = GetCurrentTimestamp() - queue->send_time;
	note_trip(queue->set, trip_us);
	queue->timely_bytes = queue->bytes_in_flight * LARGE_BATCH_US / Max(trip_us, 1);
	queue->set->bytes_in_flight -= queue->bytes_in_flight;
	queue->bytes_in_flight = 0;
	ces_spool_free_taken(&queue->spool);
	if (!is_gathering(queue))
		return;
	start_gathering(queue);
	if (is_full(queue))
		send_batch(queue);
}

/* A queue with no acknowledgement between two calls counts as unknown to the broker again. */
void
ces_queue_age(CesPartitionQueue *queue)
{
	queue->standing = queue->standing == KNOWN ? KNOWN_EARLIER : UNKNOWN;
}

/* Sending more would only make batches smaller, and a broker's work is mostly per request. */
static bool
keeps_brokers_busy(const CesQueueSet *queues)
{
	return queues->bytes_in_flight >=
		   MIN_BYTES_IN_FLIGHT + (uint64) queues->shortest_trip_us * BYTES_IN_FLIGHT_PER_US;
}

/* Sends the batches that should wait no longer.  Returns when to call again, or DT_NOEND. */
TimestampTz
ces_queues_send(CesQueueSet *queues, CesUrgency urgency)
{
	bool may_gather = urgency == CES_MORE_TO_COME || urgency == CES_SHORT_OF_ROOM;
	int patience_ms =
		Max(queues->carriers->main.batching.linger_ms, may_gather ? MAX_GATHERING_MS : 0);
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, &queues->gathering)
	{
		CesPartitionQueue *queue = dlist_container(CesPartitionQueue, link, iterator.cur);
		TimestampTz due = TimestampTzPlusMilliseconds(queue->waiting_since, patience_ms);
		TimestampTz now;

		if (urgency == CES_SNAPSHOT_TO_COME && !queue->has_live_records)
			continue;
		now = GetCurrentTimestamp();

		/* The second test is for a clock that has been set back. */
		if (now < due && now >= queue->waiting_since &&
			(urgency != CES_SHORT_OF_ROOM || keeps_brokers_busy(queues)))
			return due;
		send_batch(queue);
	}
	return DT_NOEND;
}
