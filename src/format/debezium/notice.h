/*
 * notice.h
 *		Debezium's records about no table: the boundaries of transactions, and heartbeats.
 */
#ifndef CES_FORMAT_DEBEZIUM_NOTICE_H
#define CES_FORMAT_DEBEZIUM_NOTICE_H

#include "format/debezium/connect.h"
#include "format/event.h"

/* The schemas are constants, and the values are in the current memory context. */
typedef struct CesDebeziumNotice
{
	const CesConnectSchema *key_schema;
	CesConnectValue key;
	const CesConnectSchema *value_schema;
	CesConnectValue value;
} CesDebeziumNotice;

extern CesDebeziumNotice ces_debezium_boundary(const CesBoundaryEvent *event);
extern CesDebeziumNotice ces_debezium_heartbeat(const CesGroupConfig *group, const CesStamp *stamp);
extern CesConnectValue ces_debezium_transaction_id(const CesStamp *stamp, XLogRecPtr lsn,
												   char *space);

/* In microseconds.  Every time in a record is its commit's, so that a resend is the same. */
static inline int64
ces_debezium_time(const CesStamp *stamp)
{
	return stamp->transaction.commit_time + CES_UNIX_EPOCH_USECS;
}

#endif
