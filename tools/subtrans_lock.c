/*
 * subtrans_lock.c
 *		A module for the tests that lets pg_subtrans be read but not written.
 *
 * A new subtransaction then stops just after it has got its id, and before it has recorded its
 * parent.  A busy machine can leave one there for milliseconds.
 */
#include "postgres.h"

#include "fmgr.h"
#include "storage/lwlock.h"

PG_MODULE_MAGIC;

/* From version 17 on, the locks are private to subtrans.c. */
#if PG_VERSION_NUM < 170000

PG_FUNCTION_INFO_V1(hold_subtrans_lock);

/* The session keeps the lock until it calls this with false, or has an error. */
Datum
hold_subtrans_lock(PG_FUNCTION_ARGS)
{
	if (PG_GETARG_BOOL(0))
		LWLockAcquire(SubtransSLRULock, LW_SHARED);
	else
		LWLockRelease(SubtransSLRULock);
	PG_RETURN_VOID();
}

#endif
