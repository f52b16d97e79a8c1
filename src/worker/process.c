/*
 * process.c
 *		What all workers have in common: starting, transactions, sleeping and stopping.
 *
 * A worker recovers from nothing.  An error is recorded and ends the process, and the launcher
 * starts another, which goes on from the recorded positions.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/pg_lsn.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "decode/decoder.h"
#include "decode/slot.h"
#include "encode/value.h"
#include "status/groups.h"
#include "worker/process.h"

/* How often we flush the log on behalf of asynchronous commits. */
#define FLUSH_INTERVAL_MS 5

/* Commits that come faster than this are read in batches, and their sessions need not wake us. */
#define BUSY_COMMIT_INTERVAL_US 200
#define NAP_MS 1

/* No commit wakes us when a standby catches up. */
#define STANDBY_POLL_MS 10

/* How long a feature that needs a person waits before we look again. */
#define STOPPED_RETRY_MS 60000

/* Nothing wakes us when the extension is updated. */
#define VERSION_POLL_MS 1000

bool ces_workers_enabled = true;

static volatile sig_atomic_t is_asleep = false;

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

/*
 * Between turns of its loop, a worker gets a moment to save its position.  Anywhere else it may
 * be in a long wait of the server's, which only die() can end.
 */
static void
handle_termination(SIGNAL_ARGS)
{
	if (is_asleep && !ShutdownRequestPending)
		SignalHandlerForShutdownRequest(postgres_signal_arg);
	else
		die(postgres_signal_arg);
}

static void
detach(int code, Datum argument)
{
	CesWorker *worker = (CesWorker *) DatumGetPointer(argument);

	/* Those who wait for us to go are waiting for the slot. */
	LWLockReleaseAll();
	if (MyReplicationSlot != NULL)
		ReplicationSlotRelease();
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
		pg_atomic_write_u64(&worker->process->read_lsn, InvalidXLogRecPtr);
		before_shmem_exit(detach, PointerGetDatum(worker));
	}
	LWLockRelease(ces_shared->lock);
	return attached;
}

/*
 * Decoding fills the caches with the catalogs as they were, and our transactions with the
 * catalogs as they are.  Each side must start from empty ones, which costs a lookup for every
 * table in use: keep these transactions few.  The caller is left connected to SPI.
 */
void
ces_worker_begin_transaction(void)
{
	InvalidateSystemCaches();
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	ces_require_matching_version();
	replorigin_session_origin = CES_OWN_ORIGIN;
}

void
ces_worker_commit_transaction(void)
{
	replorigin_session_origin = InvalidRepOriginId;
	PopActiveSnapshot();
	SPI_finish();
	CommitTransactionCommand();
	InvalidateSystemCaches();
}

static void
record_failure(CesWorker *worker, const char *message, long retry_ms)
{
	CesError error = {.number = CES_ERROR_GENERIC, .task = CES_TASK_CAPTURE};

	ces_error_set_message(&error, message);
	ces_error_record(worker->status, &error);
	if (worker->role != CES_MAIN_WORKER)
		return;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	worker->status->failure = error;
	worker->status->next_start = TimestampTzPlusMilliseconds(error.time, retry_ms);
	worker->status->failures++;
	LWLockRelease(ces_shared->lock);
}

/* Returns false if the feature is not enabled; sets *problem if it cannot run. */
static bool
look_up_run(CesWorker *worker, char **problem)
{
	Datum feature = CStringGetTextDatum(ces_feature_name(worker->status->feature));
	CesConfigScan run;

	*problem = NULL;
	if (!OidIsValid(ces_config_table("feature")))
		return false;
	ces_sql("SELECT run_id, recorded_lsn, problem FROM ces_internal.open_run($1)", 1,
			(Oid[]){TEXTOID}, &feature);
	if (SPI_processed == 0)
		return false;

	run = (CesConfigScan){.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[0]};
	worker->run_id = *DatumGetUUIDP(ces_config_value(&run, "run_id"));
	worker->start_lsn = DatumGetLSN(ces_config_value(&run, "recorded_lsn"));
	*problem = ces_config_text(&run, "problem");
	return true;
}

