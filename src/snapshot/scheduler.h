/*
 * scheduler.h
 *		Sends the snapshots that have been asked for, between the transactions of the log.
 */
#ifndef CES_SNAPSHOT_SCHEDULER_H
#define CES_SNAPSHOT_SCHEDULER_H

#include "delivery/delivery.h"

typedef struct CesSnapshotScheduler CesSnapshotScheduler;

extern CesSnapshotScheduler *ces_snapshots_create(CesDelivery *delivery);
extern void ces_snapshots_reload(CesSnapshotScheduler *scheduler);

extern bool ces_snapshots_is_idle(const CesSnapshotScheduler *scheduler);
extern void ces_snapshots_settle(CesSnapshotScheduler *scheduler);
extern bool ces_snapshots_can_send(const CesSnapshotScheduler *scheduler);
extern void ces_snapshots_send(CesSnapshotScheduler *scheduler);

extern bool ces_snapshots_has_news(const CesSnapshotScheduler *scheduler);
extern bool ces_snapshots_must_record(const CesSnapshotScheduler *scheduler);
extern void ces_snapshots_record(CesSnapshotScheduler *scheduler);
extern void ces_snapshots_publish(CesSnapshotScheduler *scheduler);

#endif
