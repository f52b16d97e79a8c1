/*
 * wal.h
 *		Reads records of the log, for a worker.
 */
#ifndef CES_DECODE_WAL_H
#define CES_DECODE_WAL_H

#include "access/xlogreader.h"

extern XLogReaderRoutine *ces_wal_routine(void);
extern void ces_wal_read_record(XLogReaderState *state);
extern bool ces_wal_is_lacking(const ErrorData *error);

#endif
