/*
 * setup.c
 *		Asks the server for our shared memory, and initializes it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/slot.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "shmem/crashes.h"
#include "shmem/groups.h"
#include "shmem/setup.h"
#include "shmem/trace.h"

static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static Size
shared_size(void)
{
	return add_size(offsetof(CesShared, statuses),
					mul_size(max_replication_slots, sizeof(CesStatus)));
}

static void
request_shared_memory(void)
{
	if (previous_request_hook)
		previous_request_hook();

	RequestAddinShmemSpace(add_size(shared_size(), ces_group_status_size()));
	RequestNamedLWLockTranche("ces", 1);
}

static void
init_status(CesStatus *status)
{
	for (CesRole role = 0; role < CES_ROLE_COUNT; role++)
	{
		pg_atomic_init_u32(&status->processes[role].wants_commits, 0);
		pg_atomic_init_u64(&status->processes[role].read_lsn, 0);
	}
	pg_atomic_init_u64(&status->commit_lsn, 0);
	pg_atomic_init_u32(&status->configuration_changes, 0);
	pg_atomic_init_u64(&status->done_lsn, 0);
	pg_atomic_init_u64(&status->handover_lsn, 0);
	pg_atomic_init_u64(&status->requested_scan_lsn, 0);
	pg_atomic_init_u64(&status->known_lsn, 0);
	pg_atomic_init_u64(&status->moved_at, 0);
	ConditionVariableInit(&status->progress);
}

static void
attach_shared_memory(void)
{
	bool found;

	if (previous_startup_hook)
		previous_startup_hook();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	ces_shared = ShmemInitStruct("ces", shared_size(), &found);
	if (!found)
	{
		memset(ces_shared, 0, shared_size());
		ces_shared->lock = &GetNamedLWLockTranche("ces")->lock;
		ces_shared->created_at = GetCurrentTimestamp();
		pg_atomic_init_u64(&ces_shared->outdated_reload_time, 0);
		pg_atomic_init_u32(&ces_shared->configuration_commits, 0);
		for (int i = 0; i < max_replication_slots; i++)
			init_status(&ces_shared->statuses[i]);
	}
	ces_group_status_attach();
	LWLockRelease(AddinShmemInitLock);

	if (!found)
		ces_crashes_restore();
}

void
ces_shared_init(void)
{
	ces_group_status_init();
	ces_trace_init();

	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_shared_memory;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = attach_shared_memory;
}
