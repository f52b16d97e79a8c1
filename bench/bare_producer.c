/*
 * bare_producer.c
 *		Sends ready-made records as fast as librdkafka and the broker take them.
 *
 * Its input is sample records, each a key's length, a value's length (32 bits, in the machine's
 * order), the key and the value.  It goes round them until COUNT are sent, and prints the seconds
 * from the first to the last acknowledgement.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "producer.h"

#define FIRST_PROPERTY 3
#define MAX_SAMPLE_BYTES (64 << 20)

static char samples[MAX_SAMPLE_BYTES];

/* Returns the sample's end. */
static char *
send_sample(rd_kafka_t *producer, rd_kafka_topic_t *topic, char *sample)
{
	uint32_t lengths[2];
	char *key = sample + sizeof(lengths);

	memcpy(lengths, sample, sizeof(lengths));
	while (rd_kafka_produce(topic, RD_KAFKA_PARTITION_UA, 0, key + lengths[0], lengths[1],
							lengths[0] ? key : NULL, lengths[0], NULL) != 0)
	{
		if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL)
			die(rd_kafka_err2str(rd_kafka_last_error()));
		rd_kafka_poll(producer, 100);
	}
	return key + lengths[0] + lengths[1];
}

int
main(int argc, char **argv)
{
	size_t sample_bytes;
	rd_kafka_t *producer;
	rd_kafka_topic_t *topic;
	char *next = samples;
	double start;

	if (argc < FIRST_PROPERTY)
		die("the arguments are TOPIC COUNT [PROPERTY VALUE]...");
	sample_bytes = fread(samples, 1, sizeof(samples), stdin);
	if (sample_bytes == 0 || !feof(stdin))
		die("the samples are missing or too large");

	producer = open_producer(argc - FIRST_PROPERTY, argv + FIRST_PROPERTY);
	topic = rd_kafka_topic_new(producer, argv[1], NULL);
	count_partitions(producer, topic);

	start = now();
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
	{
		next = send_sample(producer, topic, next);
		if (next == samples + sample_bytes)
			next = samples;
	}
	rd_kafka_flush(producer, -1);
	printf("%f\n", now() - start);
	return EXIT_SUCCESS;
}
