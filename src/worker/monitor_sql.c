/*
 * monitor_sql.c
 *		Shows this database's part of shared memory as rows.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/pg_lsn.h"
#include "utils/timestamp.h"
#include "utils/tuplestore.h"

#include "catalog/arguments.h"
#include "shmem/groups.h"

#define MAX_COLUMNS 24

PG_FUNCTION_INFO_V1(ces_sql_worker_status);
PG_FUNCTION_INFO_V1(ces_sql_group_status);
PG_FUNCTION_INFO_V1(ces_sql_server_group_count);
PG_FUNCTION_INFO_V1(ces_sql_errors);
PG_FUNCTION_INFO_V1(ces_sql_scans);

/* A result row, filled from left to right. */
typedef struct Row
{
	int count;
	Datum values[MAX_COLUMNS];
	bool nulls[MAX_COLUMNS];
} Row;

static void
add_if(Row *row, bool is_present, Datum value)
{
	row->nulls[row->count] = !is_present;
	row->values[row->count++] = value;
}

static void
add(Row *row, Datum value)
{
	add_if(row, true, value);
}

static void
add_text(Row *row, const char *value)
{
	add_if(row, value[0] != '\0', CStringGetTextDatum(value));
}

static void
add_time(Row *row, TimestampTz value)
{
	add_if(row, value != 0, TimestampTzGetDatum(value));
}

static void
add_lsn(Row *row, XLogRecPtr value)
{
	add_if(row, value != InvalidXLogRecPtr, LSNGetDatum(value));
}

static void
emit(FunctionCallInfo fcinfo, Row *row)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	if (row->count != result->setDesc->natts)
		elog(ERROR, "incorrect number of output arguments");
	tuplestore_putvalues(result->setResult, result->setDesc, row->values, row->nulls);
}

/* Returns NULL if there is nothing to show, and otherwise holds the lock. */
static CesStatus *
begin_result(FunctionCallInfo fcinfo, CesFeature feature)
{
	InitMaterializedSRF(fcinfo, 0);
	return ces_status_lock(feature, LW_SHARED);
}

static Datum
end_result(void)
{
	LWLockRelease(ces_shared->lock);
	return (Datum) 0;
}

Datum
ces_sql_worker_status(PG_FUNCTION_ARGS)
{
	CesStatus *status = begin_result(fcinfo, CES_GETARG_FEATURE(0));
	Row row = {0};

	if (status == NULL)
		return (Datum) 0;

	for (CesRole role = 0; role < CES_ROLE_COUNT; role++)
	{
		add_if(&row, status->processes[role].pid != 0, Int32GetDatum(status->processes[role].pid));
		add_text(&row, status->processes[role].waiting_for);
	}
	add_lsn(&row, pg_atomic_read_u64(&status->done_lsn));
	add_text(&row, status->failure.number != 0 ? status->failure.message : "");
	add_time(&row, status->failure.number != 0 ? status->failure.time : 0);
	emit(fcinfo, &row);
	return end_result();
}

static void
emit_group(FunctionCallInfo fcinfo, CesGroupStatus *group)
{
	static const char *const states[] =
		{[CES_STREAMING] = "streaming", [CES_RETRYING] = "retrying", [CES_STOPPED] = "stopped"};
	CesRole reader;
	CesGroupProgress progress = ces_group_status_progress(group, &reader);
	Row row = {0};

	add(&row, UUIDPGetDatum(&group->key.group_id));
	add_text(&row, states[group->condition]);
	add(&row, BoolGetDatum(reader == CES_SECOND_WORKER));
	add_lsn(&row, progress.acknowledged.lsn);
	add_time(&row, progress.oldest_pending_commit);
	add_time(&row, progress.last_delivery);
	add(&row, Int64GetDatum(progress.events_pending));
	add(&row, Int64GetDatum(progress.events_delivered));
	add(&row, Int64GetDatum(progress.bytes_delivered));
	add(&row, Int64GetDatum(group->errors));
	add_text(&row, group->last_error);
	add_time(&row, group->last_error_time);
	add_lsn(&row,
			progress.health.failed_at_event ? progress.health.failed_at.lsn : InvalidXLogRecPtr);
	add(&row, Int64GetDatum(progress.health.failed_at.sequence));
	add_if(&row, OidIsValid(progress.health.failed_relid),
		   ObjectIdGetDatum(progress.health.failed_relid));
	add(&row, BoolGetDatum(progress.health.failed_in_snapshot));
	emit(fcinfo, &row);
}

