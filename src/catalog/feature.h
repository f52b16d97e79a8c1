/*
 * feature.h
 *		The two things that a database can enable, and their epochs.
 */
#ifndef CES_CATALOG_FEATURE_H
#define CES_CATALOG_FEATURE_H

#include "access/xlogdefs.h"
#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

typedef enum CesFeature
{
	CES_STREAM,
	CES_CDC
} CesFeature;

#define CES_FEATURE_COUNT 2

/* PostgreSQL reuses LSNs after a restore or a failover; the epoch in front of ours does not. */
typedef struct CesEpoch
{
	uint16 number;
	XLogRecPtr start_lsn;
} CesEpoch;

extern const char *ces_feature_name(CesFeature feature);
extern CesFeature ces_feature_by_name(const char *name);
extern void ces_feature_slot_name(CesFeature feature, Oid database, char name[NAMEDATALEN]);

extern void ces_lock_configuration(LOCKMODE mode);

extern List *ces_epochs_load(CesFeature feature);
extern uint16 ces_epoch_at(const List *epochs, XLogRecPtr lsn);

#endif
