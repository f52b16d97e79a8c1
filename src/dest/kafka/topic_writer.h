/*
 * topic_writer.h
 *		One topic on one producer: chooses each record's partition.
 */
#ifndef CES_DEST_KAFKA_TOPIC_WRITER_H
#define CES_DEST_KAFKA_TOPIC_WRITER_H

#include "utils/hsearch.h"

#include "dest/kafka/partition_queue.h"

/* All the topic writers of one producer. */
typedef struct CesTopicWriters
{
	HTAB *by_name;
	CesQueueSet queues;
	int most_partitions; /* that any of its topics has had */
} CesTopicWriters;

extern void ces_topic_writers_init(CesTopicWriters *writers, CesCarriers *carriers);
extern void ces_topic_writers_age(CesTopicWriters *writers);

extern CesTopicWriter *ces_topic_writer_open(CesTopicWriters *writers, const char *topic);
extern CesTopicWriters *ces_topic_writer_owner(CesTopicWriter *writer);
extern void ces_topic_writer_close(CesTopicWriter *base);
extern void ces_topic_writer_set_partition_count(CesTopicWriter *base, int count);
extern void ces_topic_writer_send(CesReceipt *receipt, const CesRecord *record, int partition);
extern void ces_topic_writer_take_report(CesReceipt *receipt, const rd_kafka_message_t *report);

extern int ces_kafka_partition_of(CesText key, int partition_count);

#endif
