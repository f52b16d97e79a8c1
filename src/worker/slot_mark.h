/*
 * slot_mark.h
 *		Tells a copy of the data directory from the one whose slot we have been reading.
 */
#ifndef CES_WORKER_SLOT_MARK_H
#define CES_WORKER_SLOT_MARK_H

#include "catalog/feature.h"

extern void ces_slot_mark_set(CesFeature feature);
extern bool ces_slot_mark_is_copied(CesFeature feature);
extern void ces_slot_mark_remove(CesFeature feature);

#endif
