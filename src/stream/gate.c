/*
 * gate.c
 *		One topic on one producer: chooses partitions, and lets records through in a safe order.
 *
 * A broker checks a producer's sequence numbers only once it has stored a batch of that producer's
 * in the partition.  If the very first batch fails while a second is on its way, the second is
 * stored: out of order, and librdkafka may even conclude that the first was too.  So one record
 * goes ahead alone, and the rest are held until it is acknowledged.  Brokers forget idle
 * producers, so the same goes for a partition that we have not used for some minutes.
 *
 * librdkafka keeps one batch on its way to a partition, and its thread spins while another waits.
 * With a distant or busy broker that would take a whole core, so the next batch waits here.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/gate.h"
#include "stream/headers.h"

/* Below this, holding a batch back would cost more than the spinning. */
#define QUICK_REPLY_US 3000

/* More than Kafka's framing and our header take. */
#define FRAMING_PER_RECORD 96

/* Whether the broker knows our producer in a partition. */
typedef enum Standing
{
	STRANGER,
	KNOWN_EARLIER,
	KNOWN
} Standing;

typedef struct GatePartition
{
	Standing standing;
	dlist_head held;

	int in_flight;			/* records that librdkafka has */
	TimestampTz busy_since; /* the later of the last reply and the first of those */
	bool replies_quickly;

	/* The batch that was begun with nothing in flight; it takes records until the next poll. */
	uint64 batch_poll;
	Size batch_bytes;
} GatePartition;

typedef struct HeldRecord
{
	dlist_node link;
	CesTicket *ticket;
	CesRecord record;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} HeldRecord;

/* The gates live in the current memory context. */
void
ces_gates_init(CesGates *gates, rd_kafka_t *handle, Size max_batch_bytes)
{
	HASHCTL control = {.keysize = CES_TOPIC_NAME_SIZE,
					   .entrysize = sizeof(CesGate),
					   .hcxt = CurrentMemoryContext};

	*gates = (CesGates){.handle = handle,
						.max_batch_bytes = max_batch_bytes,
						.memory = CurrentMemoryContext};
	gates->by_name = hash_create("ces gates", 4, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	gates->held_memory =
		GenerationContextCreate(CurrentMemoryContext, "ces held records", 0, 8192, 256 * 1024);
}

void
ces_gates_begin_poll(CesGates *gates)
{
	gates->polls++;
	gates->poll_time = GetCurrentTimestamp();
}

/* A partition with no acknowledgement between two calls becomes a stranger again. */
void
ces_gates_age(CesGates *gates)
{
	HASH_SEQ_STATUS scan;
	CesGate *gate;

	hash_seq_init(&scan, gates->by_name);
	while ((gate = hash_seq_search(&scan)) != NULL)
	{
		for (int i = 0; i < gate->partition_count; i++)
			gate->partitions[i]->standing =
				gate->partitions[i]->standing == KNOWN ? KNOWN_EARLIER : STRANGER;
	}
}

CesGate *
ces_gate_open(CesGates *gates, const char *topic)
{
	bool found;
	CesGate *gate = hash_search(gates->by_name, topic, HASH_ENTER, &found);

	if (!found)
	{
		*gate = (CesGate){.gates = gates};
		strlcpy(gate->name, topic, sizeof(gate->name));
		dlist_init(&gate->unassigned);
	}
	gate->users++;
	return gate;
}

/* If the user has records here, the producer must be discarded next. */
void
ces_gate_close(CesGate *gate)
{
	if (--gate->users > 0)
		return;
	if (gate->handle)
		rd_kafka_topic_destroy(gate->handle);
	for (int i = 0; i < gate->partition_count; i++)
		pfree(gate->partitions[i]);
	if (gate->partitions)
		pfree(gate->partitions);
	hash_search(gate->gates->by_name, gate->name, HASH_REMOVE, NULL);
}

static void
produce(CesGate *gate, CesTicket *ticket, const CesRecord *record, int partition)
{
	CesGates *gates = gate->gates;
	rd_kafka_headers_t *headers = NULL;

	if (unlikely(gates->refused != NULL))
		return;
	if (unlikely(gate->handle == NULL) &&
		(gate->handle = rd_kafka_topic_new(gates->handle, gate->name, NULL)) == NULL)
	{
		gates->refused = ticket;
		gates->refusal = rd_kafka_last_error();
		return;
	}

	if (record->content_type)
		headers = ces_headers_take(ticket->header_pool = ces_header_pool(record->content_type));

	gates->refusal =
		rd_kafka_producev(gates->handle, RD_KAFKA_V_RKT(gate->handle),
						  RD_KAFKA_V_PARTITION(partition), RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY),
						  RD_KAFKA_V_KEY(record->key.data, record->key.length),
						  RD_KAFKA_V_VALUE((void *) record->value.data, record->value.length),
						  RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_OPAQUE(ticket), RD_KAFKA_V_END);
	if (likely(gates->refusal == RD_KAFKA_RESP_ERR_NO_ERROR))
		return;

	gates->refused = ticket;
	if (headers)
		ces_headers_return(ticket->header_pool, headers);
}

