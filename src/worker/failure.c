/*
 * failure.c
 *		Records why a worker has ended, and keeps that on show until a later one has got past it.
 *
 * A worker can end by an ERROR, a FATAL or a crash.  If it was handling one group's row, that
 * becomes an incident of the group, and the next worker starts at once for the others.  Otherwise
 * the failure stands against the whole feature, and the next worker starts after a wait.
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "postmaster/interrupt.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/history_loss.h"
#include "compat.h"
#include "decode/wal.h"
#include "worker/failure.h"

/* The wait doubles with each failure in a row, up to 6.4 seconds. */
#define FIRST_RESTART_MS 100
#define MAX_DOUBLINGS 6

/* Each try would take the disk's last space from the application again. */
#define DISK_FULL_RESTART_MS 30000

/* The error that is ending this process. */
static struct
{
	int code; /* 0 if there is none */
	char message[CES_ERROR_MESSAGE_SIZE];
	CesWork work;
	XLogRecPtr lsn;
	bool has_lost_history;
	bool lacks_wal;
} last_error;

static const int fault_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
static struct sigaction previous_actions[lengthof(fault_signals)];

static CesWorker *watched;
static emit_log_hook_type previous_log_hook;

static void
remember_error(const ErrorData *error)
{
	const CesReader *reader = watched->active_reader;

	if (last_error.code != 0)
		return;
	last_error.code = error->sqlerrcode;
	last_error.work = *ces_work;
	last_error.lsn = reader ? reader->position : pg_atomic_read_u64(&watched->process->read_lsn);
	last_error.has_lost_history = ces_history_is_lost(error);
	last_error.lacks_wal = ces_wal_is_lacking(error);
	snprintf(last_error.message, sizeof(last_error.message), "%s%s%s", error->message,
			 error->hint ? ". " : "", error->hint ? error->hint : "");
}

/* No PG_CATCH sees a FATAL error. */
static void
on_log(ErrorData *error)
{
	if (error->elevel == FATAL)
		remember_error(error);
	else if (error->elevel == PANIC)
		watched->process->last_signal = SIGABRT;
	if (previous_log_hook)
		previous_log_hook(error);
}

/* Leaves a mark for the postmaster, and lets the signal do what it would have done. */
static void
on_fault(int signal_number, siginfo_t *info, void *context)
{
	watched->process->last_signal = signal_number;
	for (Size i = 0; i < lengthof(fault_signals); i++)
		sigaction(fault_signals[i], &previous_actions[i], NULL);

	/* A real fault happens again when we return.  A signal that a process has sent does not. */
	if (info->si_code <= 0)
		raise(signal_number);
}

/* Another process has crashed, or the server is shutting down at once.  That is not our doing. */
static void
on_quit(SIGNAL_ARGS)
{
	if (watched->process->last_signal == 0)
		watched->process->last_signal = SIGQUIT;
	SignalHandlerForCrashExit(CES_SIGNAL_ARGUMENTS);
}

/* Call this as soon as the worker has its place in shared memory. */
void
ces_failure_watch(CesWorker *worker)
{
	struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO};

	watched = worker;
	ces_work = &worker->process->work;
	previous_log_hook = emit_log_hook;
	emit_log_hook = on_log;

	pqsignal(SIGQUIT, on_quit);
	for (Size i = 0; i < lengthof(fault_signals); i++)
		sigaction(fault_signals[i], &action, &previous_actions[i]);
}

/* Call this in the PG_CATCH around the worker's life, and throw the error on. */
void
ces_failure_catch(void)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	remember_error(CopyErrorData());
	MemoryContextSwitchTo(previous);
}

/*
 * The failure is over once a worker has got past "lsn", or has started at all if that is invalid.
 */
