/*
 * next_oid.c
 *		A module for the tests that sets the OID counter back; see test/harness/large_values.py.
 */
#include "postgres.h"

#include "access/transam.h"
#include "fmgr.h"
#include "storage/lwlock.h"

PG_MODULE_MAGIC;

PG_FUNCTION_INFO_V1(set_next_oid);

#if PG_VERSION_NUM < 170000
#define TransamVariables ShmemVariableCache
#endif

/* The server then goes on as it does after the counter has wrapped around. */
Datum
set_next_oid(PG_FUNCTION_ARGS)
{
	LWLockAcquire(OidGenLock, LW_EXCLUSIVE);
	TransamVariables->nextOid = PG_GETARG_OID(0);
	TransamVariables->oidCount = 0;
	LWLockRelease(OidGenLock);
	PG_RETURN_VOID();
}
