/*
 * transactions.h
 *		What exactly-once delivery asks of a driver, besides the calls of destination.h.
 *
 * Such a driver puts records in transactions of the destination's, each of which also stores a
 * checkpoint: a text that only delivery understands.  It returns the receipt of a transaction's
 * first record only once the transaction has committed, and the others as they arrive.
 *
 *		READING -> READ --fence--> FENCING -> FENCED --commit--> COMMITTING -> OPEN --commit--> ...
 *
 * Records may be sent at any stage.  The driver holds them until it is OPEN.
 */
#ifndef CES_DEST_TRANSACTIONS_H
#define CES_DEST_TRANSACTIONS_H

#include "dest/destination.h"

/* With its terminator.  Kafka's offset.metadata.max.bytes is 4,096 by default. */
#define CES_CHECKPOINT_SIZE 4096

typedef enum CesTransactorStage
{
	CES_TRANSACTOR_READING,
	CES_TRANSACTOR_READ, /* "checkpoint" may be out of date, and no other sender is disturbed */
	CES_TRANSACTOR_FENCING,
	CES_TRANSACTOR_FENCED, /* no earlier sender can commit, so "checkpoint" is the last */
	CES_TRANSACTOR_COMMITTING,
	CES_TRANSACTOR_OPEN,
	CES_TRANSACTOR_SPENT /* the sender must be closed; "fault" says why, if anything is wrong */
} CesTransactorStage;

/* How a sender's transactions stand.  It changes only during calls of the driver. */
typedef struct CesTransactor
{
	CesTransactorStage stage;
	char checkpoint[CES_CHECKPOINT_SIZE]; /* as it was read; empty if there is none */
	CesFault fault;
	int timeout_ms; /* the destination aborts a transaction that takes longer */
} CesTransactor;

typedef struct CesTransactionCalls
{
	const CesTransactor *(*transactor)(CesSender *sender);
	void (*fence)(CesSender *sender);

	/* Drops the records that are held, without a word.  Only before the first commit. */
	void (*drop_held)(CesSender *sender);

	/* Commits the checkpoint with all the records that have been sent; the first time, with none.
	 */
	void (*commit)(CesSender *sender, const char *checkpoint);
} CesTransactionCalls;

#endif
