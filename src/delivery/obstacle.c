/*
 * obstacle.c
 *		Stops a group at a row that has ended a worker before, instead of ending this one too.
 *
 * A group's obstacles are this worker's copies of its incidents; see shmem/incidents.c.  A new
 * incident comes only with a worker's death, so loading them with the configuration, and when the
 * group changes hands, is enough.  An incident ends when the group has delivered past its row.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "delivery/obstacle.h"

void
ces_obstacles_load(CesDelivery *delivery, CesGroup *group)
{
	const CesIncidents *incidents = &delivery->status->incidents;
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);

	list_free_deep(group->obstacles);
	group->obstacles = NIL;

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	for (int i = 0; i < incidents->count; i++)
		if (memcmp(&incidents->entries[i].work.group_id, &group->id, UUID_LEN) == 0)
			group->obstacles =
				lappend(group->obstacles, memcpy(palloc(sizeof(CesIncident)),
												 &incidents->entries[i], sizeof(CesIncident)));
	LWLockRelease(ces_shared->lock);
	MemoryContextSwitchTo(previous);
}

/* The obstacle to the snapshot of this table, or with InvalidOid the one to changes; or NULL. */
static CesIncident *
find_obstacle(const CesGroup *group, Oid snapshot_relid)
{
	ListCell *cell;

	foreach(cell, group->obstacles)
	{
		CesIncident *obstacle = lfirst(cell);

		if (snapshot_relid == (obstacle->work.in_snapshot ? obstacle->work.relid : InvalidOid))
			return obstacle;
	}
	return NULL;
}

/* Whether this change must not be touched now. */
bool
ces_obstacle_bars_row(const CesGroup *group, CesRowId row)
{
	const CesIncident *obstacle = find_obstacle(group, InvalidOid);

	return obstacle != NULL && ces_row_id_equal(obstacle->work.row, row) &&
		   GetCurrentTimestamp() < ces_incident_retry_time(obstacle, group->config->revision);
}

bool
ces_obstacle_is_in_commit(const CesGroup *group, XLogRecPtr commit_lsn)
{
	const CesIncident *obstacle = find_obstacle(group, InvalidOid);

	return obstacle != NULL && obstacle->work.row.major == commit_lsn;
}

/* The reader has come to the barred row.  The group reads the log again when it may retry. */
void
ces_obstacle_stop_group(CesGroup *group, const CesTransaction *transaction)
{
	ces_group_miss_event(group, transaction);
	ces_group_back_off(group, ces_incident_retry_time(find_obstacle(group, InvalidOid),
													  group->config->revision));
}

/* A snapshot with an obstacle reads nothing before this time.  The group's changes go on. */
TimestampTz
ces_obstacle_snapshot_retry_time(const CesGroup *group, Oid relid)
{
	const CesIncident *obstacle = find_obstacle(group, relid);

	return obstacle ? ces_incident_retry_time(obstacle, group->config->revision) : 0;
}

static void
end_incident(CesDelivery *delivery, CesGroup *group, CesIncident *obstacle)
{
	CesIncidents *incidents = &delivery->status->incidents;
	CesIncident *incident;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	if ((incident = ces_incident_find(incidents, &obstacle->work)) != NULL)
		ces_incident_remove(incidents, incident);
	LWLockRelease(ces_shared->lock);

	group->obstacles = list_delete_ptr(group->obstacles, obstacle);
	pfree(obstacle);
}

/* Call this only for a group that this worker reads for. */
void
ces_obstacles_check_passed(CesDelivery *delivery, CesGroup *group)
{
	CesIncident *obstacle = find_obstacle(group, InvalidOid);

	if (obstacle != NULL &&
		!ces_position_precedes(ces_group_acknowledged(group),
							   (CesPosition){obstacle->work.row.major, obstacle->work.sequence}))
		end_incident(delivery, group, obstacle);
}

/* So many rows of the table's snapshot are acknowledged; PG_INT64_MAX if it is over. */
void
ces_obstacle_note_snapshot_rows(CesDelivery *delivery, CesGroup *group, Oid relid, int64 rows_done)
{
	CesIncident *obstacle = find_obstacle(group, relid);

	if (obstacle != NULL && rows_done >= obstacle->work.sequence)
		end_incident(delivery, group, obstacle);
}