/* What shared memory says of an earlier run would make us skip events of this one. */
static void
adopt_run(CesWorker *worker)
{
	CesStatus *status = worker->status;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	if (memcmp(&status->run_id, &worker->run_id, sizeof(pg_uuid_t)) != 0)
	{
		if (status->feature == CES_STREAM)
			ces_group_status_remove_all(MyDatabaseId);
		pg_atomic_write_u64(&status->done_lsn, worker->start_lsn);
		status->run_id = worker->run_id;
	}
	status->failure.number = 0;
	LWLockRelease(ces_shared->lock);
}

/* Acquires the feature's slot if it may be read, and drops it if a crash has orphaned it. */
static bool
open_run(CesWorker *worker)
{
	char slot_name[NAMEDATALEN];
	char *problem;
	bool is_enabled;

	ces_feature_slot_name(worker->status->feature, MyDatabaseId, slot_name);
	ces_worker_begin_transaction();

	is_enabled = look_up_run(worker, &problem);
	if (!is_enabled || problem)
	{
		/* The transaction that made the slot may not have committed yet. */
		ces_lock_configuration(ShareLock);
		is_enabled = look_up_run(worker, &problem);
	}

	if (!is_enabled && ces_slot_find(MyDatabaseId, worker->status->feature))
	{
		ereport(LOG, (errmsg("dropping replication slot \"%s\", which nothing uses", slot_name)));
		ReplicationSlotDrop(slot_name, true);
	}
	else if (problem)
	{
		ereport(LOG, (errmsg("%s is stopped: %s", MyBgworkerEntry->bgw_name, problem)));
		record_failure(worker, problem, STOPPED_RETRY_MS);
	}
	else if (is_enabled)
	{
		ces_slot_acquire(slot_name);
		adopt_run(worker);
	}

	ces_worker_commit_transaction();
	return MyReplicationSlot != NULL;
}

static bool
versions_match(CesWorker *worker, bool should_report)
{
	CesMismatch mismatch;
	bool match;

	StartTransactionCommand();
	match = !ces_find_version_mismatch(&mismatch);
	if (!match && should_report)
	{
		ereport(LOG, (errmsg("%s is stopped: %s", MyBgworkerEntry->bgw_name, mismatch.message),
					  errhint("%s", mismatch.hint)));
		record_failure(worker, psprintf("%s. %s", mismatch.message, mismatch.hint), 0);
	}
	CommitTransactionCommand();
	return match;
}

/* Waiting, unlike failing, logs the problem once.  Returns false if we are told to stop. */
static bool
await_matching_version(CesWorker *worker)
{
	for (bool is_first = true; !versions_match(worker, is_first); is_first = false)
	{
		ces_status_set_waiting(worker->process, "upgrade");
		ces_worker_sleep(worker, NULL, VERSION_POLL_MS);
		if (ces_worker_should_stop())
			return false;
	}
	return true;
}

static void
fix_settings(void)
{
	for (Size i = 0; i < lengthof(fixed_settings); i++)
		if (GetConfigOption(fixed_settings[i][0], true, false) != NULL)
			SetConfigOption(fixed_settings[i][0], fixed_settings[i][1], PGC_SUSET, PGC_S_SESSION);
	ces_value_settings_apply(GUC_ACTION_SET);
}

/* Waits 0.1 s after a first failure, and up to about 6 s after many. */
static void
record_current_error(CesWorker *worker)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	ErrorData *error = CopyErrorData();

	LWLockReleaseAll();
	record_failure(worker,
				   error->hint ? psprintf("%s. %s", error->message, error->hint) : error->message,
				   100L << Min(worker->status->failures, 6));
	MemoryContextSwitchTo(previous);
}

