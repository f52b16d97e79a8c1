/*
 * tracking_sql.c
 *		What the SQL that starts and stops tracking a table needs from C.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_index.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/inval.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "catalog/claims.h"

PG_FUNCTION_INFO_V1(ces_sql_set_replica_identity);
PG_FUNCTION_INFO_V1(ces_sql_check_writable);
PG_FUNCTION_INFO_V1(ces_sql_invalidate);

static HeapTuple
copy_catalog_row(int cache_id, Oid object)
{
	HeapTuple row = SearchSysCacheCopy1(cache_id, ObjectIdGetDatum(object));

	if (!HeapTupleIsValid(row))
		elog(ERROR, "cache lookup failed for relation %u", object);
	return row;
}

static void
store_catalog_row(Oid catalog_id, HeapTuple row)
{
	Relation catalog = table_open(catalog_id, RowExclusiveLock);

	CatalogTupleUpdate(catalog, &row->t_self, row);
	table_close(catalog, RowExclusiveLock);
}

/*
 * DDL that met our uncommitted row of pg_class would fail, so the table's lock should last until
 * the commit.  But a group can have more tables than the lock table has room for.
 */
static bool
has_room_for_lock(void)
{
	static TransactionId transaction = InvalidTransactionId;
	static int64 kept = 0;

	if (transaction != GetTopTransactionId())
		kept = 0;
	transaction = GetTopTransactionId();
	return kept++ < (int64) max_locks_per_xact * MaxBackends / 4;
}

/*
 * ALTER TABLE ... REPLICA IDENTITY, but without its lock, which would block readers and, for tens
 * of thousands of tables at once, overflow the lock table.  The caller keeps writers out if it
 * needs the new identity to hold from its commit on.
 */
Datum
ces_sql_set_replica_identity(PG_FUNCTION_ARGS)
{
	Oid identity_index = PG_GETARG_OID(2);
	Relation table;
	HeapTuple row;
	ListCell *cell;

	ces_lock_patiently(PG_GETARG_OID(0), ShareUpdateExclusiveLock);
	table = try_table_open(PG_GETARG_OID(0), NoLock);
	if (table == NULL)
		PG_RETURN_VOID();

	foreach(cell, RelationGetIndexList(table))
	{
		bool is_identity = lfirst_oid(cell) == identity_index;

		row = copy_catalog_row(INDEXRELID, lfirst_oid(cell));
		if (((Form_pg_index) GETSTRUCT(row))->indisreplident != is_identity)
		{
			((Form_pg_index) GETSTRUCT(row))->indisreplident = is_identity;
			store_catalog_row(IndexRelationId, row);
		}
	}

	row = copy_catalog_row(RELOID, RelationGetRelid(table));
	((Form_pg_class) GETSTRUCT(row))->relreplident = PG_GETARG_CHAR(1);
	store_catalog_row(RelationRelationId, row);

	table_close(table, has_room_for_lock() ? NoLock : ShareUpdateExclusiveLock);
	PG_RETURN_VOID();
}

/* Raises the error that a publication would make an UPDATE or a DELETE raise. */
Datum
ces_sql_check_writable(PG_FUNCTION_ARGS)
{
	Relation table = table_open(PG_GETARG_OID(0), AccessShareLock);

	CheckCmdReplicaIdentity(table, CMD_UPDATE);
	CheckCmdReplicaIdentity(table, CMD_DELETE);
	table_close(table, AccessShareLock);
	PG_RETURN_VOID();
}

/* The invalidation travels in the log, and has readers look the table up again at that point. */
Datum
ces_sql_invalidate(PG_FUNCTION_ARGS)
{
	CacheInvalidateRelcacheByRelid(PG_GETARG_OID(0));
	PG_RETURN_VOID();
}
