/*
 * partition_queue.h
 *		Gathers each partition's records into batches, and decides when librdkafka gets them.
 */
#ifndef CES_DEST_KAFKA_PARTITION_QUEUE_H
#define CES_DEST_KAFKA_PARTITION_QUEUE_H

#include "lib/ilist.h"

#include "dest/kafka/carriers.h"
#include "dest/kafka/spool.h"

/* One partition of one topic, on one producer. */
typedef struct CesPartitionQueue CesPartitionQueue;

/* All the queues of one producer, and what they share. */
typedef struct CesQueueSet
{
	CesCarriers *carriers;
	MemoryContext memory; /* librdkafka reads from it until the handles have been destroyed */

	/* The first record that librdkafka would not queue; none is given to it after that. */
	CesReceipt *refused;
	rd_kafka_resp_err_t refusal;

	/* When the main carrier last got a batch.  The producer zeroes it once that has lingered. */
	TimestampTz handover_time;

	/* Private to partition_queue.c. */
	dlist_head
		gathering; /* the queues that could send, about in the order of their first records */
	uint32 queues_created;
	Size bytes_in_flight;
	int64 shortest_trip_us; /* from a handover to its acknowledgement; 0 until there is one */
} CesQueueSet;

extern CesPartitionQueue *ces_queue_create(CesQueueSet *queues, rd_kafka_topic_t *topic,
										   const CesTopicSettings *settings, int partition);
extern void ces_queue_destroy(CesPartitionQueue *queue);
extern void ces_queue_add(CesPartitionQueue *queue, const CesSpooled *record);
extern void ces_queue_acknowledge(CesPartitionQueue *queue);
extern void ces_queue_age(CesPartitionQueue *queue);
extern TimestampTz ces_queues_send(CesQueueSet *queues, CesUrgency urgency);

#endif
