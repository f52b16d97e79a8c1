/*
 * wait.c
 *		Lets a session wait for a worker to reach a position.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "compat.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "status/groups.h"
#include "worker/transaction.h"

/* A feature's entry comes and goes with no broadcast. */
#define RECHECK_MS 50

PG_FUNCTION_INFO_V1(ces_sql_wait_for);

static XLogRecPtr
reached_lsn(CesStatus *status, const pg_uuid_t *group_id)
{
	XLogRecPtr lsn = pg_atomic_read_u64(&status->done_lsn);
	CesGroupStatus *group;

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	if (group_id && (group = ces_group_status_find(group_id)) != NULL)
		lsn = ces_group_status_progress(group, NULL).acknowledged.lsn;
	LWLockRelease(ces_shared->lock);
	return lsn;
}

static bool
wait_for(CesFeature feature, XLogRecPtr lsn, TimestampTz deadline, const pg_uuid_t *group_id)
{
	uint32 wait_event = ces_wait_event("CesProgress");
	CesStatus *woken = NULL;

	for (;;)
	{
		CesStatus *status = ces_status_find(MyDatabaseId, feature);
		long remaining_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		if (status && reached_lsn(status, group_id) >= lsn)
			return true;
		if (remaining_ms == 0)
			return false;

		if (status && status != woken)
			ces_status_wake(woken = status);
		if (status)
			ConditionVariableTimedSleep(&status->progress, Min(remaining_ms, RECHECK_MS),
										wait_event);
		else
			pg_usleep(1000L);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Arguments: the feature, the position, the deadline, and one stream group or NULL for all. */
Datum
ces_sql_wait_for(PG_FUNCTION_ARGS)
{
	CesFeature feature = CES_GETARG_FEATURE(0);
	bool reached;

	ces_require_preload();
	PreventCommandDuringRecovery("a wait for ces");

	/* Nothing can have committed for it, and its worker is waiting for us. */
	if (ces_transaction_has_created_slot(feature))
		PG_RETURN_BOOL(true);

	XLogFlush(PG_GETARG_LSN(1));
	reached = wait_for(feature, PG_GETARG_LSN(1), PG_GETARG_TIMESTAMPTZ(2),
					   PG_ARGISNULL(3) ? NULL : PG_GETARG_UUID_P(3));
	ConditionVariableCancelSleep();
	PG_RETURN_BOOL(reached);
}
