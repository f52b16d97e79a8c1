/*
 * scheduler.c
 *		Sends the snapshots that have been asked for, between the transactions of the log.
 *
 * A chunk shows the table as it is now, which is no earlier than where the reader stands.  Every
 * change that the chunk lacks therefore follows it in the stream, and a replay by key converges.
 * A chunk that is lost is simply read again, under a new id.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "delivery/aside.h"
#include "delivery/budget.h"
#include "delivery/health.h"
#include "delivery/obstacle.h"
#include "delivery/outlet.h"
#include "event/encoder.h"
#include "snapshot/job.h"
#include "snapshot/scheduler.h"
#include "snapshot/standstill.h"

/* Live changes wait for at most about this long, and behind at most this much. */
#define TURN_MS 50
#define MAX_QUEUED_BYTES (12 * 1024 * 1024)

/* Each turn costs a transaction, so one is not begun for just a few rows. */
#define MAX_QUEUED_TO_START (10 * 1024 * 1024)

#define ROWS_PER_CLOCK_CHECK 64
#define STANDBY_WAIT_MS 50
#define RETRY_MS 200

struct CesSnapshotScheduler
{
	CesOutlet outlet;
	CesDelivery *delivery;
	CesSink *sink;
	List *jobs; /* of CesSnapshotJob: those not yet recorded as finished */

	/* The reader must have come this far, or older changes could overwrite newer columns. */
	XLogRecPtr not_before;

	TimestampTz moved_at; /* when any job last got further, or there was none */

	/* The chunk being read. */
	CesChunk chunk;
	CesSnapshotJob *job;
	CesChannel channel;
	TimestampTz turn_end;
	int rows_until_clock_check;
	bool is_out_of_time;
	bool was_refused;
};

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *config)
{
	CesSnapshotScheduler *scheduler = (CesSnapshotScheduler *) outlet;

	return memcmp(&config->id, &scheduler->job->group->id, UUID_LEN) == 0 ? &scheduler->channel
																		  : NULL;
}

static inline CesSnapshotScheduler *
scheduler_of(CesChannel *channel)
{
	return (CesSnapshotScheduler *) ((char *) channel - offsetof(CesSnapshotScheduler, channel));
}

static void *
find_topic(CesChannel *channel, const CesTable *table)
{
	CesSnapshotScheduler *scheduler = scheduler_of(channel);

	return scheduler->delivery->outlet.target(&scheduler->job->group->channel, table);
}

static CesRowVerdict
begin_row(CesChannel *channel, const CesTransaction *transaction, Oid relid)
{
	CesSnapshotScheduler *scheduler = scheduler_of(channel);
	const CesChunk *chunk = &scheduler->chunk;
	const CesSnapshotJob *job = scheduler->job;

	if (unlikely(job->group->set_aside != NIL) &&
		ces_aside_skips_row(job->group, job->relid, chunk->row, true))
		return CES_ROW_SKIPPED;
	ces_group_note_work(job->group, job->relid, chunk->row, chunk->rows_done);
	ces_work->in_row = true;
	return CES_ROW_TAKEN;
}

static void
send_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	CesSnapshotScheduler *scheduler = (CesSnapshotScheduler *) outlet;

	if (!scheduler->was_refused)
		scheduler->was_refused =
			!ces_delivery_send(scheduler->delivery, scheduler->job->group, record);
}

static bool
is_full(CesChunk *chunk)
{
	CesSnapshotScheduler *scheduler =
		(CesSnapshotScheduler *) ((char *) chunk - offsetof(CesSnapshotScheduler, chunk));

	/* A few large rows can use up the budget, so that is looked at after each. */
	if (--scheduler->rows_until_clock_check <= 0 ||
		ces_group_memory(scheduler->job->group) > MAX_QUEUED_BYTES)
	{
		ces_work->is_suspended = true;
		scheduler->rows_until_clock_check = ROWS_PER_CLOCK_CHECK;
		scheduler->is_out_of_time |=
			GetCurrentTimestamp() >= scheduler->turn_end ||
			!ces_budget_await_less(scheduler->delivery, scheduler->job->group, MAX_QUEUED_BYTES,
								   scheduler->turn_end);
		ces_work->is_suspended = false;
	}
	return scheduler->is_out_of_time || scheduler->was_refused;
}

