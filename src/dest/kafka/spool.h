/*
 * spool.h
 *		Keeps records' bytes, in order, from their encoding until librdkafka is done with them.
 */
#ifndef CES_DEST_KAFKA_SPOOL_H
#define CES_DEST_KAFKA_SPOOL_H

#include "dest/destination.h"

typedef struct CesSpooled
{
	CesReceipt *receipt;
	struct CesHeaderPool *header_pool; /* a copy, as the receipt will have left the cache */
	CesText key;
	CesText value;
	uint32 placement; /* one more than the hash of CesRecord.partition_key, or 0 if it has none */
} CesSpooled;

/* Zeroed, it is empty. */
typedef struct CesSpool
{
	int waiting_records; /* those that have not been taken */
	Size waiting_bytes;	 /* what they take here */

	/* Private to spool.c. */
	struct SpoolBlock *oldest;
	struct SpoolBlock *current; /* it has the first record that has not been taken */
	struct SpoolBlock *newest;
} CesSpool;

extern void ces_spool_add(CesSpool *spool, MemoryContext memory, const CesSpooled *record);
extern const CesSpooled *ces_spool_peek(const CesSpool *spool);
extern CesText ces_spool_sample(const CesSpool *spool, Size length);
extern void ces_spool_take(CesSpool *spool);
extern void ces_spool_free_taken(CesSpool *spool);

#endif
