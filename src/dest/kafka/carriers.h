/*
 * carriers.h
 *		The librdkafka handles that carry one producer's batches.
 */
#ifndef CES_DEST_KAFKA_CARRIERS_H
#define CES_DEST_KAFKA_CARRIERS_H

#include "dest/kafka/distance.h"

#define CES_MAX_EXTRA_CARRIERS 8

/* How a carrier wants its batches. */
typedef struct CesBatching
{
	/* batch.size, batch.num.messages and linger.ms. */
	Size max_bytes;
	int max_records;
	int linger_ms;

	/* A batch may have more, up to max_bytes, only if zstd will shrink it enough. */
	Size safe_bytes;
} CesBatching;

typedef struct CesCarrier
{
	CesClient *client;
	uint64 id; /* never used again; 0 for a producer's main carrier */
	CesBatching batching;
	int batches_in_flight; /* the queues count these */
} CesCarrier;

typedef struct CesCarriers
{
	CesCarrier main;
	CesDistance distance;

	/* Private to carriers.c. */
	MemoryContext memory;
	CesTuning tuning;
	struct Extra *extras[CES_MAX_EXTRA_CARRIERS]; /* each NULL until a partition wants it */
	int width;									  /* how many of those may be used now */
	TimestampTz trouble_time;
} CesCarriers;

extern void ces_carriers_init(CesCarriers *carriers, CesClient *client, CesTuning tuning);
extern void ces_carriers_close(CesCarriers *carriers);
extern void ces_carriers_serve(CesCarriers *carriers);
extern Size ces_carriers_budget(const CesCarriers *carriers);

extern CesCarrier *ces_carriers_choose(CesCarriers *carriers, uint32 number, const char *topic);
extern rd_kafka_topic_t *ces_carrier_open_topic(CesCarrier *carrier, const char *name);
extern void ces_carriers_renew(CesCarriers *carriers);

extern rd_kafka_event_t *ces_carriers_next_report(CesCarriers *carriers, CesCarrier **carrier);
extern bool ces_carrier_takes_blame(const CesCarrier *carrier, rd_kafka_resp_err_t code,
									Size records);
extern const CesFault *ces_carriers_fatal_fault(const CesCarriers *carriers);

#endif
