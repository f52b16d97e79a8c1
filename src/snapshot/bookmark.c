/*
 * bookmark.c
 *		Keeps the cursors of an exactly-once group's snapshots at its destination.
 *
 * A job's cursor is recorded some time after its chunks have committed there.  Until that record
 * would survive a failover, the group's checkpoint has the cursor too, as a bookmark.  Whenever the
 * group has read its checkpoint anew, the jobs go on from their bookmarks.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "compat.h"

#include "delivery/once.h"
#include "dest/transactions.h"
#include "snapshot/bookmark.h"

/* The rest of a checkpoint is left for the keys of the jobs that have begun. */
#define MAX_SIZE_TO_BEGIN (CES_CHECKPOINT_SIZE / 2)

/* A bookmark's bytes are this, and then the cursor's "after" if it has one. */
typedef struct Header
{
	XLogRecPtr halt_lsn; /* a job starts over at another halt, */
	uint32 run;			 /* and in another run */
	Oid leaf;
	int64 rows;
	XLogRecPtr start_lsn;
	bool is_done;
} Header;

static Header
header_for(const CesDelivery *delivery, const CesSnapshotJob *job)
{
	Header header;

	memset(&header, 0, sizeof(header));
	header.halt_lsn = job->halt ? job->halt->lsn : InvalidXLogRecPtr;
	memcpy(&header.run, &delivery->status->run_id, sizeof(header.run));
	header.leaf = job->read.leaf;
	header.rows = job->read.rows;
	header.start_lsn = job->read.start_lsn;
	header.is_done = job->read.is_done;
	return header;
}

/* Call this after each chunk or marker of any group. */
void
ces_bookmark_chunk(const CesDelivery *delivery, CesSnapshotJob *job, bool is_whole)
{
	CesCheckpoint *checkpoint;

	if (job->group->once == NULL)
		return;
	if (is_whole && ces_bookmark_is_known(job))
	{
		const bytea *after = job->read.leaf == CES_ALL_LEAVES_READ ? NULL : job->read.after;
		Header header = header_for(delivery, job);
		CesBookmark *bookmark;

		checkpoint = ces_once_checkpoint(job->group);
		bookmark =
			ces_checkpoint_put(checkpoint, &job->id, sizeof(header) + (after ? VARSIZE(after) : 0));
		memcpy(bookmark->bytes, &header, sizeof(header));
		if (after != NULL)
			memcpy(bookmark->bytes + sizeof(header), after, VARSIZE(after));
	}
	ces_once_end_chunk(job->group, is_whole);
}

static void
go_to_bookmark(const CesDelivery *delivery, CesSnapshotJob *job, const CesBookmark *bookmark)
{
	Header own = header_for(delivery, job);
	Header header;
	Size after_size = bookmark->size - sizeof(header);
	bytea *after = NULL;

	if (bookmark->size < sizeof(header))
		return;
	memcpy(&header, bookmark->bytes, sizeof(header));
	if (header.halt_lsn != own.halt_lsn || header.run != own.run || job->is_leaving ||
		job->acknowledged.is_done || header.rows < job->acknowledged.rows)
		return;

	if (after_size >= VARHDRSZ)
	{
		after = memcpy(palloc(after_size), bookmark->bytes + sizeof(header), after_size);
		SET_VARSIZE(after, after_size);
	}
	ces_job_resume(job, &(CesCursor){.leaf = header.leaf,
									 .after = after,
									 .rows = header.rows,
									 .start_lsn = header.start_lsn,
									 .is_done = header.is_done});
	if (after != NULL)
		pfree(after);
}

static CesSnapshotJob *
find_job(const List *jobs, const CesBookmark *bookmark)
{
	ListCell *cell;

	foreach(cell, jobs)
		if (memcmp(&((CesSnapshotJob *) lfirst(cell))->id, &bookmark->snapshot_id, UUID_LEN) == 0)
			return lfirst(cell);
	return NULL;
}

/* "job" is NULL once it has been recorded as done, or cancelled. */
static bool
is_needless(CesBookmark *bookmark, const CesSnapshotJob *job)
{
	if (job != NULL && (job->chunks != NIL || job->has_news))
		return false;
	if (bookmark->needless_lsn == InvalidXLogRecPtr)
	{
		bookmark->needless_lsn = ces_wal_end();
		XLogFlush(bookmark->needless_lsn);
	}
	return ces_standbys_have(bookmark->needless_lsn);
}

/* Call this on each turn of the loop, before the jobs are settled. */
void
ces_bookmarks_settle(CesDelivery *delivery, const List *jobs)
{
	ListCell *groups;
	ListCell *cell;

	foreach(groups, delivery->groups)
	{
		CesGroup *group = ces_cell_group(groups);
		CesCheckpoint *checkpoint = group->once ? ces_once_checkpoint(group) : NULL;

		if (checkpoint == NULL)
			continue;
		foreach(cell, checkpoint->bookmarks)
		{
			CesBookmark *bookmark = lfirst(cell);
			CesSnapshotJob *job = find_job(jobs, bookmark);

			if (job != NULL && ces_once_has_news(group))
				go_to_bookmark(delivery, job, bookmark);
			if (is_needless(bookmark, job))
			{
				checkpoint->bookmarks = foreach_delete_current(checkpoint->bookmarks, cell);
				pfree(bookmark);
			}
		}
		ces_once_note_news_taken(group);
	}
}

/* For a job of any group: whether it knows how much of it the destination has. */
bool
ces_bookmark_is_known(const CesSnapshotJob *job)
{
	return job->group->once == NULL ||
		   (ces_once_checkpoint(job->group) != NULL && !ces_once_has_news(job->group));
}

/* Likewise: whether it need not wait for other jobs to be recorded. */
bool
ces_bookmark_has_room(const CesSnapshotJob *job)
{
	const CesCheckpoint *checkpoint = job->group->once ? ces_once_checkpoint(job->group) : NULL;

	return checkpoint == NULL || ces_checkpoint_size(checkpoint) < MAX_SIZE_TO_BEGIN ||
		   ces_checkpoint_find(checkpoint, &job->id) != NULL;
}
