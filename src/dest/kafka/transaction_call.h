/*
 * transaction_call.h
 *		librdkafka's transactional calls, each on a thread of its own.
 */
#ifndef CES_DEST_KAFKA_TRANSACTION_CALL_H
#define CES_DEST_KAFKA_TRANSACTION_CALL_H

#include "dest/kafka/probe.h"
#include "dest/transactions.h"

/* A checkpoint is the metadata of an offset in this topic, which never gets a record. */
#define CES_POSITIONS_TOPIC "__ces_positions"

#define CES_NO_COORDINATOR_ADVICE                                                                  \
	"Check the brokers. A cluster of fewer than three needs transaction.state.log.replication.factor, transaction.state.log.min.isr and offsets.topic.replication.factor lowered."

typedef enum CesCallKind
{
	CES_CALL_READ,	 /* reads the checkpoint */
	CES_CALL_FENCE,	 /* ends earlier producers, reads it again, and begins a transaction */
	CES_CALL_STORE,	 /* adds a checkpoint to the transaction */
	CES_CALL_COMMIT, /* and begins the next */
	CES_CALL_ABORT,
	CES_CALL_REHEARSE /* tries all that takes a right, and commits nothing */
} CesCallKind;

/* Results may be read once the thread is done; ces_thread_release() frees the call. */
typedef struct CesCall
{
	CesThread thread;
	CesCallKind kind;
	rd_kafka_t *handle;
	CesHandleShare *share;
	rd_kafka_t *consumer; /* these two are for a call that reads the checkpoint */
	CesHandleShare *consumer_share;
	struct CesCall *earlier; /* an abort waits for this */
	char group[NAMEDATALEN * 2];
	char checkpoint[CES_CHECKPOINT_SIZE];

	rd_kafka_resp_err_t result;
	char reason[CES_FAULT_TEXT_SIZE];
} CesCall;

extern CesCall *ces_call_start(CesClient *client, CesCallKind kind, const char *checkpoint);
extern void ces_call_abort(CesClient *client, CesCall *earlier);
extern void ces_call_fault(const CesCall *call, CesFault *fault);

extern CesProbe *ces_positions_probe_start(CesClient *client, CesProbePurpose purpose);
extern bool ces_positions_probe_read(const CesProbe *probe, CesFault *fault);

#endif
