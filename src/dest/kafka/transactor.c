/*
 * transactor.c
 *		The Kafka driver, with transactions.  dest/transactions.h has the stages.
 *
 * This wraps the plain driver.  A commit stores the checkpoint while the transaction's last records
 * are on their way, and ends the transaction once all have arrived.  A producer can have only one
 * transaction, so the next one's records are held here meanwhile.
 *
 * After a commit, a broker needs a moment before it takes the next transaction.  If a record begins
 * that too soon, librdkafka waits 20 ms, whereas it retries a checkpoint after retry.backoff.ms. So
 * records stay held until the transaction has a checkpoint, if need be the last one again.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "dest/kafka/driver.h"
#include "dest/kafka/producer.h"
#include "dest/kafka/transaction_call.h"
#include "dest/kafka/transactor.h"

#define HELD_BLOCK_BYTES (1024 * 1024)

/* This long after a commit, a record may as well begin the next transaction. */
#define SETTLING_MS 20

/* How long held records wait for their own checkpoint, before the last one is used. */
#define CHECKPOINT_PATIENCE_MS 1

typedef struct Held
{
	struct Held *next;
	CesReceipt *receipt;
	int partition;
	CesRecord record; /* only what a topic writer reads is valid */
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} Held;

typedef struct Transactor
{
	CesTransactor base;
	CesCall *call;	 /* under way, or NULL */
	CesProbe *probe; /* likewise, for the topic of the checkpoints */

	/* The broker's transaction. */
	bool is_begun;	   /* it has a record or a checkpoint, and may be aborted */
	CesReceipt *first; /* returned at the commit */
	int64 unreported;  /* its records that have not arrived yet */
	uint32 sockets_closed_before;
	bool takes_records; /* they need not be held */
	TimestampTz last_commit;

	char checkpoint[CES_CHECKPOINT_SIZE]; /* the latest that we were given */
	bool must_store;					  /* no call has it yet */

	MemoryContext held_memory;
	Held *held;
	Held **held_end;
	int64 held_count;
	int64 held_to_commit; /* the first so many belong to the transaction that is committing */
} Transactor;

#define transactor_of(sender) (((Producer *) (sender))->transactor)
#define client_of(sender) (&((Producer *) (sender))->client)

static void
drop_held(CesSender *sender)
{
	Transactor *self = transactor_of(sender);

	MemoryContextReset(self->held_memory);
	self->held = NULL;
	self->held_end = &self->held;
	self->held_count = 0;
}

static CesSender *
open_sender(const CesConnection *connection, CesTuning tuning)
{
	CesSender *sender = ces_kafka_driver.open(connection, tuning);
	Producer *producer = (Producer *) sender;
	Transactor *self = MemoryContextAllocZero(producer->memory, sizeof(Transactor));

	producer->transactor = self;
	self->base.timeout_ms = ces_kafka_transaction_timeout((const CesKafkaConnection *) connection);
	self->held_memory = GenerationContextCreate(producer->memory, "ces held records", 0,
												ALLOCSET_DEFAULT_INITSIZE, HELD_BLOCK_BYTES);
	drop_held(sender);
	if (producer->client.handle != NULL)
		self->call = ces_call_start(&producer->client, CES_CALL_READ, "");
	return sender;
}

/* Consumers that read only what is committed would wait for an open transaction's timeout. */
static void
close_sender(CesSender *sender)
{
	Transactor *self = transactor_of(sender);

	if (self->probe != NULL)
		ces_thread_release(&self->probe->thread);
	if (self->is_begun && (self->call == NULL || self->call->kind == CES_CALL_STORE))
		ces_call_abort(client_of(sender), self->call);
	else if (self->call != NULL)
		ces_thread_release(&self->call->thread);
	ces_kafka_driver.close(sender);
}

static void
note_beginning(CesSender *sender)
{
	Transactor *self = transactor_of(sender);

	if (!self->is_begun)
		self->sockets_closed_before = ces_client_sockets_closed(client_of(sender));
	self->is_begun = true;
}

static inline void
pass_on(CesSender *sender, CesReceipt *receipt, const CesRecord *record, int partition)
{
	Transactor *self = transactor_of(sender);

	if (unlikely(self->first == NULL))
	{
		note_beginning(sender);
		self->first = receipt;
	}
	self->unreported++;
	ces_topic_writer_send(receipt, record, partition);
}

