/*
 * replay.c
 *		Gets the groups that have fallen behind their events, without holding up the rest.
 *
 * A reader can only go back by starting over from its slot, which the slowest group holds.  The
 * main worker does that when no group is flowing.  Otherwise it hands those that are behind to the
 * catch-up worker, which reads a copy of the slot.
 *
 * A group changes hands only with nothing on its way, which keeps its events in order.  To take
 * one back, the main worker stands still at handover_lsn until the other has delivered up to
 * there.  We call that a meeting.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "decode/slot.h"
#include "delivery/obstacle.h"
#include "delivery/pool.h"
#include "delivery/replay.h"
#include "delivery/roster.h"

/* The main worker waits for the catch-up worker only once that is this close. */
#define MEETING_DISTANCE (1024 * 1024)

/* A destination too far away for a short meeting gets longer ones, ever more rarely. */
#define FIRST_MEETING_MS 100
#define LONGEST_MEETING_MS 1600
#define MEETING_PAUSE_FACTOR 20

#define LAUNCH_RETRY_MS 10000

static void
dismiss_on_exit(int code, Datum argument)
{
	CesReplay *replay = (CesReplay *) DatumGetPointer(argument);

	LWLockReleaseAll();
	if (replay->catch_up)
		TerminateBackgroundWorker(replay->catch_up);
}

/* "replay" must last as long as the process. */
void
ces_replay_init(CesReplay *replay, CesDelivery *delivery)
{
	*replay = (CesReplay){.delivery = delivery, .meeting_ms = FIRST_MEETING_MS};
	if (delivery->role == CES_MAIN_WORKER)
	{
		pg_atomic_write_u64(&delivery->status->handover_lsn, InvalidXLogRecPtr);
		before_shmem_exit(dismiss_on_exit, PointerGetDatum(replay));
	}
}

/* Opens the reader, or opens it anew, where the earliest open group needs it. */
void
ces_replay_rewind(CesReplay *replay)
{
	CesDelivery *delivery = replay->delivery;
	XLogRecPtr start_lsn = InvalidXLogRecPtr;
	ListCell *cell;

	foreach(cell, delivery->groups)
	{
		const CesGroup *group = ces_cell_group(cell);

		if ((ces_group_is_flowing(group) || ces_group_wants_replay(group)) &&
			(start_lsn == InvalidXLogRecPtr || ces_group_sent(group).lsn < start_lsn))
			start_lsn = ces_group_sent(group).lsn;
	}

	if (delivery->reader)
	{
		replay->regain_lsn = delivery->reader->position;
		ces_reader_close(delivery->reader);
	}
	replay->rewind_time = GetCurrentTimestamp();
	delivery->reader = ces_reader_open(delivery->sink, start_lsn);
	delivery->reader->stops_before = ces_roster_is_too_old_for;
	delivery->reader->argument = delivery;

	foreach(cell, delivery->groups)
		ces_group_note_rewind(ces_cell_group(cell), delivery->reader->position,
							  MyReplicationSlot->data.confirmed_flush);
}

/* A group that fails again and again leaves the others at least half of the reader's time. */
static bool
may_rewind(CesReplay *replay, TimestampTz now)
{
	if (replay->regain_lsn != InvalidXLogRecPtr)
	{
		if (replay->delivery->reader->position < replay->regain_lsn)
			return false;
		replay->regain_lsn = InvalidXLogRecPtr;
		replay->next_rewind = now + (now - replay->rewind_time);
	}
	return now >= replay->next_rewind;
}

typedef struct Census
{
	int caught_up;
	int flowing;
	int wanting_replay;
	int elsewhere; /* with the other worker */
} Census;

/* Takes over the groups that the other worker has passed to us, and counts them all. */
static Census
take_census(CesDelivery *delivery, bool take_all)
{
	Census census = {0};
	ListCell *cell;

	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		if (ces_group_state(group) == CES_GROUP_ELSEWHERE)
		{
			if (!ces_group_take_over(group, delivery->role, take_all))
			{
				census.elsewhere++;
				continue;
			}
			ces_obstacles_load(delivery, group);
		}
		if (delivery->reader)
			ces_group_meet_reader(group, delivery->reader->position);

		census.caught_up += ces_group_state(group) == CES_GROUP_CAUGHT_UP;
		census.flowing += ces_group_is_flowing(group);
		census.wanting_replay += ces_group_wants_replay(group);
	}
	return census;
}

static void
hand_over(CesDelivery *delivery, CesGroup *group)
{
	/* The other worker's sender will fence this one. */
	if (group->once != NULL)
		ces_pool_leave(group);
	ces_group_hand_over(group,
						delivery->role == CES_MAIN_WORKER ? CES_SECOND_WORKER : CES_MAIN_WORKER);
	ces_status_wake(delivery->status);
}

