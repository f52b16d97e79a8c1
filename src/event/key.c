/*
 * key.c
 *		The record key of an event, which decides its partition.
 *
 * These bytes are documented and must never change: a key that moved to another partition would
 * break the order of its row's changes.
 */
#include "postgres.h"

#include "common/sha2.h"
#include "compat.h"
#include "utils/builtins.h"

#include "event/key.h"

/* A longer key is replaced by its digest, so that it always leaves room for data. */
#define MAX_KEY_BYTES 4096

static void
append_group(CesBuffer *key, const CesGroupConfig *group)
{
	ces_buffer_advance(key, ces_put_uuid(ces_buffer_reserve(key, CES_UUID_LENGTH), &group->id));
}

/* Starts a JSON array of the table's names, and leaves it open. */
static void
append_table(CesBuffer *key, const CesTable *table)
{
	ces_append_literal(key, "[\"");
	ces_append_name(key, table->schema, 1);
	ces_append_literal(key, "\",\"");
	ces_append_name(key, table->name, 1);
	ces_append_literal(key, "\"");
}

void
ces_key_prepare(CesKeyPlan *plan, const CesTableView *view, const CesMember *member)
{
	CesBuffer prefix;

	ces_buffer_init(&prefix);
	plan->partition_column = -1;

	switch (view->group->partition_scheme)
	{
		case CES_PARTITION_NONE:
			break;
		case CES_PARTITION_STREAM_GROUP:
			append_group(&prefix, view->group);
			break;
		case CES_PARTITION_COLUMN:
			plan->partition_column = ces_table_find_column(view->table, member->partition_column);
			break;
		case CES_PARTITION_TABLE:
		case CES_PARTITION_PRIMARY_KEY:
			append_table(&prefix, view->table);
			break;
	}
	plan->prefix = ces_buffer_take(&prefix);
	pfree(prefix.data);
}

static void
append_column(CesBuffer *key, const CesEvent *event, int column, int depth)
{
	const CesEventImage *subject = ces_event_subject(event);
	int source = event->view->table->columns[column].source;

	if (!subject->nulls[source])
		ces_append_value(key, &event->view->writers[column], subject->values[source], depth);
}

/* Only key_columns can be NULL. */
static void
append_element(CesBuffer *key, const CesEvent *event, int column)
{
	if (ces_event_subject(event)->nulls[event->view->table->columns[column].source])
	{
		ces_append_literal(key, ",null");
		return;
	}
	ces_append_literal(key, ",\"");
	append_column(key, event, column, 1);
	ces_append_literal(key, "\"");
}

static void
replace_by_digest(CesBuffer *key)
{
	text *whole = cstring_to_text_with_len(key->data, key->length);
	bytea *digest = DatumGetByteaP(DirectFunctionCall1(sha256_bytea, PointerGetDatum(whole)));

	ces_buffer_advance(key,
					   ces_put_hex(key->data, (uint8 *) VARDATA(digest), PG_SHA256_DIGEST_LENGTH));
}

static inline void
append_scheme_key(CesBuffer *key, const CesKeyPlan *plan, const CesEvent *event)
{
	const CesTableView *view = event->view;
	CesPartitionScheme scheme = view->group->partition_scheme;

	ces_append_text(key, plan->prefix);
	if (plan->partition_column >= 0)
		append_column(key, event, plan->partition_column, 0);

	for (int i = 0; scheme == CES_PARTITION_PRIMARY_KEY && i < view->table->key_count; i++)
		append_element(key, event, view->table->key[i]);
	if (scheme == CES_PARTITION_PRIMARY_KEY || scheme == CES_PARTITION_TABLE)
		ces_append_literal(key, "]");

	if (key->length > MAX_KEY_BYTES)
		replace_by_digest(key);
}

/*
 * A format with keys of its own has consumers that can read no others.  So under another scheme its
 * records keep their keys, and the scheme's bytes only choose the partition.
 */
void
ces_key_encode(const CesKeyPlan *plan, const CesEvent *event, CesMessage *message)
{
	const CesFormat *format = message->format;
	CesPartitionScheme scheme = event->view->group->partition_scheme;

	message->has_key = scheme != CES_PARTITION_NONE;
	if (!message->has_key)
		return;
	if (format->encode_key == NULL)
	{
		append_scheme_key(&message->key, plan, event);
		return;
	}

	message->has_key = format->encode_key(event, message);
	message->has_tombstone = format->has_tombstones && event->operation == CES_DELETE;
	message->has_partition_key = scheme != CES_PARTITION_PRIMARY_KEY;
	if (message->has_partition_key)
		append_scheme_key(&message->partition_key, plan, event);
}

/* It has no key.  But where a table's rows all go to one partition, it must stay in order with
 * them. */
void
ces_key_for_truncation(const CesKeyPlan *plan, const CesEvent *event, CesMessage *message)
{
	CesPartitionScheme scheme = event->view->group->partition_scheme;

	message->has_key = false;
	message->has_partition_key =
		scheme == CES_PARTITION_TABLE || scheme == CES_PARTITION_STREAM_GROUP;
	if (message->has_partition_key)
		append_scheme_key(&message->partition_key, plan, event);
}

/* An event that goes to all partitions needs no key to choose one, but a compacted topic does. */
void
ces_key_for_table(CesMessage *message, const CesTable *table)
{
	message->has_key = true;
	append_table(&message->key, table);
	ces_append_literal(&message->key, "]");
}

/* "key" is the application's, or NULL. */
void
ces_key_for_outbox(CesMessage *message, const CesGroupConfig *group, const char *key)
{
	message->has_key = key != NULL || group->partition_scheme == CES_PARTITION_STREAM_GROUP;
	if (key != NULL)
		ces_append_name(&message->key, key, 0);
	else if (message->has_key)
		append_group(&message->key, group);

	if (message->key.length > MAX_KEY_BYTES)
		replace_by_digest(&message->key);
}
