/*
 * lsn.h
 *		The LSN that users see, which has ten bytes as SQL Server's does.
 *
 * Two bytes of epoch are followed by the eight of PostgreSQL's log position, each with its most
 * significant byte first, so that LSNs compare as byte strings.  catalog/lsn.sql is the SQL side.
 */
#ifndef CES_COMMON_LSN_H
#define CES_COMMON_LSN_H

#include "access/xlogdefs.h"
#include "compat.h"
#include "port/pg_bswap.h"

#include "common/digits.h"

#define CES_LSN_SIZE 10

/* An LSN as a bytea that needs no allocation. */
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

/* Returns the bytes of an LSN that is known to be well formed. */
static inline const uint8 *
ces_lsn_bytes(Datum lsn)
{
	Assert(VARSIZE_ANY_EXHDR(DatumGetPointer(lsn)) == CES_LSN_SIZE);
	return (const uint8 *) VARDATA_ANY(DatumGetPointer(lsn));
}

/* Writes an LSN as SQL Server prints it, in groups of four, four and two bytes. */
static inline char *
ces_put_lsn(char *out, uint16 epoch, XLogRecPtr position)
{
	out = ces_put_hex_digits(out, (uint32) epoch << 16 | position >> 48, 8, 'A');
	out = ces_put_hex_digits(ces_put_literal(out, ":"), position >> 16, 8, 'A');
	return ces_put_hex_digits(ces_put_literal(out, ":"), position, 4, 'A');
}

#endif