CesSnapshotScheduler *
ces_snapshots_create(CesDelivery *delivery)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesSnapshotScheduler *scheduler = palloc0(sizeof(CesSnapshotScheduler));

	scheduler->outlet = (CesOutlet){.channel = find_channel,
									.target = find_topic,
									.begin_row = begin_row,
									.send = send_record};
	scheduler->delivery = delivery;
	scheduler->sink = ces_encoder_create(&scheduler->outlet);
	MemoryContextSwitchTo(previous);
	return scheduler;
}

/* Call this right after ces_roster_reload(), in the same transaction. */
void
ces_snapshots_reload(CesSnapshotScheduler *scheduler)
{
	if (scheduler->jobs == NIL)
		scheduler->moved_at = GetCurrentTimestamp();
	scheduler->jobs = ces_jobs_reload(scheduler->jobs, scheduler->delivery);
	ces_standstill_end_obstacles(scheduler->delivery, scheduler->jobs);
	scheduler->not_before = ces_wal_end();
	XLogFlush(scheduler->not_before);
	ces_snapshots_publish(scheduler);
}

bool
ces_snapshots_is_idle(const CesSnapshotScheduler *scheduler)
{
	return scheduler->jobs == NIL;
}

static bool
is_ready(const CesSnapshotJob *job, TimestampTz now)
{
	return !job->read.is_done && now >= job->retry_at && ces_group_is_flowing(job->group) &&
		   ces_group_memory(job->group) <= MAX_QUEUED_TO_START &&
		   now >= ces_obstacle_snapshot_retry_time(job->group, job->relid);
}

/* Takes in what has become of the chunks on their way.  Call it on each turn of the loop. */
void
ces_snapshots_settle(CesSnapshotScheduler *scheduler)
{
	ListCell *cell;

	if (scheduler->jobs == NIL)
		return;

	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (!ces_job_settle(job))
			continue;
		job->moved_at = scheduler->moved_at = GetCurrentTimestamp();
		job->is_held_up = false;
		ces_obstacle_note_snapshot_rows(scheduler->delivery, job->group, job->relid,
										job->acknowledged.is_done ? PG_INT64_MAX
																  : job->acknowledged.rows);
	}
	ces_standstill_watch(scheduler->delivery, scheduler->jobs, scheduler->moved_at);
}

bool
ces_snapshots_can_send(const CesSnapshotScheduler *scheduler)
{
	TimestampTz now;
	ListCell *cell;

	if (scheduler->jobs == NIL || scheduler->delivery->reader->position < scheduler->not_before)
		return false;

	now = GetCurrentTimestamp();
	foreach(cell, scheduler->jobs)
		if (is_ready(lfirst(cell), now))
			return true;
	return false;
}

/* What our snapshot shows must survive a crash and a failover before anyone learns of it. */
static bool
secure_view(CesSnapshotScheduler *scheduler)
{
	scheduler->not_before = ces_wal_end();
	XLogFlush(scheduler->not_before);
	for (int waited_ms = 0; !ces_standbys_have(scheduler->not_before); waited_ms++)
	{
		if (waited_ms == STANDBY_WAIT_MS)
			return false;
		pg_usleep(1000L);
	}
	return true;
}

