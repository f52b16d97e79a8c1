/*
 * scheduler.c
 *		Sends the snapshots that have been asked for, between the transactions of the log.
 *
 * A converging job's chunk shows the table as it is now, which is no earlier than where the reader
 * stands.  Every change that the chunk lacks therefore follows it in the stream, and a replay by
 * key converges.  An exact job's chunks all show it as of a halt; see halt.c.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "delivery/health.h"
#include "delivery/obstacle.h"
#include "snapshot/basis.h"
#include "snapshot/bookmark.h"
#include "snapshot/moment.h"
#include "snapshot/scheduler.h"
#include "snapshot/sender.h"
#include "snapshot/standstill.h"

/* Each turn costs a transaction, so one is not begun for just a few rows. */
#define MAX_QUEUED_TO_START (10 * 1024 * 1024)

/* All of a halt's jobs are looked at in one turn, and recorded in one transaction. */
#define MAX_JOBS_PER_HALT 1000

#define RETRY_MS 200

struct CesSnapshotScheduler
{
	CesDelivery *delivery;
	CesTurn turn;
	CesChunkSender *sender;
	List *jobs;	   /* of CesSnapshotJob: those not yet recorded as finished */
	int first_job; /* the place there of one whose group went first in the last turn */

	/* The reader must have come this far, or older changes could overwrite newer columns. */
	XLogRecPtr not_before;
	XLogRecPtr secured_lsn; /* becomes not_before at the end of the turn */

	TimestampTz moved_at;	 /* when any job last got further, or there was none */
	TimestampTz next_record; /* a record that was locked out is not urgent before this */
};

CesSnapshotScheduler *
ces_snapshots_create(CesDelivery *delivery)
{
	CesSnapshotScheduler *scheduler =
		MemoryContextAllocZero(TopMemoryContext, sizeof(CesSnapshotScheduler));

	scheduler->delivery = delivery;
	scheduler->turn.delivery = delivery;
	scheduler->sender = ces_chunk_sender_create(delivery, &scheduler->turn);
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

/* Whether the job has a step to take, but for bringing its group to a halt. */
static bool
is_ready(const CesSnapshotScheduler *scheduler, const CesSnapshotJob *job, TimestampTz now)
{
	const CesGroup *group = job->group;

	if (job->read.is_done || job->is_leaving || now < job->retry_at ||
		now < ces_obstacle_snapshot_retry_time(group, job->relid) || !ces_bookmark_is_known(job))
		return false;
	if (job->is_exact && job->halt == NULL)
		return ces_group_is_flowing(group) && ces_halt_of(group) == NULL;

	if (!ces_bookmark_has_room(job) || ces_group_memory(group) > MAX_QUEUED_TO_START ||
		(job->read.leaf == CES_ALL_LEAVES_READ && job->acknowledged.leaf != CES_ALL_LEAVES_READ))
		return false;
	if (job->halt != NULL)
		return job->halt->stage == CES_HALT_RECORDED && ces_group_can_send(group);
	return ces_group_is_flowing(group) &&
		   scheduler->delivery->reader->position >= Max(scheduler->not_before, job->definition_lsn);
}

/* A job that has ended a worker may wait long for a person, and its group must not wait with it. */
static bool
must_leave_halt(const CesSnapshotJob *job)
{
	return job->halt != NULL && !job->is_leaving && !job->acknowledged.is_done &&
		   (job->halt->stage != CES_HALT_RECORDED || ces_bookmark_is_known(job)) &&
		   (ces_halt_has_failed(job->halt) ||
			GetCurrentTimestamp() < ces_obstacle_snapshot_retry_time(job->group, job->relid));
}

/* Takes in what has become of the chunks on their way.  Call it on each turn of the loop. */
void
ces_snapshots_settle(CesSnapshotScheduler *scheduler)
{
	ListCell *cell;

	ces_bookmarks_settle(scheduler->delivery, scheduler->jobs);
	if (scheduler->jobs == NIL)
		return;

	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (must_leave_halt(job))
			ces_job_leave_halt(job);
		if (!ces_job_settle(job))
			continue;
		job->moved_at = scheduler->moved_at = GetCurrentTimestamp();
		job->is_held_up = false;
		ces_obstacle_note_snapshot_rows(scheduler->delivery, job->group, job->relid,
										job->acknowledged.is_done ? PG_INT64_MAX
																  : job->acknowledged.rows);
	}
	ces_standstill_watch(scheduler->delivery, scheduler->jobs, scheduler->moved_at);
	ces_halts_end_unused();
}

