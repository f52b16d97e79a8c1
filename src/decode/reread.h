/*
 * reread.h
 *		Fetches the rows that the sieve left in the log, while their transaction is replayed.
 */
#ifndef CES_DECODE_REREAD_H
#define CES_DECODE_REREAD_H

#include "replication/logical.h"

typedef struct CesRereader CesRereader;

extern CesRereader *ces_rereader_attach(LogicalDecodingContext *context);
extern void ces_rereader_end_transaction(CesRereader *rereader);

#endif
