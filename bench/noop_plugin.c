/*
 * noop_plugin.c
 *		An output plugin that only counts: the floor for any use of logical decoding.
 *
 * Every row change is decoded and reassembled as for a real plugin.  The count
 * is reported at the end, so that the benchmark can check it.
 */
#include "postgres.h"

#include "replication/logical.h"
#include "replication/output_plugin.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *callbacks);

static uint64 changes;

static void
noop_startup(LogicalDecodingContext *context, OutputPluginOptions *options, bool is_init)
{
	options->output_type = OUTPUT_PLUGIN_TEXTUAL_OUTPUT;
	changes = 0;
}

static void
noop_begin(LogicalDecodingContext *context, ReorderBufferTXN *txn)
{
}

static void
noop_change(LogicalDecodingContext *context, ReorderBufferTXN *txn, Relation relation,
			ReorderBufferChange *change)
{
	changes++;
}

static void
noop_commit(LogicalDecodingContext *context, ReorderBufferTXN *txn, XLogRecPtr commit_lsn)
{
}

static void
noop_shutdown(LogicalDecodingContext *context)
{
	ereport(NOTICE, (errmsg("decoded " UINT64_FORMAT " changes", changes)));
}

void
_PG_output_plugin_init(OutputPluginCallbacks *callbacks)
{
	callbacks->startup_cb = noop_startup;
	callbacks->begin_cb = noop_begin;
	callbacks->change_cb = noop_change;
	callbacks->commit_cb = noop_commit;
	callbacks->shutdown_cb = noop_shutdown;
}