bool
ces_snapshots_can_send(const CesSnapshotScheduler *scheduler)
{
	TimestampTz now;
	ListCell *cell;

	if (scheduler->jobs == NIL)
		return false;

	now = GetCurrentTimestamp();
	foreach(cell, scheduler->jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);

		if (is_ready(scheduler, job, now) ||
			(job->halt != NULL && ces_halt_is_reached(job->halt, scheduler->delivery->reader)))
			return true;
	}
	return false;
}

static bool
secure_view(CesSnapshotScheduler *scheduler)
{
	scheduler->secured_lsn = ces_wal_end();
	return ces_snapshot_secure(scheduler->secured_lsn);
}

static void
put_off(CesSnapshotJob *job)
{
	job->retry_at = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
	job->is_held_up = true;
}

/* A job that has been held up would only halt its group for nothing, while a leaf is locked. */
static bool
are_leaves_free(const List *files)
{
	for (int i = 0; i < list_length(files); i += 2)
	{
		if (!ces_snapshot_lock(list_nth_oid(files, i)))
			return false;
		UnlockRelationOid(list_nth_oid(files, i), AccessShareLock);
	}
	return true;
}

/*
 * Begins a halt for those of the group's exact jobs that are ready.  We look at their tables
 * before the halt's place is chosen.  If they look the same at a later step,
 * that is how they were at the halt.
 */
static void
begin_halt(CesSnapshotScheduler *scheduler, CesGroup *group, TimestampTz now)
{
	List *joining = NIL;
	List *files = NIL;
	CesHalt *halt;
	ListCell *cell;

	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);
		List *its_files;

		if (job->group != group || !job->is_exact || !is_ready(scheduler, job, now) ||
			list_length(joining) == MAX_JOBS_PER_HALT)
			continue;
		its_files = ces_snapshot_files(job->relid);
		if ((job->is_held_up && !are_leaves_free(its_files)) || !ces_snapshot_lock(job->relid))
		{
			put_off(job);
			continue;
		}
		job->definition = ces_snapshot_definition(job->relid);
		files = lappend(files, its_files);
		joining = lappend(joining, job);
		UnlockRelationOid(job->relid, AccessShareLock);
	}
	if (joining == NIL)
		return;

	halt = ces_halt_begin(group);
	foreach(cell, joining)
		ces_job_join_halt(lfirst(cell), halt, list_nth(files, foreach_current_index(cell)));
}

/* A partition that has come since the halt was begun may have rows that belong before it. */
static void
reach_halt(CesSnapshotScheduler *scheduler, CesHalt *halt)
{
	ListCell *cell;

	ces_halt_stop_group(halt, scheduler->delivery->reader);
	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (job->halt == halt && !equal(job->files, ces_snapshot_files(job->relid)))
			ces_job_leave_halt(job);
	}
}

/* Returns false if the job must wait a while. */
static bool
take_exact_step(CesSnapshotScheduler *scheduler, CesSnapshotJob *job)
{
	Snapshot view;
	bool could_read;

	if (!ces_snapshot_lock(job->relid))
	{
		/* With nothing sent, it costs nothing to let the group go on. */
		if (!OidIsValid(job->read.leaf) && job->read.start_lsn == InvalidXLogRecPtr)
			ces_job_leave_halt(job);
		return false;
	}
	if (job->definition != ces_snapshot_definition(job->relid) ||
		!ces_snapshot_files_remain(job->relid, job->files, job->read.leaf))
	{
		ces_job_leave_halt(job);
		return false;
	}

	view = ces_view_open(job->halt->view);
	could_read = secure_view(scheduler) && ces_chunks_send(scheduler->sender, job, view);
	UnregisterSnapshot(view);
	return could_read;
}

/* The same for a job that converges by key. */
static bool
take_converging_step(CesSnapshotScheduler *scheduler, CesSnapshotJob *job)
{
	uint64 definition;
	Snapshot view;
	bool could_read;

	if (!ces_snapshot_lock(job->relid))
		return false;

	/* Rows in a new shape must follow the DDL that gave it to them. */
	definition = ces_snapshot_definition(job->relid);
	if (job->definition_lsn == InvalidXLogRecPtr || job->definition != definition)
	{
		job->definition = definition;
		job->definition_lsn = ces_wal_end();
		XLogFlush(job->definition_lsn);
		if (scheduler->delivery->reader->position < job->definition_lsn)
			return true;
	}
	if (!ces_snapshot_has_key(job->relid))
	{
		job->is_exact = true;
		return true;
	}

	/* The table is locked by now, or a rewrite could commit after this. */
	view = RegisterSnapshot(GetTransactionSnapshot());
	could_read = secure_view(scheduler) && ces_chunks_send(scheduler->sender, job, view);
	UnregisterSnapshot(view);
	return could_read;
}

