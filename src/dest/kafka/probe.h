/*
 * probe.h
 *		Asks a destination, in the background, whether it has some topics.
 */
#ifndef CES_DEST_KAFKA_PROBE_H
#define CES_DEST_KAFKA_PROBE_H

#include "dest/kafka/probed_topic.h"

typedef enum CesProbePurpose
{
	CES_PROBE_TO_SEND,
	CES_PROBE_TO_CONNECT, /* any answer will do */
	CES_PROBE_TO_CHECK	  /* the broker is only asked whether it would create a topic */
} CesProbePurpose;

extern CesProbe *ces_probe_start(CesClient *client, const List *requests, CesProbePurpose purpose);
extern CesProbe *ces_probe_start_with(CesClient *client, const List *requests,
									  CesProbePurpose purpose, const List *topic_options);

#endif
