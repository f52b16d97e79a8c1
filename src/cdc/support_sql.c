/*
 * support_sql.c
 *		What the SQL of change data capture needs from C.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"

#include "catalog/config.h"
#include "cdc/convert.h"
#include "cdc/range.h"
#include "shmem/shared.h"

PG_FUNCTION_INFO_V1(ces_sql_increment_lsn);
PG_FUNCTION_INFO_V1(ces_sql_decrement_lsn);
PG_FUNCTION_INFO_V1(ces_sql_is_bit_set);
PG_FUNCTION_INFO_V1(ces_sql_request_scan);
PG_FUNCTION_INFO_V1(ces_sql_delete_changes);
PG_FUNCTION_INFO_V1(ces_sql_convert_as);
PG_FUNCTION_INFO_V1(ces_sql_latest_lsn);

static Datum
adjacent_lsn(bytea *lsn, int step)
{
	uint8 *bytes = (uint8 *) VARDATA(lsn);
	uint8 wrapped = step > 0 ? 0 : PG_UINT8_MAX;

	if (VARSIZE(lsn) != VARHDRSZ + CES_LSN_SIZE)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("an LSN has %d bytes, not %d", CES_LSN_SIZE,
							   (int) (VARSIZE(lsn) - VARHDRSZ)),
						errhint("Write it as '\\x' and 20 hexadecimal digits.")));

	for (int i = CES_LSN_SIZE - 1; i >= 0; i--)
		if ((bytes[i] += step) != wrapped)
			return PointerGetDatum(lsn);
	ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("LSN out of range")));
}

Datum
ces_sql_increment_lsn(PG_FUNCTION_ARGS)
{
	return adjacent_lsn(PG_GETARG_BYTEA_P_COPY(0), 1);
}

Datum
ces_sql_decrement_lsn(PG_FUNCTION_ARGS)
{
	return adjacent_lsn(PG_GETARG_BYTEA_P_COPY(0), -1);
}

/* Arguments: an ordinal, from 1, and a mask, which is one big-endian number. */
Datum
ces_sql_is_bit_set(PG_FUNCTION_ARGS)
{
	int64 index = (int64) PG_GETARG_INT32(0) - 1;
	bytea *mask = PG_GETARG_BYTEA_PP(1);
	const uint8 *bytes = (const uint8 *) VARDATA_ANY(mask);
	int64 size = (int64) VARSIZE_ANY_EXHDR(mask);

	if (index < 0 || index >= size * BITS_PER_BYTE)
		PG_RETURN_INT32(0);
	PG_RETURN_INT32(bytes[size - 1 - index / BITS_PER_BYTE] >> (index % BITS_PER_BYTE) & 1);
}

/* Has the worker capture up to a position at once, even if its job is stopped. */
Datum
ces_sql_request_scan(PG_FUNCTION_ARGS)
{
	CesStatus *status;

	ces_require_preload();
	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	status = ces_status_find(MyDatabaseId, CES_CDC);
	if (status && pg_atomic_read_u64(&status->requested_scan_lsn) < PG_GETARG_LSN(0))
	{
		pg_atomic_write_u64(&status->requested_scan_lsn, PG_GETARG_LSN(0));
		ces_status_wake(status);
	}
	LWLockRelease(ces_shared->lock);
	PG_RETURN_VOID();
}

/* Arguments: a change table, and the highest LSN to delete. */
Datum
ces_sql_delete_changes(PG_FUNCTION_ARGS)
{
	CesLsn first;

	ces_lsn_set(&first, 0, InvalidXLogRecPtr);
	ces_range_delete(PG_GETARG_OID(0), &first, PG_GETARG_DATUM(1), PG_INT64_MAX);
	PG_RETURN_VOID();
}

typedef struct Converter
{
	ExprState *conversion;
	ExprContext *context;
} Converter;

/* Arguments: a value, a NULL of the type to give it, the role to run the cast as, and
 * perhaps the type's modifier. */
Datum
ces_sql_convert_as(PG_FUNCTION_ARGS)
{
	FmgrInfo *function = fcinfo->flinfo;
	Converter *converter = function->fn_extra;
	CesElevation rights;
	Datum result;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2))
		PG_RETURN_NULL();

	ces_restrict_to(PG_GETARG_OID(2), &rights);
	if (converter == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(function->fn_mcxt);

		converter = palloc(sizeof(Converter));
		converter->context = CreateStandaloneExprContext();
		converter->conversion = ces_conversion_prepare(get_fn_expr_argtype(function, 0),
													   get_fn_expr_argtype(function, 1),
													   PG_NARGS() > 3 ? PG_GETARG_INT32(3) : -1);
		function->fn_extra = converter;
		MemoryContextSwitchTo(previous);
	}
	ResetExprContext(converter->context);
	result = ces_conversion_apply(converter->conversion, converter->context, PG_GETARG_DATUM(0),
								  &fcinfo->isnull);
	ces_end_restriction(&rights);
	return result;
}

/* Runs a query for one LSN on all that has committed, whatever the transaction's snapshot shows. */
Datum
ces_sql_latest_lsn(PG_FUNCTION_ARGS)
{
	Datum lsn;

	SPI_connect();
	PushActiveSnapshot(GetLatestSnapshot());
	if (SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), true, 1) != SPI_OK_SELECT ||
		SPI_processed != 1)
		elog(ERROR, "query returned no row");
	PopActiveSnapshot();

	lsn = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		lsn = SPI_datumTransfer(lsn, false, -1);
	SPI_finish();
	return lsn;
}
