/*
 * obstacle.h
 *		Stops a group at a row that has ended a worker before, instead of ending this one too.
 */
#ifndef CES_DELIVERY_OBSTACLE_H
#define CES_DELIVERY_OBSTACLE_H

#include "delivery/delivery.h"

extern void ces_obstacles_load(CesDelivery *delivery, CesGroup *group);
extern bool ces_obstacle_bars_row(const CesGroup *group, CesRowId row);
extern bool ces_obstacle_is_in_commit(const CesGroup *group, XLogRecPtr commit_lsn);
extern void ces_obstacle_stop_group(CesGroup *group, const CesTransaction *transaction);
extern TimestampTz ces_obstacle_snapshot_retry_time(const CesGroup *group, Oid relid);

extern void ces_obstacles_check_passed(CesDelivery *delivery, CesGroup *group);
extern void ces_obstacle_note_snapshot_rows(CesDelivery *delivery, CesGroup *group, Oid relid,
											int64 rows_done);

#endif
