/*
 * relay.c
 *		The fastest outside reader that we know: pgoutput through SQL, as flat JSON into Kafka.
 *
 * A walsender makes a system call for each change, so reading the slot through SQL is three times
 * as fast.  The records are those of Debezium's encoding with flatten=true, for the few types that
 * the headline shapes have.  The slot is advanced once the broker has all of a batch.
 *
 * It prints the seconds from its first read to the last acknowledgement.  That leaves out the last
 * advance of the slot, as ces's time does.
 */
#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <libpq-fe.h>

#include "catalog/pg_type_d.h"

#include "producer.h"

#define FIRST_PROPERTY 3

/* Each read decodes from the slot's restart point again, so a few large ones are the fastest. */
#define MESSAGES_PER_READ 2000000
#define CONNECTION_OPTIONS "options='-c work_mem=1GB'"

#define MAX_TABLES 16
#define MAX_COLUMNS 32
#define MAX_PARTITIONS 32
#define MAX_ROW_BYTES 4096

/* librdkafka takes a partition's lock once for this many records. */
#define RECORDS_PER_HANDOVER 256

/* A byte may become \u00XX, and a key repeats some of its value. */
#define MAX_RECORD_BYTES (2 * (6 * MAX_ROW_BYTES + MAX_COLUMNS * 128))
#define GATHERING_BYTES (RECORDS_PER_HANDOVER * 256 + MAX_RECORD_BYTES)

#define COPY_HEADER_BYTES 19
#define USECS_PER_DAY INT64_C(86400000000)
#define DAYS_FROM_1970_TO_2000 10957

#define put_literal(out, literal) put(out, literal, sizeof(literal) - 1)

typedef struct Column
{
	char label[80]; /* ,"name": */
	int label_length;
	Oid type;
	int scale;
	bool is_key;
} Column;

typedef struct Table
{
	Oid oid;
	int column_count;
	Column columns[MAX_COLUMNS];
} Table;

/* The records that a partition is about to be given. */
typedef struct Gathering
{
	int count;
	size_t used;
	rd_kafka_message_t records[RECORDS_PER_HANDOVER];
	char bytes[GATHERING_BYTES];
} Gathering;

static PGconn *connection;
static PGresult *key_columns;
static Table tables[MAX_TABLES];

static rd_kafka_t *producer;
static rd_kafka_topic_t *topic;
static int partition_count;
static Gathering gatherings[MAX_PARTITIONS];

static PGresult *
query(const char *text, ExecStatusType expected)
{
	PGresult *result = PQexec(connection, text);

	if (PQresultStatus(result) != expected)
		die(PQerrorMessage(connection));
	return result;
}

static inline int16_t
int16_at(const char *in)
{
	uint16_t number;

	memcpy(&number, in, sizeof(number));
	return (int16_t) be16toh(number);
}

static inline int32_t
int32_at(const char *in)
{
	uint32_t number;

	memcpy(&number, in, sizeof(number));
	return (int32_t) be32toh(number);
}

static inline int64_t
int64_at(const char *in)
{
	uint64_t number;

	memcpy(&number, in, sizeof(number));
	return (int64_t) be64toh(number);
}

static inline char *
put(char *out, const char *bytes, size_t length)
{
	memcpy(out, bytes, length);
	return out + length;
}

static inline char *
put_digits(char *out, uint64_t number, int count)
{
	for (int i = count - 1; i >= 0; i--, number /= 10)
		out[i] = '0' + number % 10;
	return out + count;
}

static char *
put_integer(char *out, int64_t number)
{
	uint64_t size = number < 0 ? -(uint64_t) number : (uint64_t) number;
	int count = 1;

	if (number < 0)
		*out++ = '-';
	for (uint64_t bound = 10; count < 19 && size >= bound; bound *= 10)
		count++;
	return put_digits(out, size, count);
}

static inline char *
put_hex(char *out, uint8_t byte)
{
	*out++ = "0123456789abcdef"[byte >> 4];
	*out++ = "0123456789abcdef"[byte & 15];
	return out;
}

