/*
 * stream_worker.c
 *		The loops of the two workers that send a database's changes to its stream groups.
 */
#include "postgres.h"

#include "compat.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "common/thread.h"
#include "decode/slot.h"
#include "delivery/aside.h"
#include "delivery/once.h"
#include "delivery/outlet.h"
#include "delivery/pool.h"
#include "delivery/replay.h"
#include "delivery/roster.h"
#include "delivery/round.h"
#include "snapshot/halt.h"
#include "snapshot/repair.h"
#include "snapshot/repair_queue.h"
#include "snapshot/scheduler.h"
#include "stream/heartbeat.h"
#include "worker/failure.h"
#include "worker/own_transaction.h"
#include "worker/pace.h"
#include "worker/progress.h"

/* With nothing at all to do, we still follow the WAL of other databases. */
#define IDLE_SLEEP_MS 1000

/* Retries, stalls and meetings with the other worker are timed this finely. */
#define BUSY_SLEEP_MS 25

/* At a shutdown, how long to wait for acknowledgements that save sending events again. */
#define SHUTDOWN_GRACE_MS 1000

PGDLLEXPORT void ces_stream_worker_main(Datum argument);
PGDLLEXPORT void ces_catch_up_worker_main(Datum argument);

static CesReplay replay;
static CesSnapshotScheduler *scheduler; /* in the main worker only */

/* The caller is in a transaction of the worker's own. */
static void
reload(CesDelivery *delivery)
{
	ces_roster_reload(delivery);
	if (!OidIsValid(ces_config_table("feature")))
		proc_exit(0);
	ces_aside_reload(delivery);
	ces_awaited_tables_reload(delivery);
	if (delivery->role != CES_MAIN_WORKER)
		return;
	ces_snapshots_reload(scheduler);
	ces_heartbeats_reload(delivery);
	ces_sql("SELECT ces_internal.forget_leftovers()", 0, NULL, NULL);
	ces_sql("SELECT ces_internal.reseal_secrets()", 0, NULL, NULL);
}

static void
reload_if_outdated(CesDelivery *delivery)
{
	if (!ces_roster_is_outdated(delivery))
		return;
	ces_worker_begin_transaction();
	reload(delivery);
	ces_worker_commit_transaction();
}

static void
follow_reader(CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
		ces_group_follow_reader(ces_cell_group(cell), delivery->reader->position);
}

static long
sleep_limit_ms(const CesDelivery *delivery)
{
	ListCell *cell;

	if ((scheduler && !ces_snapshots_is_idle(scheduler)) || ces_repair_queue() != NIL)
		return BUSY_SLEEP_MS;
	foreach(cell, delivery->groups)
	{
		const CesGroup *group = ces_cell_group(cell);

		if (!group->config->paused &&
			(!ces_group_is_flowing(group) || ces_group_has_records(group)))
			return BUSY_SLEEP_MS;
	}
	return ces_heartbeats_limit_sleep(IDLE_SLEEP_MS);
}

/* Reads if told to, and brings the groups up to date with that.  Returns whether to sleep. */
static bool
take_turn(CesWorker *worker, CesDelivery *delivery, bool should_read)
{
	bool is_idle = !should_read || ces_worker_read(worker, delivery->reader) != CES_READ_MORE;

	if (!should_read)
		ces_status_set_waiting(worker->process, "stream groups");

	if (ces_aside_has_records())
	{
		ces_worker_begin_transaction();
		ces_aside_store();
		ces_worker_commit_transaction();
		ces_aside_acknowledge();
	}

	if (ces_once_has_new_claims())
	{
		ces_worker_begin_transaction();
		ces_once_record_claims(delivery);
		ces_worker_commit_transaction();
	}

	/* A group that the log has just named must count before any position moves on. */
	reload_if_outdated(delivery);
	if (delivery->reader)
		follow_reader(delivery);
	ces_repair_queue_settle(delivery);
	ces_round_make(delivery);

	if (!ces_repairs_are_due())
		return is_idle;
	ces_worker_begin_transaction();
	ces_repairs_send();
	ces_worker_commit_transaction();
	return false;
}

