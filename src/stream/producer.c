/*
 * producer.c
 *		The pool of producers: groups that connect in the same way share one.
 *
 * There is one cure for any record that fails: the producer is discarded, and its groups send
 * again from what was acknowledged.  librdkafka cannot take back a single group's records, and
 * going on without them would leave a hole.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/health.h"
#include "stream/producer.h"

#define EXPLANATION_TIMEOUT_MS 1000
#define HURRY_MS 1

List *ces_producers = NIL;

/* Whether a producer with the group's connection is also the one for its state of health. */
bool
ces_producer_suits(const CesProducer *producer, const CesGroup *group)
{
	return producer->is_for_suspects == group->progress.health.is_suspect &&
		   producer->max_batch_bytes == group->progress.health.max_batch_bytes;
}

static double
number_property(const CesProducer *producer, const char *name)
{
	return strtod(ces_connection_property(producer->connection, name), NULL);
}

static CesProducer *
create_producer(const CesGroup *group)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "ces producer", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	CesProducer *producer = palloc0(sizeof(CesProducer));

	producer->memory = memory;
	producer->connection = ces_connection_copy(group->connection);
	producer->is_for_suspects = group->progress.health.is_suspect;
	producer->max_batch_bytes = group->progress.health.max_batch_bytes;
	dlist_init(&producer->groups);
	ces_client_open(&producer->client, producer->connection, producer->max_batch_bytes);
	ces_gates_init(&producer->gates, producer->client.handle,
				   producer->max_batch_bytes > 0 ? producer->max_batch_bytes
												 : number_property(producer, "batch.size"));
	producer->is_hurried = number_property(producer, "linger.ms") <= HURRY_MS;

	MemoryContextSwitchTo(TopMemoryContext);
	ces_producers = lappend(ces_producers, producer);
	MemoryContextSwitchTo(previous);
	return producer;
}

/* Gives the group a producer.  One that could not be opened has a fatal fault. */
void
ces_producer_join(CesGroup *group)
{
	ListCell *cell;

	foreach(cell, ces_producers)
	{
		CesProducer *producer = lfirst(cell);

		if (ces_producer_suits(producer, group) &&
			ces_connection_equal(producer->connection, group->connection))
			group->producer = producer;
	}
	if (group->producer == NULL)
		group->producer = create_producer(group);
	dlist_push_tail(&group->producer->groups, &group->producer_link);
}

static void
detach_group(CesGroup *group)
{
	if (!ces_ledger_is_empty(&group->ledger))
	{
		group->progress.oldest_pending_commit = group->ledger.oldest->commit_time;
		group->is_level = false;
		ces_ledger_void(&group->ledger);
	}
	group->waiting_since = 0;
	group->has_stalled = false;
	ces_topics_close(group);
	dlist_delete(&group->producer_link);
	group->producer = NULL;
}

void
ces_producer_discard(CesProducer *producer)
{
	dlist_mutable_iter iterator;

	dlist_foreach_modify(iterator, &producer->groups)
		detach_group(ces_producer_group(iterator));
	if (producer->probe)
		ces_task_release(&producer->probe->task);
	ces_client_close(&producer->client);
	ces_producers = list_delete_ptr(ces_producers, producer);
	MemoryContextDelete(producer->memory);
}

/* If the group has records on their way, the others on its producer pay with a replay. */
void
ces_producer_leave(CesGroup *group)
{
	CesProducer *producer = group->producer;
	bool has_records = !ces_ledger_is_empty(&group->ledger);

	if (producer == NULL)
		return;
	detach_group(group);
	if (has_records || dlist_is_empty(&producer->groups))
		ces_producer_discard(producer);
}

void
ces_producer_retire_tickets(CesGroup *group)
{
	Size before = group->ledger.memory;

	if (!ces_ledger_retire(&group->ledger, &group->progress))
		return;
	group->producer->ledger_memory -= before - group->ledger.memory;
	group->progress.last_delivery = GetCurrentTimestamp();
	group->waiting_since = 0;
	group->has_stalled = false;
}

/* Purged records, and the fatal error that purged them, only follow the report that says why. */
static bool
is_consequence(rd_kafka_resp_err_t code)
{
	return code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT ||
		   code == RD_KAFKA_RESP_ERR__FATAL;
}

static void
blame(const CesTicket *ticket, rd_kafka_resp_err_t code, const char *topic)
{
	CesFault fault;

	ces_fault_set(&fault, code, NULL);
	ces_health_refused(ces_group_of(ledger, ticket->ledger), &fault, topic, ticket);
}

