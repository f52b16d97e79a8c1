/*
 * troubles_sql.c
 *		Tells the status views what is stopped or stands still, whether or not a worker runs.
 *
 * A worker stamps the time whenever a position moves, or there is nothing to move it for.  If it
 * hangs, dies or goes round in circles, the stamp simply grows old.
 */
#include "postgres.h"

#include "access/transam.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "catalog/arguments.h"
#include "shmem/groups.h"
#include "worker/slot_mark.h"

/* This is longer than any wait that has an error of its own, which explains more. */
#define STANDSTILL_MS 7000

PG_FUNCTION_INFO_V1(ces_sql_incidents);
PG_FUNCTION_INFO_V1(ces_sql_standstills);
PG_FUNCTION_INFO_V1(ces_sql_allow_retry);
PG_FUNCTION_INFO_V1(ces_sql_backlog_damage);
PG_FUNCTION_INFO_V1(ces_sql_snapshot_xmins);

static void
emit_incident(ReturnSetInfo *result, const CesIncident *incident)
{
	const CesWork *work = &incident->work;
	bool is_workers = !ces_work_is_blamable(work);
	Datum values[] =
		{PointerGetDatum(&work->group_id),		 ObjectIdGetDatum(work->relid),
		 BoolGetDatum(work->in_snapshot),		 BoolGetDatum(work->in_row),
		 LSNGetDatum(work->row.major),			 Int64GetDatum(work->row.minor),
		 Int64GetDatum(work->sequence),			 BoolGetDatum(incident->crashes >= CES_MAX_CRASHES),
		 CStringGetTextDatum(incident->message), TimestampTzGetDatum(incident->time)};
	bool nulls[lengthof(values)] = {is_workers, is_workers};

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

Datum
ces_sql_incidents(PG_FUNCTION_ARGS)
{
	CesFeature feature = CES_GETARG_FEATURE(0);
	CesStatus *status;

	InitMaterializedSRF(fcinfo, 0);
	if ((status = ces_status_lock(feature, LW_SHARED)) == NULL)
		return (Datum) 0;
	for (int i = 0; i < status->incidents.count; i++)
		if (ces_incident_stops_work(&status->incidents.entries[i]))
			emit_incident((ReturnSetInfo *) fcinfo->resultinfo, &status->incidents.entries[i]);
	LWLockRelease(ces_shared->lock);
	return (Datum) 0;
}

/* "group_id" is NULL for the worker as a whole.  Returns whether the stamp was old enough. */
static bool
emit_if_still(FunctionCallInfo fcinfo, const pg_uuid_t *group_id, bool in_snapshot,
			  TimestampTz moved_at)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Datum values[] = {PointerGetDatum(group_id), BoolGetDatum(in_snapshot),
					  TimestampTzGetDatum(moved_at)};
	bool nulls[lengthof(values)] = {group_id == NULL};

	if (!TimestampDifferenceExceeds(moved_at, GetCurrentTimestamp(), STANDSTILL_MS))
		return false;
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	return true;
}

/* A group has at most one row.  The worker's own row is for the groups that it has yet to load. */
Datum
ces_sql_standstills(PG_FUNCTION_ARGS)
{
	CesFeature feature = CES_GETARG_FEATURE(0);
	CesStatus *status;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if ((status = ces_status_lock(feature, LW_SHARED)) == NULL)
	{
		if (ces_shared != NULL)
			emit_if_still(fcinfo, NULL, false, ces_shared->created_at);
		return (Datum) 0;
	}

	emit_if_still(fcinfo, NULL, false, pg_atomic_read_u64(&status->moved_at));
	foreach(cell, feature == CES_STREAM ? ces_group_status_list(MyDatabaseId) : NIL)
	{
		CesGroupStatus *group = lfirst(cell);

		if (!emit_if_still(fcinfo, &group->key.group_id, false,
						   ces_group_status_progress(group, NULL).moved_at) &&
			group->snapshot_moved_at != 0)
			emit_if_still(fcinfo, &group->key.group_id, true, group->snapshot_moved_at);
	}
	LWLockRelease(ces_shared->lock);
	return (Datum) 0;
}

/* Gives workers that crashed the server one more try.  Returns whether they were waiting for it. */
Datum
ces_sql_allow_retry(PG_FUNCTION_ARGS)
{
	CesStatus *status = ces_status_lock(CES_GETARG_FEATURE(0), LW_EXCLUSIVE);
	CesIncident *incident;
	bool was_stopped;

	if (status == NULL)
		PG_RETURN_BOOL(false);
	incident = ces_incident_find(&status->incidents, &(CesWork){0});
	was_stopped = incident != NULL && ces_incident_stops_work(incident);
	if (was_stopped)
	{
		incident->crashes = CES_MAX_CRASHES - 1;
		incident->time = GetCurrentTimestamp();
	}
	LWLockRelease(ces_shared->lock);

	ces_status_announce_configuration();
	PG_RETURN_BOOL(was_stopped);
}

/*
 * Says why the backlog must not be read: 'copy' if it is another data directory's, and 'history' or
 * 'wal' if a worker has found that missing.  Otherwise NULL.
 */
Datum
ces_sql_backlog_damage(PG_FUNCTION_ARGS)
{
	CesFeature feature = CES_GETARG_FEATURE(0);
	CesStatus *status;
	const char *damage;

	if (ces_slot_mark_is_copied(feature))
		PG_RETURN_TEXT_P(cstring_to_text("copy"));
	if ((status = ces_status_lock(feature, LW_SHARED)) == NULL)
		PG_RETURN_NULL();
	damage = status->has_lost_history ? "history" : status->lacks_wal ? "wal" : NULL;
	LWLockRelease(ces_shared->lock);

	if (damage == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(damage));
}

/* The groups whose snapshots hold vacuum back.  The hold ends with the worker. */
Datum
ces_sql_snapshot_xmins(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	CesStatus *status;
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if ((status = ces_status_lock(CES_STREAM, LW_SHARED)) == NULL)
		return (Datum) 0;

	foreach(cell, ces_group_status_list(MyDatabaseId))
	{
		CesGroupStatus *group = lfirst(cell);
		Datum values[] = {PointerGetDatum(&group->key.group_id),
						  TransactionIdGetDatum(group->snapshot_xmin)};
		bool nulls[lengthof(values)] = {0};

		if (TransactionIdIsValid(group->snapshot_xmin) &&
			status->processes[CES_MAIN_WORKER].pid != 0)
			tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	LWLockRelease(ces_shared->lock);
	return (Datum) 0;
}
