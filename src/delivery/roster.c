/*
 * roster.c
 *		Keeps a worker's groups in step with the configuration.
 *
 * Which tables a group has comes from the log.  Where it sends them is read as it is now, so that
 * correcting a destination heals the backlog.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "decode/relations.h"
#include "delivery/health.h"
#include "delivery/obstacle.h"
#include "delivery/once.h"
#include "delivery/parking.h"
#include "delivery/pool.h"
#include "delivery/roster.h"
#include "event/rights.h"

/* How long a change of configuration may wait for a transaction to be sent. */
#define RELOAD_PATIENCE_MS 1000

typedef struct Entry
{
	pg_uuid_t id; /* hash key */
	CesGroup *group;
} Entry;

static XLogRecPtr
reader_lsn(const CesDelivery *delivery)
{
	return delivery->reader ? delivery->reader->position : InvalidXLogRecPtr;
}

void
ces_roster_init(CesDelivery *delivery)
{
	HASHCTL control = {.keysize = sizeof(pg_uuid_t), .entrysize = sizeof(Entry)};

	delivery->groups_by_id = hash_create("ces stream groups", 16, &control, HASH_ELEM | HASH_BLOBS);
}

/*
 * The log may name a group that is newer than our configuration, or one that has been dropped.
 * Either way it gets an unlisted entry, which remembers where we met it until we know which.
 */
CesGroup *
ces_roster_obtain(CesDelivery *delivery, const CesGroupConfig *config)
{
	bool found;
	Entry *entry = hash_search(delivery->groups_by_id, &config->id, HASH_ENTER, &found);

	if (!found)
	{
		entry->group = ces_group_create(config, reader_lsn(delivery));
		ces_roster_request_reload(delivery);
	}
	return entry->group;
}

/* Returns NULL unless the group is listed. */
CesGroup *
ces_roster_find(const CesDelivery *delivery, const pg_uuid_t *id)
{
	Entry *entry = hash_search(delivery->groups_by_id, id, HASH_FIND, NULL);

	return entry && ces_group_state(entry->group) != CES_GROUP_UNLISTED ? entry->group : NULL;
}

void
ces_roster_request_reload(CesDelivery *delivery)
{
	delivery->must_reload = true;
}

bool
ces_roster_is_outdated(const CesDelivery *delivery)
{
	return delivery->must_reload ||
		   delivery->configuration_changes !=
			   pg_atomic_read_u32(&delivery->status->configuration_changes);
}

/* Whether a wait inside a transaction has put off the reload for long enough. */
bool
ces_roster_is_overdue(CesDelivery *delivery, TimestampTz now)
{
	if (!ces_roster_is_outdated(delivery))
		return false;
	if (delivery->outdated_since == 0)
		delivery->outdated_since = now;
	return TimestampDifferenceExceeds(delivery->outdated_since, now, RELOAD_PATIENCE_MS);
}

/*
 * What commits after a group was paused or moved must not go where it used to.  Even a commit from
 * before the last reload may be one that this reload could not see yet.
 */
bool
ces_roster_is_too_old_for(void *delivery, XLogRecPtr commit_lsn)
{
	return ces_roster_is_outdated(delivery);
}

static void
apply_config(CesGroup *group, const CesGroupConfig *config)
{
	const CesConnection *connection = ces_connection_resolve(config);
	const CesGroupConfig *former = group->config;
	bool forgets_topics =
		former == NULL || strcmp(former->topic, config->topic) != 0 ||
		group->connection->has_lower_case_topics != connection->has_lower_case_topics;

	/* A failing group may be held up by a topic that it needs no more after the change. */
	forgets_topics |= former != NULL && former->revision != config->revision &&
					  ces_group_access(group) != CES_ACCESS_OPEN &&
					  ces_topic_is_template(config->topic);

	if (forgets_topics || !ces_connection_equal(group->connection, connection))
		ces_pool_leave(group);
	if (forgets_topics)
		ces_topics_forget(group);
	if (former != NULL && (former->revision != config->revision ||
						   !ces_connection_equal(group->connection, connection)))
		ces_health_reset(group);

	ces_group_configure(group, config, connection);
	ces_parking_configure(group, forgets_topics);
	ces_once_configure(group);
	group->forget_lsn = InvalidXLogRecPtr;
	if (!ces_topic_is_template(config->topic))
		ces_topic_use(ces_topic_obtain(group, NULL, NULL));
}

