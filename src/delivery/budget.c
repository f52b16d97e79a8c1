/*
 * budget.c
 *		Bounds the memory of records on their way, by making the reader wait or skip the group.
 *
 * The wait is inside a decoding callback, where we cannot read the current configuration and no
 * other group gets anything.  So it ends, and the group falls behind, as soon as either matters.
 */
#include "postgres.h"

#include "compat.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "common/thread.h"
#include "delivery/budget.h"
#include "delivery/once.h"
#include "delivery/pool.h"
#include "delivery/roster.h"
#include "delivery/round.h"

#define GROUP_BUDGET (16 * 1024 * 1024)
#define SENDER_BUDGET (32 * 1024 * 1024)
#define LOW_ROOM (4 * 1024 * 1024)

/* A group that keeps the reader waiting more than half of the time runs up a debt. */
#define MAX_DEBT_US 100000

#define MAX_SLEEP_MS 20
#define PARTITION_COUNT_AGE_MS 1000

/* Nothing else ends a snapshot's wait for a probe, and all groups wait with it. */
#define SNAPSHOT_PROBE_PATIENCE_MS 500

/* The group must have a sender. */
static inline Size
group_budget(const CesGroup *group)
{
	return GROUP_BUDGET + group->sender->sender->extra_budget;
}

static inline Size
sender_budget(const CesSharedSender *shared)
{
	return SENDER_BUDGET + shared->sender->extra_budget;
}

static bool
has_room(const CesGroup *group)
{
	if (likely(ces_group_memory(group) < group_budget(group) &&
			   group->sender->memory < sender_budget(group->sender)))
		return true;

	/* A transaction's first record counts until the commit, which may need more records first. */
	return group->once != NULL &&
		   ces_group_memory(group) - ces_group_oldest_ticket(group)->bytes < group_budget(group);
}

/* Sends batches that are not full if room is running out, so that some is free again in time. */
void
ces_budget_make_room(CesGroup *group)
{
	CesSharedSender *shared = group->sender;

	if (shared != NULL && (ces_group_memory(group) > group_budget(group) - LOW_ROOM ||
						   shared->memory > sender_budget(shared) - LOW_ROOM))
		shared->driver->flush(shared->sender, CES_SHORT_OF_ROOM);
}

/* Whether another group could be having its events now. */
static bool
delays_others(const CesDelivery *delivery, const CesGroup *group)
{
	bool sender_is_full = group->sender && group->sender->memory >= sender_budget(group->sender);
	ListCell *cell;

	/*
	 * Those that are catching up share their worker as best they can.  A snapshot has no other
	 * worker to go to, and ends its turn by itself after the row that it is sending.
	 */
	if (delivery->role != CES_MAIN_WORKER || ces_work->in_snapshot)
		return false;

	/* With no other worker to be had, such a group would never get through its transaction. */
	if (ces_once_is_second_try(group))
		return false;

	foreach(cell, delivery->groups)
	{
		const CesGroup *other = ces_cell_group(cell);

		if (other != group && ces_group_is_flowing(other) &&
			(other->sender != group->sender ||
			 (!sender_is_full && ces_group_memory(other) < GROUP_BUDGET / 2)))
			return true;
	}
	return false;
}

/* Time spent waiting adds to the debt, and the time between waits pays it off. */
static void
add_debt(CesGroup *group, TimestampTz wait_start, TimestampTz now)
{
	int64 repaid = wait_start - group->debt_time;

	group->debt_us = Max(group->debt_us - repaid, 0) + (now - wait_start);
	group->debt_us = Min(group->debt_us, 2 * MAX_DEBT_US);
	group->debt_time = now;
}

static void
sleep_until_report(CesDelivery *delivery, long timeout_ms)
{
	static uint32 wait_event = 0;

	if (wait_event == 0)
		wait_event = ces_wait_event("CesDestination");
	ces_status_set_waiting(&delivery->status->processes[delivery->role], "destination");
	timeout_ms = ces_pool_prepare_to_wait(CES_SHORT_OF_ROOM, timeout_ms);
	WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  ces_wakeup_fd(), timeout_ms, wait_event);
	ResetLatch(MyLatch);
	ces_wakeup_clear();
	CHECK_FOR_INTERRUPTS();
}

/* Returns false to give up on the group. */
static bool
wait_once(CesDelivery *delivery, CesGroup *group)
{
	TimestampTz start = GetCurrentTimestamp();

	if (ces_group_has_stalled(group) || ces_roster_is_overdue(delivery, start) ||
		(group->debt_us > MAX_DEBT_US && start - group->debt_time < MAX_DEBT_US &&
		 delays_others(delivery, group)))
		return false;

	sleep_until_report(delivery, MAX_SLEEP_MS);
	add_debt(group, start, GetCurrentTimestamp());
	ces_round_poll(delivery, group);

	/* Let the worker's loop have a turn as soon as this transaction is done. */
	delivery->reader->should_yield = true;
	return true;
}

/* Returns true once the group has a sender with room for a record. */
bool
ces_budget_admit(CesDelivery *delivery, CesGroup *group)
{
	while (ces_group_can_send(group))
	{
		if ((likely(group->sender != NULL) || ces_pool_join(group, true)) &&
			likely(has_room(group)))
			return true;
		if (!wait_once(delivery, group))
			break;
	}
	return false;
}

/* Returns whether the group's records have come down to so much memory by the deadline. */
bool
ces_budget_await_less(CesDelivery *delivery, CesGroup *group, Size memory, TimestampTz deadline)
{
	while (ces_group_memory(group) > memory)
	{
		long timeout_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

		if (timeout_ms == 0)
			return false;
		sleep_until_report(delivery, Min(timeout_ms, MAX_SLEEP_MS));
		ces_round_poll(delivery, group);
	}
	return true;
}

/* Moves the group to the sender for its codec, once nothing is on its way to be overtaken. */
bool
ces_budget_change_sender(CesDelivery *delivery, CesGroup *group)
{
	while (ces_group_has_records(group))
		if (!ces_group_can_send(group) || !wait_once(delivery, group))
			return false;
	ces_round_make(delivery);
	return true;
}

/*
 * Like ces_budget_admit(), but also waits until that sender has counted the topic's partitions.
 * Partitions may have been added since an earlier count, so the caller can ask for a fresh one.
 */
bool
ces_budget_await_partition_count(CesDelivery *delivery, CesGroup *group, CesTopic *topic,
								 bool must_be_fresh)
{
	TimestampTz start = GetCurrentTimestamp();

	while (ces_budget_admit(delivery, group))
	{
		const CesTopicWriter *writer = ces_pool_writer(topic);

		if (writer->partition_count > 0 &&
			!(must_be_fresh &&
			  TimestampDifferenceExceeds(writer->count_time, start, PARTITION_COUNT_AGE_MS)))
			return true;
		if (ces_work->in_snapshot &&
			TimestampDifferenceExceeds(start, GetCurrentTimestamp(), SNAPSHOT_PROBE_PATIENCE_MS))
			break;
		if (!topic->is_being_probed)
		{
			topic->needs_probe = true;
			ces_round_make(delivery);
		}
		ces_round_request(delivery);
		if (!ces_group_can_send(group) || !wait_once(delivery, group))
			break;
	}
	return false;
}
