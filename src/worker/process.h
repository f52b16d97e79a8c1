/*
 * process.h
 *		What all workers have in common: starting and ending.
 */
#ifndef CES_WORKER_PROCESS_H
#define CES_WORKER_PROCESS_H

#include "postmaster/bgworker.h"

#include "decode/reader.h"
#include "shmem/shared.h"

typedef struct CesWorker
{
	CesStatus *status;
	CesRole role;
	CesProcess *process; /* status->processes[role] */

	/* A run lasts from one slot's creation to its end; positions mean nothing outside theirs. */
	pg_uuid_t run_id;
	XLogRecPtr start_lsn; /* the position that ces.progress had when we started */

	/* These are failure.c's. */
	bool has_standing_failure; /* an earlier worker's is still on show */
	bool is_past_failure;	   /* it goes as soon as we have recorded our progress */

	/* Private to pace.c. */
	const CesReader *active_reader; /* only while it reads */
	WaitEventSet *wait_set;
	XLogRecPtr seen_commit_lsn;
	TimestampTz next_flush;
	XLogRecPtr slept_commit_lsn; /* seen_commit_lsn when we last went to sleep */
	TimestampTz commit_time;	 /* when that last changed */
} CesWorker;

typedef void (*CesWorkerLoop)(CesWorker *worker);

extern BackgroundWorkerHandle *ces_worker_launch(Oid database, CesFeature feature, CesRole role);
extern void ces_worker_run(Datum argument, CesFeature feature, CesRole role, CesWorkerLoop loop);

#endif
