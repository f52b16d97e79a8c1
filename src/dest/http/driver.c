/*
 * driver.c
 *		Puts a webhook behind the destination interface: gathers records into batches, and hands
 *		those to the courier.
 *
 * A record's key chooses its lane.  To delivery, a webhook is one topic with one partition, so an
 * event that must be in order with all rows comes to us once.  It gets a phase of its own.
 */
#include "postgres.h"

#include <sys/eventfd.h>

#include "common/hashfn.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "auth/allowed.h"
#include "auth/keeper.h"
#include "dest/http/check.h"
#include "dest/http/courier.h"
#include "dest/http/driver.h"

/* How long a batch may wait to fill while the worker reads on. */
#define LINGER_MS 10

typedef struct Webhook
{
	CesSender sender;
	MemoryContext memory;
	const CesEndpoint *endpoint;
	CesTopicWriter writer;
	bool is_probing;

	CesFault fatal_fault;
	uint32 allowed_generation; /* of the list that we last checked the address against */
	CesTokenKeeper keeper;
	CesCourier *courier; /* NULL until it is needed, so an unused group costs no thread */

	CesHttpBatch *filling[CES_MAX_LANES];
	int filling_count;
	int64 events;
	int64 phase;
	bool is_in_barrier; /* this phase is for events that are in order with all others */
} Webhook;

static void
check_address(Webhook *webhook)
{
	webhook->allowed_generation = ces_allowed_generation();
	ces_endpoint_is_usable(webhook->endpoint, &webhook->fatal_fault);
}

/* The courier finds a refused event by itself, so delivery never has to tune us. */
static CesSender *
open_sender(const CesConnection *connection, CesTuning tuning)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "ces webhook", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	Webhook *webhook = palloc0(sizeof(Webhook));

	webhook->memory = memory;
	webhook->endpoint = ces_endpoint_copy((const CesEndpoint *) connection);
	webhook->sender.connection = &webhook->endpoint->base;
	webhook->writer.partition_count = 1;
	check_address(webhook);
	MemoryContextSwitchTo(previous);
	return &webhook->sender;
}

static void
close_sender(CesSender *sender)
{
	Webhook *webhook = (Webhook *) sender;

	if (webhook->courier != NULL)
		ces_courier_dismiss(webhook->courier);
	for (int lane = 0; lane < CES_MAX_LANES; lane++)
		if (webhook->filling[lane] != NULL)
			ces_http_batch_free(webhook->filling[lane]);
	ces_keeper_reset(&webhook->keeper);
	MemoryContextDelete(webhook->memory);
}

static CesTopicWriter *
open_topic(CesSender *sender, const char *name)
{
	return &((Webhook *) sender)->writer;
}

/* The writer is part of the sender. */
static void
close_topic(CesTopicWriter *writer)
{
}

static CesCourier *
courier_of(Webhook *webhook)
{
	if (webhook->courier == NULL)
		webhook->courier = ces_courier_start(webhook->endpoint);
	return webhook->courier;
}

/* Whether the sender may go on.  A reload may have taken its address off the list. */
static bool
is_sound(Webhook *webhook)
{
	if (unlikely(webhook->allowed_generation != ces_allowed_generation()))
		check_address(webhook);
	return !ces_fault_is_set(&webhook->fatal_fault);
}

static void
hand_over(Webhook *webhook, int lane)
{
	if (webhook->filling[lane] == NULL)
		return;

	/* The next poll reports the fault, and all is sent again. */
	if (is_sound(webhook))
		ces_courier_hand_over(courier_of(webhook), lane, webhook->filling[lane]);
	else
		ces_http_batch_free(webhook->filling[lane]);
	webhook->filling[lane] = NULL;
	webhook->filling_count--;
}

static void
hand_over_all(Webhook *webhook)
{
	for (int lane = 0; lane < webhook->endpoint->lane_count; lane++)
		hand_over(webhook, lane);
}

static int
lane_of(const Webhook *webhook, const CesRecord *record)
{
	CesText key = record->partition_key.data ? record->partition_key : record->key;

	if (key.data == NULL || record->to_all_partitions)
		return 0;
	return hash_bytes((const unsigned char *) key.data, key.length) % webhook->endpoint->lane_count;
}

static bool
has_room(const CesEndpoint *endpoint, const CesHttpBatch *batch, Size bytes)
{
	return batch->count < endpoint->max_batch_events &&
		   batch->length + bytes + CES_MAX_FRAME_BYTES <= (Size) endpoint->max_batch_bytes;
}

static void
send_record(CesReceipt *receipt, const CesRecord *record, int partition)
{
	Webhook *webhook = (Webhook *) ((char *) receipt->writer - offsetof(Webhook, writer));
	int lane = lane_of(webhook, record);

	if (unlikely(record->to_all_partitions != webhook->is_in_barrier))
	{
		hand_over_all(webhook);
		webhook->is_in_barrier = record->to_all_partitions;
		webhook->phase++;
	}

	if (webhook->filling[lane] != NULL &&
		!has_room(webhook->endpoint, webhook->filling[lane], record->value.length))
		hand_over(webhook, lane);
	if (webhook->filling[lane] == NULL)
	{
		webhook->filling[lane] = ces_http_batch_create(webhook->endpoint, webhook->phase);
		webhook->filling_count++;
	}
	ces_http_batch_add(webhook->filling[lane], receipt, webhook->events++, record->value);
}

