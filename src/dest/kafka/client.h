/*
 * client.h
 *		One librdkafka handle, from its creation to its end.
 */
#ifndef CES_DEST_KAFKA_CLIENT_H
#define CES_DEST_KAFKA_CLIENT_H

#include "dest/kafka/connection.h"
#include "dest/kafka/diagnosis.h"
#include "dest/kafka/library.h"
#include "dest/kafka/renewal.h"

/*
 * librdkafka's own lingering, which only keeps it from setting off with the first half of a batch
 * that we are handing over.  partition_queue.c sees to the linger.ms that users set.
 */
#define CES_HANDOVER_US 300

typedef struct CesClient
{
	CesSender sender;
	rd_kafka_t *handle;

	/* Once this is set, the handle is of no more use. */
	CesFault fatal_fault;

	CesRenewal renewal;

	/* Private to client.c. */
	uint32 allowed_generation; /* of the list that we last checked the brokers against */
	rd_kafka_queue_t *events;
	struct CesHandleShare *share;
	struct CesClient *consumer; /* NULL unless it is open */
} CesClient;

/* Lets a thread of ours use the handle after the client has been closed. */
typedef struct CesHandleShare CesHandleShare;

extern bool ces_client_open(CesClient *client, const CesKafkaConnection *connection,
							CesTuning tuning);
extern CesClient *ces_client_consumer(CesClient *client);
extern void ces_client_close_consumer(CesClient *client);
extern void ces_client_wake(CesClient *client);
extern void ces_client_hurry(CesClient *client);
extern uint32 ces_client_sockets_closed(const CesClient *client);
extern void ces_client_measure_round_trip(const CesClient *client, int *round_trip_us);
extern rd_kafka_event_t *ces_client_next_report(CesClient *client);
extern void ces_client_close(CesClient *client, MemoryContext records);
extern void ces_clients_clean_up(void);

extern CesHandleShare *ces_client_share(CesClient *client);
extern void ces_client_unshare(CesHandleShare *share);

#endif