/* A worker's whole life.  A main worker's "loop" starts with the feature's slot acquired. */
void
ces_worker_run(Datum argument, CesFeature feature, CesRole role, CesWorkerLoop loop)
{
	static CesWorker worker;

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, handle_termination);
	BackgroundWorkerUnblockSignals();

	/* Before connecting, so that DROP DATABASE can find us from the moment we are in its way. */
	worker.role = role;
	if (!attach(&worker, DatumGetObjectId(argument), feature))
		proc_exit(0);

	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(argument), InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);
	fix_settings();

	worker.wait_set = ces_create_wait_event_set(3);
	AddWaitEventToSet(worker.wait_set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	AddWaitEventToSet(worker.wait_set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	pgstat_report_appname(MyBgworkerEntry->bgw_type);

	PG_TRY();
	{
		if (role != CES_MAIN_WORKER || (await_matching_version(&worker) && open_run(&worker)))
			loop(&worker);
	}
	PG_CATCH();
	{
		record_current_error(&worker);
		PG_RE_THROW();
	}
	PG_END_TRY();
	proc_exit(0);
}

/* Call this on each turn of the loop; it also handles interrupts and reloads the settings. */
bool
ces_worker_should_stop(void)
{
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	return ShutdownRequestPending || !ces_workers_enabled;
}

/* An asynchronous commit would otherwise reach the disk, and us, hundreds of milliseconds late. */
static void
flush_commits(CesWorker *worker)
{
	TimestampTz now;

	if (worker->seen_commit_lsn <= GetFlushRecPtr(NULL) ||
		(now = GetCurrentTimestamp()) < worker->next_flush)
		return;
	XLogFlush(worker->seen_commit_lsn);
	worker->next_flush = TimestampTzPlusMilliseconds(now, FLUSH_INTERVAL_MS);
}

/* Lets the reader feed its sink for a moment, and reports on that in shared memory. */
CesReadResult
ces_worker_read(CesWorker *worker, CesReader *reader)
{
	XLogRecPtr start_lsn = reader->position;
	CesReadResult result;

	worker->seen_commit_lsn = pg_atomic_read_u64(&worker->status->commit_lsn);
	if (!ces_reader_has_input(reader))
		flush_commits(worker);

	result = ces_reader_read(reader);
	pg_atomic_write_u64(&worker->process->read_lsn, reader->position);
	if (ces_reader_counts(reader)->log_records > 0)
		ces_scan_report(worker->status, ces_reader_counts(reader), start_lsn, reader->position,
						result != CES_READ_MORE);
	ces_status_set_waiting(worker->process, result == CES_READ_MORE		 ? ""
											: result == CES_READ_WAITING ? reader->waiting_for
																		 : "changes");
	return result;
}

/* Has ces_worker_sleep() also end when this descriptor is readable. */
void
ces_worker_watch_fd(CesWorker *worker, int fd)
{
	AddWaitEventToSet(worker->wait_set, WL_SOCKET_READABLE, fd, NULL, NULL);
}

/* Asks to be woken by the next commit, or shortens the timeout instead; 0 means do not sleep. */
static long
expect_commits(CesWorker *worker, CesReader *reader, long timeout_ms)
{
	if (worker->seen_commit_lsn != worker->slept_commit_lsn)
	{
		TimestampTz previous = worker->commit_time;

		worker->slept_commit_lsn = worker->seen_commit_lsn;
		worker->commit_time = GetCurrentTimestamp();
		if (worker->commit_time - previous < BUSY_COMMIT_INTERVAL_US)
			return Min(timeout_ms, NAP_MS);
	}

	pg_atomic_exchange_u32(&worker->process->wants_commits, 1);
	if (pg_atomic_read_u64(&worker->status->commit_lsn) != worker->seen_commit_lsn)
		return 0;
	if (reader->waiting_for)
		return Min(timeout_ms, STANDBY_POLL_MS);
	if (worker->seen_commit_lsn > reader->position)
		return Min(timeout_ms, FLUSH_INTERVAL_MS);
	return timeout_ms;
}

/*
 * Sleeps until there may be something to do; with a reader, that includes a new commit.  Returns
 * whether the watched descriptor is readable.
 */
bool
ces_worker_sleep(CesWorker *worker, CesReader *reader, long timeout_ms)
{
	static uint32 wait_event = 0;
	WaitEvent event = {0};

	if (wait_event == 0)
		wait_event = ces_wait_event("CesWorkerMain");
	if (reader != NULL)
		timeout_ms = expect_commits(worker, reader, timeout_ms);
	if (timeout_ms == 0)
		return false;

	pgstat_report_stat(false);
	is_asleep = true;
	WaitEventSetWait(worker->wait_set, timeout_ms, &event, 1, wait_event);
	is_asleep = false;

	ResetLatch(MyLatch);
	pg_atomic_write_u32(&worker->process->wants_commits, 0);
	return (event.events & WL_SOCKET_READABLE) != 0;
}

/* Every commit before "lsn" is delivered, or captured. */
void
ces_worker_set_done(CesWorker *worker, XLogRecPtr lsn)
{
	if (lsn > pg_atomic_read_u64(&worker->status->done_lsn))
	{
		pg_atomic_write_u64(&worker->status->done_lsn, lsn);
		worker->status->failures = 0;
	}
	ConditionVariableBroadcast(&worker->status->progress);
}
