/*
 * repair.h
 *		Sends rows again, as they are now, after events that lacked some of their values.
 */
#ifndef CES_SNAPSHOT_REPAIR_H
#define CES_SNAPSHOT_REPAIR_H

#include "delivery/delivery.h"

extern void ces_repairs_init(CesDelivery *delivery);
extern bool ces_repairs_are_due(void);
extern void ces_repairs_send(void);

#endif
