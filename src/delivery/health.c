/*
 * health.c
 *		Records a group's failures and recoveries, and decides when it tries again.
 */
#include "postgres.h"

#include "common/pg_prng.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "delivery/health.h"

#define FIRST_BACKOFF_MS 100

/* Asking a broker is cheap; sending to it again means reading the log again. */
#define MAX_PROBE_BACKOFF_MS 3000
#define MAX_REPLAY_BACKOFF_MS 10000

/* Where a search for the largest batch that the broker takes begins. */
#define FIRST_REDUCED_BATCH_BYTES (256 * 1024)

static const char *
way_round(const CesGroup *group, const CesFault *fault)
{
	return fault->number == CES_ERROR_TOO_LARGE &&
				   ces_format_can_segment(ces_format_by_name(group->config->encoding))
			   ? " Or lower max_message_size_kb with ces.alter_stream_group()."
			   : "";
}

static const char *
way_past(const CesTicket *ticket)
{
	if (ticket == NULL)
		return "";
	return ticket->receipt.is_snapshot
			   ? " Call ces.cancel_snapshot() if you must go on without the rest."
			   : " Call ces.set_aside_event() if you must go on without it.";
}

static void
show_condition(CesGroup *group, CesCondition condition, const CesError *error)
{
	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	ces_group_status_set_condition(group->status, condition, error);
	LWLockRelease(ces_shared->lock);
}

/* Puts an error in the views.  "topic" and "ticket" may be NULL. */
static void
record_error(CesError *error, CesGroup *group, CesCondition condition, const CesFault *fault,
			 const char *topic, const CesTicket *ticket)
{
	char *message =
		psprintf("%s: \"%s/%s\": %s. %s%s%s", fault->problem, group->config->brokers,
				 topic ? topic : group->config->topic, fault->text, fault->advice,
				 way_round(group, fault), condition == CES_STOPPED ? way_past(ticket) : "");

	*error = (CesError){.number = fault->number,
						.task = ticket && ticket->receipt.is_snapshot ? CES_TASK_SNAPSHOT
																	  : CES_TASK_PUBLISH,
						.group_id = group->id,
						.relid = ticket ? ticket->relid : InvalidOid,
						.begin_lsn = ticket ? ticket->begin_lsn : InvalidXLogRecPtr,
						.position = ticket ? ticket->position : ces_group_acknowledged(group)};
	ces_error_set_message(error, message);
	pfree(message);

	ces_error_record(ces_status_find(MyDatabaseId, CES_STREAM), error);
	show_condition(group, condition, error);
}

static void
log_error(const CesGroup *group, const CesError *error)
{
	char table[2 * NAMEDATALEN] = "";

	if (OidIsValid(error->relid))
		ces_table_name(error->relid, table, sizeof(table));
	ereport(LOG, (errmsg("stream group \"%s\": %s", group->config->name, error->message),
				  table[0] ? errdetail("Error %d, at event " INT64_FORMAT
									   " of the commit at %X/%X, in table %s.",
									   error->number, error->position.sequence,
									   LSN_FORMAT_ARGS(error->position.lsn), table)
						   : errdetail("Error %d; delivered up to %X/%X.", error->number,
									   LSN_FORMAT_ARGS(error->position.lsn)),
				  errhidecontext(true)));
}

static void
record_failure(CesGroup *group, CesCondition condition, const CesFault *fault, const char *topic,
			   const CesTicket *ticket)
{
	CesGroupHealth *health = ces_group_health(group);
	CesError error;

	/* The view has every attempt; the log has each cause once. */
	record_error(&error, group, condition, fault, topic, ticket);
	if (error.number != health->error_number || condition != health->condition)
		log_error(group, &error);

	health->condition = condition;
	health->error_number = error.number;
	health->failed_at = error.position;
	health->failed_at_event = ticket != NULL;
	health->failed_relid = error.relid;
	health->failed_in_snapshot = error.task == CES_TASK_SNAPSHOT;
	health->snapshot_is_stuck = health->failed_in_snapshot;
	health->failures++;
}

/* Shows something that only slows the group, and leaves its condition alone. */
void
ces_health_warn(CesGroup *group, const CesFault *fault)
{
	CesError error;

	if (!ces_group_is_ours(group))
		return;
	record_error(&error, group, ces_group_health(group)->condition, fault, NULL, NULL);
	log_error(group, &error);
}