static void
hold(Transactor *self, CesReceipt *receipt, const CesRecord *record, int partition)
{
	Held *held = MemoryContextAllocHuge(self->held_memory, sizeof(Held) + ces_record_size(record));

	*held = (Held){.receipt = receipt, .partition = partition, .record = *record};
	ces_record_move_bytes(&held->record, held->bytes);
	*self->held_end = held;
	self->held_end = &held->next;
	self->held_count++;
}

/* The broker is ready for the transaction's records. */
static void
release_held(CesSender *sender)
{
	Transactor *self = transactor_of(sender);
	bool is_open = self->base.stage == CES_TRANSACTOR_OPEN;

	for (int64 count = is_open ? self->held_count : self->held_to_commit; count > 0; count--)
	{
		Held *held = self->held;

		pass_on(sender, held->receipt, &held->record, held->partition);
		self->held = held->next;
		self->held_count--;
		pfree(held);
	}
	if (self->held == NULL)
		self->held_end = &self->held;
	self->held_to_commit = 0;
	self->takes_records = is_open;
}

static void
start_storing(CesSender *sender)
{
	Transactor *self = transactor_of(sender);

	note_beginning(sender);
	self->call = ces_call_start(client_of(sender), CES_CALL_STORE, self->checkpoint);
	self->must_store = false;
}

/* Gets the records moving that an open transaction is holding. */
static void
begin_transaction(CesSender *sender, int patience_ms)
{
	Transactor *self = transactor_of(sender);

	if (self->base.stage != CES_TRANSACTOR_OPEN || self->held == NULL || self->call != NULL)
		return;
	if (TimestampDifferenceExceeds(self->last_commit, GetCurrentTimestamp(), patience_ms))
		start_storing(sender);
}

static void
send_record(CesReceipt *receipt, const CesRecord *record, int partition)
{
	char *writers = (char *) ces_topic_writer_owner(receipt->writer);
	CesSender *sender = (CesSender *) (writers - offsetof(Producer, writers));
	Transactor *self = transactor_of(sender);

	if (unlikely(!self->takes_records) && self->base.stage == CES_TRANSACTOR_OPEN &&
		self->held == NULL)
		self->takes_records =
			TimestampDifferenceExceeds(self->last_commit, GetCurrentTimestamp(), SETTLING_MS);
	if (likely(self->takes_records))
		pass_on(sender, receipt, record, partition);
	else
		hold(self, receipt, record, partition);
}

static bool
has_lost_socket(CesSender *sender)
{
	return ces_client_sockets_closed(client_of(sender)) !=
		   transactor_of(sender)->sockets_closed_before;
}

/*
 * A request that was in a socket when it closed is sent again, and the original may arrive at any
 * later time.  If it is the one to commit, it commits whatever part of a later transaction the
 * broker then has (KAFKA-17754).  Only a new producer makes the broker refuse it.
 */
static void
finish_commit(CesSender *sender, CesNews *news)
{
	Transactor *self = transactor_of(sender);

	if (self->first != NULL)
		news->stored[news->stored_count++] = self->first;
	self->first = NULL;
	self->is_begun = false;
	self->base.stage = has_lost_socket(sender) ? CES_TRANSACTOR_SPENT : CES_TRANSACTOR_OPEN;
	self->last_commit = GetCurrentTimestamp();
}

/* Likewise, the last transaction's checkpoint could arrive late, and replace this one's own. */
static void
finish_storing(CesSender *sender)
{
	Transactor *self = transactor_of(sender);
	bool was_the_last_one = self->base.stage == CES_TRANSACTOR_OPEN || self->must_store;

	if (was_the_last_one && has_lost_socket(sender))
		self->base.stage = CES_TRANSACTOR_SPENT;
	else
		release_held(sender);
}

static void
finish_call(CesSender *sender, CesNews *news)
{
	Transactor *self = transactor_of(sender);
	CesCall *call = self->call;

	self->call = NULL;
	if (call->result != RD_KAFKA_RESP_ERR_NO_ERROR)
	{
		ces_call_fault(call, &self->base.fault);
		self->base.stage = CES_TRANSACTOR_SPENT;
		self->is_begun = self->takes_records = false;
	}
	else if (call->kind == CES_CALL_STORE)
		finish_storing(sender);
	else if (call->kind == CES_CALL_COMMIT)
		finish_commit(sender, news);
	else if (call->kind == CES_CALL_READ && call->checkpoint[0] == '\0')
		self->probe = ces_positions_probe_start(client_of(sender), CES_PROBE_TO_SEND);
	else
	{
		strlcpy(self->base.checkpoint, call->checkpoint, sizeof(self->base.checkpoint));
		self->base.stage =
			call->kind == CES_CALL_READ ? CES_TRANSACTOR_READ : CES_TRANSACTOR_FENCED;
	}
	if (call->kind == CES_CALL_FENCE)
		ces_client_close_consumer(client_of(sender));
	ces_thread_release(&call->thread);
}