static void
take_step(CesSnapshotScheduler *scheduler, CesSnapshotJob *job, TimestampTz now)
{
	if (job->halt != NULL && ces_halt_is_reached(job->halt, scheduler->delivery->reader))
		reach_halt(scheduler, job->halt);
	if (!is_ready(scheduler, job, now) || ces_turn_is_over(&scheduler->turn))
		return;

	if (job->is_exact && job->halt == NULL)
		begin_halt(scheduler, job->group, now);
	else if (job->is_exact ? !take_exact_step(scheduler, job)
						   : !take_converging_step(scheduler, job))
		put_off(job);
}

/* Groups take turns at going first, or a halted one could wait for all of another's snapshots. */
static const CesGroup *
choose_first_group(CesSnapshotScheduler *scheduler)
{
	int count = list_length(scheduler->jobs);
	const CesSnapshotJob *former = list_nth(scheduler->jobs, scheduler->first_job % count);

	for (int i = 1; i < count; i++)
	{
		int place = (scheduler->first_job + i) % count;
		const CesSnapshotJob *job = list_nth(scheduler->jobs, place);

		if (job->group != former->group)
		{
			scheduler->first_job = place;
			return job->group;
		}
	}
	return former->group;
}

/* Takes one turn.  There are jobs, and the caller is in a transaction of the worker's own. */
void
ces_snapshots_send(CesSnapshotScheduler *scheduler)
{
	TimestampTz now = GetCurrentTimestamp();
	const CesGroup *first = choose_first_group(scheduler);
	ListCell *cell;

	ces_turn_begin(&scheduler->turn, now);
	foreach(cell, scheduler->jobs)
		if (((CesSnapshotJob *) lfirst(cell))->group == first)
			take_step(scheduler, lfirst(cell), now);
	foreach(cell, scheduler->jobs)
		if (((CesSnapshotJob *) lfirst(cell))->group != first)
			take_step(scheduler, lfirst(cell), now);
	scheduler->not_before = Max(scheduler->not_before, scheduler->secured_lsn);
	ces_turn_end(&scheduler->turn);
}

/* Whether a cursor has moved since it was recorded. */
bool
ces_snapshots_has_news(const CesSnapshotScheduler *scheduler)
{
	ListCell *cell;

	foreach(cell, scheduler->jobs)
		if (((CesSnapshotJob *) lfirst(cell))->has_news)
			return true;
	return false;
}

/* Whether a halted group or a job waits for a record, or someone may be waiting for the last job's.
 */
bool
ces_snapshots_must_record(const CesSnapshotScheduler *scheduler)
{
	bool are_all_done = scheduler->jobs != NIL;
	bool has_news = false;
	ListCell *cell;

	if (scheduler->jobs == NIL || GetCurrentTimestamp() < scheduler->next_record)
		return false;
	foreach(cell, scheduler->jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);

		if (job->halt != NULL && (job->is_leaving || ces_halt_is_drained(job->halt) ||
								  (job->acknowledged.is_done && job->halt->job_count == 1)))
			return true;
		if (!ces_bookmark_has_room(job) && has_news)
			return true;
		has_news |= job->has_news && job->acknowledged.is_done;
		are_all_done &= job->acknowledged.is_done;
	}
	return are_all_done;
}

/*
 * The caller is in a transaction of the worker's own, in which it records the halted groups'
 * positions.  It commits, and then publishes.
 */
void
ces_snapshots_record(CesSnapshotScheduler *scheduler)
{
	List *new_halts = NIL;
	ListCell *cell;

	if (scheduler->jobs != NIL && !ces_jobs_lock_records())
	{
		scheduler->next_record = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), RETRY_MS);
		return;
	}

	foreach(cell, scheduler->jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (job->halt != NULL && ces_halt_is_drained(job->halt))
		{
			ces_halt_record(job->halt);
			new_halts = lappend(new_halts, job->halt);
		}
		job->has_news |= list_member_ptr(new_halts, job->halt);
		if (!job->has_news || (job->halt != NULL && job->halt->stage != CES_HALT_RECORDED))
			continue;

		ces_job_record(job);
		if (job->acknowledged.is_done)
		{
			scheduler->jobs = foreach_delete_current(scheduler->jobs, cell);
			ces_job_free(job);
		}
	}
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

	ces_halts_end_unused();
	ces_standstill_publish(scheduler->delivery, scheduler->jobs, scheduler->moved_at);

	/* One that was stuck may have been cancelled. */
	foreach(cell, scheduler->delivery->groups)
		if (ces_cell_group(cell)->status->snapshot_lsn == PG_UINT64_MAX)
			ces_health_note_snapshot_unstuck(ces_cell_group(cell));
}