static void
back_off(CesGroup *group, const CesFault *fault, int max_ms)
{
	int ms = Min(FIRST_BACKOFF_MS << Min(ces_group_health(group)->failures - 1, 10), max_ms);

	/* The jitter keeps groups that failed together from trying again together. */
	ms = pg_prng_uint64_range(&pg_global_prng_state, ms / 2, ms);
	ces_group_back_off(group, Max(fault->not_before,
								  TimestampTzPlusMilliseconds(GetCurrentTimestamp(), ms)));
}

/* Shows that the group's oldest record is in trouble, but leaves it on its way. */
void
ces_health_report(CesGroup *group, const CesFault *fault)
{
	record_failure(group, CES_RETRYING, fault, NULL, ces_group_oldest_ticket(group));
}

/* A destination refuses whole batches, so a record is blamed only once it has travelled alone. */
static void
refuse_batch(CesGroup *group, const CesFault *fault, const char *topic, const CesTicket *ticket)
{
	CesGroupHealth *health = ces_group_health(group);
	bool was_alone =
		fault->was_alone ||
		(health->max_batch_bytes > 0 && (int) ticket->bytes >= health->max_batch_bytes) ||
		ticket->bytes > group->channel.max_record_bytes;

	record_failure(group, was_alone ? CES_STOPPED : CES_RETRYING, fault, topic, ticket);
	if (was_alone)
		return;

	/* The search for the record goes on at once, with smaller batches. */
	health->max_batch_bytes =
		health->max_batch_bytes > 0 ? health->max_batch_bytes / 4 : FIRST_REDUCED_BATCH_BYTES;
	health->failures = 1;
}

/*
 * Closes the group until it has waited a while and a probe has found its destination.  "ticket"
 * is the record that was refused, for the two classes that have one.  "topic" may be NULL.
 */
void
ces_health_fail(CesGroup *group, const CesFault *fault, const char *topic, const CesTicket *ticket)
{
	bool is_refusal = fault->class == CES_FAULT_RECORD || fault->class == CES_FAULT_TRY_AGAIN;

	Assert(ces_fault_is_set(fault) && is_refusal == (ticket != NULL));

	/* While the other worker has the group, we only keep its sender ready for its return. */
	if (!ces_group_is_ours(group))
		return;

	if (fault->class == CES_FAULT_RECORD)
		refuse_batch(group, fault, topic, ticket);
	else if (fault->class == CES_FAULT_REFUSED)
		record_failure(group, CES_STOPPED, fault, topic, NULL);
	else
		record_failure(group, CES_RETRYING, fault, topic,
					   is_refusal ? ticket : ces_group_oldest_ticket(group));

	ces_group_health(group)->is_suspect |= is_refusal;
	back_off(group, fault, is_refusal ? MAX_REPLAY_BACKOFF_MS : MAX_PROBE_BACKOFF_MS);
}

/* The same for a record that has not been given to the sender, which is thus not suspected. */
void
ces_health_fail_at(CesGroup *group, const CesFault *fault, const char *topic,
				   const CesTicket *ticket)
{
	bool is_refused = fault->class == CES_FAULT_RECORD;

	record_failure(group, is_refused ? CES_STOPPED : CES_RETRYING, fault, topic, ticket);
	back_off(group, fault, is_refused ? MAX_REPLAY_BACKOFF_MS : MAX_PROBE_BACKOFF_MS);
}

/* A chunk of the group's snapshot has arrived, or the snapshot is no longer wanted. */
void
ces_health_note_snapshot_unstuck(CesGroup *group)
{
	ces_group_health(group)->snapshot_is_stuck = false;
}

/* A group has recovered once it is open again and has delivered the event that failed. */
void
ces_health_check_recovery(CesGroup *group)
{
	CesGroupHealth *health = ces_group_health(group);

	if (health->failures == 0 || ces_group_access(group) != CES_ACCESS_OPEN)
		return;
	if (health->failed_in_snapshot
			? health->snapshot_is_stuck
			: ces_position_precedes(ces_group_acknowledged(group), health->failed_at))
		return;

	/* A limit that singled out one record would only slow the rest. */
	*health = (CesGroupHealth){.max_batch_bytes =
								   health->condition == CES_STOPPED ? 0 : health->max_batch_bytes};
	show_condition(group, CES_STREAMING, NULL);
	ereport(LOG, (errmsg("stream group \"%s\" has recovered", group->config->name),
				  errhidecontext(true)));
}

/* Someone has changed the group, perhaps for the better: try again at once. */
void
ces_health_reset(CesGroup *group)
{
	CesGroupHealth *health = ces_group_health(group);

	ces_group_retry_now(group);
	health->failures = Min(health->failures, 1);
	health->max_batch_bytes = 0;
	health->snapshot_is_stuck = false;
}
