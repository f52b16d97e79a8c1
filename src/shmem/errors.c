/*
 * errors.c
 *		The recent errors of one feature of one database.
 *
 * As in SQL Server, new errors push out old ones and recovery clears nothing.  Unlike there, a
 * group that fails again and again pushes out only its own.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/timestamp.h"

#include "shmem/shared.h"
#include "shmem/trace.h"

#define MAX_ERRORS_PER_GROUP 32

/* The text may be a broker's, so it is cut to what is valid in the database's encoding. */
void
ces_error_set_message(CesError *error, const char *message)
{
	int length = Min(strlen(message), sizeof(error->message) - 1);

	length = pg_encoding_verifymbstr(GetDatabaseEncoding(), message, length);
	memcpy(error->message, message, length);
	error->message[length] = '\0';
}

/* How many entries the group has; *oldest is the first of them. */
static int
count_group_errors(const CesErrorRing *ring, const pg_uuid_t *group_id, int *oldest)
{
	int count = 0;

	for (int i = ring->count - 1; i >= 0; i--)
	{
		if (memcmp(&ring->entries[i].group_id, group_id, sizeof(pg_uuid_t)) == 0)
		{
			*oldest = i;
			count++;
		}
	}
	return count;
}

/* The entry that must go before the group gets another, or -1. */
static int
choose_victim(const CesErrorRing *ring, const pg_uuid_t *group_id)
{
	int victim = -1;
	int most = count_group_errors(ring, group_id, &victim);

	if (most >= MAX_ERRORS_PER_GROUP)
		return victim;
	if (ring->count < CES_ERROR_RING_SIZE)
		return -1;

	for (int i = 0; i < ring->count; i++)
	{
		int oldest = i;
		int count = count_group_errors(ring, &ring->entries[i].group_id, &oldest);

		if (count > most)
		{
			most = count;
			victim = oldest;
		}
	}
	return victim;
}

void
ces_error_record(CesStatus *status, CesError *error)
{
	CesErrorRing *ring = &status->errors;
	CesScan *scan;
	int victim;

	error->time = GetCurrentTimestamp();

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	scan = ces_scan_note_error(&status->scans, error->time);
	error->session_id = scan->session_id;
	error->scan_start_lsn = scan->start_lsn;
	error->scan_end_lsn = scan->current_lsn;

	victim = choose_victim(ring, &error->group_id);
	if (victim >= 0)
	{
		ring->count--;
		memmove(&ring->entries[victim], &ring->entries[victim + 1],
				(ring->count - victim) * sizeof(CesError));
	}
	ring->entries[ring->count++] = *error;
	LWLockRelease(ces_shared->lock);

	/* The message may quote a row. */
	CES_TRACE(status->database, status->feature,
			  "event=error session=%d number=%d task=%d table=%u commit=%X/%X", error->session_id,
			  error->number, error->task, error->relid, LSN_FORMAT_ARGS(error->position.lsn));
}
