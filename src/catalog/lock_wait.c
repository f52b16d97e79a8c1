/*
 * lock_wait.c
 *		Waits for a lock for a limited time, with no error if that runs out.
 *
 * PostgreSQL has no such wait, so we set lock_timeout in a subtransaction and catch its error.
 * The locks belong to the top transaction, so that any later subtransaction can release them.
 *
 * The victim of a deadlock is whoever notices it, and a process looks just once, when it has waited
 * for deadlock_timeout.  So we stay out of the queues while another process is about to look.
 */
#include "postgres.h"

#include "access/xact.h"
#include "compat.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "catalog/lock_wait.h"
#include "common/attempt.h"

/* How far a busy machine may put a timer out. */
#define TIMER_SLACK_MS 100

#define POLL_MS 10

typedef struct Wait
{
	Oid relid; /* InvalidOid to wait for the transaction instead */
	LOCKMODE mode;
	VirtualTransactionId transaction;
	int limit_ms;
	bool may_be_victim;
	bool has_succeeded;
} Wait;

bool
ces_try_lock(Oid relid, LOCKMODE mode)
{
	ResourceOwner owner = CurrentResourceOwner;
	bool is_locked;

	CurrentResourceOwner = TopTransactionResourceOwner;
	is_locked = ConditionalLockRelationOid(relid, mode);
	CurrentResourceOwner = owner;
	return is_locked;
}

void
ces_unlock(Oid relid, LOCKMODE mode)
{
	ResourceOwner owner = CurrentResourceOwner;

	CurrentResourceOwner = TopTransactionResourceOwner;
	UnlockRelationOid(relid, mode);
	CurrentResourceOwner = owner;
}

void
ces_pause(int milliseconds)
{
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, milliseconds,
					 ces_wait_event("CesBackOff"));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

static bool
is_deadlock_check_due(int within_ms)
{
	TimestampTz now = GetCurrentTimestamp();

	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		PGPROC *other = &ProcGlobal->allProcs[i];
		TimestampTz since = pg_atomic_read_u64(&other->waitStart);
		int64 due_in_ms = DeadlockTimeout - (now - since) / 1000;

		if (since != 0 && other->databaseId == MyDatabaseId && due_in_ms > -TIMER_SLACK_MS &&
			due_in_ms < within_ms + TIMER_SLACK_MS)
			return true;
	}
	return false;
}

static void
set_locally(const char *name, int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", value);
	set_config_option(name, text, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

/* Raises an error when the time is up. */
static void
join_queue(const Wait *wait)
{
	set_locally("lock_timeout", wait->limit_ms);
	set_locally("log_lock_waits", false);

	/* Looking for a deadlock is also what makes autovacuum give way. */
	if (wait->may_be_victim)
		set_locally("deadlock_timeout", 1);

	if (OidIsValid(wait->relid))
		LockRelationOid(wait->relid, wait->mode);
	else
		VirtualXactLock(wait->transaction, true);

	/* The timer may have fired just as the wait ended. */
	CHECK_FOR_INTERRUPTS();
}

static bool
is_free(const Wait *wait)
{
	return OidIsValid(wait->relid) ? ces_try_lock(wait->relid, wait->mode)
								   : VirtualXactLock(wait->transaction, false);
}

static void
queue_for(void *argument)
{
	Wait *wait = argument;

	join_queue(wait);

	/* The subtransaction's hold on the lock is about to end, so the top transaction needs one. */
	wait->has_succeeded = is_free(wait);
}

static bool
wait_briefly(Wait *wait)
{
	ErrorData *error;

	Assert(wait->limit_ms > 0);
	if (is_deadlock_check_due(wait->limit_ms))
	{
		ces_pause(Min(wait->limit_ms, POLL_MS));
		return is_free(wait);
	}

	error = ces_attempt(queue_for, wait, CES_ATTEMPT_UNDO);
	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	if (error != NULL)
		FreeErrorData(error);
	return wait->has_succeeded;
}

/*
 * Returns whether we got the lock; it may give up early.  With "may_be_victim", a deadlock is our
 * error.  Without it, the caller must break any deadlock by releasing locks.
 */
bool
ces_wait_for_lock(Oid relid, LOCKMODE mode, int limit_ms, bool may_be_victim)
{
	return wait_briefly(&(
		Wait){.relid = relid, .mode = mode, .limit_ms = limit_ms, .may_be_victim = may_be_victim});
}

/* Returns whether the transaction has ended.  Nobody queues behind this wait. */
bool
ces_wait_for_transaction(VirtualTransactionId transaction, int limit_ms)
{
	return wait_briefly(
		&(Wait){.transaction = transaction, .limit_ms = limit_ms, .may_be_victim = true});
}
