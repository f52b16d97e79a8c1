/*
 * capture_worker.c
 *		The loop of the worker that fills a database's change tables.
 *
 * A batch is stored in one transaction with the position that it reaches, and a new worker reads
 * on from that position: each change is stored exactly once.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "cdc/capture/capture.h"
#include "cdc/capture/writer.h"
#include "decode/relations.h"
#include "worker/failure.h"
#include "worker/own_transaction.h"
#include "worker/pace.h"
#include "worker/progress.h"

/* With nothing at all to do, we still follow the WAL of other databases. */
#define IDLE_SLEEP_MS 1000

/*
 * A lone commit is stored at once.  Those that follow it gather for this long, and longer with
 * many tables in use, since each of our transactions empties the caches.
 */
#define GATHER_MS 10
#define TABLES_PER_GATHER_MS 10

/* How much longer they may wait while there is more to read. */
#define BACKLOG_GATHER_MS 200

#define IDLE_MARK_INTERVAL_MS (5 * 60 * 1000)
#define CLEANUP_CHECK_INTERVAL_MS (60 * 1000)

PGDLLEXPORT void ces_capture_worker_main(Datum argument);

typedef struct Loop
{
	CesWorker *worker;
	CesCapture *capture;
	CesReader *reader;
	CesProgress progress;
	TimestampTz next_store;
	TimestampTz next_idle_mark;
	bool is_locked_out; /* of a change table, at the last attempt to store */

	/* What the jobs ask for. */
	uint32 configuration_changes;
	TimestampTz next_job_check;
	bool is_paused;
	bool wants_cleanup;
} Loop;

static void
check_jobs(Loop *loop)
{
	uint32 changes = pg_atomic_read_u32(&loop->worker->status->configuration_changes);
	TimestampTz now = GetCurrentTimestamp();
	Datum values[2];
	bool nulls[2];

	if (changes == loop->configuration_changes && now < loop->next_job_check)
		return;
	loop->configuration_changes = changes;
	loop->next_job_check = TimestampTzPlusMilliseconds(now, CLEANUP_CHECK_INTERVAL_MS);

	ces_worker_begin_transaction();
	ces_sql("SELECT ces_internal.cdc_is_paused(), ces_internal.cdc_cleanup_is_due()", 0, NULL,
			NULL);
	heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, values, nulls);
	loop->is_paused = DatumGetBool(values[0]);
	loop->wants_cleanup = DatumGetBool(values[1]);
	ces_worker_commit_transaction();
}

/* What commits after the job was stopped must wait in the log. */
static bool
may_jobs_have_changed(void *argument, XLogRecPtr commit_lsn)
{
	Loop *loop = argument;

	return pg_atomic_read_u32(&loop->worker->status->configuration_changes) !=
		   loop->configuration_changes;
}

/* If a cleanup is running, its end wakes us.  If none can start, the next check tries again. */
static void
launch_cleanup(Loop *loop)
{
	CesError error = {.number = CES_ERROR_GENERIC, .task = CES_TASK_CAPTURE};
	BackgroundWorkerHandle *handle;

	if (!loop->wants_cleanup || loop->worker->status->processes[CES_SECOND_WORKER].pid != 0)
		return;
	loop->wants_cleanup = false;

	handle = ces_worker_launch(MyDatabaseId, CES_CDC, CES_SECOND_WORKER);
	if (handle != NULL)
	{
		pfree(handle);
		return;
	}
	ces_error_set_message(&error, "no background worker slot is free for cleanup. "
								  "Raise max_worker_processes and restart the server.");
	ces_error_record(loop->worker->status, &error);
}

/* Returns whether a session waits for capture to get beyond "lsn"; see sys.sp_cdc_scan. */
static bool
is_scan_requested(const Loop *loop, XLogRecPtr lsn)
{
	return lsn < pg_atomic_read_u64(&loop->worker->status->requested_scan_lsn);
}

static bool
is_store_due(const Loop *loop, bool has_more, TimestampTz now)
{
	XLogRecPtr done_lsn = pg_atomic_read_u64(&loop->worker->status->done_lsn);

	if (ces_batch_is_empty(loop->capture->batch))
		return ces_progress_is_due(&loop->progress, loop->reader, loop->reader->position);
	if (loop->is_locked_out)
		return now >= loop->next_store;
	if (ces_batch_is_full(loop->capture->batch) ||
		(is_scan_requested(loop, done_lsn) && !is_scan_requested(loop, loop->reader->position)))
		return true;
	return now >= TimestampTzPlusMilliseconds(loop->next_store, has_more ? BACKLOG_GATHER_MS : 0);
}

