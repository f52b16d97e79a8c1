/*
 * slot.c
 *		The replication slots that ces owns: one for each enabled feature of a database.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlogutils.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "miscadmin.h"
#include "replication/logical.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "catalog/config.h"
#include "decode/slot.h"

static CesSlotInfo *
describe_if_ours(const ReplicationSlotPersistentData *data, pid_t active_pid)
{
	if (data->persistency != RS_PERSISTENT || strcmp(NameStr(data->plugin), CES_PLUGIN_NAME) != 0)
		return NULL;

	for (CesFeature feature = 0; feature < CES_FEATURE_COUNT; feature++)
	{
		char name[NAMEDATALEN];
		CesSlotInfo *info;

		ces_feature_slot_name(feature, data->database, name);
		if (strcmp(NameStr(data->name), name) != 0)
			continue;

		info = palloc(sizeof(CesSlotInfo));
		*info = (CesSlotInfo){.database = data->database,
							  .feature = feature,
							  .active_pid = active_pid,
							  .is_lost = ces_slot_is_invalidated(data),
							  .restart_lsn = data->restart_lsn,
							  .confirmed_lsn = data->confirmed_flush};
		return info;
	}
	return NULL;
}

/* Returns false if the place is free.  The caller holds ReplicationSlotControlLock. */
static bool
copy_slot(int place, ReplicationSlotPersistentData *data, pid_t *active_pid)
{
	ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[place];

	if (!slot->in_use)
		return false;
	SpinLockAcquire(&slot->mutex);
	*data = slot->data;
	*active_pid = ces_slot_active_pid(slot);
	SpinLockRelease(&slot->mutex);
	return true;
}

/* A list of CesSlotInfo, for all databases. */
List *
ces_slots_list(void)
{
	List *slots = NIL;
	ReplicationSlotPersistentData data;
	pid_t active_pid;
	CesSlotInfo *info;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
		if (copy_slot(i, &data, &active_pid) &&
			(info = describe_if_ours(&data, active_pid)) != NULL)
			slots = lappend(slots, info);
	LWLockRelease(ReplicationSlotControlLock);
	return slots;
}

/*
 * A list of ReplicationSlotPersistentData: the readable slots with our plugin, clients' included.
 */
List *
ces_plugin_slots(Oid database)
{
	List *slots = NIL;
	ReplicationSlotPersistentData data;
	pid_t active_pid;

	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
		if (copy_slot(i, &data, &active_pid) && data.database == database &&
			strcmp(NameStr(data.plugin), CES_PLUGIN_NAME) == 0 && !ces_slot_is_invalidated(&data))
			slots = lappend(slots, memcpy(palloc(sizeof(data)), &data, sizeof(data)));
	LWLockRelease(ReplicationSlotControlLock);
	return slots;
}

CesSlotInfo *
ces_slot_find(Oid database, CesFeature feature)
{
	ListCell *cell;

	foreach(cell, ces_slots_list())
	{
		CesSlotInfo *info = lfirst(cell);

		if (info->database == database && info->feature == feature)
			return info;
	}
	return NULL;
}

/* Whether the server had room for another slot a moment ago. */
bool
ces_slot_is_available(void)
{
	for (int i = 0; i < max_replication_slots; i++)
		if (!ReplicationSlotCtl->replication_slots[i].in_use)
			return true;
	return false;
}

/*
 * Recent minor releases load only the plugins that output_plugin_libraries lists.  This permits
 * ours until the current settings level ends, and so for no one else's use.
 */
void
ces_slot_permit_plugin(void)
{
	if (GetConfigOption("output_plugin_libraries", true, false) != NULL)
		set_config_option("output_plugin_libraries", CES_PLUGIN_NAME, PGC_SUSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
}

static XLogRecPtr
find_start_and_persist(void)
{
	LogicalDecodingContext *context;

	context = ces_create_init_decoding_context(CES_PLUGIN_NAME,
											   XL_ROUTINE(.page_read = read_local_xlog_page,
														  .segment_open = wal_segment_open,
														  .segment_close = wal_segment_close));
	DecodingContextFindStartpoint(context);
	FreeDecodingContext(context);
	ReplicationSlotPersist();
	return MyReplicationSlot->data.confirmed_flush;
}

/*
 * Creates the feature's slot, which waits for the transactions now writing, and returns where
 * decoding will start.  The slot is permanent at once: an ephemeral one would vanish at any later
 * rollback to a savepoint.
 */
XLogRecPtr
ces_slot_create(CesFeature feature)
{
	int settings_level = NewGUCNestLevel();
	volatile XLogRecPtr start_lsn = InvalidXLogRecPtr;
	char name[NAMEDATALEN];

	ces_slot_permit_plugin();
	ces_feature_slot_name(feature, MyDatabaseId, name);
	ces_slot_create_ephemeral(name);

	/* A PL/pgSQL handler may catch the error before the server releases the slot. */
	PG_TRY();
	{
		start_lsn = find_start_and_persist();
	}
	PG_FINALLY();
	{
		ReplicationSlotRelease();
	}
	PG_END_TRY();

	AtEOXact_GUC(true, settings_level);
	return start_lsn;
}

/*
 * Copies the feature's slot to a temporary one and acquires that.  The caller is connected to SPI
 * and holds no slot: copying a slot in the process that holds it crashes the server.
 */
void
ces_slot_copy_as(CesFeature feature, const char *copy)
{
	int settings_level = NewGUCNestLevel();
	char source[NAMEDATALEN];

	ces_slot_permit_plugin();
	ces_feature_slot_name(feature, MyDatabaseId, source);
	ces_sql("SELECT pg_copy_logical_replication_slot($1, $2, true)", 2, (Oid[]){TEXTOID, TEXTOID},
			(Datum[]){CStringGetTextDatum(source), CStringGetTextDatum(copy)});
	ces_slot_acquire(copy);
	AtEOXact_GUC(true, settings_level);
}

/* The same, for the catch-up worker. */
void
ces_slot_copy(CesFeature feature)
{
	char source[NAMEDATALEN];

	ces_feature_slot_name(feature, MyDatabaseId, source);
	ces_slot_copy_as(feature, psprintf("%s_catch_up", source));
}

/* Lets go of the WAL before "lsn", in the slot that we hold. */
void
ces_slot_confirm(XLogRecPtr lsn)
{
	if (lsn <= MyReplicationSlot->data.confirmed_flush)
		return;
	LogicalConfirmReceivedLocation(lsn);

	/* Without this a checkpoint would not save the new position. */
	ReplicationSlotMarkDirty();
}

/*
 * Readies the slot that we hold for the day when this server becomes a standby.  Synchronization
 * refuses to touch a slot that it did not make, and then gives up on all others too, so ours would
 * stand still and hold WAL.  The flag means nothing on a primary; a promoted standby's slots keep
 * it.
 */
void
ces_slot_allow_synchronization(void)
{
	if (likely(!ces_slot_lacks_synced_flag(&MyReplicationSlot->data)))
		return;
	SpinLockAcquire(&MyReplicationSlot->mutex);
	ces_slot_set_synced_flag(&MyReplicationSlot->data);
	SpinLockRelease(&MyReplicationSlot->mutex);
	ReplicationSlotMarkDirty();
	ReplicationSlotSave();
}
