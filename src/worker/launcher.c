/*
 * launcher.c
 *		Starts a worker for each slot of ours, and lets sessions stop one.
 *
 * The launcher connects to no database.  The slots' names tell it where something is enabled.
 */
#include "postgres.h"

#include "access/xlog.h"
#include <signal.h>

#include "compat.h"
#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "decode/slot.h"
#include "shmem/groups.h"
#include "worker/launcher.h"
#include "worker/pace.h"
#include "worker/process.h"

/* Slots can also appear without our knowing: Patroni makes them, for one. */
#define SCAN_INTERVAL_MS 1000

#define MIN_RESTART_INTERVAL_MS 100
#define MAX_SESSION_WAIT_MS 10000
#define SESSION_POLL_MS 2

/* SQL Server has no such failure; this is its number for a lack of resources. */
#define ERROR_NO_WORKER_SLOT 701

#define NO_WORKER_SLOT_HINT "Raise max_worker_processes and restart the server."

PGDLLEXPORT void ces_launcher_main(Datum argument);

/* The worker last started for each of ces_shared->statuses. */
static BackgroundWorkerHandle **handles;

void
ces_launcher_init(void)
{
	BackgroundWorker launcher = {.bgw_name = "ces launcher",
								 .bgw_type = "ces launcher",
								 .bgw_flags =
									 BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
								 .bgw_start_time = BgWorkerStart_RecoveryFinished,
								 .bgw_restart_time = 1,
								 .bgw_library_name = "ces",
								 .bgw_function_name = "ces_launcher_main"};

	DefineCustomBoolVariable("ces.workers_enabled", "Lets ces stream and capture on this server.",
							 "Turn it off before starting a disk-level clone of a server.",
							 &ces_workers_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);

	/* pg_upgrade starts both servers, and neither may publish or have its slots in use. */
	if (!IsBinaryUpgrade)
		RegisterBackgroundWorker(&launcher);
}

static bool
has_worker(CesStatus *status)
{
	BackgroundWorkerHandle **handle = &handles[status - ces_shared->statuses];
	pid_t pid;

	if (*handle != NULL && GetBackgroundWorkerPid(*handle, &pid) == BGWH_STOPPED)
	{
		pfree(*handle);
		*handle = NULL;
	}
	return *handle != NULL || ces_status_is_running(status);
}

static void
release_unused_statuses(void)
{
	for (int i = 0; i < ces_shared->status_count; i++)
	{
		CesStatus *status = &ces_shared->statuses[i];

		if (!OidIsValid(status->database) || has_worker(status) ||
			ces_slot_find(status->database, status->feature))
			continue;
		LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
		if (OidIsValid(status->database))
			ces_status_release(status);
		LWLockRelease(ces_shared->lock);
	}
}

static void
report_no_worker_slot(CesStatus *status)
{
	CesError error = {.number = ERROR_NO_WORKER_SLOT, .task = CES_TASK_CAPTURE};

	if (status->failure.number == ERROR_NO_WORKER_SLOT)
		return;

	ces_error_set_message(&error, "no background worker slot is free. " NO_WORKER_SLOT_HINT);
	ces_error_record(status, &error);
	ereport(LOG, (errmsg("could not start a ces worker for database %u: %s", status->database,
						 error.message)));

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	status->failure = error;
	status->failure_lsn = InvalidXLogRecPtr;
	LWLockRelease(ces_shared->lock);
}

/* Returns in how many milliseconds to look at this slot again. */
static long
start_worker_if_due(const CesSlotInfo *slot)
{
	TimestampTz now = GetCurrentTimestamp();
	CesStatus *status;
	long wait_ms = SCAN_INTERVAL_MS;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	status = ces_status_obtain(slot->database, slot->feature);
	if (status && !slot->is_lost && ces_workers_enabled && !has_worker(status))
		wait_ms = TimestampDifferenceMilliseconds(now, status->next_start);
	if (status && wait_ms == 0)
		status->next_start = TimestampTzPlusMilliseconds(now, MIN_RESTART_INTERVAL_MS);
	LWLockRelease(ces_shared->lock);

	if (status == NULL || wait_ms > 0)
		return wait_ms;

	handles[status - ces_shared->statuses] =
		ces_worker_launch(slot->database, slot->feature, CES_MAIN_WORKER);
	if (!has_worker(status))
		report_no_worker_slot(status);
	return SCAN_INTERVAL_MS;
}