static int
partition_of(CesText key, int partition_count)
{
	return 0;
}

/*
 * A busy lane's batch goes on filling, so a slow receiver gets larger requests rather than more.
 * The courier wakes the worker when a lane is done.
 */
static TimestampTz
flush(CesSender *sender, CesUrgency urgency)
{
	Webhook *webhook = (Webhook *) sender;
	TimestampTz due = DT_NOEND;

	for (int lane = 0; webhook->filling_count > 0 && lane < webhook->endpoint->lane_count; lane++)
	{
		const CesHttpBatch *batch = webhook->filling[lane];
		TimestampTz ripe;

		if (batch == NULL || (webhook->courier && !ces_courier_is_idle(webhook->courier, lane)))
			continue;
		ripe = TimestampTzPlusMilliseconds(batch->start_time, LINGER_MS);
		if (urgency != CES_MORE_TO_COME || GetCurrentTimestamp() >= ripe)
			hand_over(webhook, lane);
		else
			due = Min(due, ripe);
	}
	return due;
}

static bool
hasten(CesSender *sender, CesUrgency urgency)
{
	return false;
}

/* While the old token lives, a failure to get the next is only a warning. */
static void
serve_token(Webhook *webhook)
{
	const CesTokenSource *source = &webhook->endpoint->token_source;
	CesTokenKeeper *keeper = &webhook->keeper;
	CesTokenNews news = ces_keeper_serve(keeper, source);

	if (news == CES_TOKEN_ARRIVED)
		ces_courier_set_token(courier_of(webhook), keeper->token, keeper->expiry);
	else if (news == CES_TOKEN_FAILED && ces_keeper_has_token(keeper))
		ces_fault_no_token(&webhook->sender.warning, source->kind, keeper->failure);
	else if (news == CES_TOKEN_FAILED)
	{
		ces_fault_no_token(&webhook->fatal_fault, source->kind, keeper->failure);
		webhook->fatal_fault.class = CES_FAULT_FATAL;
		webhook->fatal_fault.not_before = keeper->next_request;
	}
}

static bool
poll_sender(CesSender *sender, CesNews *news)
{
	Webhook *webhook = (Webhook *) sender;

	news->stored_count = 0;
	news->failure = NULL;
	news->refused = NULL;

	if (webhook->courier != NULL &&
		ces_courier_collect(webhook->courier, news, webhook->filling_count > 0, &sender->warning) &&
		webhook->filling_count > 0)
	{
		hand_over_all(webhook);
		return true;
	}
	if (news->failure != NULL || news->stored_count == CES_MAX_NEWS)
		return news->failure == NULL;

	if (is_sound(webhook) && webhook->endpoint->token_source.resource != NULL)
		serve_token(webhook);
	flush(sender, CES_MORE_TO_COME);
	if (!is_sound(webhook))
		news->failure = &webhook->fatal_fault;
	return false;
}

/* Only a request with events can tell whether a webhook takes them, so a probe asks nobody. */
static void
start_probe(CesSender *sender, const List *requests)
{
	((Webhook *) sender)->is_probing = true;
	eventfd_write(ces_wakeup_fd(), 1);
}

static CesProbeState
probe_state(CesSender *sender)
{
	Webhook *webhook = (Webhook *) sender;

	if (!webhook->is_probing)
		return CES_PROBE_NONE;
	if (!is_sound(webhook) ||
		(webhook->endpoint->token_source.resource && !ces_keeper_has_token(&webhook->keeper)))
		return CES_PROBE_RUNNING;
	return CES_PROBE_ANSWERED;
}

static bool
read_probe(CesSender *sender, CesTopicWriter *writer, CesFault *fault)
{
	writer->count_time = GetCurrentTimestamp();
	return true;
}

static void
end_probe(CesSender *sender)
{
	((Webhook *) sender)->is_probing = false;
}

/* A receiver keeps nothing for us that it could forget. */
static void
age(CesSender *sender)
{
}

/* A dismissed courier frees itself. */
static void
clean_up(void)
{
}

const CesDriver ces_webhook_driver = {.parse_options = ces_endpoint_parse_options,
									  .resolve = ces_endpoint_resolve,
									  .is_same = ces_endpoint_is_same,
									  .check = ces_webhook_check,
									  .open = open_sender,
									  .close = close_sender,
									  .open_topic = open_topic,
									  .close_topic = close_topic,
									  .send = send_record,
									  .partition_of = partition_of,
									  .poll = poll_sender,
									  .flush = flush,
									  .hasten = hasten,
									  .start_probe = start_probe,
									  .probe_state = probe_state,
									  .read_probe = read_probe,
									  .end_probe = end_probe,
									  .age = age,
									  .clean_up = clean_up};
