/*
 * slot.h
 *		The replication slots that ces owns.
 */
#ifndef CES_DECODE_SLOT_H
#define CES_DECODE_SLOT_H

#include "replication/slot.h"

#include "catalog/feature.h"

#define CES_PLUGIN_NAME "ces"

/* A copy of what we need to know of a slot, as it was a moment ago. */
typedef struct CesSlotInfo
{
	Oid database;
	CesFeature feature;
	pid_t active_pid;
	bool is_lost; /* its WAL or catalog rows have been removed */
	XLogRecPtr restart_lsn;
	XLogRecPtr confirmed_lsn;
} CesSlotInfo;

extern List *ces_slots_list(void);
extern List *ces_plugin_slots(Oid database);
extern CesSlotInfo *ces_slot_find(Oid database, CesFeature feature);
extern bool ces_slot_is_available(void);

extern void ces_slot_permit_plugin(void);
extern XLogRecPtr ces_slot_create(CesFeature feature);
extern void ces_slot_copy_as(CesFeature feature, const char *copy);
extern void ces_slot_copy(CesFeature feature);
extern void ces_slot_confirm(XLogRecPtr lsn);
extern void ces_slot_allow_synchronization(void);

#endif