static void
rest(CesWorker *worker, CesDelivery *delivery, bool wants_commits)
{
	long timeout_ms;

	ces_once_commit_all(delivery);
	timeout_ms = ces_pool_prepare_to_wait(CES_NO_MORE_TO_COME, sleep_limit_ms(delivery));
	if (timeout_ms > 0 &&
		ces_worker_sleep(worker, wants_commits ? delivery->reader : NULL, timeout_ms))
		ces_wakeup_clear();
}

static XLogRecPtr
lowest_acknowledged(const CesDelivery *delivery)
{
	XLogRecPtr lowest = delivery->groups ? PG_UINT64_MAX : delivery->reader->position;
	ListCell *cell;

	foreach(cell, delivery->groups)
		lowest = Min(lowest, ces_group_published(ces_cell_group(cell))->acknowledged.lsn);

	/* A group that is yet to be created will start where the reader is. */
	return Min(lowest, delivery->reader->position);
}

static bool
any_unrecorded_events(const CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
		if (ces_group_has_unrecorded_events(ces_cell_group(cell)))
			return true;
	return false;
}

/*
 * A group needs a mark of its own only if it has sent events past the common position, or is
 * halted: the changes that an exact snapshot has replaced must not be read again.
 */
static void
record_progress(CesProgress *progress, CesDelivery *delivery)
{
	XLogRecPtr done_lsn = lowest_acknowledged(delivery);
	List *marks = NIL;
	ListCell *cell;

	if (!ces_progress_begin(progress))
		return;

	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);
		CesPosition acknowledged = ces_group_published(group)->acknowledged;

		if ((ces_group_has_unrecorded_events(group) || ces_group_is_halted(group)) &&
			ces_position_precedes((CesPosition){done_lsn, 0}, acknowledged))
		{
			CesMark *mark = palloc(sizeof(CesMark));

			*mark = (CesMark){group->id, acknowledged};
			marks = lappend(marks, mark);
		}
		ces_group_note_recorded(group);
	}
	ces_snapshots_record(scheduler);
	ces_progress_commit(progress, done_lsn, marks);
	ces_snapshots_publish(scheduler);
}

static bool
is_record_due(const CesProgress *progress, const CesDelivery *delivery)
{
	if (ces_snapshots_must_record(scheduler))
		return true;
	return ces_progress_is_time(progress) &&
		   (any_unrecorded_events(delivery) || ces_snapshots_has_news(scheduler) ||
			ces_progress_is_due(progress, delivery->reader, lowest_acknowledged(delivery)));
}

/* How far the groups that are being read for have been acknowledged. */
static XLogRecPtr
flowing_position(const CesDelivery *delivery)
{
	XLogRecPtr lowest = delivery->reader->position;
	ListCell *cell;

	foreach(cell, delivery->groups)
		if (ces_group_is_flowing(ces_cell_group(cell)))
			lowest = Min(lowest, ces_group_acknowledged(ces_cell_group(cell)).lsn);
	return lowest;
}

static void
publish_positions(CesWorker *worker, const CesDelivery *delivery)
{
	/* In this order, so that a change committed before the reader's position is seen by one. */
	bool is_committing = pg_atomic_read_u32(&ces_shared->configuration_commits) > 0;

	pg_read_barrier();
	if (!is_committing && !ces_roster_is_outdated(delivery))
		pg_atomic_write_u64(&worker->status->known_lsn, delivery->reader->position);
	ces_worker_set_done(worker, lowest_acknowledged(delivery));
}

static void
load_groups(CesWorker *worker, CesDelivery *delivery)
{
	ListCell *cell;

	ces_worker_begin_transaction();
	reload(delivery);

	foreach(cell, delivery->groups)
		ces_group_resume_after(ces_cell_group(cell), (CesPosition){worker->start_lsn, 0});
	foreach(cell, ces_progress_load_marks(worker))
	{
		const CesMark *mark = lfirst(cell);
		CesGroup *group = ces_roster_find(delivery, &mark->id);

		if (group)
			ces_group_resume_after(group, mark->position);
	}
	ces_worker_commit_transaction();
}

