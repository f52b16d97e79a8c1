/*
 * parking.h
 *		Where a group's records wait for the ids of their schemas.
 */
#ifndef CES_DELIVERY_PARKING_H
#define CES_DELIVERY_PARKING_H

#include "delivery/group.h"

extern void ces_parking_configure(CesGroup *group, bool has_new_topics);
extern void ces_parking_free(CesGroup *group);

/* These are only for a group whose "parking" is set. */
extern void ces_parking_send(CesGroup *group, CesTicket *ticket, const CesRecord *record,
							 int partition);
extern void ces_parking_label(CesGroup *group, const CesRecord *record);
extern void ces_parking_serve(CesGroup *group, TimestampTz now);

/* These are for any group. */
extern bool ces_parking_has_records(const CesGroup *group);
extern bool ces_parking_bars_reopening(const CesGroup *group);
extern bool ces_parking_explain_stall(const CesGroup *group, CesFault *fault);

#endif
