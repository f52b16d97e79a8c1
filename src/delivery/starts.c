/*
 * starts.c
 *		Tells whether a checkpoint at a destination comes from this server's own past.
 *
 * A checkpoint names the start of the server that wrote it, and ces.server_start lists ours, each
 * with where the log then ended.  A copy of the server shares the starts from before it was made.
 * So once either has written a checkpoint under a later start, the other does not know that one.
 * And a server that was set back finds a checkpoint past the end of that start's log, however much
 * it has written since.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogrecovery.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "decode/reader.h"
#include "delivery/starts.h"
#include "shmem/groups.h"

typedef struct Start
{
	int64 token;
	XLogRecPtr end_lsn; /* invalid for the present one */
} Start;

static Start *starts = NULL;
static int start_count;
static XLogRecPtr recorded_lsn; /* the present start is on record before this */

/* When the postmaster only restarts its children, no flushed WAL is lost, and this stays. */
int64
ces_start_token(void)
{
	return PgStartTime;
}

/* After recovery we know to the byte.  Otherwise the launcher has looked as soon as it could. */
static XLogRecPtr
inherited_wal_end(void)
{
	XLogRecPtr replayed = GetXLogReplayRecPtr(NULL);

	return replayed != InvalidXLogRecPtr ? replayed : ces_group_status_start_lsn();
}

/* Records the present start, if need be.  The caller is in a transaction of the worker's own. */
void
ces_starts_reload(void)
{
	if (starts != NULL)
		return;

	ces_sql("SELECT * FROM ces_internal.record_server_start($1, $2)", 2, (Oid[]){INT8OID, LSNOID},
			(Datum[]){Int64GetDatum(ces_start_token()), LSNGetDatum(inherited_wal_end())});
	start_count = (int) SPI_processed;
	starts = MemoryContextAlloc(TopMemoryContext, start_count * sizeof(Start));
	for (int i = 0; i < start_count; i++)
	{
		CesConfigScan row = {.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[i]};

		starts[i] = (Start){DatumGetInt64(ces_config_value(&row, "token")),
							DatumGetLSN(ces_config_value(&row, "end_lsn"))};
	}
}

/*
 * Whether any server that could take over knows the present start.  No checkpoint may name it
 * before.  The transaction of ces_starts_reload() must have committed.
 */
bool
ces_start_is_secure(void)
{
	Assert(starts != NULL);
	if (recorded_lsn == InvalidXLogRecPtr)
	{
		recorded_lsn = ces_wal_end();
		XLogFlush(recorded_lsn);
	}
	return ces_standbys_have(recorded_lsn);
}

CesKinship
ces_starts_judge(int64 token, XLogRecPtr lsn)
{
	for (int i = 0; i < start_count; i++)
		if (starts[i].token == token)
			return lsn <= (token == ces_start_token() ? ces_wal_end() : starts[i].end_lsn)
					   ? CES_OWN_PAST
					   : CES_LOST_FUTURE;
	return CES_STRANGER;
}
