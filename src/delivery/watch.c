/*
 * watch.c
 *		Keeps an eye on the destinations, whether or not there is anything to send.
 *
 * A topic is probed when it is first used, every few minutes, after its sender has had trouble
 * with a connection, and when its closed group is due to try again.  A failed probe closes the
 * group, and a successful one opens it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "delivery/health.h"
#include "delivery/once.h"
#include "delivery/parking.h"
#include "delivery/pool.h"
#include "delivery/watch.h"

#define RECHECK_INTERVAL_MS 1000
#define STALL_MS 5000
#define REFRESH_INTERVAL_MS 180000
#define WARNING_INTERVAL_MS 30000

/*
 * A sender can lose track of its brokers, and a new one starts from the addresses that we have.
 * But the records of a sender that is merely slow could land after those of its successor, so one
 * with records gets minutes.
 */
#define MAX_UNANSWERED_PROBES 4
#define MAX_UNANSWERED_PROBES_WITH_RECORDS 40

static void
request_probe(CesGroup *group)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &group->topics)
		ces_topic_of(iterator)->needs_probe = ces_topic_of(iterator)->is_used;
}

static bool
awaits_probe(CesGroup *group)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &group->topics)
		if (ces_topic_of(iterator)->needs_probe || ces_topic_of(iterator)->is_being_probed)
			return true;
	return false;
}

/* The records stay queued: the destination may only be throttling us. */
static void
check_for_stall(CesGroup *group, TimestampTz now)
{
	CesFault fault;

	/* A group that is closed already has an error that says more. */
	if (!ces_group_note_stall(group, now, STALL_MS) || ces_group_access(group) != CES_ACCESS_OPEN)
		return;
	if (!ces_parking_explain_stall(group, &fault))
		ces_fault_no_acknowledgement(&fault, "none for " CppAsString2(STALL_MS) " ms");
	ces_health_report(group, &fault);
}

/* Call this only for a group that this worker reads for. */
void
ces_watch_group(CesGroup *group, TimestampTz now)
{
	if (group->parking != NULL)
		ces_parking_serve(group, now);
	if (group->sender && !ces_group_has_records(group) &&
		(group->config->paused || !ces_pool_suits(group->sender, group)))
		ces_pool_leave(group);
	if (group->config->paused)
		return;

	if (ces_group_begin_probing(group, now))
		request_probe(group);
	if (ces_group_access(group) == CES_ACCESS_PROBING && !awaits_probe(group) &&
		!ces_parking_bars_reopening(group) && !ces_once_bars_reopening(group))
		ces_group_reopen(group);

	/* An open group gets a sender ahead of its events only if one is to spare. */
	if (group->sender == NULL && ces_group_access(group) != CES_ACCESS_BACKING_OFF)
		ces_pool_join(group, ces_group_access(group) == CES_ACCESS_PROBING);

	check_for_stall(group, now);
	ces_health_check_recovery(group);
}

static bool
has_finished_probe(const CesSharedSender *shared)
{
	CesProbeState state = shared->driver->probe_state(shared->sender);

	return state == CES_PROBE_ANSWERED || state == CES_PROBE_UNANSWERED;
}

/* Whether a probe has finished that the group's records may be waiting for. */
bool
ces_watch_has_news(const CesGroup *group)
{
	return group->sender != NULL && has_finished_probe(group->sender);
}

static CesTopicRequest *
request_for(const CesTopic *topic)
{
	CesTopicRequest *request = palloc(sizeof(CesTopicRequest));

	strlcpy(request->name, topic->key.name, sizeof(request->name));
	request->must_keep_all = topic->must_keep_all;
	return request;
}

static void
start_probe(CesSharedSender *shared, TimestampTz now)
{
	bool recheck = shared->sender->connection_faults > shared->faults_before_probe &&
				   now >= shared->next_recheck;
	List *requests = NIL;
	dlist_iter groups;
	dlist_iter topics;

	dlist_foreach(groups, &shared->groups)
	{
		CesGroup *group = ces_sender_group(groups);

		if (ces_group_access(group) == CES_ACCESS_BACKING_OFF)
			continue;
		dlist_foreach(topics, &group->topics)
		{
			CesTopic *topic = ces_topic_of(topics);

			if (!topic->needs_probe && !(recheck && topic->is_used))
				continue;

			/* Many groups often share one topic. */
			if (requests == NIL ||
				strcmp(((CesTopicRequest *) llast(requests))->name, topic->key.name) != 0)
				requests = lappend(requests, request_for(topic));
			topic->is_being_probed = true;
			topic->needs_probe = false;
		}
	}
	if (requests == NIL)
		return;

	shared->driver->start_probe(shared->sender, requests);
	shared->acknowledgements_before_probe = shared->acknowledgements;
	if (recheck)
	{
		shared->faults_before_probe = shared->sender->connection_faults;
		shared->next_recheck = TimestampTzPlusMilliseconds(now, RECHECK_INTERVAL_MS);
	}
	list_free_deep(requests);
}

