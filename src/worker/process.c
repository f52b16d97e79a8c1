/*
 * process.c
 *		What all workers have in common: starting and ending.
 *
 * A worker recovers from nothing.  An error ends the process, failure.c records whose fault it was,
 * and the launcher starts another, which goes on from the recorded positions.
 */
#include "postgres.h"

#include "compat.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "decode/slot.h"
#include "decode/spill.h"
#include "format/value/value.h"
#include "worker/failure.h"
#include "worker/pace.h"
#include "worker/run.h"

static const char *const entry_points[CES_FEATURE_COUNT][CES_ROLE_COUNT] =
	{[CES_STREAM] = {"ces_stream_worker_main", "ces_catch_up_worker_main"},
	 [CES_CDC] = {"ces_capture_worker_main", "ces_cleanup_worker_main"}};

static const char *const worker_types[CES_FEATURE_COUNT][CES_ROLE_COUNT] =
	{[CES_STREAM] = {"ces stream worker", "ces catch-up worker"},
	 [CES_CDC] = {"ces capture worker", "ces cleanup worker"}};

/* The owner of a database can set all of these for it, and must not change what we do. */
static const char *const fixed_settings[][2] = {
	{"role", "none"},
	{"default_transaction_isolation", "read committed"},
	{"default_transaction_read_only", "off"},
	{"lock_timeout", "0"},
	{"transaction_timeout", "0"},
	{"exit_on_error", "off"},
	{"row_security", "off"},
	{"jit", "off"},
	{"max_parallel_workers_per_gather", "0"},

	/* The first to look for a deadlock ends its transaction, and a worker can just start again. */
	{"deadlock_timeout", "100ms"},

	/* A standby that is down must not stop us; progress.c waits for it where that matters. */
	{"synchronous_commit", "local"},
};

/* Returns NULL if the server has no free worker slot. */
BackgroundWorkerHandle *
ces_worker_launch(Oid database, CesFeature feature, CesRole role)
{
	BackgroundWorker worker = {.bgw_flags =
								   BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
							   .bgw_start_time = BgWorkerStart_RecoveryFinished,
							   .bgw_restart_time = BGW_NEVER_RESTART,
							   .bgw_library_name = "ces",
							   .bgw_main_arg = ObjectIdGetDatum(database),
							   .bgw_notify_pid = MyProcPid};
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	BackgroundWorkerHandle *handle;

	strlcpy(worker.bgw_function_name, entry_points[feature][role], BGW_MAXLEN);
	strlcpy(worker.bgw_type, worker_types[feature][role], BGW_MAXLEN);
	snprintf(worker.bgw_name, BGW_MAXLEN, "%s for database %u", worker.bgw_type, database);
	if (!RegisterDynamicBackgroundWorker(&worker, &handle))
		handle = NULL;
	MemoryContextSwitchTo(previous);
	return handle;
}

static void
detach(int code, Datum argument)
{
	CesWorker *worker = (CesWorker *) DatumGetPointer(argument);

	LWLockReleaseAll();
	ces_failure_record_exit(worker, code);

	/* Those who wait for us to go are waiting for the slot. */
	if (MyReplicationSlot != NULL)
	{
		ces_spill_remove_files();
		ReplicationSlotRelease();
	}
	ces_slot_drop_temporary();

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	worker->process->pid = 0;
	worker->process->latch = NULL;
	worker->process->waiting_for[0] = '\0';
	LWLockRelease(ces_shared->lock);
	ConditionVariableBroadcast(&worker->status->progress);
}

/* Returns false if we are not needed after all. */
static bool
attach(CesWorker *worker, Oid database, CesFeature feature)
{
	bool attached = false;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	worker->status = ces_status_find(database, feature);
	if (worker->status != NULL)
	{
		bool has_main = worker->status->processes[CES_MAIN_WORKER].pid != 0;

		worker->process = &worker->status->processes[worker->role];
		attached = worker->role == CES_MAIN_WORKER ? !ces_status_is_running(worker->status)
												   : has_main && worker->process->pid == 0;
	}
	if (attached)
	{
		worker->process->pid = MyProcPid;
		worker->process->latch = MyLatch;
		worker->process->work = (CesWork){0};
		worker->process->last_signal = 0;
		ces_failure_watch(worker);
		pg_atomic_write_u64(&worker->process->read_lsn, InvalidXLogRecPtr);
		before_shmem_exit(detach, PointerGetDatum(worker));
	}
	LWLockRelease(ces_shared->lock);
	return attached;
}

static void
fix_settings(void)
{
	for (Size i = 0; i < lengthof(fixed_settings); i++)
		if (GetConfigOption(fixed_settings[i][0], true, false) != NULL)
			SetConfigOption(fixed_settings[i][0], fixed_settings[i][1], PGC_SUSET, PGC_S_SESSION);
	ces_value_settings_apply(GUC_ACTION_SET);
}

/* A worker's whole life.  A main worker's "loop" starts with the feature's slot acquired. */
void
ces_worker_run(Datum argument, CesFeature feature, CesRole role, CesWorkerLoop loop)
{
	static CesWorker worker;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, ces_worker_handle_termination);
	BackgroundWorkerUnblockSignals();

	/* Before connecting, so that DROP DATABASE can find us from the moment we are in its way. */
	worker.role = role;
	if (!attach(&worker, DatumGetObjectId(argument), feature))
		proc_exit(0);

	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(argument), InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	fix_settings();

	ces_worker_prepare_to_sleep(&worker);
	pgstat_report_appname(MyBgworkerEntry->bgw_type);

	PG_TRY();
	{
		if (role != CES_MAIN_WORKER || ces_run_open(&worker))
			loop(&worker);
	}
	PG_CATCH();
	{
		ces_failure_catch();
		PG_RE_THROW();
	}
	PG_END_TRY();
	proc_exit(0);
}