Datum
ces_sql_group_status(PG_FUNCTION_ARGS)
{
	ListCell *cell;

	if (begin_result(fcinfo, CES_STREAM) == NULL)
		return (Datum) 0;
	foreach(cell, ces_group_status_list(MyDatabaseId))
		emit_group(fcinfo, lfirst(cell));
	return end_result();
}

/* How many groups the other databases are streaming. */
Datum
ces_sql_server_group_count(PG_FUNCTION_ARGS)
{
	int count;

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	count = list_length(ces_group_status_list(InvalidOid)) -
			list_length(ces_group_status_list(MyDatabaseId));
	LWLockRelease(ces_shared->lock);
	PG_RETURN_INT32(count);
}

static void
emit_error(FunctionCallInfo fcinfo, CesError *error)
{
	static const pg_uuid_t no_group;
	Row row = {0};

	add(&row, Int32GetDatum(error->session_id));
	add(&row, Int32GetDatum(error->task));
	add_if(&row, memcmp(&error->group_id, &no_group, UUID_LEN) != 0,
		   UUIDPGetDatum(&error->group_id));
	add_if(&row, OidIsValid(error->relid), ObjectIdGetDatum(error->relid));
	add_time(&row, error->time);
	add(&row, Int32GetDatum(error->number));
	add_text(&row, error->message);
	add_lsn(&row, error->scan_start_lsn);
	add_lsn(&row, error->scan_end_lsn);
	add_lsn(&row, error->begin_lsn);
	add_lsn(&row, error->position.lsn);
	add(&row, Int64GetDatum(error->position.sequence));
	emit(fcinfo, &row);
}

Datum
ces_sql_errors(PG_FUNCTION_ARGS)
{
	CesStatus *status = begin_result(fcinfo, CES_GETARG_FEATURE(0));

	if (status == NULL)
		return (Datum) 0;
	for (int i = 0; i < status->errors.count; i++)
		emit_error(fcinfo, &status->errors.entries[i]);
	return end_result();
}

static void
emit_scan(FunctionCallInfo fcinfo, const CesScan *scan)
{
	Row row = {0};

	add(&row, Int32GetDatum(scan->session_id));
	add_time(&row, scan->start_time);
	add_time(&row, scan->end_time);
	add_lsn(&row, scan->start_lsn);
	add_lsn(&row, scan->current_lsn);
	add(&row, Int64GetDatum(scan->counts.log_records));
	add(&row, Int64GetDatum(scan->counts.transactions));
	add(&row, Int64GetDatum(scan->counts.commands));
	add(&row, Int64GetDatum(scan->counts.schema_changes));
	add_lsn(&row, scan->counts.first_begin_lsn);
	add_lsn(&row, scan->counts.last_commit_lsn);
	add_time(&row, scan->counts.last_commit_time);
	add(&row, Int32GetDatum(scan->errors));
	add(&row, Int32GetDatum(scan->empty_scans));
	add(&row, Int32GetDatum(scan->failed_scans));
	emit(fcinfo, &row);
}

/* The total, as session 0, and then the recent scans. */
Datum
ces_sql_scans(PG_FUNCTION_ARGS)
{
	CesStatus *status = begin_result(fcinfo, CES_GETARG_FEATURE(0));

	if (status == NULL)
		return (Datum) 0;
	emit_scan(fcinfo, &status->scans.total);
	for (int i = 1; i <= CES_SCAN_RING_SIZE; i++)
	{
		const CesScan *scan =
			&status->scans.scans[((uint32) status->scans.last_session_id + i) % CES_SCAN_RING_SIZE];

		if (scan->session_id != 0)
			emit_scan(fcinfo, scan);
	}
	return end_result();
}
