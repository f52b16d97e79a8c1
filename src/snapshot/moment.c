/*
 * moment.c
 *		Places rows that were read from a table among the transactions of the log.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "snapshot/moment.h"

#define STANDBY_WAIT_MS 50

/*
 * What a snapshot shows must survive a crash and a failover before anyone learns of it.  "wal_end"
 * was noted after it was taken.  Returns false if the standbys are not that far yet.
 */
bool
ces_snapshot_secure(XLogRecPtr wal_end)
{
	XLogFlush(wal_end);
	for (int waited_ms = 0; !ces_standbys_have(wal_end); waited_ms++)
	{
		if (waited_ms == STANDBY_WAIT_MS)
			return false;
		pg_usleep(1000L);
	}
	return true;
}

/*
 * Makes up the transaction that a chunk of rows is sent as.  It sorts after the commits before
 * "position", which have been sent, and before those to come.
 */
CesTransaction
ces_snapshot_transaction(const CesReader *reader, XLogRecPtr position, TimestampTz time,
						 const pg_uuid_t *id)
{
	XLogRecPtr lsn = position - 1;

	return (CesTransaction){.epoch = ces_epoch_at(reader->epochs, lsn),
							.begin_lsn = lsn,
							.commit_lsn = lsn,
							.end_lsn = lsn,
							.commit_time = time,
							.snapshot_id = id};
}