static void
await_acknowledgements(CesWorker *worker, CesDelivery *delivery)
{
	TimestampTz deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), SHUTDOWN_GRACE_MS);

	while (ces_delivery_has_records(delivery) && GetCurrentTimestamp() < deadline)
	{
		CHECK_FOR_INTERRUPTS();
		rest(worker, delivery, false);
		ces_round_make(delivery);
	}
}

static CesDelivery *
create_delivery(CesWorker *worker)
{
	CesDelivery *delivery = ces_delivery_create(worker->status, worker->role);

	ces_replay_init(&replay, delivery);
	ces_repairs_init(delivery);
	ces_worker_watch_fd(worker, ces_wakeup_fd());
	return delivery;
}

static void
run_main(CesWorker *worker)
{
	CesDelivery *delivery = create_delivery(worker);
	CesProgress progress;

	scheduler = ces_snapshots_create(delivery);
	ces_progress_init(&progress, worker);
	load_groups(worker, delivery);
	ces_replay_rewind(&replay);

	while (!ces_worker_should_stop())
	{
		bool should_read;
		bool is_idle;

		reload_if_outdated(delivery);
		ces_heartbeats_write();
		should_read = ces_replay_steer_main(&replay);
		is_idle = take_turn(worker, delivery, should_read);

		ces_snapshots_settle(scheduler);
		if (ces_snapshots_can_send(scheduler))
		{
			ces_pool_flush(CES_SNAPSHOT_TO_COME);
			ces_worker_begin_transaction();
			ces_snapshots_send(scheduler);
			ces_worker_commit_transaction();
			is_idle = false;
		}

		if (worker->has_standing_failure)
			ces_failure_note_position(worker, flowing_position(delivery),
									  is_idle && !ces_delivery_has_records(delivery));
		if (is_record_due(&progress, delivery))
			record_progress(&progress, delivery);
		ces_progress_confirm(&progress);
		publish_positions(worker, delivery);

		if (is_idle)
			rest(worker, delivery, should_read);
	}

	await_acknowledgements(worker, delivery);
	ces_snapshots_settle(scheduler);
	record_progress(&progress, delivery);

	/* No worker may come for a long time, to let vacuum go on.  Exact snapshots will start over. */
	if (!ces_workers_enabled)
		ces_views_hold(InvalidTransactionId);
}

/* The copy follows the slot itself, so it holds no more WAL and can still serve any group. */
static void
follow_main_slot(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(TopMemoryContext, "ces slot list", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	const CesSlotInfo *slot = ces_slot_find(MyDatabaseId, CES_STREAM);

	if (slot)
		ces_slot_confirm(slot->confirmed_lsn);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
}

static void
run_catch_up(CesWorker *worker)
{
	CesDelivery *delivery = create_delivery(worker);

	ces_worker_begin_transaction();
	ces_slot_copy(CES_STREAM);
	ces_views_hold(InvalidTransactionId); /* the copy has the main slot's xmin */
	reload(delivery);
	ces_worker_commit_transaction();

	while (!ces_worker_should_stop())
	{
		bool should_read;
		bool is_idle;

		reload_if_outdated(delivery);
		should_read = ces_replay_steer_catch_up(&replay);
		is_idle = take_turn(worker, delivery, should_read);
		follow_main_slot();
		ConditionVariableBroadcast(&worker->status->progress);

		if (is_idle)
			rest(worker, delivery, should_read);
	}
	await_acknowledgements(worker, delivery);
}

void
ces_stream_worker_main(Datum argument)
{
	ces_worker_run(argument, CES_STREAM, CES_MAIN_WORKER, run_main);
}

void
ces_catch_up_worker_main(Datum argument)
{
	ces_worker_run(argument, CES_STREAM, CES_SECOND_WORKER, run_catch_up);
}