void
ces_launcher_main(Datum argument)
{
	MemoryContext scratch =
		AllocSetContextCreate(TopMemoryContext, "ces launcher", ALLOCSET_DEFAULT_SIZES);
	uint32 wait_event = ces_wait_event("CesLauncherMain");

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* To no database; this only shows us in pg_stat_activity. */
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);

	handles = MemoryContextAllocZero(TopMemoryContext,
									 max_replication_slots * sizeof(BackgroundWorkerHandle *));
	ces_shared->launcher_latch = MyLatch;
	ces_group_status_note_start(GetFlushRecPtr(NULL));
	MemoryContextSwitchTo(scratch);

	for (;;)
	{
		long timeout_ms = SCAN_INTERVAL_MS;
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			pg_atomic_write_u64(&ces_shared->outdated_reload_time, PgReloadTime);
			ProcessConfigFile(PGC_SIGHUP);
		}

		release_unused_statuses();
		foreach(cell, ces_slots_list())
		{
			long wait_ms = start_worker_if_due(lfirst(cell));

			timeout_ms = Min(timeout_ms, wait_ms);
		}
		MemoryContextReset(scratch);

		WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout_ms, wait_event);
		ResetLatch(MyLatch);
	}
}

/* Waits for the worker of a slot that we have just made, so that the call can fail without one. */
void
ces_await_worker(CesFeature feature)
{
	if (!ces_workers_enabled)
		return;

	ces_status_announce_configuration();
	for (int waited = 0; ces_shared->launcher_latch && waited < MAX_SESSION_WAIT_MS;
		 waited += SESSION_POLL_MS)
	{
		CesStatus *status = ces_status_find(MyDatabaseId, feature);

		if (status && ces_status_is_running(status))
			return;
		if (status && status->failure.number == ERROR_NO_WORKER_SLOT)
			break;
		CHECK_FOR_INTERRUPTS();
		pg_usleep(SESSION_POLL_MS * 1000L);
	}

	ereport(
		ERROR,
		(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
		 errmsg("could not start a background worker"),
		 errdetail(
			 "max_worker_processes is %d; ces needs one for its launcher, and one for each feature enabled in a database.",
			 max_worker_processes),
		 errhint(NO_WORKER_SLOT_HINT)));
}

static bool
signal_workers(Oid database, CesFeature feature, pid_t signalled[CES_ROLE_COUNT])
{
	CesStatus *status;
	bool any = false;

	/* Under the lock, a worker cannot leave and have its process id reused. */
	LWLockAcquire(ces_shared->lock, LW_SHARED);
	status = ces_status_find(database, feature);
	for (CesRole role = 0; status && role < CES_ROLE_COUNT; role++)
	{
		pid_t pid = status->processes[role].pid;

		if (pid != 0 && pid != signalled[role])
			kill(pid, SIGTERM);
		signalled[role] = pid;
		any |= pid != 0;
	}
	LWLockRelease(ces_shared->lock);
	return any;
}

/*
 * Ends the feature's workers and waits, for a bounded time, until they have let go of the slot.
 * The launcher starts new ones: the caller must hold a lock that keeps those from taking it.
 * This raises no error, so that it can run after a commit.
 */
void
ces_stop_workers(Oid database, CesFeature feature)
{
	pid_t signalled[CES_ROLE_COUNT] = {0};

	for (int waited = 0;
		 waited < MAX_SESSION_WAIT_MS && signal_workers(database, feature, signalled);
		 waited += SESSION_POLL_MS)
		pg_usleep(SESSION_POLL_MS * 1000L);
}
