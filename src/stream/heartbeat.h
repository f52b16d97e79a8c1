/*
 * heartbeat.h
 *		Writes the groups' heartbeats into the log.
 */
#ifndef CES_STREAM_HEARTBEAT_H
#define CES_STREAM_HEARTBEAT_H

#include "delivery/delivery.h"

extern void ces_heartbeats_reload(CesDelivery *delivery);
extern void ces_heartbeats_write(void);
extern long ces_heartbeats_limit_sleep(long sleep_ms);

#endif
