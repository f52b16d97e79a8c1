/*
 * output.c
 *		The "ces" output plugin: gives a slot's client the records that the broker would get.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "mb/pg_wchar.h"
#include "replication/walsender.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"

#include "decode/decoder.h"
#include "dest/slot/output.h"
#include "event/encoder.h"

typedef struct ChannelEntry
{
	pg_uuid_t group_id;
	CesChannel channel;
} ChannelEntry;

typedef struct SlotOutlet
{
	CesOutlet outlet;
	LogicalDecodingContext *context;
	HTAB *channels;
	char *group_name; /* NULL for all groups */
	bool binary;
} SlotOutlet;

static LogicalDecodeBeginCB decoder_begin;

static CesChannel *
find_channel(CesOutlet *outlet, const CesGroupConfig *group)
{
	SlotOutlet *slot = (SlotOutlet *) outlet;
	ChannelEntry *entry;
	bool found;

	if (slot->group_name && pg_strcasecmp(slot->group_name, group->name) != 0)
		return NULL;

	if (!slot->binary && !ces_outlet_format(outlet, group)->is_text)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg("cannot return the events of stream group \"%s\" as text", group->name),
			 errhint(
				 "Use pg_logical_slot_peek_binary_changes() or pg_logical_slot_get_binary_changes(), with the option \"binary\".")));

	entry = hash_search(slot->channels, &group->id, HASH_ENTER, &found);
	if (!found)
		ces_channel_init(&entry->channel, group);
	entry->channel.max_record_bytes = ces_record_room(group->max_message_bytes);
	return &entry->channel;
}

static void
write_record(CesOutlet *outlet, CesChannel *channel, const CesRecord *record)
{
	LogicalDecodingContext *context = ((SlotOutlet *) outlet)->context;

	/* A tombstone is nothing but its key, and a slot's output has no keys. */
	if (record->value.data == NULL)
		return;

	/* A client that confirms this position gets the whole transaction again, and so loses none. */
	context->write_location = record->transaction->commit_lsn;

	OutputPluginPrepareWrite(context, true);
	appendBinaryStringInfo(context->out, record->value.data, record->value.length);
	OutputPluginWrite(context, true);
}

static void
read_options(SlotOutlet *slot, List *options)
{
	ListCell *cell;

	foreach(cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, "stream_group_name") == 0)
			slot->group_name = pstrdup(defGetString(option));
		else if (strcmp(option->defname, "binary") == 0)
			slot->binary |=
				option->arg == NULL ||
				DatumGetBool(DirectFunctionCall1(boolin, CStringGetDatum(defGetString(option))));
		else
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("unrecognized option \"%s\" for plugin ces", option->defname),
							errhint("The options are \"stream_group_name\" and \"binary\".")));
	}
}

static void
on_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_init)
{
	HASHCTL channels = {.keysize = sizeof(pg_uuid_t),
						.entrysize = sizeof(ChannelEntry),
						.hcxt = CurrentMemoryContext};
	SlotOutlet *slot;

	/* A worker has no client to write to; it attaches a sink of its own. */
	if (is_init || context->write == NULL)
		return;

	slot = palloc0(sizeof(SlotOutlet));
	slot->outlet =
		(CesOutlet){.lacks_registry = true, .channel = find_channel, .send = write_record};
	slot->context = context;
	slot->channels =
		hash_create("ces channels", 16, &channels, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	/* Events are UTF-8, which in another encoding's database is not text. */
	slot->binary = am_walsender || GetDatabaseEncoding() != PG_UTF8;
	read_options(slot, context->output_plugin_options);
	options->output_type =
		slot->binary ? OUTPUT_PLUGIN_BINARY_OUTPUT : OUTPUT_PLUGIN_TEXTUAL_OUTPUT;

	ces_decoder_attach(context, ces_encoder_create(&slot->outlet), NIL);
}

/* The session is someone else's, so the settings last only as long as the replayed transaction. */
static void
on_begin(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
	if (context->write != NULL)
		ces_value_settings_apply(GUC_ACTION_LOCAL);
	decoder_begin(context, txn);
}

void
ces_output_init(OutputPluginCallbacks *callbacks)
{
	ces_decoder_set_callbacks(callbacks);
	decoder_begin = callbacks->begin_cb;
	callbacks->begin_cb = on_begin;
	callbacks->startup_cb = on_startup;
}
