/*
 * distance.c
 *		Notices when a producer has a backlog for brokers that are far away.
 *
 * Only then is it worth more memory and more connections.  The distance is the one that TCP has
 * measured.  The time that an acknowledgement takes would not do: a busy broker on this very
 * machine can take as long, and more of either would only add to its load.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "dest/kafka/distance.h"

/* Within this, one connection carries about all that a worker can encode. */
#define MIN_FAR_US 3000

/* This is several times what one connection to a default broker takes in a round trip. */
#define MIN_BACKLOG_BYTES (4 * 1024 * 1024)

/* Backlogs come in waves, and connecting again for each would cost more than it gains. */
#define BACKLOG_MEMORY_MS 30000

/* Call this at each poll. */
void
ces_distance_observe(CesDistance *distance, const CesClient *client)
{
	bool has_backlog = client->sender.backlog >= MIN_BACKLOG_BYTES;

	if (has_backlog || distance->round_trip_us == 0)
		ces_client_measure_round_trip(client, &distance->round_trip_us);

	if (has_backlog && distance->round_trip_us >= MIN_FAR_US)
	{
		distance->has_far_backlog = true;
		distance->backlog_time = GetCurrentTimestamp();
	}
	else if (distance->has_far_backlog)
		distance->has_far_backlog =
			!TimestampDifferenceExceeds(distance->backlog_time, GetCurrentTimestamp(),
										BACKLOG_MEMORY_MS);
}
