/*
 * shared.h
 *		Shared memory: one CesStatus for each feature of each database that has a slot.
 */
#ifndef CES_SHMEM_SHARED_H
#define CES_SHMEM_SHARED_H

#include "port/atomics.h"
#include "storage/condition_variable.h"
#include "storage/latch.h"
#include "storage/lwlock.h"

#include "catalog/feature.h"
#include "shmem/errors.h"
#include "shmem/incidents.h"
#include "shmem/scans.h"

/* The processes that may work for one feature of one database. */
typedef enum CesRole
{
	CES_MAIN_WORKER,
	CES_SECOND_WORKER /* started by the main one: it catches groups up, or cleans change tables */
} CesRole;

#define CES_ROLE_COUNT 2

typedef struct CesProcess
{
	pid_t pid; /* 0 if none runs */
	Latch *latch;
	pg_atomic_uint32 wants_commits; /* asleep until the next commit */
	pg_atomic_uint64 read_lsn;		/* it has read every commit before this */
	char waiting_for[NAMEDATALEN];

	/* The process writes these without the lock.  They outlast it, for whoever asks why it died. */
	CesWork work;
	volatile int last_signal; /* SIGQUIT, or that of a fault; 0 if it has had neither */
} CesProcess;

/* ces_shared->lock guards all but the atomic fields and the condition variable. */
typedef struct CesStatus
{
	Oid database; /* InvalidOid if the entry is free */
	CesFeature feature;
	pg_uuid_t run_id; /* what the positions below and in the groups belong to */

	CesProcess processes[CES_ROLE_COUNT];
	pg_atomic_uint64 commit_lsn; /* end of the database's latest commit, perhaps not flushed */
	pg_atomic_uint32 configuration_changes;

	pg_atomic_uint64 done_lsn;	/* every commit before this is delivered, or captured */
	ConditionVariable progress; /* broadcast when any position moves */

	/* Streaming: where the main worker stands still until the catch-up worker has arrived. */
	pg_atomic_uint64 handover_lsn;

	/* Capture: how far a session has asked the worker to scan, even if its job is stopped. */
	pg_atomic_uint64 requested_scan_lsn;

	/* Of the snapshots requested before known_lsn, none before snapshot_lsn is unfinished. */
	pg_atomic_uint64 known_lsn;
	XLogRecPtr snapshot_lsn;

	pg_atomic_uint64 moved_at; /* a TimestampTz; see ces_status_note_movement() */
	CesIncidents incidents;

	/* Why the last worker ended.  The number is 0 once another has got past failure_lsn. */
	CesError failure;
	XLogRecPtr failure_lsn;
	bool lacks_wal; /* that failure was a missing or damaged WAL file */
	TimestampTz next_start;
	int failures;
	bool has_lost_history; /* the backlog cannot be read; see catalog/history_loss.c */

	CesErrorRing errors;
	CesScanRing scans;
} CesStatus;

typedef struct CesShared
{
	LWLock *lock;
	Latch *launcher_latch;
	TimestampTz created_at;
	pg_atomic_uint64 outdated_reload_time;	/* settings loaded by then are out of date */
	pg_atomic_uint32 configuration_commits; /* under way, and not yet announced */
	int status_count;
	CesStatus statuses[FLEXIBLE_ARRAY_MEMBER];
} CesShared;

/* NULL unless the library was preloaded. */
extern CesShared *ces_shared;

extern void ces_require_preload(void);

extern CesStatus *ces_status_find(Oid database, CesFeature feature);
extern CesStatus *ces_status_lock(CesFeature feature, LWLockMode mode);
extern CesStatus *ces_status_obtain(Oid database, CesFeature feature);
extern void ces_status_release(CesStatus *status);

extern bool ces_status_is_running(CesStatus *status);
extern void ces_status_note_movement(CesStatus *status);
extern void ces_status_note_captured_rows(int count);
extern void ces_status_set_waiting(CesProcess *process, const char *waiting_for);
extern void ces_status_announce_commit(XLogRecPtr end_lsn);
extern void ces_status_announce_configuration(void);
extern void ces_status_wake(CesStatus *status);
extern void ces_wake_launcher(void);

#endif