static void
store(Loop *loop)
{
	long gather_ms = GATHER_MS + ces_relations_count() / TABLES_PER_GATHER_MS;
	bool has_begun = ces_progress_begin(&loop->progress);

	loop->is_locked_out = !has_begun || !ces_writer_lock(loop->capture->batch);
	if (!loop->is_locked_out)
	{
		ces_writer_store(loop->capture->batch);
		Assert(ces_batch_is_empty(loop->capture->batch));
		ces_progress_commit(&loop->progress, loop->reader->position, NIL);
	}
	else if (has_begun)
		ces_worker_commit_transaction();
	loop->next_store = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), gather_ms);
}

/* Lets the maximum LSN rise now and then with no changes.  The reader must have caught up. */
static void
mark_if_idle(Loop *loop, TimestampTz now)
{
	if (now < loop->next_idle_mark ||
		!TimestampDifferenceExceeds(loop->capture->mapped_time, now, IDLE_MARK_INTERVAL_MS))
		return;
	loop->next_idle_mark = TimestampTzPlusMilliseconds(now, IDLE_MARK_INTERVAL_MS);

	ces_worker_begin_transaction();
	ces_capture_mark_idle(loop->capture, loop->reader->position);
	ces_worker_commit_transaction();
}

/* While rows gather, commits need not wake us. */
static void
rest(Loop *loop, bool is_reading)
{
	if (loop->is_locked_out || !is_reading)
		ces_status_set_waiting(loop->worker->process, loop->is_locked_out ? "lock" : "capture job");

	if (ces_batch_is_empty(loop->capture->batch))
		ces_worker_sleep(loop->worker, is_reading ? loop->reader : NULL, IDLE_SLEEP_MS);
	else
		ces_worker_sleep(loop->worker, NULL,
						 TimestampDifferenceMilliseconds(GetCurrentTimestamp(), loop->next_store));
}

static bool
should_read(const Loop *loop)
{
	return !ces_batch_is_full(loop->capture->batch) && !loop->is_locked_out &&
		   (!loop->is_paused || is_scan_requested(loop, loop->reader->position));
}

static void
take_turn(Loop *loop)
{
	CesReadResult result =
		should_read(loop) ? ces_worker_read(loop->worker, loop->reader) : CES_READ_WAITING;
	TimestampTz now = GetCurrentTimestamp();

	if (result == CES_READ_CAUGHT_UP && !loop->is_paused)
		mark_if_idle(loop, now);
	ces_failure_note_position(loop->worker, loop->reader->position, result != CES_READ_MORE);
	if (is_store_due(loop, result == CES_READ_MORE, now))
		store(loop);
	if (ces_batch_is_empty(loop->capture->batch))
	{
		loop->is_locked_out = false;
		ces_worker_set_done(loop->worker, loop->reader->position);
		if (result == CES_READ_CAUGHT_UP || loop->is_paused)
			ces_status_note_movement(loop->worker->status);
	}
	ces_progress_confirm(&loop->progress);

	if (result != CES_READ_MORE)
		rest(loop, should_read(loop));
}

static void
run(CesWorker *worker)
{
	Loop loop = {.worker = worker};

	ces_progress_init(&loop.progress, worker);
	ces_worker_begin_transaction();
	loop.capture = ces_capture_create();
	ces_worker_commit_transaction();
	loop.reader = ces_reader_open(&loop.capture->sink, worker->start_lsn);
	loop.reader->stops_before = may_jobs_have_changed;
	loop.reader->argument = &loop;

	/* A database that has captured nothing yet has no maximum LSN. */
	if (loop.capture->mapped_time == 0)
		loop.next_idle_mark =
			TimestampTzPlusMilliseconds(GetCurrentTimestamp(), IDLE_MARK_INTERVAL_MS);

	while (!ces_worker_should_stop())
	{
		check_jobs(&loop);
		launch_cleanup(&loop);
		take_turn(&loop);
	}
}

void
ces_capture_worker_main(Datum argument)
{
	ces_worker_run(argument, CES_CDC, CES_MAIN_WORKER, run);
}