/* Returns false if a group has been blamed for a failed record. */
static bool
read_report(CesProducer *producer, rd_kafka_event_t *report)
{
	const rd_kafka_message_t *message;
	CesLedger *ledger = NULL;
	bool is_blamed = false;

	while (!is_blamed && (message = rd_kafka_event_message_next(report)) != NULL)
	{
		CesTicket *ticket = message->_private;

		ces_gate_take_report(ticket, message);

		if (ledger != NULL && ticket->ledger != ledger)
			ces_producer_retire_tickets(ces_group_of(ledger, ledger));
		ledger = ticket->ledger;

		ticket->is_acknowledged = message->err == RD_KAFKA_RESP_ERR_NO_ERROR;
		producer->acknowledgements += ticket->is_acknowledged;
		is_blamed = !ticket->is_acknowledged && !is_consequence(message->err);
		if (is_blamed)
			blame(ticket, message->err, ticket->gate->name);
	}
	if (ledger != NULL)
		ces_producer_retire_tickets(ces_group_of(ledger, ledger));
	return !is_blamed;
}

/* librdkafka says that a gap has stopped it a moment before it reports the record that failed. */
static bool
awaits_explanation(CesProducer *producer)
{
	if (producer->client.fatal_fault.code != RD_KAFKA_RESP_ERR__GAPLESS_GUARANTEE)
		return false;
	if (producer->stop_time == 0)
		producer->stop_time = GetCurrentTimestamp();
	return !TimestampDifferenceExceeds(producer->stop_time, GetCurrentTimestamp(),
									   EXPLANATION_TIMEOUT_MS);
}

/* Returns false if the producer has been discarded. */
static bool
poll_producer(CesProducer *producer)
{
	const CesFault *fatal = &producer->client.fatal_fault;
	const CesTicket *refused;
	rd_kafka_event_t *report;
	bool is_sound = true;
	dlist_iter iterator;

	ces_gates_begin_poll(&producer->gates);
	while (is_sound && (report = ces_client_next_report(&producer->client)) != NULL)
	{
		is_sound = read_report(producer, report);
		rd_kafka_event_destroy(report);
	}

	refused = producer->gates.refused;
	if (is_sound && refused && !is_consequence(producer->gates.refusal))
	{
		blame(refused, producer->gates.refusal, refused->gate->name);
		is_sound = false;
	}

	if (is_sound && awaits_explanation(producer))
		return true;

	if (is_sound && fatal->code)
	{
		dlist_foreach(iterator, &producer->groups)
			ces_health_unreachable(ces_producer_group(iterator), fatal, NULL);
		is_sound = false;
	}

	if (!is_sound)
		ces_producer_discard(producer);
	return is_sound;
}

/* Takes in all acknowledgements and failures that have arrived. */
void
ces_producers_poll(void)
{
	for (int i = 0; i < list_length(ces_producers);)
		if (poll_producer(list_nth(ces_producers, i)))
			i++;
}

/*
 * For when no more records are about to come: has librdkafka send now, without lingering.  It does
 * so only while we wait in its flush, so this takes a millisecond, by when all the other producers
 * have stopped lingering too.  Returns false, at once, if there is nothing to hurry.
 */
bool
ces_producers_hurry(void)
{
	rd_kafka_t *handle = NULL;
	ListCell *cell;

	foreach(cell, ces_producers)
	{
		CesProducer *producer = lfirst(cell);

		if (producer->gates.has_fresh_records && producer->is_hurried)
			handle = producer->client.handle;
		producer->gates.has_fresh_records = false;
	}
	if (handle != NULL)
		rd_kafka_flush(handle, HURRY_MS);
	return handle != NULL;
}

CesTicket *
ces_producer_add_ticket(CesGroup *group, const CesRecord *record)
{
	Size before = group->ledger.memory;
	CesTicket *ticket = ces_ledger_add(&group->ledger, record);

	group->producer->ledger_memory += group->ledger.memory - before;
	return ticket;
}

/* The group has a producer. */
CesGate *
ces_producer_gate(CesTopic *topic)
{
	if (unlikely(topic->gate == NULL))
		topic->gate = ces_gate_open(&topic->key.group->producer->gates, topic->key.name);
	return topic->gate;
}

/* The group has a producer.  Returns false if the record is too large for its destination. */
bool
ces_producer_send(CesGroup *group, const CesRecord *record, int partition)
{
	CesTopic *topic = record->target;

	/* Event Hubs would drop the connection without a word.  What is on its way can still arrive. */
	if (unlikely(record->key.length + record->value.length > group->channel.max_record_bytes))
	{
		CesTicket unissued = ces_ticket_for(&group->ledger, record);

		blame(&unissued, RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE, topic->key.name);
		return false;
	}

	ces_gate_send(ces_producer_gate(topic), ces_producer_add_ticket(group, record), record,
				  partition);
	return true;
}
