/*
 * discard_client.c
 *		A replication client that counts pgoutput's row changes and discards them.
 *
 * pg_recvlogical makes two write calls for each message, even to /dev/null,
 * and so would understate what a walsender can do.
 */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include <libpq-fe.h>

/* An XLogData message: its type, two positions and a time, then the plugin's output. */
#define PAYLOAD_OFFSET (1 + 8 + 8 + 8)

static bool
is_row_change(const char *message, int length)
{
	char kind;

	if (length <= PAYLOAD_OFFSET || message[0] != 'w')
		return false;
	kind = message[PAYLOAD_OFFSET];
	return kind == 'I' || kind == 'U' || kind == 'D';
}

static int
fail(PGconn *connection)
{
	fprintf(stderr, "replication failed: %s", PQerrorMessage(connection));
	return EXIT_FAILURE;
}

int
main(int argc, char **argv)
{
	PGconn *connection;
	long wanted;
	long changes = 0;

	if (argc != 3)
	{
		fprintf(stderr, "usage: %s 'START_REPLICATION ...' CHANGES\n", argv[0]);
		return EXIT_FAILURE;
	}
	wanted = strtol(argv[2], NULL, 10);

	/* With no timeout, the server asks for no replies. */
	connection = PQconnectdb("replication=database options='-c wal_sender_timeout=0'");
	if (PQstatus(connection) != CONNECTION_OK ||
		PQresultStatus(PQexec(connection, argv[1])) != PGRES_COPY_BOTH)
		return fail(connection);

	while (changes < wanted)
	{
		char *message;
		int length = PQgetCopyData(connection, &message, false);

		if (length < 0)
		{
			PQgetResult(connection);
			return fail(connection);
		}
		changes += is_row_change(message, length);
		PQfreemem(message);
	}

	PQfinish(connection);
	printf("%ld\n", changes);
	return EXIT_SUCCESS;
}