static char *
move_text(CesText *text, char *space)
{
	if (text->data != NULL)
		text->data = memcpy(space, text->data, text->length);
	return space + text->length;
}

static void
hold(CesGate *gate, dlist_head *queue, CesTicket *ticket, const CesRecord *record)
{
	HeldRecord *held =
		MemoryContextAlloc(gate->gates->held_memory, offsetof(HeldRecord, bytes) + ticket->bytes);

	held->ticket = ticket;
	held->record = *record;
	move_text(&held->record.value, move_text(&held->record.key, held->bytes));
	dlist_push_tail(queue, &held->link);
}

/* The Java client's hash, so that a key keeps its partition when ces takes over a topic. */
static int
choose_partition(CesGate *gate, CesText key)
{
	if (key.data == NULL)
		return gate->keyless_count++ % gate->partition_count;
	return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.length, gate->partition_count, NULL,
											NULL);
}

/* Returns whether the record may go to librdkafka now, and counts it if so. */
static bool
admit(CesGates *gates, GatePartition *state, const CesTicket *ticket)
{
	Size bytes = ticket->bytes + FRAMING_PER_RECORD;

	if (state->in_flight == 0)
	{
		state->busy_since = GetCurrentTimestamp();
		state->batch_poll = gates->polls;
		state->batch_bytes = 0;
	}
	else if (state->standing == STRANGER ||
			 (!state->replies_quickly && (state->batch_poll != gates->polls ||
										  state->batch_bytes + bytes > gates->max_batch_bytes)))
		return false;

	state->in_flight++;
	state->batch_bytes += bytes;
	gates->has_fresh_records = true;
	return true;
}

/* A partition may be named only once they are known. */
void
ces_gate_send(CesGate *gate, CesTicket *ticket, const CesRecord *record, int partition)
{
	GatePartition *state;

	ticket->gate = gate;
	if (unlikely(gate->partition_count == 0))
	{
		hold(gate, &gate->unassigned, ticket, record);
		return;
	}

	if (partition == CES_ANY_PARTITION)
		partition = choose_partition(gate, record->key);
	state = gate->partitions[partition];

	if (dlist_is_empty(&state->held) && admit(gate->gates, state, ticket))
		produce(gate, ticket, record, partition);
	else
		hold(gate, &state->held, ticket, record);
}

static void
add_partitions(CesGate *gate, int count)
{
	MemoryContext previous = MemoryContextSwitchTo(gate->gates->memory);
	Size size = count * sizeof(GatePartition *);

	gate->partitions = gate->partitions ? repalloc(gate->partitions, size) : palloc(size);
	for (; gate->partition_count < count; gate->partition_count++)
	{
		gate->partitions[gate->partition_count] = palloc0(sizeof(GatePartition));
		dlist_init(&gate->partitions[gate->partition_count]->held);
	}
	MemoryContextSwitchTo(previous);
}

/* A topic only gains partitions; if it was made anew with fewer, a record will be refused. */
void
ces_gate_set_partition_count(CesGate *gate, int count)
{
	gate->count_time = GetCurrentTimestamp();
	if (count > gate->partition_count)
		add_partitions(gate, count);

	while (!dlist_is_empty(&gate->unassigned))
	{
		HeldRecord *held =
			dlist_container(HeldRecord, link, dlist_pop_head_node(&gate->unassigned));

		ces_gate_send(gate, held->ticket, &held->record, CES_ANY_PARTITION);
		pfree(held);
	}
}

static void
release_held(CesGate *gate, int partition)
{
	GatePartition *state = gate->partitions[partition];

	while (!dlist_is_empty(&state->held))
	{
		HeldRecord *held = dlist_head_element(HeldRecord, link, &state->held);

		if (!admit(gate->gates, state, held->ticket))
			break;
		produce(gate, held->ticket, &held->record, partition);
		dlist_delete(&held->link);
		pfree(held);
	}
}

void
ces_gate_take_report(CesTicket *ticket, const rd_kafka_message_t *report)
{
	TimestampTz now = ticket->gate->gates->poll_time;
	GatePartition *state;
	rd_kafka_headers_t *headers;

	if (ticket->header_pool &&
		rd_kafka_message_detach_headers((rd_kafka_message_t *) report, &headers) ==
			RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_headers_return(ticket->header_pool, headers);

	if (report->err != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	state = ticket->gate->partitions[report->partition];
	state->standing = KNOWN;
	if (now > state->busy_since)
	{
		state->replies_quickly = now - state->busy_since < QUICK_REPLY_US;
		state->busy_since = now;
	}
	if (--state->in_flight == 0)
		release_held(ticket->gate, report->partition);
}
