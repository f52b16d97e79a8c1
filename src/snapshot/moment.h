/*
 * moment.h
 *		Places rows that were read from a table among the transactions of the log.
 */
#ifndef CES_SNAPSHOT_MOMENT_H
#define CES_SNAPSHOT_MOMENT_H

#include "decode/reader.h"

extern bool ces_snapshot_secure(XLogRecPtr wal_end);
extern CesTransaction ces_snapshot_transaction(const CesReader *reader, XLogRecPtr position,
											   TimestampTz time, const pg_uuid_t *id);

#endif
