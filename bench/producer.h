/*
 * producer.h
 *		What the benchmark's programs that send to Kafka have in common.
 */
#ifndef CES_BENCH_PRODUCER_H
#define CES_BENCH_PRODUCER_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <librdkafka/rdkafka.h>

static _Noreturn void
die(const char *reason)
{
	fprintf(stderr, "could not produce: %s\n", reason);
	exit(EXIT_FAILURE);
}

static void
on_report(rd_kafka_t *producer, const rd_kafka_message_t *message, void *opaque)
{
	if (message->err)
		die(rd_kafka_err2str(message->err));
}

static rd_kafka_t *
open_producer(int count, char **properties)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *producer;
	char error[512];

	for (int i = 0; i + 1 < count; i += 2)
		if (rd_kafka_conf_set(conf, properties[i], properties[i + 1], error, sizeof(error)))
			die(error);
	rd_kafka_conf_set_dr_msg_cb(conf, on_report);
	producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error, sizeof(error));
	if (producer == NULL)
		die(error);
	return producer;
}

/* This also connects to the broker, which is not to be timed. */
static int
count_partitions(rd_kafka_t *producer, rd_kafka_topic_t *topic)
{
	const struct rd_kafka_metadata *metadata;
	int count;

	if (rd_kafka_metadata(producer, 0, topic, &metadata, 30000))
		die("the broker does not answer");
	count = metadata->topics[0].partition_cnt;
	rd_kafka_metadata_destroy(metadata);
	if (count == 0)
		die("the topic does not exist");
	return count;
}

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

#endif