static void
record_for_feature(CesWorker *worker, const char *message, XLogRecPtr lsn, long retry_ms)
{
	CesError error = {.number = CES_ERROR_GENERIC, .task = CES_TASK_CAPTURE};

	ces_error_set_message(&error, message);
	ces_error_record(worker->status, &error);

	/* The main worker takes on what a second one leaves undone, and fails at it in turn. */
	if (worker->role != CES_MAIN_WORKER)
		return;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	worker->status->failure = error;
	worker->status->failure_lsn = lsn;
	worker->status->next_start = TimestampTzPlusMilliseconds(error.time, retry_ms);
	worker->status->failures++;
	LWLockRelease(ces_shared->lock);
}

/* Returns false if the error is not one group's. */
static bool
record_for_group(CesWorker *worker)
{
	const CesWork *work = &last_error.work;
	CesError error = {.number = CES_ERROR_GENERIC,
					  .task = work->in_snapshot ? CES_TASK_SNAPSHOT : CES_TASK_PUBLISH,
					  .group_id = work->group_id,
					  .relid = work->relid};
	bool is_recorded;

	if (!ces_work_is_blamable(work) || last_error.has_lost_history)
		return false;

	if (!work->in_snapshot)
		error.position = (CesPosition){work->row.major, work->sequence};
	ces_error_set_message(&error, last_error.message);

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	is_recorded = ces_incident_note_error(&worker->status->incidents, work, error.message);
	LWLockRelease(ces_shared->lock);
	if (is_recorded)
		ces_error_record(worker->status, &error);
	return is_recorded;
}

/* Call this as the process exits, with its exit code and no lock held. */
void
ces_failure_record_exit(CesWorker *worker, int code)
{
	CesStatus *status = worker->status;

	if (code == 0 || last_error.code == ERRCODE_ADMIN_SHUTDOWN || record_for_group(worker))
		return;

	status->has_lost_history |= last_error.has_lost_history;
	if (worker->role == CES_MAIN_WORKER)
		status->lacks_wal = last_error.lacks_wal;
	record_for_feature(worker,
					   last_error.code ? last_error.message : "the worker ended without an error",
					   Max(last_error.lsn, 1),
					   last_error.code == ERRCODE_DISK_FULL
						   ? DISK_FULL_RESTART_MS
						   : FIRST_RESTART_MS << Min(status->failures, MAX_DOUBLINGS));
}

/* Records why the worker will not even begin to read. */
void
ces_failure_record_refusal(CesWorker *worker, const char *message, long retry_ms)
{
	record_for_feature(worker, message, InvalidXLogRecPtr, retry_ms);
}

/*
 * Whether the feature's workers have crashed the server so often that they must wait for a person.
 */
bool
ces_failure_has_crashed_too_often(CesWorker *worker)
{
	CesIncident *incident;
	bool result;

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	incident = ces_incident_find(&worker->status->incidents, &(CesWork){0});
	result = incident != NULL && ces_incident_stops_work(incident);
	LWLockRelease(ces_shared->lock);
	return result;
}

/* The main worker calls this once it has its slot, holding the lock exclusively. */
void
ces_failure_inherit(CesWorker *worker)
{
	CesStatus *status = worker->status;

	if (status->failure_lsn == InvalidXLogRecPtr)
		status->failure.number = 0;
	worker->has_standing_failure = status->failure.number != 0;
}

/*
 * The worker has dealt with all before "lsn".  "is_idle" says that it has nothing more to do, and
 * so nothing that it could fail at.
 */
void
ces_failure_note_position(CesWorker *worker, XLogRecPtr lsn, bool is_idle)
{
	worker->is_past_failure =
		worker->has_standing_failure && (is_idle || lsn > worker->status->failure_lsn);
}

/* Recording progress is the last thing that could have been failing. */
void
ces_failure_note_progress_recorded(CesWorker *worker)
{
	if (!worker->is_past_failure)
		return;
	worker->has_standing_failure = worker->is_past_failure = false;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	worker->status->failure.number = 0;
	worker->status->failure_lsn = InvalidXLogRecPtr;
	worker->status->failures = 0;
	worker->status->lacks_wal = false;
	LWLockRelease(ces_shared->lock);
}
