/*
 * round.c
 *		The regular round on which a worker looks after its groups and senders.
 *
 * The worker's loop makes one on each turn.  A single transaction can keep the reader for minutes,
 * so rounds are also made from inside it, whenever a poll finds that one is due.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "common/heap.h"
#include "delivery/obstacle.h"
#include "delivery/once.h"
#include "delivery/pool.h"
#include "delivery/round.h"
#include "delivery/watch.h"

#define ROUND_INTERVAL_MS 20

/* Takes in what the senders have to say, looks after each group, and shows where it stands. */
void
ces_round_make(CesDelivery *delivery)
{
	TimestampTz now = GetCurrentTimestamp();
	bool reader_is_idle = delivery->reader && !ces_reader_has_input(delivery->reader);
	ListCell *cell;

	ces_pool_poll();
	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		if (!ces_group_is_ours(group))
			continue;
		ces_watch_group(group, now);
		if (group->once != NULL && !ces_once_serve(group, delivery->reader, now))
			ces_pool_leave(group);
		ces_obstacles_check_passed(delivery, group);
		ces_group_note_movement(group, reader_is_idle, now);
		ces_group_publish(group, delivery->role);
	}
	if (delivery->role == CES_MAIN_WORKER)
		ces_status_note_movement(delivery->status);
	ces_watch_senders(now);
	ces_destinations_clean_up();
	ces_heap_trim_if_idle(ces_delivery_has_records(delivery), now);

	delivery->bytes_since_poll = 0;
	delivery->next_round = TimestampTzPlusMilliseconds(now, ROUND_INTERVAL_MS);
}

/* Takes in acknowledgements, with a round if one is due or the group may be waiting for it. */
void
ces_round_poll(CesDelivery *delivery, const CesGroup *group)
{
	delivery->bytes_since_poll = 0;
	if (GetCurrentTimestamp() >= delivery->next_round || ces_watch_has_news(group))
		ces_round_make(delivery);
	else
		ces_pool_poll();
	if (unlikely(group->once != NULL) && ces_once_awaits_round(group))
		ces_round_make(delivery);
}

/* Makes the next poll a round. */
void
ces_round_request(CesDelivery *delivery)
{
	delivery->next_round = 0;
}

/* Whether any group has records on their way. */
bool
ces_delivery_has_records(const CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
		if (ces_group_has_records(ces_cell_group(cell)))
			return true;
	return false;
}
