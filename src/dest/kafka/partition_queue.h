/*
 * partition_queue.h
 *		Gathers each partition's records into batches, and decides when librdkafka gets them.
 */
#ifndef CES_DEST_KAFKA_PARTITION_QUEUE_H
#define CES_DEST_KAFKA_PARTITION_QUEUE_H

#include "lib/ilist.h"

#include "dest/kafka/library.h"
#include "dest/kafka/spool.h"

/* One partition of one topic, on one producer. */
typedef struct CesPartitionQueue CesPartitionQueue;

/* batch.size, batch.num.messages and linger.ms. */
typedef struct CesBatching
{
	Size max_bytes;
	int max_records;
	int linger_ms;
} CesBatching;

/* All the queues of one producer, and what they share. */
typedef struct CesQueueSet
{
	rd_kafka_t *handle;
	MemoryContext memory; /* librdkafka reads from it until the handle has been destroyed */
	CesBatching batching;

	/* The first record that librdkafka would not queue; none is given to it after that. */
	CesReceipt *refused;
	rd_kafka_resp_err_t refusal;

	/* When librdkafka last got a batch; the producer zeroes it once that has stopped lingering. */
	TimestampTz handover_time;

	/* Private to partition_queue.c. */
	dlist_head
		gathering; /* the queues that could send, about in the order of their first records */
	Size bytes_in_flight;
	int64 shortest_trip_us; /* from a handover to its acknowledgement; 0 until there is one */
} CesQueueSet;

extern CesPartitionQueue *ces_queue_create(CesQueueSet *queues, rd_kafka_topic_t *topic,
										   int partition);
extern void ces_queue_destroy(CesPartitionQueue *queue);
extern void ces_queue_add(CesPartitionQueue *queue, const CesSpooled *record);
extern void ces_queue_acknowledge(CesPartitionQueue *queue);
extern void ces_queue_age(CesPartitionQueue *queue);
extern TimestampTz ces_queues_send(CesQueueSet *queues, CesUrgency urgency);

#endif
