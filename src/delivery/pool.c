/*
 * pool.c
 *		The worker's senders: groups that connect in the same way share one.
 *
 * There is one cure for any record that fails: the sender is discarded, and its groups send again
 * from what was acknowledged.  A client library cannot take back a single group's records, and
 * going on without them would leave a hole.
 */
#include "postgres.h"

#include <sys/resource.h>

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "delivery/health.h"
#include "delivery/once.h"
#include "delivery/parking.h"
#include "delivery/pool.h"

/* A sender takes about three file descriptors for each broker.  The server needs some too. */
#define DESCRIPTORS_PER_SENDER 16
#define RESERVED_DESCRIPTORS 256

List *ces_pool = NIL;

static CesTuning
tuning_for(CesGroup *group)
{
	return (CesTuning){.max_batch_bytes = ces_group_health(group)->max_batch_bytes,
					   .skips_compression = ces_group_skips_compression(group)};
}

/* Whether a sender with the group's connection is also the one for its health and its records. */
bool
ces_pool_suits(const CesSharedSender *shared, CesGroup *group)
{
	CesTuning tuning = tuning_for(group);

	/* An exactly-once group has its sender to itself anyway. */
	return (shared->is_for_suspects == ces_group_health(group)->is_suspect ||
			group->once != NULL) &&
		   shared->tuning.max_batch_bytes == tuning.max_batch_bytes &&
		   shared->tuning.skips_compression == tuning.skips_compression;
}

static CesSharedSender *
find_sender(CesGroup *group)
{
	ListCell *cell;

	foreach(cell, ces_pool)
	{
		CesSharedSender *shared = lfirst(cell);

		if (ces_pool_suits(shared, group) &&
			ces_connection_equal(shared->sender->connection, group->connection))
			return shared;
	}
	return NULL;
}

static CesSharedSender *
open_sender(CesGroup *group)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesSharedSender *shared = palloc0(sizeof(CesSharedSender));

	shared->driver = group->connection->driver;
	shared->is_for_suspects = ces_group_health(group)->is_suspect;
	shared->tuning = tuning_for(group);
	shared->sender = shared->driver->open(group->connection, shared->tuning);
	dlist_init(&shared->groups);
	ces_pool = lappend(ces_pool, shared);
	MemoryContextSwitchTo(previous);
	return shared;
}

static void
detach_group(CesGroup *group)
{
	ces_group_lose_records(group);
	ces_group_count_memory_in(group, NULL);
	if (group->once != NULL)
		ces_once_reset(group);
	ces_topics_close(group, group->sender->driver);
	dlist_delete(&group->sender_link);
	group->sender = NULL;
}

void
ces_pool_discard(CesSharedSender *shared)
{
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, &shared->groups)
		detach_group(ces_sender_group(iterator));
	Assert(shared->memory == 0);

	shared->driver->close(shared->sender);
	ces_pool = list_delete_ptr(ces_pool, shared);
	pfree(shared);
}

/* The usual limit of 1,024 is only a default, which a process may raise by itself. */
static int
max_senders(void)
{
	static int result = 0;
	struct rlimit limit;

	if (result > 0)
		return result;

	getrlimit(RLIMIT_NOFILE, &limit);
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}) == 0)
		limit.rlim_cur = limit.rlim_max;
	result =
		((int) Min(limit.rlim_cur, PG_INT32_MAX) - RESERVED_DESCRIPTORS) / DESCRIPTORS_PER_SENDER;
	return result = Max(result - CES_MAX_EXTRA_CLIENTS, 1);
}

/* Whether closing the sender would cost its groups nothing but a new connection later. */
static bool
is_idle(CesSharedSender *shared)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &shared->groups)
		if (ces_group_access(ces_sender_group(iterator)) == CES_ACCESS_PROBING)
			return false;
	return shared->memory == 0;
}

/* Closes the oldest idle sender.  Returns false if there is none. */
static bool
evict_sender(void)
{
	ListCell *cell;

	foreach(cell, ces_pool)
	{
		if (is_idle(lfirst(cell)))
		{
			ces_pool_discard(lfirst(cell));
			return true;
		}
	}
	return false;
}

/*
 * Gives the group a sender.  One that could not be opened fails at the next poll.  Returns false if
 * the process can have no more senders; the groups then take turns, by evicting idle ones.
 */
bool
ces_pool_join(CesGroup *group, bool may_evict)
{
	CesSharedSender *shared = find_sender(group);

	Assert(group->sender == NULL);
	if (shared == NULL && list_length(ces_pool) >= max_senders() && !(may_evict && evict_sender()))
		return false;

	group->sender = shared ? shared : open_sender(group);
	dlist_push_tail(&group->sender->groups, &group->sender_link);
	ces_group_count_memory_in(group, &group->sender->memory);
	return true;
}

