/*
 * mock_broker.c
 *		Hosts librdkafka's mock cluster, for the demo, the tests and the benchmark.
 *
 * Faults can be injected only by the process that hosts the cluster, so this
 * program takes them as commands on its standard input, one a line, and
 * answers each with "ok" or "error: ...".  Its first line of output is the
 * cluster's address.  It exits at the end of its input, and so never outlives
 * the process that drives it.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define BROKER_ID 1
#define MANY_REQUESTS 10000
#define NO_ERROR RD_KAFKA_RESP_ERR_NO_ERROR

static rd_kafka_resp_err_t
run_command(rd_kafka_mock_cluster_t *cluster, const char *line)
{
	char topic[256];
	int api;
	int error;
	int number;

	if (strcmp(line, "down\n") == 0)
		return rd_kafka_mock_broker_set_down(cluster, BROKER_ID);
	if (strcmp(line, "up\n") == 0)
		return rd_kafka_mock_broker_set_up(cluster, BROKER_ID);
	if (sscanf(line, "rtt %d", &number) == 1)
		return rd_kafka_mock_broker_set_rtt(cluster, BROKER_ID, number);
	if (sscanf(line, "create-topic %255s %d", topic, &number) == 2)
		return rd_kafka_mock_topic_create(cluster, topic, number, 1);
	if (sscanf(line, "topic-error %255s %d", topic, &error) == 2)
	{
		rd_kafka_mock_topic_set_error(cluster, topic, (rd_kafka_resp_err_t) error);
		return NO_ERROR;
	}
	if (sscanf(line, "push-error %d %d %d", &api, &error, &number) == 3)
		return rd_kafka_mock_broker_push_request_error_rtts(cluster, BROKER_ID, (int16_t) api, 1,
															error, number);
	if (sscanf(line, "fail-all %d %d", &api, &error) == 2)
	{
		rd_kafka_mock_clear_request_errors(cluster, (int16_t) api);
		for (int i = 0; i < MANY_REQUESTS && error != NO_ERROR; i++)
			rd_kafka_mock_push_request_errors(cluster, (int16_t) api, 1, error);
		return NO_ERROR;
	}
	return RD_KAFKA_RESP_ERR__INVALID_ARG;
}

int
main(void)
{
	char line[512];
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *handle;
	rd_kafka_mock_cluster_t *cluster;

	/* The cluster's thread blocks no signals, and its clients may vanish. */
	signal(SIGPIPE, SIG_IGN);

	/* The handle only hosts the cluster; silence its notice about having no brokers. */
	rd_kafka_conf_set(conf, "log_level", "3", NULL, 0);

	/* As on a real broker.  Otherwise the second of two replies may wait 40 ms for a TCP ack. */
	rd_kafka_conf_set(conf, "socket.nagle.disable", "true", NULL, 0);
	handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, line, sizeof(line));
	if (handle == NULL)
	{
		fprintf(stderr, "could not create a Kafka handle: %s\n", line);
		return EXIT_FAILURE;
	}
	cluster = rd_kafka_mock_cluster_new(handle, 1);
	if (cluster == NULL)
	{
		fprintf(stderr, "could not create the mock cluster\n");
		return EXIT_FAILURE;
	}

	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%s\n", rd_kafka_mock_cluster_bootstraps(cluster));
	while (fgets(line, sizeof(line), stdin) != NULL)
	{
		rd_kafka_resp_err_t result = run_command(cluster, line);

		if (result == NO_ERROR)
			printf("ok\n");
		else
			printf("error: %s\n", rd_kafka_err2str(result));
	}

	rd_kafka_mock_cluster_destroy(cluster);
	rd_kafka_destroy(handle);
	return EXIT_SUCCESS;
}
