/*
 * bookmark.h
 *		Keeps the cursors of an exactly-once group's snapshots at its destination.
 */
#ifndef CES_SNAPSHOT_BOOKMARK_H
#define CES_SNAPSHOT_BOOKMARK_H

#include "snapshot/job.h"

extern void ces_bookmarks_settle(CesDelivery *delivery, const List *jobs);
extern bool ces_bookmark_is_known(const CesSnapshotJob *job);
extern bool ces_bookmark_has_room(const CesSnapshotJob *job);
extern void ces_bookmark_chunk(const CesDelivery *delivery, CesSnapshotJob *job, bool is_whole);

#endif
