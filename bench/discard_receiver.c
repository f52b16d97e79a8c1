/*
 * discard_receiver.c
 *		A webhook's receiver that throws the events away, at as little cost as it can.
 *
 * It prints its port on loopback.  For each line on its standard input it prints how many bytes of
 * bodies it has acknowledged, and it ends with that input.
 */
#include <arpa/inet.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define LENGTH_HEADER "Content-Length: "
#define REPLY "HTTP/1.1 204 No Content\r\n\r\n"

static atomic_llong total_bytes;

/* Returns the length of the next request's body, or -1 if the client has gone. */
static long
read_head(FILE *input)
{
	char line[4096];
	long length = 0;

	while (fgets(line, sizeof(line), input) != NULL)
	{
		if (strcmp(line, "\r\n") == 0)
			return length;
		if (strncmp(line, LENGTH_HEADER, strlen(LENGTH_HEADER)) == 0)
			length = strtol(line + strlen(LENGTH_HEADER), NULL, 10);
	}
	return -1;
}

static void *
serve(void *argument)
{
	FILE *input = argument;
	char body[262144];
	long length;

	while ((length = read_head(input)) >= 0)
	{
		size_t rest = length;

		while (rest > 0 && !feof(input) && !ferror(input))
			rest -= fread(body, 1, rest < sizeof(body) ? rest : sizeof(body), input);
		if (rest > 0)
			break;
		total_bytes += length;
		send(fileno(input), REPLY, strlen(REPLY), MSG_NOSIGNAL);
	}
	fclose(input);
	return NULL;
}

static void *
accept_clients(void *argument)
{
	int client;
	pthread_t thread;

	while ((client = accept(*(int *) argument, NULL, NULL)) >= 0 &&
		   pthread_create(&thread, NULL, serve, fdopen(client, "r")) == 0)
		pthread_detach(thread);
	return NULL;
}

int
main(void)
{
	static int listener;
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
	socklen_t size = sizeof(address);
	pthread_t thread;
	char line[16];

	if ((listener = socket(AF_INET, SOCK_STREAM, 0)) < 0 ||
		bind(listener, (struct sockaddr *) &address, size) != 0 || listen(listener, 64) != 0 ||
		getsockname(listener, (struct sockaddr *) &address, &size) != 0 ||
		pthread_create(&thread, NULL, accept_clients, &listener) != 0)
	{
		perror("discard_receiver");
		return 1;
	}
	setvbuf(stdout, NULL, _IOLBF, 0);
	printf("%d\n", ntohs(address.sin_port));
	while (fgets(line, sizeof(line), stdin) != NULL)
		printf("%lld\n", (long long) total_bytes);
	return 0;
}