static inline bool
needs_escape(uint8_t byte)
{
	return (byte < ' ') | (byte == '"') | (byte == '\\');
}

/* The compiler turns the inner loop into a few vector instructions. */
static inline bool
is_harmless(const char *text, int length)
{
	uint8_t found = 0;
	int i = 0;

	for (; i + 16 <= length; i += 16)
		for (int j = 0; j < 16; j++)
			found |= needs_escape(text[i + j]);
	for (; i < length; i++)
		found |= needs_escape(text[i]);
	return !found;
}

static char *
put_string(char *out, const char *text, int length)
{
	*out++ = '"';
	if (is_harmless(text, length))
		return put_literal(put(out, text, length), "\"");
	for (int i = 0; i < length; i++)
	{
		if (needs_escape(text[i]))
			out = put_hex(put_literal(out, "\\u00"), text[i]);
		else
			*out++ = text[i];
	}
	return put_literal(out, "\"");
}

static char *
put_uuid(char *out, const char *bytes)
{
	*out++ = '"';
	for (int i = 0; i < 16; i++)
	{
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*out++ = '-';
		out = put_hex(out, bytes[i]);
	}
	return put_literal(out, "\"");
}

/* The time is from 2000 on.  Neighbouring rows mostly have the same day. */
static char *
put_zoned_timestamp(char *out, int64_t time)
{
	static int64_t day = -1;
	static char day_text[sizeof("\"2000-01-01T")];
	int64_t seconds = time % USECS_PER_DAY / 1000000;

	if (time / USECS_PER_DAY != day)
	{
		time_t midnight = (time / USECS_PER_DAY + DAYS_FROM_1970_TO_2000) * 86400;

		day = time / USECS_PER_DAY;
		strftime(day_text, sizeof(day_text), "\"%FT", gmtime(&midnight));
	}
	out = put_literal(put_digits(put_literal(out, day_text), seconds / 3600, 2), ":");
	out = put_literal(put_digits(out, seconds / 60 % 60, 2), ":");
	out = put_literal(put_digits(out, seconds % 60, 2), ".");
	return put_literal(put_digits(out, time % 1000000, 6), "Z\"");
}

