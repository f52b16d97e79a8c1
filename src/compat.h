/*
 * compat.h
 *		Everything that differs between PostgreSQL 15 and 19.
 */
#ifndef CES_COMPAT_H
#define CES_COMPAT_H

#include "catalog/pg_attribute.h"
#include "catalog/pg_class.h"
#include "catalog/pg_database.h"
#include "replication/reorderbuffer.h"
#include "replication/slot.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

/*
 * 19 has new ways to change a table's rows, which nobody has checked against the guards and the
 * decoder.  So building for it has to be asked for, with COPT=-DCES_TRY_UNSUPPORTED.
 */
#if PG_VERSION_NUM < 150000 || (PG_VERSION_NUM >= 190000 && !defined(CES_TRY_UNSUPPORTED))
#error "ces supports PostgreSQL 15 to 18"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#define ces_owns_database(database, role) object_ownercheck(DatabaseRelationId, database, role)
#define ces_owns_relation(relid, role) object_ownercheck(RelationRelationId, relid, role)
#define ces_schema_aclcheck(schema, role, mode)                                                    \
	object_aclcheck(NamespaceRelationId, schema, role, mode)
#define ces_slot_is_invalidated(data) ((data)->invalidated != RS_INVAL_NONE)
#else
#define ces_owns_database(database, role) pg_database_ownercheck(database, role)
#define ces_owns_relation(relid, role) pg_class_ownercheck(relid, role)
#define ces_schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#define ces_slot_is_invalidated(data) ((data)->invalidated_at != InvalidXLogRecPtr)
#endif

/* ExecutorCheckPerms_hook gets a list of these in "permissions". */
#if PG_VERSION_NUM >= 160000
typedef RTEPermissionInfo CesPermission;
#define CES_PERMISSION_HOOK_PARAMETERS List *range_table, List *permissions, bool reports
#define CES_PERMISSION_HOOK_ARGUMENTS range_table, permissions, reports
#else
typedef RangeTblEntry CesPermission;
#define CES_PERMISSION_HOOK_PARAMETERS List *permissions, bool reports
#define CES_PERMISSION_HOOK_ARGUMENTS permissions, reports
#endif

/* From 17 on this is a failover slot, which a standby's slot synchronization copies. */
#if PG_VERSION_NUM >= 190000
#define ces_slot_create_ephemeral(name)                                                            \
	ReplicationSlotCreate(name, true, RS_EPHEMERAL, false, false, true, false)
#elif PG_VERSION_NUM >= 170000
#define ces_slot_create_ephemeral(name)                                                            \
	ReplicationSlotCreate(name, true, RS_EPHEMERAL, false, true, false)
#else
#define ces_slot_create_ephemeral(name) ReplicationSlotCreate(name, true, RS_EPHEMERAL, false)
#endif

#if PG_VERSION_NUM >= 170000
#include "replication/slotsync.h"

#define ces_slot_lacks_synced_flag(data)                                                           \
	(sync_replication_slots && (data)->failover && !(data)->synced)
#define ces_slot_set_synced_flag(data) ((data)->synced = true)
#define ces_slot_drop_temporary() ReplicationSlotCleanup(false)
#define ces_standby_slots_have(lsn) StandbySlotsHaveCaughtup(lsn, DEBUG1)
#define ces_change_tuple(tuple) (tuple)
#define ces_wait_event(name) WaitEventExtensionNew(name)
#define ces_create_wait_event_set(nevents) CreateWaitEventSet(NULL, nevents)
#else
#define ces_slot_lacks_synced_flag(data) false
#define ces_slot_set_synced_flag(data) ((void) 0)
#define ces_slot_drop_temporary() ReplicationSlotCleanup()
#define ces_standby_slots_have(lsn) true
#define ces_change_tuple(buffer) ((buffer) ? &(buffer)->tuple : NULL)
#define ces_wait_event(name) PG_WAIT_EXTENSION
#define ces_create_wait_event_set(nevents) CreateWaitEventSet(TopMemoryContext, nevents)
#endif

#if PG_VERSION_NUM >= 170000
#define ces_json_lexer(json, length)                                                               \
	makeJsonLexContextCstringLen(NULL, json, length, PG_UTF8, false)
#else
#define ces_json_lexer(json, length) makeJsonLexContextCstringLen(json, length, PG_UTF8, false)
#endif

