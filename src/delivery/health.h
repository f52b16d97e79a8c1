/*
 * health.h
 *		Records a group's failures and recoveries, and decides when it tries again.
 */
#ifndef CES_DELIVERY_HEALTH_H
#define CES_DELIVERY_HEALTH_H

#include "delivery/group.h"

extern void ces_health_warn(CesGroup *group, const CesFault *fault);
extern void ces_health_report(CesGroup *group, const CesFault *fault);
extern void ces_health_fail(CesGroup *group, const CesFault *fault, const char *topic,
							const CesTicket *ticket);
extern void ces_health_fail_at(CesGroup *group, const CesFault *fault, const char *topic,
							   const CesTicket *ticket);
extern void ces_health_note_snapshot_unstuck(CesGroup *group);
extern void ces_health_check_recovery(CesGroup *group);
extern void ces_health_reset(CesGroup *group);

#endif
