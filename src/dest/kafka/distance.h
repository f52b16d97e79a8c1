/*
 * distance.h
 *		Notices when a producer has a backlog for brokers that are far away.
 */
#ifndef CES_DEST_KAFKA_DISTANCE_H
#define CES_DEST_KAFKA_DISTANCE_H

#include "dest/kafka/client.h"

/* Zeroed, it stands for brokers that are near. */
typedef struct CesDistance
{
	int round_trip_us; /* 0 until a socket has told us */
	bool has_far_backlog;
	TimestampTz backlog_time; /* when it last had one */
} CesDistance;

extern void ces_distance_observe(CesDistance *distance, const CesClient *client);

#endif