#if PG_VERSION_NUM >= 180000
#define ces_slot_acquire(name) ReplicationSlotAcquire(name, true, true)
#define ces_attribute_is_virtual(attribute)                                                        \
	((attribute)->attgenerated == ATTRIBUTE_GENERATED_VIRTUAL)
#define ces_never_null(descriptor, i)                                                              \
	(TupleDescCompactAttr(descriptor, i)->attnullability == ATTNULLABLE_VALID)
#else
#define ces_slot_acquire(name) ReplicationSlotAcquire(name, true)
#define ces_attribute_is_virtual(attribute) false
#define ces_never_null(descriptor, i) (TupleDescAttr(descriptor, i)->attnotnull)
#endif

/*
 * Whether decoding replays a transaction's invalidations inside the others that were open at its
 * commit.  That came in a minor release, so the running server is asked, not the headers.
 */
static inline bool
ces_log_invalidates_open_transactions(void)
{
	int version = atoi(GetConfigOption("server_version_num", false, false));

	return version >= (PG_MAJORVERSION_NUM == 15   ? 150013
					   : PG_MAJORVERSION_NUM == 16 ? 160009
												   : 170005);
}

/* The tablespace in which a relation's file is opened; it can be assigned to. */
#if PG_VERSION_NUM >= 160000
#define ces_file_tablespace(table) ((table)->rd_locator.spcOid)
#else
#define ces_file_tablespace(table) ((table)->rd_node.spcNode)
#endif

/* The file of a WAL record's block or of a buffered change, and the table that has a file. */
#if PG_VERSION_NUM >= 160000
#include "utils/relfilenumbermap.h"
#define ces_block_database(block) ((block)->rlocator.dbOid)
#define ces_block_tablespace(block) ((block)->rlocator.spcOid)
#define ces_block_file_number(block) ((block)->rlocator.relNumber)
#define ces_change_tablespace(change) ((change)->data.tp.rlocator.spcOid)
#define ces_change_file_number(change) ((change)->data.tp.rlocator.relNumber)
#define ces_relid_by_file(tablespace, number) RelidByRelfilenumber(tablespace, number)
#else
#include "utils/relfilenodemap.h"
#define ces_block_database(block) ((block)->rnode.dbNode)
#define ces_block_tablespace(block) ((block)->rnode.spcNode)
#define ces_block_file_number(block) ((block)->rnode.relNode)
#define ces_change_tablespace(change) ((change)->data.tp.relnode.spcNode)
#define ces_change_file_number(change) ((change)->data.tp.relnode.relNode)
#define ces_relid_by_file(tablespace, number) RelidByRelfilenode(tablespace, number)
#endif

/* Makes the transaction if it is new.  No version exports a lookup, but each keeps its last result.
 */
static inline ReorderBufferTXN *
ces_buffered_transaction(ReorderBuffer *buffer, TransactionId xid, XLogRecPtr lsn)
{
	ReorderBufferProcessXid(buffer, xid, lsn);
	Assert(buffer->by_txn_last_txn->xid == xid);
	return buffer->by_txn_last_txn;
}

/* Whether this transaction created, truncated or rewrote the table. */
#if PG_VERSION_NUM >= 160000
#define ces_has_new_storage(table) ((table)->rd_createSubid || (table)->rd_firstRelfilelocatorSubid)
#else
#define ces_has_new_storage(table) ((table)->rd_createSubid || (table)->rd_firstRelfilenodeSubid)
#endif

#if PG_VERSION_NUM >= 170000
#define ces_sets_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define ces_sets_expression(command) false
#endif

#if PG_VERSION_NUM >= 190000
#define ces_insert_index_tuples(target, slot, executor)                                            \
	ExecInsertIndexTuples(target, executor, 0, slot, NIL, NULL)
#elif PG_VERSION_NUM >= 160000
#define ces_insert_index_tuples(target, slot, executor)                                            \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL, false)
#else
#define ces_insert_index_tuples(target, slot, executor)                                            \
	ExecInsertIndexTuples(target, slot, executor, false, false, NULL, NIL)
#endif

#if PG_VERSION_NUM >= 190000
#define ces_index_beginscan(table, index, snapshot, key_count)                                     \
	index_beginscan(table, index, snapshot, NULL, key_count, 0, SO_NONE)
#elif PG_VERSION_NUM >= 180000
#define ces_index_beginscan(table, index, snapshot, key_count)                                     \
	index_beginscan(table, index, snapshot, NULL, key_count, 0)