/* Returns false if a lock was in the way. */
static bool
send_chunk(CesSnapshotScheduler *scheduler, CesSnapshotJob *job, Snapshot view)
{
	CesGroupConfig stand_in = *job->group->config;
	CesCursor cursor = job->read;
	CesSpan span = ces_group_begin_span(job->group);
	XLogRecPtr lsn = scheduler->delivery->reader->position - 1;
	bool was_locked_out;

	/* A chunk's events are numbered from 1 like a transaction's, so it needs an id of its own. */
	stand_in.id = *DatumGetUUIDP(OidFunctionCall0(F_GEN_RANDOM_UUID));
	ces_channel_init(&scheduler->channel, &stand_in);
	scheduler->channel.max_record_bytes = job->group->channel.max_record_bytes;

	/* The LSN sorts after the commits that have been sent, and before those to come. */
	scheduler->chunk =
		(CesChunk){.sink = scheduler->sink,
				   .transaction = {.epoch = ces_epoch_at(scheduler->delivery->reader->epochs, lsn),
								   .begin_lsn = lsn,
								   .commit_lsn = lsn,
								   .end_lsn = lsn,
								   .commit_time = GetCurrentTimestamp(),
								   .snapshot_id = &stand_in.id},
				   .group_id = &job->group->id,
				   .view = view,
				   .is_full = is_full};
	scheduler->job = job;
	scheduler->was_refused = false;

	ces_group_note_work(job->group, job->relid, (CesRowId){0}, cursor.rows + 1);
	ces_work->in_snapshot = true;
	was_locked_out = !ces_snapshot_read(&scheduler->chunk, job->relid, &cursor);
	ces_work->in_snapshot = false;

	ces_group_end_span(job->group, &span);
	if (scheduler->was_refused)
		ces_job_fail(job);
	else
		ces_job_advance(job, &cursor, span);
	return !was_locked_out;
}

/* Returns false if the job must wait a while. */
static bool
take_step(CesSnapshotScheduler *scheduler, CesSnapshotJob *job)
{
	Snapshot view;
	bool could_read;

	if (!ces_snapshot_lock(job->relid))
		return false;
	view = ces_job_view(job);
	could_read = secure_view(scheduler) && send_chunk(scheduler, job, view);
	UnregisterSnapshot(view);
	return could_read;
}

/* Takes one turn.  The caller is in a transaction of the worker's own. */
void
ces_snapshots_send(CesSnapshotScheduler *scheduler)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	scheduler->turn_end = TimestampTzPlusMilliseconds(now, TURN_MS);
	scheduler->is_out_of_time = false;
	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (!is_ready(job, now))
			continue;
		if (!take_step(scheduler, job))
		{
			job->retry_at = TimestampTzPlusMilliseconds(now, RETRY_MS);
			job->is_held_up = true;
		}

		if (scheduler->is_out_of_time || GetCurrentTimestamp() >= scheduler->turn_end)
			break;
	}
}

/* Whether a cursor has moved since it was recorded. */
bool
ces_snapshots_has_news(const CesSnapshotScheduler *scheduler, bool only_if_finished)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, scheduler->jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);

		if (only_if_finished && !job->acknowledged.is_done)
			return false;
		any |= job->has_news;
	}
	return any;
}

/* The caller is in a transaction of the worker's own; it commits, and then publishes. */
void
ces_snapshots_record(CesSnapshotScheduler *scheduler)
{
	ListCell *cell;

	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (job->has_news && ces_job_record(job) && job->acknowledged.is_done)
		{
			scheduler->jobs = foreach_delete_current(scheduler->jobs, cell);
			ces_job_free(job);
		}
	}
	ces_jobs_hold_views(scheduler->jobs);
}

/* Tells those who wait for delivery which snapshots they must still wait for. */
void
ces_snapshots_publish(CesSnapshotScheduler *scheduler)
{
	XLogRecPtr earliest = PG_UINT64_MAX;
	ListCell *cell;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	foreach(cell, scheduler->delivery->groups)
		ces_cell_group(cell)->status->snapshot_lsn = PG_UINT64_MAX;
	foreach(cell, scheduler->jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);
		CesGroupStatus *status = job->group->status;

		status->snapshot_lsn = Min(status->snapshot_lsn, job->requested_lsn);
		earliest = Min(earliest, job->requested_lsn);
	}
	scheduler->delivery->status->snapshot_lsn = earliest;
	LWLockRelease(ces_shared->lock);

	ces_standstill_publish(scheduler->delivery, scheduler->jobs, scheduler->moved_at);

	/* One that was stuck may have been cancelled. */
	foreach(cell, scheduler->delivery->groups)
		if (ces_cell_group(cell)->status->snapshot_lsn == PG_UINT64_MAX)
			ces_health_note_snapshot_unstuck(ces_cell_group(cell));
}