static void
finish_probe(Transactor *self)
{
	self->base.stage = ces_positions_probe_read(self->probe, &self->base.fault)
						   ? CES_TRANSACTOR_READ
						   : CES_TRANSACTOR_SPENT;
	ces_thread_release(&self->probe->thread);
	self->probe = NULL;
}

static void
withhold_first(Transactor *self, CesNews *news)
{
	self->unreported -= news->stored_count;
	for (int i = 0; i < news->stored_count; i++)
		if (unlikely(news->stored[i] == self->first))
			news->stored[i] = news->stored[--news->stored_count];
}

/* A transaction that is to commit gets no more records, so its batches need not wait for any. */
static CesUrgency
urgency_for(CesSender *sender, CesUrgency urgency)
{
	return transactor_of(sender)->base.stage == CES_TRANSACTOR_COMMITTING ? CES_NO_MORE_TO_COME
																		  : urgency;
}

static TimestampTz
flush(CesSender *sender, CesUrgency urgency)
{
	if (urgency == CES_SHORT_OF_ROOM)
		begin_transaction(sender, 0);
	return ces_kafka_driver.flush(sender, urgency_for(sender, urgency));
}

static bool
poll_sender(CesSender *sender, CesNews *news)
{
	Transactor *self = transactor_of(sender);
	bool has_more = ces_kafka_driver.poll(sender, news);

	withhold_first(self, news);
	if (has_more || news->failure != NULL)
		return has_more;

	Assert(news->stored_count == 0);
	if (self->probe != NULL && ces_thread_is_done(&self->probe->thread))
		finish_probe(self);
	if (self->call != NULL && ces_thread_is_done(&self->call->thread))
		finish_call(sender, news);

	begin_transaction(sender, CHECKPOINT_PATIENCE_MS);
	if (self->base.stage != CES_TRANSACTOR_COMMITTING)
		return false;
	if (self->must_store && self->call == NULL)
		start_storing(sender);
	if (self->unreported > 0)
		flush(sender, CES_NO_MORE_TO_COME);
	else if (self->call == NULL)
		self->call = ces_call_start(client_of(sender), CES_CALL_COMMIT, "");
	return false;
}

static const CesTransactor *
get_transactor(CesSender *sender)
{
	return &transactor_of(sender)->base;
}

static void
fence(CesSender *sender)
{
	Transactor *self = transactor_of(sender);

	Assert(self->base.stage == CES_TRANSACTOR_READ && self->call == NULL);
	self->call = ces_call_start(client_of(sender), CES_CALL_FENCE, "");
	self->base.stage = CES_TRANSACTOR_FENCING;
}

/* Every transaction has a checkpoint.  An empty one would succeed even for a fenced producer. */
static void
commit(CesSender *sender, const char *checkpoint)
{
	Transactor *self = transactor_of(sender);

	Assert(self->base.stage == CES_TRANSACTOR_OPEN || self->base.stage == CES_TRANSACTOR_FENCED);
	strlcpy(self->checkpoint, checkpoint, sizeof(self->checkpoint));
	self->held_to_commit = self->base.stage == CES_TRANSACTOR_OPEN ? self->held_count : 0;
	self->base.stage = CES_TRANSACTOR_COMMITTING;
	self->takes_records = false;
	self->must_store = true;
	if (self->call == NULL)
		start_storing(sender);
	flush(sender, CES_NO_MORE_TO_COME);
}

static const CesTransactionCalls calls = {.transactor = get_transactor,
										  .fence = fence,
										  .drop_held = drop_held,
										  .commit = commit};

const CesDriver *
ces_kafka_transactional_driver(void)
{
	static CesDriver driver;

	if (driver.transactions == NULL)
	{
		driver = ces_kafka_driver;
		driver.open = open_sender;
		driver.close = close_sender;
		driver.send = send_record;
		driver.poll = poll_sender;
		driver.flush = flush;
		driver.transactions = &calls;
	}
	return &driver;
}
