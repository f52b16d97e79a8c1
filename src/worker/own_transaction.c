/*
 * own_transaction.c
 *		The transactions that a worker runs itself, between those that it decodes.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/snapmgr.h"

#include "catalog/version.h"
#include "compat.h"
#include "decode/heap_record.h"
#include "decode/relations.h"
#include "worker/own_transaction.h"

/*
 * Each of these transactions empties the server's caches, which costs a lookup for every table
 * in use: keep them few.  The caller is left connected to SPI.
 */
void
ces_worker_begin_transaction(void)
{
	/* A decoding callback sees an old catalog, and must not write. */
	Assert(!IsTransactionState() && !HistoricSnapshotActive());
	ces_catalogs_enter_present();
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	ces_require_matching_version();
	ces_session_origin = CES_OWN_ORIGIN;
}

void
ces_worker_commit_transaction(void)
{
	ces_session_origin = InvalidRepOriginId;
	PopActiveSnapshot();
	SPI_finish();
	CommitTransactionCommand();
	ces_catalogs_leave_present();
}
