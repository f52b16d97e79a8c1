/*
 * producer.h
 *		What stands behind a CesSender of the Kafka driver.
 */
#ifndef CES_DEST_KAFKA_PRODUCER_H
#define CES_DEST_KAFKA_PRODUCER_H

#include "dest/kafka/probe.h"
#include "dest/kafka/topic_writer.h"

typedef struct Producer
{
	CesClient client; /* begins with the CesSender */
	MemoryContext memory;
	CesCarriers carriers;
	CesTopicWriters writers;
	CesProbe *probe;

	rd_kafka_event_t *report; /* the batch of delivery reports that is being read */
	CesCarrier *reporter;	  /* whose that is */
	CesFault refusal;
	TimestampTz stop_time; /* when we learned that a failed record had stopped the handle */

	struct Transactor *transactor; /* transactor.c's; NULL without transactions */
} Producer;

#endif