#else
#define ces_index_beginscan(table, index, snapshot, key_count)                                     \
	index_beginscan(table, index, snapshot, key_count, 0)
#endif

/* What an ExecutorCheckPerms_hook takes. */
#if PG_VERSION_NUM >= 160000
#define CES_PERMISSION_PARAMETERS List *range_table, List *permissions, bool should_report
#define CES_PERMISSION_ARGUMENTS range_table, permissions, should_report
#else
#define CES_PERMISSION_PARAMETERS List *range_table, bool should_report
#define CES_PERMISSION_ARGUMENTS range_table, should_report
#endif

/* The order of an expression by an operator, if the query has a use for it. */
#if PG_VERSION_NUM >= 160000
#define ces_expression_pathkey(root, expression, less, relids)                                     \
	build_expression_pathkey(root, expression, less, relids, false)
#else
#define ces_expression_pathkey(root, expression, less, relids)                                     \
	build_expression_pathkey(root, expression, NULL, less, relids, false)
#endif

#if PG_VERSION_NUM >= 190000
#define ces_table_beginscan(table, snapshot) table_beginscan(table, snapshot, 0, NULL, SO_NONE)
#define ces_table_beginscan_tidrange(table, snapshot, lowest, highest)                             \
	table_beginscan_tidrange(table, snapshot, lowest, highest, SO_NONE)
#define ces_table_delete_nowait(table, tid, command, snapshot, failure)                            \
	table_tuple_delete(table, tid, command, 0, snapshot, InvalidSnapshot, false, failure)
#define ces_plan_writes(plan) (!bms_is_empty((plan)->resultRelationRelids))
#define ces_shmem_init_hash(name, size, control, flags) ShmemInitHash(name, size, control, flags)
#else
#define ces_table_beginscan(table, snapshot) table_beginscan(table, snapshot, 0, NULL)
#define ces_table_beginscan_tidrange(table, snapshot, lowest, highest)                             \
	table_beginscan_tidrange(table, snapshot, lowest, highest)
#define ces_table_delete_nowait(table, tid, command, snapshot, failure)                            \
	table_tuple_delete(table, tid, command, snapshot, InvalidSnapshot, false, failure, false)
#define ces_plan_writes(plan) ((plan)->resultRelations != NIL)
#define ces_shmem_init_hash(name, size, control, flags)                                            \
	ShmemInitHash(name, size, size, control, flags)
#endif

#if PG_VERSION_NUM >= 190000
#define ces_create_init_decoding_context(plugin, routine)                                          \
	CreateInitDecodingContext(plugin, NIL, false, false, InvalidXLogRecPtr, routine, NULL, NULL,   \
							  NULL)
#define ces_find_next_record(reader, lsn, problem) XLogFindNextRecord(reader, lsn, problem)
#define ces_commit_time(txn) ((txn)->commit_time)
#define ces_slot_active_pid(slot)                                                                  \
	((slot)->active_proc == INVALID_PROC_NUMBER ? 0 : GetPGProcByNumber((slot)->active_proc)->pid)
#else
#define ces_create_init_decoding_context(plugin, routine)                                          \
	CreateInitDecodingContext(plugin, NIL, false, InvalidXLogRecPtr, routine, NULL, NULL, NULL)
#define ces_find_next_record(reader, lsn, problem) XLogFindNextRecord(reader, lsn)
#define ces_commit_time(txn) ((txn)->xact_time.commit_time)
#define ces_slot_active_pid(slot) ((slot)->active_pid)
#endif

/* The origin that this session's commits are marked with; both variables can be assigned to. */
#if PG_VERSION_NUM >= 190000
#define RepOriginId ReplOriginId
#define InvalidRepOriginId InvalidReplOriginId
#define ces_session_origin (replorigin_xact_state.origin)
#define ces_session_origin_lsn (replorigin_xact_state.origin_lsn)
#else
#define ces_session_origin replorigin_session_origin
#define ces_session_origin_lsn replorigin_session_origin_lsn
#endif

/* How a signal handler passes its SIGNAL_ARGS on to another. */
#if PG_VERSION_NUM >= 190000
#define CES_SIGNAL_ARGUMENTS postgres_signal_arg, pg_siginfo
#else
#define CES_SIGNAL_ARGUMENTS postgres_signal_arg
#endif

#endif