/* A numeric of up to 15 digits, without its point, as the fewest big-endian bytes in Base64. */
static char *
put_decimal(char *out, const char *in, int scale)
{
	static const char letters[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	int groups = int16_at(in);
	int zeros = 4 * (int16_at(in + 2) + 1 - groups) + scale;
	int64_t number = 0;
	int bits = 8;

	for (int i = 0; i < groups; i++)
		number = number * 10000 + int16_at(in + 8 + 2 * i);
	for (; zeros > 0; zeros--)
		number *= 10;
	for (; zeros < 0; zeros++)
		number /= 10;
	if (int16_at(in + 4) != 0)
		number = -number;
	while (number >> (bits - 1) != 0 && number >> (bits - 1) != -1)
		bits += 8;

	*out++ = '"';
	for (int done = 0; done < bits || done % 24 != 0; done += 6)
		*out++ = done < bits ? letters[(uint64_t) number << (64 - bits + done) >> 58] : '=';
	return put_literal(out, "\"");
}

static inline char *
put_value(char *out, const Column *column, const char *in, int length)
{
	switch (column->type)
	{
		case BOOLOID:
			return *in ? put_literal(out, "true") : put_literal(out, "false");
		case INT4OID:
			return put_integer(out, int32_at(in));
		case INT8OID:
			return put_integer(out, int64_at(in));
		case NUMERICOID:
			return put_decimal(out, in, column->scale);
		case TIMESTAMPOID:
			return put_integer(out, int64_at(in) + DAYS_FROM_1970_TO_2000 * USECS_PER_DAY);
		case TIMESTAMPTZOID:
			return put_zoned_timestamp(out, int64_at(in));
		case UUIDOID:
			return put_uuid(out, in);
		case BPCHAROID:
		case TEXTOID:
		case VARCHAROID:
			return put_string(out, in, length);
		default:
			die("a column's type is unknown");
	}
}

/* librdkafka copies the records.  Those that its queue has no room for are the last ones. */
static void
hand_over(int partition)
{
	Gathering *gathering = &gatherings[partition];

	for (int done = 0; done < gathering->count;)
	{
		done += rd_kafka_produce_batch(topic, partition, RD_KAFKA_MSG_F_COPY,
									   gathering->records + done, gathering->count - done);
		if (done == gathering->count)
			break;
		if (gathering->records[done].err != RD_KAFKA_RESP_ERR__QUEUE_FULL)
			die(rd_kafka_err2str(gathering->records[done].err));
		rd_kafka_poll(producer, 1);
	}
	gathering->count = gathering->used = 0;
}

/* An empty key is none. */
static void
send_record(const char *key, size_t key_length, const char *value, size_t length)
{
	static unsigned keyless_count = 0;
	int partition = key_length > 0 ? rd_kafka_msg_partitioner_murmur2(NULL, key, key_length,
																	  partition_count, NULL, NULL)
								   : (int) (keyless_count++ % partition_count);
	Gathering *gathering = &gatherings[partition];
	char *copy = gathering->bytes + gathering->used;

	put(put(copy, value, length), key, key_length);
	gathering->records[gathering->count++] =
		(rd_kafka_message_t){.payload = copy,
							 .len = length,
							 .key = key_length > 0 ? copy + length : NULL,
							 .key_len = key_length};
	gathering->used += length + key_length;
	if (gathering->count == RECORDS_PER_HANDOVER ||
		gathering->used > GATHERING_BYTES - MAX_RECORD_BYTES)
		hand_over(partition);
}

/* Makes an object of members that each begin with a comma.  Returns its length. */
static inline size_t
close_object(char *start, char *end)
{
	if (end == start)
		return 0;
	*start = '{';
	*end = '}';
	return end + 1 - start;
}

static void
send_row(const Table *table, const char *in)
{
	static char key[MAX_RECORD_BYTES / 2];
	static char value[MAX_RECORD_BYTES / 2];
	char *key_end = key;
	char *out = value;

	in += sizeof(int16_t);
	for (int i = 0; i < table->column_count; i++)
	{
		const Column *column = &table->columns[i];
		const char *member = out;
		char kind = *in++;

		memcpy(out, column->label, sizeof(column->label));
		out += column->label_length;
		if (kind == 'b')
		{
			out = put_value(out, column, in + sizeof(int32_t), int32_at(in));
			in += sizeof(int32_t) + int32_at(in);
		}
		else if (kind == 'n')
			out = put_literal(out, "null");
		else
			die("a value is toasted");
		if (column->is_key)
			key_end = put(key_end, member, out - member);
	}
	send_record(key, close_object(key, key_end), value, close_object(value, out));
}

static const char *
skip_row(const char *in)
{
	int count = int16_at(in);

	for (in += sizeof(int16_t); count > 0; count--)
		if (*in++ == 'b')
			in += sizeof(int32_t) + int32_at(in);
	return in;
}

/* Returns a free entry if the table is new. */
static inline Table *
find_table(Oid oid)
{
	for (int i = 0; i < MAX_TABLES; i++)
		if (tables[i].oid == oid || tables[i].oid == InvalidOid)
			return &tables[i];
	die("there are too many tables");
}

/* Under the full identity, pgoutput calls every column a key. */
static bool
is_key(Oid table, const char *column)
{
	for (int i = 0; i < PQntuples(key_columns); i++)
		if (strtoul(PQgetvalue(key_columns, i, 0), NULL, 10) == table &&
			strcmp(PQgetvalue(key_columns, i, 1), column) == 0)
			return true;
	return false;
}

static void
describe_table(const char *in)
{
	Table *table = find_table(int32_at(in));

	table->oid = int32_at(in);
	in += sizeof(Oid);
	in += strlen(in) + 1; /* the schema */
	in += strlen(in) + 2; /* the name, and the kind of identity */
	table->column_count = int16_at(in);
	if (table->column_count > MAX_COLUMNS)
		die("a table has too many columns");

	in += sizeof(int16_t);
	for (int i = 0; i < table->column_count; i++)
	{
		Column *column = &table->columns[i];
		const char *name = in + 1;

		in = name + strlen(name) + 1;
		column->label_length = snprintf(column->label, sizeof(column->label), ",\"%s\":", name);
		column->is_key = is_key(table->oid, name);
		column->type = int32_at(in);
		column->scale = (int32_at(in + sizeof(Oid)) - 4) & 0x7FF;
		in += sizeof(Oid) + sizeof(int32_t);
	}
}

/* Takes one message of pgoutput's.  A commit sets *end_lsn. */
static inline void
relay_message(const char *in, int length, uint64_t *end_lsn)
{
	const char *row = in + 1 + sizeof(Oid);

	if (length > MAX_ROW_BYTES)
		die("a row is too large");
	switch (*in)
	{
		case 'B':
			break;
		case 'C':
			*end_lsn = int64_at(in + 2 + sizeof(uint64_t));
			break;
		case 'R':
			describe_table(in + 1);
			break;
		case 'I':
		case 'U':
			if (*row != 'N')
				row = skip_row(row + 1);
			send_row(find_table(int32_at(in + 1)), row + 1);
			break;
		default:
			die("a change is neither an insert nor an update");
	}
}

/* Returns once the broker has the slot's next changes.  Returns false if there were no more. */
static bool
relay_batch(const char *slot, uint64_t *end_lsn)
{
	char command[512];
	char *row;
	int length;
	long count = 0;

	snprintf(command, sizeof(command),
			 "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('%s', NULL, %d,"
			 " 'proto_version', '1', 'publication_names', '%s', 'binary', 'true'))"
			 " TO STDOUT (FORMAT binary)",
			 slot, MESSAGES_PER_READ, slot);
	PQclear(query(command, PGRES_COPY_OUT));
	while ((length = PQgetCopyData(connection, &row, false)) > 0)
	{
		const char *in = row + (count++ == 0 ? COPY_HEADER_BYTES : 0);

		/* A row is a count of fields, a length and the message.  The trailer's count is -1. */
		if (int16_at(in) == 1)
			relay_message(in + 6, int32_at(in + 2), end_lsn);
		PQfreemem(row);
	}
	if (length != -1 || PQresultStatus(PQgetResult(connection)) != PGRES_COMMAND_OK)
		die(PQerrorMessage(connection));

	for (int partition = 0; partition < partition_count; partition++)
		hand_over(partition);

	/* A good record makes no report, so nothing would end a longer wait. */
	while (rd_kafka_flush(producer, 1) != RD_KAFKA_RESP_ERR_NO_ERROR)
		continue;
	return count > MESSAGES_PER_READ;
}

static void
advance_slot(const char *slot, uint64_t lsn)
{
	char command[256];

	snprintf(command, sizeof(command), "SELECT pg_replication_slot_advance('%s', '%X/%X')", slot,
			 (uint32_t) (lsn >> 32), (uint32_t) lsn);
	PQclear(query(command, PGRES_TUPLES_OK));
}

int
main(int argc, char **argv)
{
	uint64_t end_lsn = 0;
	double start;

	if (argc < FIRST_PROPERTY)
		die("the arguments are SLOT TOPIC [PROPERTY VALUE]...; the publication has the slot's name");
	producer = open_producer(argc - FIRST_PROPERTY, argv + FIRST_PROPERTY);
	topic = rd_kafka_topic_new(producer, argv[2], NULL);
	partition_count = count_partitions(producer, topic);
	if (partition_count > MAX_PARTITIONS)
		die("the topic has too many partitions");

	connection = PQconnectdb(CONNECTION_OPTIONS);
	key_columns = query("SELECT attrelid, attname FROM pg_index JOIN pg_attribute"
						" ON attrelid = indrelid AND attnum = ANY (indkey)"
						" WHERE indisprimary AND indrelid >= 16384",
						PGRES_TUPLES_OK);

	start = now();
	while (relay_batch(argv[1], &end_lsn))
		advance_slot(argv[1], end_lsn);
	printf("%f\n", now() - start);
	advance_slot(argv[1], end_lsn);
	return EXIT_SUCCESS;
}