/* A probe shares its connection with our batches, and may time out just by queuing behind them. */
static bool
was_only_delayed(const CesSharedSender *shared)
{
	return shared->acknowledgements > shared->acknowledgements_before_probe;
}

/* Returns false, with the reason, if the probe says that the topic cannot be sent to. */
static bool
judge_topic(CesSharedSender *shared, CesTopic *topic, CesFault *fault)
{
	CesSender *sender = shared->sender;
	bool is_answered = shared->driver->probe_state(sender) == CES_PROBE_ANSWERED;

	topic->is_being_probed = false;
	if (!is_answered && was_only_delayed(shared))
	{
		topic->needs_probe = true;
		return true;
	}

	/* The trouble with the connection says more than a timeout does. */
	if (!is_answered && ces_fault_is_set(&sender->connection_fault))
	{
		*fault = sender->connection_fault;
		return false;
	}
	if (!shared->driver->read_probe(sender, ces_pool_writer(topic), fault))
		return false;
	ces_topic_publish_settings(topic);
	return true;
}

/* Returns false if a group that has failed has records on the sender. */
static bool
judge_groups(CesSharedSender *shared)
{
	bool is_sound = true;
	dlist_iter groups;
	dlist_iter topics;

	dlist_foreach(groups, &shared->groups)
	{
		CesGroup *group = ces_sender_group(groups);

		dlist_foreach(topics, &group->topics)
		{
			CesTopic *topic = ces_topic_of(topics);
			CesFault fault;

			if (!topic->is_being_probed || judge_topic(shared, topic, &fault) ||
				ces_group_access(group) == CES_ACCESS_BACKING_OFF)
				continue;
			ces_health_fail(group, &fault, topic->key.name, NULL);
			is_sound &= !ces_group_has_records(group);
		}
	}
	return is_sound;
}

/* Returns false if the sender has been discarded. */
static bool
finish_probe(CesSharedSender *shared)
{
	bool is_answered = shared->driver->probe_state(shared->sender) == CES_PROBE_ANSWERED;
	int patience = shared->memory > 0 ? MAX_UNANSWERED_PROBES_WITH_RECORDS : MAX_UNANSWERED_PROBES;
	bool is_sound = judge_groups(shared);

	shared->unanswered_probes =
		is_answered || was_only_delayed(shared) ? 0 : shared->unanswered_probes + 1;

	/* Records for a topic that is missing would never leave.  Silence proves no such thing. */
	if (is_answered ? !is_sound : shared->unanswered_probes >= patience)
	{
		ces_pool_discard(shared);
		return false;
	}

	if (is_answered)
		ces_fault_clear(&shared->sender->connection_fault);
	shared->driver->end_probe(shared->sender);
	return true;
}

/*
 * Topics gain partitions over time, and brokers forget the clients that they have not heard from.
 */
static void
refresh(CesSharedSender *shared, TimestampTz now)
{
	dlist_iter groups;

	dlist_foreach(groups, &shared->groups)
		request_probe(ces_sender_group(groups));
	shared->driver->age(shared->sender);
	shared->last_refresh = now;
}

/* The warning goes to the groups that have been sending, and not too often. */
static void
pass_on_warning(CesSharedSender *shared, TimestampTz now)
{
	dlist_iter groups;

	if (!TimestampDifferenceExceeds(shared->last_warning, now, WARNING_INTERVAL_MS))
		return;
	shared->last_warning = now;

	dlist_foreach(groups, &shared->groups)
	{
		CesGroup *group = ces_sender_group(groups);

		if (ces_group_has_records(group) ||
			!TimestampDifferenceExceeds(ces_group_published(group)->last_delivery, now,
										WARNING_INTERVAL_MS))
			ces_health_warn(group, &shared->sender->warning);
	}
}

void
ces_watch_senders(TimestampTz now)
{
	for (int i = list_length(ces_pool) - 1; i >= 0; i--)
	{
		CesSharedSender *shared = list_nth(ces_pool, i);

		if (has_finished_probe(shared) && !finish_probe(shared))
			continue;
		if (TimestampDifferenceExceeds(shared->last_refresh, now, REFRESH_INTERVAL_MS))
			refresh(shared, now);
		if (shared->driver->probe_state(shared->sender) == CES_PROBE_NONE)
			start_probe(shared, now);
		if (ces_fault_is_set(&shared->sender->warning))
			pass_on_warning(shared, now);
		ces_fault_clear(&shared->sender->warning);
	}
}