/* Returns whether the catch-up worker has ended since the last call. */
static bool
reap_catch_up(CesReplay *replay, TimestampTz now)
{
	pid_t pid;

	if (replay->catch_up == NULL || GetBackgroundWorkerPid(replay->catch_up, &pid) != BGWH_STOPPED)
		return false;

	/* If it died of one group's row, the next one will stop that group and serve the others. */
	if (!replay->is_dismissed &&
		!ces_work_is_blamable(&replay->delivery->status->processes[CES_SECOND_WORKER].work))
		replay->next_launch = TimestampTzPlusMilliseconds(now, LAUNCH_RETRY_MS);
	pfree(replay->catch_up);
	replay->catch_up = NULL;
	replay->is_dismissed = false;

	/* The shared entries of groups dropped meanwhile can go now. */
	ces_roster_request_reload(replay->delivery);
	return true;
}

/* Returns false if there is no catch-up worker to be had. */
static bool
delegate(CesReplay *replay, TimestampTz now)
{
	ListCell *cell;

	if (replay->catch_up == NULL && now >= replay->next_launch && ces_slot_is_available())
		replay->catch_up = ces_worker_launch(MyDatabaseId, CES_STREAM, CES_SECOND_WORKER);
	if (replay->catch_up == NULL)
		return false;

	foreach(cell, replay->delivery->groups)
		if (!replay->is_dismissed && ces_group_wants_replay(ces_cell_group(cell)))
			hand_over(replay->delivery, ces_cell_group(cell));
	return true;
}

/* Returns whether the main worker's reader is to stand still. */
static bool
meet_catch_up(CesReplay *replay, bool has_groups_there, TimestampTz now)
{
	CesStatus *status = replay->delivery->status;
	XLogRecPtr position = replay->delivery->reader->position;
	XLogRecPtr other = pg_atomic_read_u64(&status->processes[CES_SECOND_WORKER].read_lsn);

	if (replay->meeting_end != 0 && (!has_groups_there || now >= replay->meeting_end))
	{
		replay->next_meeting =
			TimestampTzPlusMilliseconds(now, has_groups_there * MEETING_PAUSE_FACTOR *
												 replay->meeting_ms);
		replay->meeting_ms =
			has_groups_there ? Min(2 * replay->meeting_ms, LONGEST_MEETING_MS) : FIRST_MEETING_MS;
		replay->meeting_end = 0;
		pg_atomic_write_u64(&status->handover_lsn, InvalidXLogRecPtr);
		ces_status_wake(status);
	}
	else if (replay->meeting_end == 0 && has_groups_there && now >= replay->next_meeting &&
			 other != InvalidXLogRecPtr && other + MEETING_DISTANCE >= position)
	{
		replay->meeting_end = TimestampTzPlusMilliseconds(now, replay->meeting_ms);
		pg_atomic_write_u64(&status->handover_lsn, position);
		ces_status_wake(status);
	}
	return replay->meeting_end != 0;
}

/* Call this between transactions.  Returns whether the reader should read on. */
bool
ces_replay_steer_main(CesReplay *replay)
{
	TimestampTz now = GetCurrentTimestamp();
	Census census = take_census(replay->delivery, reap_catch_up(replay, now));
	bool may_go_back = may_rewind(replay, now) || census.flowing == 0;

	if (census.wanting_replay > 0)
	{
		if ((census.flowing == 0 || !delegate(replay, now)) && may_go_back)
		{
			ces_replay_rewind(replay);
			return true;
		}
	}
	else if (replay->catch_up && census.elsewhere == 0 && !replay->is_dismissed)
	{
		TerminateBackgroundWorker(replay->catch_up);
		replay->is_dismissed = true;
	}

	if (meet_catch_up(replay, census.elsewhere > 0, now))
		return false;
	return census.caught_up > 0 || replay->delivery->groups == NIL;
}

bool
ces_replay_steer_catch_up(CesReplay *replay)
{
	CesDelivery *delivery = replay->delivery;
	Census census = take_census(delivery, false);
	XLogRecPtr handover_lsn = pg_atomic_read_u64(&delivery->status->handover_lsn);
	bool has_arrived;
	ListCell *cell;

	if (delivery->reader == NULL && census.wanting_replay == 0)
		return false;
	if (census.wanting_replay > 0 &&
		(census.flowing == 0 || may_rewind(replay, GetCurrentTimestamp())))
	{
		ces_replay_rewind(replay);
		return true;
	}

	has_arrived = handover_lsn != InvalidXLogRecPtr && delivery->reader->position >= handover_lsn;
	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		/* The main worker also looks after those that have failed or been paused. */
		if (ces_group_is_ours(group) && !ces_group_has_records(group) &&
			((has_arrived && ces_group_state(group) == CES_GROUP_CAUGHT_UP &&
			  !ces_group_is_held(group)) ||
			 !ces_group_is_open(group)))
			hand_over(delivery, group);
	}
	return census.flowing > 0 && !has_arrived;
}
