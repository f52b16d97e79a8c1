/*
 * features_sql.c
 *		What the SQL that enables and disables a feature needs from C.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/pg_lsn.h"

#include "catalog/arguments.h"
#include "decode/reader.h"
#include "worker/slot_mark.h"
#include "worker/transaction.h"

PG_FUNCTION_INFO_V1(ces_sql_create_slot);
PG_FUNCTION_INFO_V1(ces_sql_drop_slot);
PG_FUNCTION_INFO_V1(ces_sql_adopt_slot);
PG_FUNCTION_INFO_V1(ces_sql_slot_name);
PG_FUNCTION_INFO_V1(ces_sql_notify_workers);
PG_FUNCTION_INFO_V1(ces_sql_wal_end);
PG_FUNCTION_INFO_V1(ces_sql_timeline);
PG_FUNCTION_INFO_V1(ces_sql_timeline_end);

Datum
ces_sql_create_slot(PG_FUNCTION_ARGS)
{
	PG_RETURN_LSN(ces_transaction_create_slot(CES_GETARG_FEATURE(0)));
}

Datum
ces_sql_drop_slot(PG_FUNCTION_ARGS)
{
	ces_transaction_drop_slot(CES_GETARG_FEATURE(0));
	PG_RETURN_VOID();
}

Datum
ces_sql_adopt_slot(PG_FUNCTION_ARGS)
{
	ces_slot_mark_remove(CES_GETARG_FEATURE(0));
	PG_RETURN_VOID();
}

Datum
ces_sql_slot_name(PG_FUNCTION_ARGS)
{
	Name name = palloc0(NAMEDATALEN);

	ces_feature_slot_name(CES_GETARG_FEATURE(0), MyDatabaseId, NameStr(*name));
	PG_RETURN_NAME(name);
}

Datum
ces_sql_notify_workers(PG_FUNCTION_ARGS)
{
	ces_transaction_changes_configuration();
	PG_RETURN_VOID();
}

Datum
ces_sql_wal_end(PG_FUNCTION_ARGS)
{
	if (RecoveryInProgress())
		PG_RETURN_NULL();
	PG_RETURN_LSN(ces_wal_end());
}

Datum
ces_sql_timeline(PG_FUNCTION_ARGS)
{
	PG_RETURN_INT64(GetWALInsertionTimeLine());
}

/* Where this server's history left the given timeline, or NULL if it was never on it. */
Datum
ces_sql_timeline_end(PG_FUNCTION_ARGS)
{
	List *history = readTimeLineHistory(GetWALInsertionTimeLine());
	TimeLineID timeline = PG_GETARG_INT64(0);

	if (!tliInHistory(timeline, history))
		PG_RETURN_NULL();
	PG_RETURN_LSN(tliSwitchPoint(timeline, history, NULL));
}