static void
list_group(CesDelivery *delivery, CesGroup *group)
{
	CesGroupStatus *status;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	status = ces_group_status_obtain(&group->id);
	LWLockRelease(ces_shared->lock);

	if (status == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				 errmsg("the server has more stream groups than ces.max_stream_groups allows"),
				 errhint("Raise ces.max_stream_groups and restart the server.")));

	ces_group_list(group, status, delivery->role);
	if (!ces_group_is_ours(group))
		return;
	if (delivery->reader)
		ces_group_meet_reader(group, delivery->reader->position);
	ces_health_reset(group);
	ces_group_publish(group, delivery->role);
}

/* The entry stays for as long as the reader can still meet the group's events. */
static void
retire(CesDelivery *delivery, CesGroup *group)
{
	ces_pool_leave(group);
	ces_parking_free(group);
	ces_once_free(group);
	ces_topics_forget(group);
	ces_group_unlist(group);

	if (group->forget_lsn == InvalidXLogRecPtr)
		group->forget_lsn = ces_wal_end();
	else if (reader_lsn(delivery) > group->forget_lsn)
	{
		hash_search(delivery->groups_by_id, &group->id, HASH_REMOVE, NULL);
		list_free_deep(group->obstacles);
		pfree(group);
	}
}

/* A group that the new configuration lists has its settings in "config_memory". */
static void
retire_unlisted(CesDelivery *delivery, MemoryContext config_memory)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	hash_seq_init(&scan, delivery->groups_by_id);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		const CesGroupConfig *config = entry->group->config;

		if (config == NULL || GetMemoryChunkContext((void *) config) != config_memory)
			retire(delivery, entry->group);
	}
}

/* The catch-up worker may point to any entry, so none goes while it runs. */
static void
remove_unlisted_statuses(CesDelivery *delivery)
{
	ListCell *cell;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	if (delivery->status->processes[CES_SECOND_WORKER].pid == 0)
	{
		foreach(cell, ces_group_status_list(MyDatabaseId))
		{
			CesGroupStatus *status = lfirst(cell);

			if (ces_roster_find(delivery, &status->key.group_id) == NULL)
				ces_group_status_remove(status);
		}
	}
	LWLockRelease(ces_shared->lock);
}

static void
remove_unlisted_incidents(CesDelivery *delivery)
{
	CesIncidents *incidents = &delivery->status->incidents;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	for (int i = incidents->count - 1; i >= 0; i--)
	{
		CesIncident *incident = &incidents->entries[i];

		if (ces_work_is_blamable(&incident->work) &&
			!ces_roster_find(delivery, &incident->work.group_id))
			ces_incident_remove(incidents, incident);
	}
	LWLockRelease(ces_shared->lock);
}

/* The caller is in a transaction of the worker's own. */
void
ces_roster_reload(CesDelivery *delivery)
{
	MemoryContext memory =
		AllocSetContextCreate(TopMemoryContext, "ces configuration", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	List *groups = NIL;
	List *configs;
	ListCell *cell;

	Assert(!HistoricSnapshotActive());

	/* Routes point to groups and topics, which may come or go here. */
	ces_relations_forget();

	delivery->reload_lsn = ces_wal_end();
	delivery->configuration_changes = pg_atomic_read_u32(&delivery->status->configuration_changes);
	configs = ces_groups_load();
	ces_rights_reload(configs, delivery->reload_lsn);
	foreach(cell, configs)
	{
		const CesGroupConfig *config = lfirst(cell);
		CesGroup *group;

		if (config->suspended)
			continue;
		group = ces_roster_obtain(delivery, config);
		apply_config(group, config);
		ces_obstacles_load(delivery, group);
		if (ces_group_state(group) == CES_GROUP_UNLISTED)
			list_group(delivery, group);
		groups = lappend(groups, group);
	}

	retire_unlisted(delivery, memory);
	if (delivery->role == CES_MAIN_WORKER)
	{
		remove_unlisted_statuses(delivery);
		remove_unlisted_incidents(delivery);
	}
	MemoryContextSwitchTo(previous);

	if (delivery->config_memory)
		MemoryContextDelete(delivery->config_memory);
	delivery->config_memory = memory;
	delivery->groups = groups;
	delivery->must_reload = false;
	delivery->outdated_since = 0;
}
