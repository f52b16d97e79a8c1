/*
 * sieve.h
 *		Keeps untracked rows, and most of a large transaction's, out of the reorder buffer.
 */
#ifndef CES_DECODE_SIEVE_H
#define CES_DECODE_SIEVE_H

#include "access/xact.h"
#include "replication/logical.h"

#include "decode/untracked.h"

typedef struct CesSieve CesSieve;

extern CesSieve *ces_sieve_create(LogicalDecodingContext *context, CesUntracked *untracked);
extern void ces_sieve_prepare_for_commit(CesSieve *sieve, TransactionId xid,
										 const xl_xact_parsed_commit *commit, XLogRecPtr lsn);
extern void ces_sieve_process_record(CesSieve *sieve, XLogReaderState *record);

#endif
