/*
 * gate.c
 *		One topic on one producer: chooses partitions, and lets records through in a safe order.
 *
 * A broker checks a producer's sequence numbers only once it has stored a batch of that producer's
 * in the partition.  If the very first batch fails while a second is on its way, the second is
 * stored: out of order, and librdkafka may even conclude that the first was too.  So one record
 * goes ahead alone, and the rest are held until it is acknowledged.  Brokers forget idle
 * producers, so the same goes for a partition that we have not used for some minutes.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "stream/gate.h"
#include "stream/headers.h"

/* Whether the broker knows our producer in a partition. */
typedef enum Standing
{
	STRANGER,
	INTRODUCING, /* one record is on its way */
	KNOWN_EARLIER,
	KNOWN
} Standing;

typedef struct GatePartition
{
	Standing standing;
	List *held;
} GatePartition;

typedef struct HeldRecord
{
	CesTicket *ticket;
	CesRecord record;
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} HeldRecord;

/* The gates live in the current memory context. */
void
ces_gates_init(CesGates *gates, rd_kafka_t *handle)
{
	HASHCTL control = {.keysize = CES_TOPIC_NAME_SIZE,
					   .entrysize = sizeof(CesGate),
					   .hcxt = CurrentMemoryContext};

	*gates = (CesGates){.handle = handle, .memory = CurrentMemoryContext};
	gates->by_name = hash_create("ces gates", 4, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	gates->held_memory =
		GenerationContextCreate(CurrentMemoryContext, "ces held records", 0, 8192, 256 * 1024);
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
		{
			Standing *standing = &gate->partitions[i].standing;

			if (*standing != INTRODUCING)
				*standing = *standing == KNOWN ? KNOWN_EARLIER : STRANGER;
		}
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
hold(CesGate *gate, List **queue, CesTicket *ticket, const CesRecord *record)
{
	MemoryContext previous = MemoryContextSwitchTo(gate->gates->held_memory);
	HeldRecord *held =
		palloc(offsetof(HeldRecord, bytes) + record->key.length + record->value.length);

	held->ticket = ticket;
	held->record = *record;
	move_text(&held->record.value, move_text(&held->record.key, held->bytes));
	*queue = lappend(*queue, held);
	MemoryContextSwitchTo(previous);
}

static void
release(CesGate *gate, List **queue, int partition)
{
	List *records = *queue;
	ListCell *cell;

	*queue = NIL;
	foreach(cell, records)
	{
		HeldRecord *held = lfirst(cell);

		ces_gate_send(gate, held->ticket, &held->record, partition);
		pfree(held);
	}
	list_free(records);
}

/* A topic only gains partitions; if it was made anew with fewer, a record will be refused. */
void
ces_gate_set_partition_count(CesGate *gate, int count)
{
	gate->count_time = GetCurrentTimestamp();
	if (count > gate->partition_count)
	{
		GatePartition *partitions =
			MemoryContextAllocZero(gate->gates->memory, count * sizeof(GatePartition));

		if (gate->partitions)
		{
			memcpy(partitions, gate->partitions, gate->partition_count * sizeof(GatePartition));
			pfree(gate->partitions);
		}
		gate->partitions = partitions;
		gate->partition_count = count;
	}
	release(gate, &gate->unassigned, CES_ANY_PARTITION);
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
	state = &gate->partitions[partition];

	if (unlikely(state->standing == INTRODUCING))
		hold(gate, &state->held, ticket, record);
	else
		produce(gate, ticket, record, partition);
	if (unlikely(state->standing == STRANGER))
		state->standing = INTRODUCING;
}

void
ces_gate_take_report(CesTicket *ticket, const rd_kafka_message_t *report)
{
	GatePartition *state;
	rd_kafka_headers_t *headers;

	if (ticket->header_pool &&
		rd_kafka_message_detach_headers((rd_kafka_message_t *) report, &headers) ==
			RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_headers_return(ticket->header_pool, headers);

	if (report->err != RD_KAFKA_RESP_ERR_NO_ERROR)
		return;
	state = &ticket->gate->partitions[report->partition];
	state->standing = KNOWN;
	if (unlikely(state->held != NIL))
		release(ticket->gate, &state->held, report->partition);
}
