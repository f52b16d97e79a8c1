/*
 * standstill.c
 *		Looks after the snapshots that are getting nowhere.
 *
 * The status must show them, and they must not hold vacuum back for ever.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "delivery/obstacle.h"
#include "snapshot/standstill.h"

#define WATCH_INTERVAL_MS 200

/* A job that has stood still for this long lets vacuum and its group go on, and starts over later.
 */
#define MAX_IDLE_HOLD_MS 60000

/* Jobs take their turns in order.  One that only waits for its turn moves with the queue. */
static TimestampTz
last_movement(const CesSnapshotJob *job, TimestampTz any_moved_at)
{
	bool waits_its_turn = !job->is_held_up && ces_group_can_send(job->group) &&
						  ces_obstacle_snapshot_retry_time(job->group, job->relid) == 0;

	return waits_its_turn ? Max(job->moved_at, any_moved_at) : job->moved_at;
}

/* Shows when each group's snapshots last moved, and what they hold back. */
void
ces_standstill_publish(CesDelivery *delivery, const List *jobs, TimestampTz any_moved_at)
{
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	foreach(cell, delivery->groups)
	{
		ces_cell_group(cell)->status->snapshot_moved_at = 0;
		ces_cell_group(cell)->status->snapshot_xmin = InvalidTransactionId;
	}
	foreach(cell, jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);
		CesGroupStatus *status = job->group->status;
		TimestampTz moved_at = job->group->config->paused ? now : last_movement(job, any_moved_at);

		/* A job that is done may wait a while to be recorded. */
		if (!job->acknowledged.is_done)
			status->snapshot_moved_at = Max(status->snapshot_moved_at, moved_at);
		if (job->halt != NULL && job->halt->view != NULL)
			status->snapshot_xmin = job->halt->view->xmin;
	}
	LWLockRelease(ces_shared->lock);
}

/* Call this on each turn of the loop while there are jobs. */
void
ces_standstill_watch(CesDelivery *delivery, const List *jobs, TimestampTz any_moved_at)
{
	static TimestampTz last_watch = 0;
	TimestampTz now = GetCurrentTimestamp();
	ListCell *cell;

	if (!TimestampDifferenceExceeds(last_watch, now, WATCH_INTERVAL_MS) && now >= last_watch)
		return;
	last_watch = now;

	foreach(cell, jobs)
	{
		CesSnapshotJob *job = lfirst(cell);

		if (job->halt != NULL && !job->is_leaving && !job->acknowledged.is_done &&
			TimestampDifferenceExceeds(last_movement(job, any_moved_at), now, MAX_IDLE_HOLD_MS))
			ces_job_leave_halt(job);
	}
	ces_standstill_publish(delivery, jobs, any_moved_at);
}

static bool
is_still_wanted(const CesGroup *group, const CesIncident *obstacle, const List *jobs)
{
	ListCell *cell;

	foreach(cell, jobs)
	{
		const CesSnapshotJob *job = lfirst(cell);

		if (job->group == group && job->relid == obstacle->work.relid)
			return job->requested_at <= obstacle->time;
	}
	return false;
}

/* Ends the incidents of the snapshots that have been cancelled, or asked for anew. */
void
ces_standstill_end_obstacles(CesDelivery *delivery, const List *jobs)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		for (int i = list_length(group->obstacles) - 1; i >= 0; i--)
		{
			const CesIncident *obstacle = list_nth(group->obstacles, i);

			if (obstacle->work.in_snapshot && !is_still_wanted(group, obstacle, jobs))
				ces_obstacle_note_snapshot_rows(delivery, group, obstacle->work.relid,
												PG_INT64_MAX);
		}
	}
}
