/*
 * columns.h
 *		What a change table's own columns hold.
 */
#ifndef CES_CDC_COLUMNS_H
#define CES_CDC_COLUMNS_H

#include "access/xlogdefs.h"
#include "compat.h"
#include "port/pg_bswap.h"

#define CES_START_LSN_COLUMN "__$start_lsn"
#define CES_OPERATION_COLUMN "__$operation"
#define CES_MASK_COLUMN "__$update_mask"

typedef enum CesRowKind
{
	CES_ROW_DELETED = 1,
	CES_ROW_INSERTED,
	CES_ROW_BEFORE_UPDATE,
	CES_ROW_AFTER_UPDATE,
	CES_ROW_MERGED /* never stored */
} CesRowKind;

#define CES_LSN_SIZE 10

/* A bytea that needs no allocation: an epoch and a log position, most significant byte first. */
typedef struct CesLsn
{
	int32 header;
	uint8 bytes[CES_LSN_SIZE];
} CesLsn;

static inline Datum
ces_lsn_set(CesLsn *lsn, uint16 epoch, XLogRecPtr position)
{
	uint16 high = pg_hton16(epoch);
	uint64 low = pg_hton64(position);

	SET_VARSIZE(lsn, VARHDRSZ + CES_LSN_SIZE);
	memcpy(lsn->bytes, &high, sizeof(high));
	memcpy(lsn->bytes + sizeof(high), &low, sizeof(low));
	return PointerGetDatum(lsn);
}

/* The bytes of an LSN that is known to be well formed. */
static inline const uint8 *
ces_lsn_bytes(Datum lsn)
{
	return (const uint8 *) VARDATA_ANY(DatumGetPointer(lsn));
}

#endif
