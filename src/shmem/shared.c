/*
 * shared.c
 *		Shared memory: one CesStatus for each feature of each database that has a slot.
 *
 * An entry is freed only while no worker is attached to it, so a worker may keep its pointer.
 * Others may find it reused, and check again under the lock where that would matter.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "replication/slot.h"
#include "utils/timestamp.h"

#include "shmem/groups.h"
#include "shmem/shared.h"

#define ROWS_PER_MOVEMENT 256

CesShared *ces_shared = NULL;

void
ces_require_preload(void)
{
	if (ces_shared == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("ces is not loaded at server start"),
			 errhint(
				 "Add ces to the setting, as in shared_preload_libraries = 'ces', and restart the server.")));
}

/* Takes no lock, since every commit calls it. */
CesStatus *
ces_status_find(Oid database, CesFeature feature)
{
	for (int i = 0; ces_shared && i < ces_shared->status_count; i++)
	{
		CesStatus *status = &ces_shared->statuses[i];

		if (status->database == database && status->feature == feature)
			return status;
	}
	return NULL;
}

/* Returns this database's entry with the lock held, or else NULL without it. */
CesStatus *
ces_status_lock(CesFeature feature, LWLockMode mode)
{
	CesStatus *status;

	if (ces_shared == NULL)
		return NULL;
	LWLockAcquire(ces_shared->lock, mode);
	if ((status = ces_status_find(MyDatabaseId, feature)) == NULL)
		LWLockRelease(ces_shared->lock);
	return status;
}

static CesStatus *
free_status(void)
{
	for (int i = 0; i < ces_shared->status_count; i++)
		if (!OidIsValid(ces_shared->statuses[i].database))
			return &ces_shared->statuses[i];
	if (ces_shared->status_count < max_replication_slots)
		return &ces_shared->statuses[ces_shared->status_count++];
	return NULL;
}

/*
 * The caller holds the lock exclusively.  Returns NULL if all entries are taken, which lasts only
 * until the launcher has freed those of dropped slots.
 */
CesStatus *
ces_status_obtain(Oid database, CesFeature feature)
{
	CesStatus *status = ces_status_find(database, feature);

	if (status == NULL && (status = free_status()) != NULL)
	{
		status->feature = feature;
		ces_status_note_movement(status);
		pg_write_barrier();
		status->database = database;
	}
	return status;
}

/*
 * Forgets all about a slot that is gone, and frees the entry unless a worker is attached.  The
 * caller holds the lock exclusively.
 */
void
ces_status_release(CesStatus *status)
{
	memset(&status->run_id, 0, sizeof(status->run_id));
	pg_atomic_write_u64(&status->done_lsn, InvalidXLogRecPtr);
	pg_atomic_write_u64(&status->known_lsn, InvalidXLogRecPtr);
	status->failure.number = 0;
	status->failure_lsn = InvalidXLogRecPtr;
	status->lacks_wal = false;
	status->incidents.count = 0;
	status->next_start = 0;
	status->failures = 0;
	status->has_lost_history = false;
	status->errors.count = 0;
	memset(&status->scans, 0, sizeof(status->scans));

	if (ces_status_is_running(status))
		return;
	if (status->feature == CES_STREAM)
		ces_group_status_remove_all(status->database);
	status->database = InvalidOid;
}

bool
ces_status_is_running(CesStatus *status)
{
	return status->processes[CES_MAIN_WORKER].pid != 0 ||
		   status->processes[CES_SECOND_WORKER].pid != 0;
}

/* The main worker is getting on with its work, or has none; see worker/troubles_sql.c. */
void
ces_status_note_movement(CesStatus *status)
{
	pg_atomic_write_u64(&status->moved_at, GetCurrentTimestamp());
}

/* Capture's position stands still for the whole of a large transaction, so its rows count too. */
void
ces_status_note_captured_rows(int count)
{
	static int unnoted = 0;

	if ((unnoted += count) < ROWS_PER_MOVEMENT)
		return;
	unnoted = 0;
	ces_status_note_movement(ces_status_find(MyDatabaseId, CES_CDC));
}

/* Only the process itself calls this, so it may compare without the lock. */
void
ces_status_set_waiting(CesProcess *process, const char *waiting_for)
{
	if (strcmp(process->waiting_for, waiting_for) == 0)
		return;
	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	strlcpy(process->waiting_for, waiting_for, sizeof(process->waiting_for));
	LWLockRelease(ces_shared->lock);
}

/* A latch outlives its process, so at worst this wakes a stranger for nothing. */
static void
wake_process(CesProcess *process)
{
	Latch *latch = process->latch;

	if (latch)
		SetLatch(latch);
}

void
ces_status_wake(CesStatus *status)
{
	for (CesRole role = 0; role < CES_ROLE_COUNT; role++)
		wake_process(&status->processes[role]);
}

/* Runs in the commit of every writing transaction: it must be cheap and must not fail. */
void
ces_status_announce_commit(XLogRecPtr end_lsn)
{
	for (CesFeature feature = 0; feature < CES_FEATURE_COUNT; feature++)
	{
		CesStatus *status = ces_status_find(MyDatabaseId, feature);
		uint64 known;

		if (status == NULL)
			continue;

		known = pg_atomic_read_u64(&status->commit_lsn);
		while (known < end_lsn &&
			   !pg_atomic_compare_exchange_u64(&status->commit_lsn, &known, end_lsn))
			continue;

		pg_memory_barrier();
		for (CesRole role = 0; role < CES_ROLE_COUNT; role++)
		{
			CesProcess *process = &status->processes[role];

			if (pg_atomic_read_u32(&process->wants_commits) &&
				pg_atomic_exchange_u32(&process->wants_commits, 0))
				wake_process(process);
		}
	}
}

/* Has this database's workers read their configuration again, or start now if they had failed. */
void
ces_status_announce_configuration(void)
{
	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	for (CesFeature feature = 0; feature < CES_FEATURE_COUNT; feature++)
	{
		CesStatus *status = ces_status_find(MyDatabaseId, feature);

		if (status == NULL)
			continue;
		pg_atomic_fetch_add_u32(&status->configuration_changes, 1);
		status->next_start = 0;
		ces_status_wake(status);
	}
	LWLockRelease(ces_shared->lock);
	ces_wake_launcher();
}

void
ces_wake_launcher(void)
{
	Latch *latch = ces_shared->launcher_latch;

	if (latch)
		SetLatch(latch);
}
