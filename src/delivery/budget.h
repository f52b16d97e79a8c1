/*
 * budget.h
 *		Bounds the memory of records on their way.
 */
#ifndef CES_DELIVERY_BUDGET_H
#define CES_DELIVERY_BUDGET_H

#include "delivery/delivery.h"
#include "delivery/topic.h"

extern void ces_budget_make_room(CesGroup *group);
extern bool ces_budget_admit(CesDelivery *delivery, CesGroup *group);
extern bool ces_budget_await_less(CesDelivery *delivery, CesGroup *group, Size memory,
								  TimestampTz deadline);
extern bool ces_budget_change_sender(CesDelivery *delivery, CesGroup *group);
extern bool ces_budget_await_partition_count(CesDelivery *delivery, CesGroup *group,
											 CesTopic *topic, bool must_be_fresh);

#endif
