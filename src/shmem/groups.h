/*
 * groups.h
 *		What the workers tell each other, and SQL, about each stream group.
 */
#ifndef CES_SHMEM_GROUPS_H
#define CES_SHMEM_GROUPS_H

#include "nodes/pg_list.h"
#include "storage/spin.h"

#include "catalog/topic_name.h"
#include "shmem/shared.h"

#define CES_GROUP_ERROR_SIZE 512

/* How a group is doing, as ces.status tells it. */
typedef enum CesCondition
{
	CES_STREAMING,
	CES_RETRYING,
	CES_STOPPED
} CesCondition;

/* Whether a group may send to its destination; see delivery/group.c. */
typedef enum CesAccess
{
	CES_ACCESS_OPEN,
	CES_ACCESS_BACKING_OFF, /* it has failed, and waits before it tries again */
	CES_ACCESS_PROBING		/* it waits to hear that the destination is there */
} CesAccess;

typedef struct CesGroupKey
{
	Oid database;
	pg_uuid_t group_id;
} CesGroupKey;

/* Zero for a group with no trouble behind it. */
typedef struct CesGroupHealth
{
	CesCondition condition;
	int failures;		   /* since it last recovered */
	int error_number;	   /* of the latest */
	CesPosition failed_at; /* it has recovered once this is acknowledged */
	bool failed_at_event;  /* or else no event is to blame, and that is only where it stood */
	Oid failed_relid;
	bool failed_in_snapshot;
	bool snapshot_is_stuck; /* no chunk has been acknowledged since one failed */
	bool is_suspect;		/* a record of its own was refused, so it shares no healthy sender */
	int max_batch_bytes;	/* lowered after the broker refused a batch */
	int overlong_revision;	/* the group's, when a transaction outlasted its timeout; or 0 */
} CesGroupHealth;

/* All that a worker needs to take a group over. */
typedef struct CesGroupProgress
{
	CesPosition acknowledged;
	CesAccess access;
	TimestampTz retry_at; /* when backing off ends */
	CesGroupHealth health;
	TimestampTz oldest_pending_commit; /* 0 if no event is known to wait */
	TimestampTz last_delivery;
	TimestampTz moved_at; /* when the position last moved, or had no reason to */
	int64 events_pending; /* handed to the sender, not yet acknowledged */
	int64 events_delivered;
	int64 bytes_delivered;
} CesGroupProgress;

typedef struct CesGroupStatus
{
	CesGroupKey key;

	/* Written only by the worker that "reader" names, which alone may pass the group on. */
	slock_t mutex;
	CesRole reader;
	CesGroupProgress progress;
	CesPosition last_absence; /* no later event has gone out with a value absent */

	/* Guarded by ces_shared->lock. */
	CesCondition condition;
	int64 errors;
	XLogRecPtr snapshot_lsn;	   /* as in CesStatus, for this group */
	TimestampTz snapshot_moved_at; /* like progress.moved_at; 0 if it has no snapshot */
	TransactionId snapshot_xmin;   /* vacuum is held back at this for a snapshot; or invalid */
	TimestampTz last_error_time;
	char last_error[CES_GROUP_ERROR_SIZE];
	char compacted_topic[CES_TOPIC_NAME_SIZE]; /* the latest that a probe found so; or empty */
} CesGroupStatus;

extern int ces_max_stream_groups;

extern void ces_group_status_init(void);
extern Size ces_group_status_size(void);
extern void ces_group_status_attach(void);
extern void ces_group_status_note_start(XLogRecPtr flushed_lsn);
extern XLogRecPtr ces_group_status_start_lsn(void);

extern CesGroupStatus *ces_group_status_find(const pg_uuid_t *group_id);
extern CesGroupStatus *ces_group_status_obtain(const pg_uuid_t *group_id);
extern List *ces_group_status_list(Oid database);
extern void ces_group_status_remove(CesGroupStatus *status);
extern void ces_group_status_remove_all(Oid database);

extern CesGroupProgress ces_group_status_progress(CesGroupStatus *status, CesRole *reader);
extern void ces_group_status_publish(CesGroupStatus *status, const CesGroupProgress *progress,
									 CesRole reader);
extern void ces_group_status_note_absence(CesGroupStatus *status, CesPosition event);
extern bool ces_group_status_may_have_absence(CesGroupStatus *status, CesPosition event);
extern void ces_group_status_set_condition(CesGroupStatus *status, CesCondition condition,
										   const CesError *error);

#endif
