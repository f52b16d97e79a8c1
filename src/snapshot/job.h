/*
 * job.h
 *		One requested snapshot: how far it has been read, acknowledged and recorded.
 */
#ifndef CES_SNAPSHOT_JOB_H
#define CES_SNAPSHOT_JOB_H

#include "snapshot/halt.h"
#include "snapshot/scan.h"

typedef struct CesSnapshotJob
{
	MemoryContext memory; /* has the filter; NULL without one */
	pg_uuid_t id;
	CesGroup *group;
	XLogRecPtr requested_lsn;
	TimestampTz requested_at;
	Oid relid;
	bool is_exact;
	bool has_markers;  /* events mark its start and its end */
	bool is_whole;	   /* it has no filter, and no row of it has been set aside */
	CesMember *filter; /* with only the table and a filter; NULL for all rows */

	CesCursor read;
	CesCursor acknowledged;
	TimestampTz retry_at;
	TimestampTz moved_at; /* when "acknowledged" last moved, or the job was made or halted */
	bool has_news;		  /* there is something to record */
	bool is_held_up;	  /* its last step got nowhere */

	/* See basis.c.  The reader must pass definition_lsn, which is invalid until we have looked. */
	uint64 definition;
	XLogRecPtr definition_lsn;

	/* For an exact job. */
	CesHalt *halt;	 /* NULL while it waits for one */
	List *files;	 /* the table's at the halt */
	bool is_leaving; /* it has given the halt up, and that is yet to be recorded */
	bool is_awaited; /* neither a row nor a change of the table has ever been sent */

	/* Only job.c writes these. */
	List *chunks; /* on their way, oldest first */
	int failures;
} CesSnapshotJob;

extern List *ces_jobs_reload(List *jobs, CesDelivery *delivery);

extern void ces_job_join_halt(CesSnapshotJob *job, CesHalt *halt, const List *files);
extern void ces_job_leave_halt(CesSnapshotJob *job);
extern void ces_job_advance(CesSnapshotJob *job, const CesCursor *cursor, CesSpan span);
extern void ces_job_resume(CesSnapshotJob *job, const CesCursor *cursor);
extern void ces_job_fail(CesSnapshotJob *job);
extern bool ces_job_settle(CesSnapshotJob *job);
extern bool ces_jobs_lock_records(void);
extern void ces_job_record(CesSnapshotJob *job);
extern void ces_job_free(CesSnapshotJob *job);

#endif
