/*
 * control.h
 *		Turns records of ces.control into DDL events and outbox events.
 */
#ifndef CES_EVENT_CONTROL_H
#define CES_EVENT_CONTROL_H

#include "format/format.h"

extern bool ces_control_table(const CesControl *control, CesTable *table);
extern CesSideTopic ces_control_side_topic(const CesControl *control);
extern bool ces_control_is_truncation(const CesControl *control);
extern void ces_control_encode(const CesControl *control, const CesTable *table,
							   const CesGroupConfig *group, const CesStamp *stamp,
							   CesMessage *message);

#endif
