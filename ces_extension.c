/*
 * ces_extension.c
 *		The module's entry points.
 */
#include "postgres.h"

#include "compat.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/guc.h"

#include "api/permissions.h"
#include "auth/allowed.h"
#include "auth/token.h"
#include "catalog/claims.h"
#include "catalog/credential.h"
#include "cdc/query/lazy_scan.h"
#include "ddl/hooks.h"
#include "dest/slot/output.h"
#include "shmem/setup.h"
#include "worker/launcher.h"
#include "worker/transaction.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);
PGDLLEXPORT void _PG_output_plugin_init(OutputPluginCallbacks *callbacks);

void
_PG_init(void)
{
	/* Loaded later, we can only tell our callers to preload us. */
	if (!process_shared_preload_libraries_in_progress)
		return;

	ces_shared_init();
	ces_allowed_init();
	ces_token_init();
	ces_credential_log_init();
	ces_launcher_init();
	ces_transaction_init();
	ces_claims_init();
	ces_hooks_init();
	ces_permissions_init();
	ces_lazy_scan_init();

	MarkGUCPrefixReserved("ces");
}

void
_PG_output_plugin_init(OutputPluginCallbacks *callbacks)
{
	ces_output_init(callbacks);
}
