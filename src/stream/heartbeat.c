/*
 * heartbeat.c
 *		Writes the groups' heartbeats into the log.
 *
 * A heartbeat then travels as any event does.  So it follows all that was committed before it, and
 * its time tells a consumer how far the group has come.  A group that is not sending gets none,
 * lest they pile up.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "replication/origin.h"
#include "storage/lmgr.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "compat.h"
#include "delivery/group.h"
#include "stream/heartbeat.h"
#include "worker/own_transaction.h"

typedef struct Heart
{
	CesGroup *group;
	int64 interval; /* in microseconds */
} Heart;

/* The list lasts as long as the groups' configuration. */
static List *hearts = NIL;
static TimestampTz checked_at = 0;
static TimestampTz due_at;

/* Beats fall on multiples of their interval, so groups share transactions and a reload shifts none.
 */
static TimestampTz
next_beat(const Heart *heart)
{
	return (checked_at / heart->interval + 1) * heart->interval;
}

static void
schedule(void)
{
	ListCell *cell;

	due_at = DT_NOEND;
	foreach(cell, hearts)
		due_at = Min(due_at, next_beat(lfirst(cell)));
}

/* Call this right after ces_roster_reload(). */
void
ces_heartbeats_reload(CesDelivery *delivery)
{
	MemoryContext previous = MemoryContextSwitchTo(delivery->config_memory);
	ListCell *cell;

	hearts = NIL;
	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);
		Heart heart = {group, ces_format_extras(group->config).heartbeat_ms * INT64CONST(1000)};

		if (heart.interval > 0)
			hearts = lappend(hearts, memcpy(palloc(sizeof(Heart)), &heart, sizeof(Heart)));
	}
	MemoryContextSwitchTo(previous);
	schedule();
}

static void
write_heartbeat(CesGroup *group)
{
	if (!IsTransactionState())
	{
		ces_worker_begin_transaction();

		/* Readers pass over whatever else a worker writes. */
		ces_session_origin = InvalidRepOriginId;
	}

	/* A routine that keeps the outbox closed may be waiting for us.  This beat is then left out. */
	if (!ConditionalLockRelationOid(ces_config_table("control"), RowExclusiveLock))
		return;
	ces_sql("SELECT ces_internal.send_control('heartbeat', NULL, $1, NULL, NULL, NULL)", 1,
			(Oid[]){UUIDOID}, (Datum[]){UUIDPGetDatum(&group->id)});
}

void
ces_heartbeats_write(void)
{
	TimestampTz now;
	ListCell *cell;

	if (hearts == NIL)
		return;

	/* The clock may have been set back. */
	now = GetCurrentTimestamp();
	if (now >= checked_at && now < due_at)
		return;

	foreach(cell, hearts)
	{
		const Heart *heart = lfirst(cell);

		if (now >= next_beat(heart) && ces_group_is_flowing(heart->group))
			write_heartbeat(heart->group);
	}
	if (IsTransactionState())
		ces_worker_commit_transaction();
	checked_at = now;
	schedule();
}

long
ces_heartbeats_limit_sleep(long sleep_ms)
{
	if (hearts == NIL)
		return sleep_ms;
	return Min(sleep_ms, TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due_at));
}
