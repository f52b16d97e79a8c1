/*
 * turn.c
 *		How long snapshots may keep the worker from reading the log.
 *
 * A turn ends as soon as a commit is waiting, once it has paid for itself.  Between the rows of two
 * turns lie a transaction of the worker's own, caches that fill again and a new plan, and what
 * those cost grows with the tables in use.  So each turn measures that gap, and sends rows for
 * several times as long before it gives way.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "delivery/budget.h"
#include "snapshot/turn.h"

/* No turn is longer, whatever it has cost. */
#define MAX_TURN_MS 50

#define WORK_PER_GAP 6

/* No commit wakes us from a wait for room. */
#define WAIT_SLICE_MS 2

void
ces_turn_begin(CesTurn *turn, TimestampTz now)
{
	ListCell *cell;

	turn->deadline = TimestampTzPlusMilliseconds(now, MAX_TURN_MS);
	turn->may_yield_at = 0;
	turn->is_over = turn->is_watched = false;
	foreach(cell, turn->delivery->groups)
		turn->is_watched |= ces_group_is_flowing(ces_cell_group(cell));
}

void
ces_turn_end(CesTurn *turn)
{
	turn->previous_end = GetCurrentTimestamp();
}

/* Returns the least of the latest gaps, since one may have been spent asleep or without a core. */
static int64
measure_gap(CesTurn *turn, TimestampTz now)
{
	int64 gap_us = now - turn->previous_end;
	int64 least = gap_us;

	for (int i = CES_GAPS_KEPT - 1; i > 0; i--)
	{
		turn->gaps_us[i] = turn->gaps_us[i - 1];
		least = Min(least, turn->gaps_us[i]);
	}
	turn->gaps_us[0] = gap_us;
	return least;
}

static bool
is_commit_waiting(const CesTurn *turn)
{
	const CesDelivery *delivery = turn->delivery;

	return turn->is_watched &&
		   pg_atomic_read_u64(&delivery->status->commit_lsn) > delivery->reader->position;
}

/* Once this is true, it stays so until the next turn. */
bool
ces_turn_is_over(CesTurn *turn)
{
	TimestampTz now = GetCurrentTimestamp();

	turn->is_over |=
		now >= turn->deadline ||
		(turn->may_yield_at != 0 && now >= turn->may_yield_at && is_commit_waiting(turn));
	return turn->is_over;
}

/*
 * Call this between rows.  Returns true once the group's records have come down to so much memory,
 * or false if the turn is over.  Time spent waiting pays for nothing, so any commit ends that.
 */
bool
ces_turn_await_room(CesTurn *turn, CesGroup *group, Size memory)
{
	TimestampTz now = GetCurrentTimestamp();

	if (turn->may_yield_at == 0)
		turn->may_yield_at = now + WORK_PER_GAP * measure_gap(turn, now);
	while (!ces_turn_is_over(turn) &&
		   !ces_budget_await_less(turn->delivery, group, memory,
								  TimestampTzPlusMilliseconds(now, WAIT_SLICE_MS)))
	{
		turn->is_over = is_commit_waiting(turn);
		now = GetCurrentTimestamp();
	}
	return !turn->is_over;
}
