/*
 * groups.c
 *		What the workers tell each other, and SQL, about each stream group.
 *
 * The functions that find or list entries need ces_shared->lock.  Those that add or remove one, or
 * set its condition, need it exclusively.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/shmem.h"
#include "utils/guc.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "shmem/groups.h"

int ces_max_stream_groups = 8192;

static HTAB *group_statuses;

/* We no longer know whether the commits before this went out with values absent. */
static XLogRecPtr *forgotten_lsn;

/* Where the log ended when the server started. */
static XLogRecPtr *start_lsn;

void
ces_group_status_init(void)
{
	DefineCustomIntVariable("ces.max_stream_groups",
							"Maximum number of stream groups in all databases together.", NULL,
							&ces_max_stream_groups, 8192, 1, 1000000, PGC_POSTMASTER, 0, NULL, NULL,
							NULL);
}

Size
ces_group_status_size(void)
{
	return 2 * CACHELINEALIGN(sizeof(XLogRecPtr)) +
		   hash_estimate_size(ces_max_stream_groups, sizeof(CesGroupStatus));
}

void
ces_group_status_attach(void)
{
	HASHCTL control = {.keysize = sizeof(CesGroupKey), .entrysize = sizeof(CesGroupStatus)};
	bool found;

	forgotten_lsn = ShmemInitStruct("ces forgotten LSN", sizeof(XLogRecPtr), &found);
	if (!found)
		*forgotten_lsn = InvalidXLogRecPtr;
	start_lsn = ShmemInitStruct("ces start LSN", sizeof(XLogRecPtr), &found);
	if (!found)
		*start_lsn = InvalidXLogRecPtr;
	group_statuses = ces_shmem_init_hash("ces stream groups", ces_max_stream_groups, &control,
										 HASH_ELEM | HASH_BLOBS);
}

/* Each launcher calls this.  For the server's first, no worker has run yet. */
void
ces_group_status_note_start(XLogRecPtr flushed_lsn)
{
	if (*forgotten_lsn == InvalidXLogRecPtr)
		*forgotten_lsn = *start_lsn = flushed_lsn;
}

XLogRecPtr
ces_group_status_start_lsn(void)
{
	return *start_lsn;
}

CesGroupStatus *
ces_group_status_find(const pg_uuid_t *group_id)
{
	CesGroupKey key = {MyDatabaseId, *group_id};

	return hash_search(group_statuses, &key, HASH_FIND, NULL);
}

/* Returns NULL if the server already has ces.max_stream_groups of them. */
CesGroupStatus *
ces_group_status_obtain(const pg_uuid_t *group_id)
{
	CesGroupKey key = {MyDatabaseId, *group_id};
	CesGroupStatus *status = ces_group_status_find(group_id);

	if (status != NULL || hash_get_num_entries(group_statuses) >= ces_max_stream_groups)
		return status;

	status = hash_search(group_statuses, &key, HASH_ENTER, NULL);
	*status = (CesGroupStatus){.key = key,
							   .last_absence.lsn = *forgotten_lsn,
							   .progress.moved_at = GetCurrentTimestamp()};
	SpinLockInit(&status->mutex);
	return status;
}

/* The entries of one database, or of all for InvalidOid. */
List *
ces_group_status_list(Oid database)
{
	HASH_SEQ_STATUS scan;
	CesGroupStatus *status;
	List *result = NIL;

	hash_seq_init(&scan, group_statuses);
	while ((status = hash_seq_search(&scan)) != NULL)
		if (status->key.database == database || !OidIsValid(database))
			result = lappend(result, status);
	return result;
}

void
ces_group_status_remove(CesGroupStatus *status)
{
	*forgotten_lsn =
		Max(*forgotten_lsn, status->last_absence.lsn + (status->last_absence.sequence > 0));
	hash_search(group_statuses, &status->key, HASH_REMOVE, NULL);
}

void
ces_group_status_remove_all(Oid database)
{
	List *statuses = ces_group_status_list(database);
	ListCell *cell;

	foreach(cell, statuses)
		ces_group_status_remove(lfirst(cell));
	list_free(statuses);
}

CesGroupProgress
ces_group_status_progress(CesGroupStatus *status, CesRole *reader)
{
	CesGroupProgress progress;

	SpinLockAcquire(&status->mutex);
	progress = status->progress;
	if (reader)
		*reader = status->reader;
	SpinLockRelease(&status->mutex);
	return progress;
}

void
ces_group_status_publish(CesGroupStatus *status, const CesGroupProgress *progress, CesRole reader)
{
	SpinLockAcquire(&status->mutex);
	status->progress = *progress;
	status->reader = reader;
	SpinLockRelease(&status->mutex);
}

/* Only the worker that reads for the group calls these two, so they need no lock. */
void
ces_group_status_note_absence(CesGroupStatus *status, CesPosition event)
{
	status->last_absence = ces_position_max(status->last_absence, event);
}

bool
ces_group_status_may_have_absence(CesGroupStatus *status, CesPosition event)
{
	return !ces_position_precedes(status->last_absence, event);
}

/* The last error stays on show after a recovery; "error" may be NULL. */
void
ces_group_status_set_condition(CesGroupStatus *status, CesCondition condition,
							   const CesError *error)
{
	status->condition = condition;
	if (error)
	{
		int length = pg_mbcliplen(error->message, strlen(error->message), CES_GROUP_ERROR_SIZE - 1);

		strlcpy(status->last_error, error->message, length + 1);
		status->last_error_time = error->time;
		status->errors++;
	}
}
