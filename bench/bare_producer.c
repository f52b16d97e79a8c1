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
#include <time.h>

#include <librdkafka/rdkafka.h>

#define FIRST_PROPERTY 3
#define MAX_SAMPLE_BYTES (64 << 20)

static char samples[MAX_SAMPLE_BYTES];

static void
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

static double
now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double) time.tv_sec + (double) time.tv_nsec / 1e9;
}

int
main(int argc, char **argv)
{
	size_t sample_bytes;
	rd_kafka_t *producer;
	rd_kafka_topic_t *topic;
	const struct rd_kafka_metadata *metadata;
	char *next = samples;
	double start;

	if (argc < FIRST_PROPERTY)
		die("the arguments are TOPIC COUNT [PROPERTY VALUE]...");
	sample_bytes = fread(samples, 1, sizeof(samples), stdin);
	if (sample_bytes == 0 || !feof(stdin))
		die("the samples are missing or too large");

	producer = open_producer(argc - FIRST_PROPERTY, argv + FIRST_PROPERTY);
	topic = rd_kafka_topic_new(producer, argv[1], NULL);
	if (rd_kafka_metadata(producer, 0, topic, &metadata, 30000))
		die("the broker does not answer");
	rd_kafka_metadata_destroy(metadata);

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
