/*
 * hypertable.c
 *		Keeps TimescaleDB from making a hypertable of a tracked table.
 *
 * That is done by a function, which runs no statement that we would hear of.  So we note that it
 * was called, and look at its work just before the commit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "ddl/hypertable.h"
#include "ddl/statement.h"

static bool was_called = false;

/* This runs for each function of each query that starts, so the built-in ones leave at once. */
void
ces_hypertable_note_call(Oid function)
{
	HeapTuple row;

	if (function < FirstNormalObjectId || !IsTransactionState())
		return;
	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(row))
		return;
	if (strcmp(NameStr(((Form_pg_proc) GETSTRUCT(row))->proname), "create_hypertable") == 0)
		was_called = true;
	ReleaseSysCache(row);
}

static void
on_transaction(XactEvent event, void *unused)
{
	bool must_check =
		was_called && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE);
	CesElevation elevation;
	CesMismatch mismatch;

	was_called = false;
	if (!must_check || !ces_has_guards() || ces_find_version_mismatch(&mismatch))
		return;

	PushActiveSnapshot(GetLatestSnapshot());
	ces_elevate(&elevation);
	SPI_connect();
	ces_sql("SELECT ces_internal.check_hypertables()", 0, NULL, NULL);
	SPI_finish();
	ces_end_elevation(&elevation);
	PopActiveSnapshot();
}

void
ces_hypertable_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
}