/* If the group has records on their way, the others on its sender must send theirs again too. */
void
ces_pool_leave(CesGroup *group)
{
	CesSharedSender *shared = group->sender;
	bool has_records = ces_group_has_records(group);

	if (shared == NULL)
		return;
	detach_group(group);
	if (has_records || dlist_is_empty(&shared->groups))
		ces_pool_discard(shared);
}

/* The topic's writer on its group's sender, which the group must have. */
CesTopicWriter *
ces_pool_writer(CesTopic *topic)
{
	CesSharedSender *shared = topic->key.group->sender;

	if (unlikely(topic->writer == NULL))
		topic->writer = shared->driver->open_topic(shared->sender, topic->key.name);
	return topic->writer;
}

static void
refuse_as_too_large(CesGroup *group, const CesRecord *record)
{
	CesTicket unissued = ces_group_describe_record(group, record);
	const CesConnection *connection = group->connection;
	Size bytes = record->key.length + record->value.length;
	CesFault fault;

	if (bytes <= ces_record_room(connection->max_message_bytes))
		ces_fault_too_large(
			&fault, "Raise max_message_size_kb with ces.alter_stream_group().",
			"it has %zu bytes, and with its framing passes the group's limit of %d kB", bytes,
			group->config->max_message_bytes / 1024);
	else
		ces_fault_too_large(
			&fault,
			"No setting raises that limit; excluded_columns can keep later records smaller.",
			"it has %zu bytes, and %s takes at most %d with the framing", bytes,
			connection->limit_owner, connection->max_message_bytes);
	ces_health_fail(group, &fault, ((CesTopic *) record->target)->key.name, &unissued);
}

/* The group has a sender.  Returns false if it cannot take the record, as one too large. */
bool
ces_pool_send(CesGroup *group, const CesRecord *record, int partition)
{
	CesTicket *ticket;

	/* Event Hubs would drop the connection without a word.  What is on its way can still arrive. */
	if (unlikely(record->key.length + record->value.length > group->channel.max_record_bytes))
	{
		refuse_as_too_large(group, record);
		return false;
	}

	if (unlikely(group->once != NULL) && !ces_once_admit(group, record))
		return false;

	Assert(group->sender->tuning.skips_compression == ces_group_skips_compression(group));
	ticket = ces_group_issue_ticket(group, record);
	ticket->receipt.writer = ces_pool_writer(record->target);
	if (group->parking != NULL)
		ces_parking_send(group, ticket, record, partition);
	else
		group->sender->driver->send(&ticket->receipt, record, partition);
	return true;
}

/* A refused record is its own group's trouble.  The sender's failure is that of all its groups. */
static void
report_failure(CesSharedSender *shared, const CesNews *news)
{
	dlist_iter iterator;

	Assert((news->refused == NULL) == (news->failure->class == CES_FAULT_FATAL));
	if (news->refused != NULL)
	{
		const CesTicket *ticket = ces_ticket_of(news->refused);

		ces_health_fail(ticket->group, news->failure, news->refused->writer->name, ticket);
		return;
	}
	dlist_foreach(iterator, &shared->groups)
		ces_health_fail(ces_sender_group(iterator), news->failure, NULL, NULL);
}

/* Returns false if the sender has been discarded. */
static bool
poll_sender(CesSharedSender *shared)
{
	CesNews news;
	bool has_more;

	shared->sender->backlog = shared->memory;
	do
	{
		has_more = shared->driver->poll(shared->sender, &news);
		ces_groups_acknowledge(news.stored, news.stored_count);
		shared->acknowledgements += news.stored_count;
	} while (has_more);

	if (news.failure == NULL)
		return true;
	report_failure(shared, &news);
	ces_pool_discard(shared);
	return false;
}

/* Takes in all acknowledgements and failures that have arrived. */
void
ces_pool_poll(void)
{
	for (int i = 0; i < list_length(ces_pool);)
		if (poll_sender(list_nth(ces_pool, i)))
			i++;
}

/* Sends the batches that should wait no longer.  Returns when more will be due, or DT_NOEND. */
TimestampTz
ces_pool_flush(CesUrgency urgency)
{
	TimestampTz due = DT_NOEND;
	ListCell *cell;

	foreach(cell, ces_pool)
	{
		CesSharedSender *shared = lfirst(cell);
		TimestampTz next = shared->driver->flush(shared->sender, urgency);

		due = Min(due, next);
	}
	return due;
}

/*
 * Sets off what should not wait while the worker does.  Returns for how long the worker may then
 * wait, which is at most "timeout_ms".
 */
long
ces_pool_prepare_to_wait(CesUrgency urgency, long timeout_ms)
{
	TimestampTz due = ces_pool_flush(urgency);

	/* Hastening the sender that was flushed last takes long enough for all the others too. */
	for (int i = list_length(ces_pool) - 1; i >= 0; i--)
	{
		CesSharedSender *shared = list_nth(ces_pool, i);

		if (shared->driver->hasten(shared->sender, urgency))
			return 0;
	}

	if (due == DT_NOEND)
		return timeout_ms;
	return Min(timeout_ms, TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due));
}
