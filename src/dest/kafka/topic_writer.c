/*
 * topic_writer.c
 *		One topic on one producer: chooses each record's partition.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "dest/kafka/headers.h"
#include "dest/kafka/topic_writer.h"

typedef struct Writer
{
	CesTopicWriter base; /* begins with the hash key */
	CesTopicWriters *writers;
	int users;
	rd_kafka_topic_t *handle;	/* NULL until it has a record */
	CesPartitionQueue **queues; /* each NULL until it has a record */
	CesSpool unassigned;		/* held until the partitions are known */
	uint32 keyless_count;
} Writer;

/* The writers and their records live in the current memory context. */
void
ces_topic_writers_init(CesTopicWriters *writers, CesCarriers *carriers)
{
	HASHCTL control = {.keysize = CES_TOPIC_NAME_SIZE,
					   .entrysize = sizeof(Writer),
					   .hcxt = CurrentMemoryContext};

	writers->by_name =
		hash_create("ces writers", 4, &control, HASH_ELEM | HASH_STRINGS | HASH_CONTEXT);
	writers->queues = (CesQueueSet){.carriers = carriers, .memory = CurrentMemoryContext};
	dlist_init(&writers->queues.gathering);
}

void
ces_topic_writers_age(CesTopicWriters *writers)
{
	HASH_SEQ_STATUS scan;
	Writer *writer;

	hash_seq_init(&scan, writers->by_name);
	while ((writer = hash_seq_search(&scan)) != NULL)
	{
		for (int i = 0; i < writer->base.partition_count; i++)
			if (writer->queues[i])
				ces_queue_age(writer->queues[i]);
	}
}

CesTopicWriter *
ces_topic_writer_open(CesTopicWriters *writers, const char *topic)
{
	bool found;
	Writer *writer = hash_search(writers->by_name, topic, HASH_ENTER, &found);

	if (!found)
	{
		*writer = (Writer){.writers = writers};
		strlcpy(writer->base.name, topic, sizeof(writer->base.name));
	}
	writer->users++;
	return &writer->base;
}

CesTopicWriters *
ces_topic_writer_owner(CesTopicWriter *writer)
{
	return ((Writer *) writer)->writers;
}

/* If the user has records here, the producer must be discarded next. */
void
ces_topic_writer_close(CesTopicWriter *base)
{
	Writer *writer = (Writer *) base;

	Assert(writer->users > 0);
	if (--writer->users > 0)
		return;
	if (writer->handle)
	{
		rd_kafka_topic_destroy(writer->handle);

		/* What extra carriers know of the topic could be outdated when it is next opened. */
		ces_carriers_renew(writer->writers->queues.carriers);
	}
	for (int i = 0; i < writer->base.partition_count; i++)
		if (writer->queues[i])
			ces_queue_destroy(writer->queues[i]);
	if (writer->queues)
		pfree(writer->queues);
	hash_search(writer->writers->by_name, writer->base.name, HASH_REMOVE, NULL);
}

/* The Java client's hash, so that a key keeps its partition when ces takes over a topic. */
int
ces_kafka_partition_of(CesText key, int partition_count)
{
	return rd_kafka_msg_partitioner_murmur2(NULL, key.data, key.length, partition_count, NULL,
											NULL);
}

static int
choose_partition(Writer *writer, CesText key)
{
	if (key.data == NULL)
		return writer->keyless_count++ % writer->base.partition_count;
	return ces_kafka_partition_of(key, writer->base.partition_count);
}

/*
 * The number of partitions may not be known yet.  The hash has 31 bits, so a count this large
 * leaves it whole.
 */
static uint32
placement_of(CesText partition_key)
{
	if (likely(partition_key.data == NULL))
		return 0;
	return 1 + rd_kafka_msg_partitioner_murmur2(NULL, partition_key.data, partition_key.length,
												PG_INT32_MAX, NULL, NULL);
}

/* Returns false if librdkafka refuses the topic. */
static bool
open_queue(Writer *writer, int partition)
{
	if (writer->handle == NULL)
		writer->handle = rd_kafka_topic_new(writer->writers->queues.carriers->main.client->handle,
											writer->base.name, NULL);
	if (writer->handle != NULL)
		writer->queues[partition] = ces_queue_create(&writer->writers->queues, writer->handle,
													 &writer->base.settings, partition);
	return writer->handle != NULL;
}

static void
assign(Writer *writer, const CesSpooled *record, int partition)
{
	CesQueueSet *queues = &writer->writers->queues;

	if (partition == CES_ANY_PARTITION && record->placement > 0)
		partition = (int) ((record->placement - 1) % writer->base.partition_count);
	else if (partition == CES_ANY_PARTITION)
		partition = choose_partition(writer, record->key);

	if (likely(writer->queues[partition] != NULL) || open_queue(writer, partition))
		ces_queue_add(writer->queues[partition], record);
	else if (queues->refused == NULL)
	{
		queues->refused = record->receipt;
		queues->refusal = rd_kafka_last_error();
	}
}

void
ces_topic_writer_send(CesReceipt *receipt, const CesRecord *record, int partition)
{
	Writer *writer = (Writer *) receipt->writer;
	CesSpooled spooled = {.receipt = receipt,
						  .key = record->key,
						  .value = record->value,
						  .placement = placement_of(record->partition_key)};

	Assert(partition == CES_ANY_PARTITION || partition < writer->base.partition_count);
	if (record->content_type)
		receipt->driver_data = spooled.header_pool = ces_header_pool(record->content_type);

	if (likely(writer->base.partition_count > 0))
		assign(writer, &spooled, partition);
	else
		ces_spool_add(&writer->unassigned, writer->writers->queues.memory, &spooled);
}

/* A topic only gains partitions; if it was made anew with fewer, a record will be refused. */
void
ces_topic_writer_set_partition_count(CesTopicWriter *base, int count)
{
	Writer *writer = (Writer *) base;
	const CesSpooled *record;
	Size size = count * sizeof(CesPartitionQueue *);

	writer->base.count_time = GetCurrentTimestamp();
	if (count <= writer->base.partition_count)
		return;

	/* The probe has told only the main carrier, and the others would refuse the new partitions. */
	if (writer->base.partition_count > 0)
		ces_carriers_renew(writer->writers->queues.carriers);

	writer->writers->most_partitions = Max(writer->writers->most_partitions, count);
	writer->queues = writer->queues ? repalloc(writer->queues, size)
									: MemoryContextAlloc(writer->writers->queues.memory, size);
	while (writer->base.partition_count < count)
		writer->queues[writer->base.partition_count++] = NULL;

	while ((record = ces_spool_peek(&writer->unassigned)) != NULL)
	{
		assign(writer, record, CES_ANY_PARTITION);
		ces_spool_take(&writer->unassigned);
		ces_spool_free_taken(&writer->unassigned);
	}
}

/* The receipt's driver_data is the pool that the record's header came from, if it has one. */
void
ces_topic_writer_take_report(CesReceipt *receipt, const rd_kafka_message_t *report)
{
	rd_kafka_headers_t *headers;

	if (receipt->driver_data &&
		rd_kafka_message_detach_headers((rd_kafka_message_t *) report, &headers) ==
			RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_headers_return(receipt->driver_data, headers);

	if (report->err == RD_KAFKA_RESP_ERR_NO_ERROR)
		ces_queue_acknowledge(((Writer *) receipt->writer)->queues[report->partition]);
}
