/*
 * run.c
 *		Decides whether a worker may read its feature's slot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "decode/slot.h"
#include "shmem/groups.h"
#include "worker/failure.h"
#include "worker/own_transaction.h"
#include "worker/pace.h"
#include "worker/run.h"
#include "worker/slot_mark.h"

/* How long a feature that needs a person waits before we look again. */
#define STOPPED_RETRY_MS 60000

/* Nothing wakes us when the extension is updated. */
#define VERSION_POLL_MS 1000

/* Returns false if the feature is not enabled; sets *problem if it cannot run. */
static bool
look_up_run(CesWorker *worker, char **problem)
{
	Datum feature = CStringGetTextDatum(ces_feature_name(worker->status->feature));
	CesConfigScan run;

	*problem = NULL;
	if (!OidIsValid(ces_config_table("feature")))
		return false;
	ces_sql("SELECT run_id, recorded_lsn, problem FROM ces_internal.open_run($1)", 1,
			(Oid[]){TEXTOID}, &feature);
	if (SPI_processed == 0)
		return false;

	run = (CesConfigScan){.descriptor = SPI_tuptable->tupdesc, .row = SPI_tuptable->vals[0]};
	worker->run_id = *DatumGetUUIDP(ces_config_value(&run, "run_id"));
	worker->start_lsn = DatumGetLSN(ces_config_value(&run, "recorded_lsn"));
	*problem = ces_config_text(&run, "problem");
	return true;
}

/* What shared memory says of an earlier run would make us skip events of this one. */
static void
adopt_run(CesWorker *worker)
{
	CesStatus *status = worker->status;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	if (memcmp(&status->run_id, &worker->run_id, sizeof(pg_uuid_t)) != 0)
	{
		if (status->feature == CES_STREAM)
			ces_group_status_remove_all(MyDatabaseId);
		pg_atomic_write_u64(&status->done_lsn, worker->start_lsn);
		status->run_id = worker->run_id;
	}
	ces_failure_inherit(worker);
	LWLockRelease(ces_shared->lock);
}

/* Acquires the feature's slot if it may be read, and drops it if a crash has orphaned it. */
static bool
open_run(CesWorker *worker)
{
	char slot_name[NAMEDATALEN];
	char *problem;
	bool is_enabled;

	ces_feature_slot_name(worker->status->feature, MyDatabaseId, slot_name);
	ces_worker_begin_transaction();

	is_enabled = look_up_run(worker, &problem);
	if (!is_enabled || problem)
	{
		/*
		 * The transaction that made the slot may not have committed yet.  It may come to need our
		 * tables, as DROP EXTENSION does, so we wait for it with none of them locked.
		 */
		ces_worker_commit_transaction();
		ces_worker_begin_transaction();
		ces_lock_configuration(ShareLock);
		is_enabled = look_up_run(worker, &problem);
	}

	if (!is_enabled && ces_slot_find(MyDatabaseId, worker->status->feature))
	{
		ereport(LOG, (errmsg("dropping replication slot \"%s\", which nothing uses", slot_name)));
		ReplicationSlotDrop(slot_name, true);
	}
	else if (problem)
	{
		ereport(LOG, (errmsg("%s is stopped: %s", MyBgworkerEntry->bgw_name, problem)));
		ces_failure_record_refusal(worker, problem, STOPPED_RETRY_MS);
	}
	else if (is_enabled)
	{
		ces_slot_acquire(slot_name);

		/* Capture writes only to its own database, so it may go on in a copy. */
		if (worker->status->feature == CES_STREAM)
			ces_slot_mark_set(CES_STREAM);
		adopt_run(worker);
	}

	ces_worker_commit_transaction();
	return MyReplicationSlot != NULL;
}

static bool
versions_match(CesWorker *worker, bool should_report)
{
	CesMismatch mismatch;
	bool match;

	StartTransactionCommand();
	match = !ces_find_version_mismatch(&mismatch);
	if (!match && should_report)
	{
		ereport(LOG, (errmsg("%s is stopped: %s", MyBgworkerEntry->bgw_name, mismatch.message),
					  errhint("%s", mismatch.hint)));
		ces_failure_record_refusal(worker, psprintf("%s. %s", mismatch.message, mismatch.hint), 0);
	}
	CommitTransactionCommand();
	return match;
}

/* Waiting, unlike failing, logs the problem once.  Returns false if we are told to stop. */
static bool
await_matching_version(CesWorker *worker)
{
	for (bool is_first = true; !versions_match(worker, is_first); is_first = false)
	{
		ces_status_set_waiting(worker->process, "upgrade");
		ces_worker_sleep(worker, NULL, VERSION_POLL_MS);
		if (ces_worker_should_stop())
			return false;
	}
	return true;
}

/* Returns true with the slot acquired, and the worker's run_id and start_lsn set. */
bool
ces_run_open(CesWorker *worker)
{
	if (ces_failure_has_crashed_too_often(worker))
	{
		const char *problem = "it has crashed the server twice, and waits for a person";

		ereport(LOG, (errmsg("%s is stopped: %s", MyBgworkerEntry->bgw_name, problem)));
		ces_failure_record_refusal(worker, psprintf("the worker is stopped: %s", problem),
								   STOPPED_RETRY_MS);
		return false;
	}
	return await_matching_version(worker) && open_run(worker);
}
