/*
 * group.h
 *		A stream group, as one worker knows it.  README.md tells the story of its states.
 */
#ifndef CES_DELIVERY_GROUP_H
#define CES_DELIVERY_GROUP_H

#include "lib/ilist.h"

#include "delivery/compression.h"
#include "delivery/ticket.h"
#include "shmem/groups.h"

/* Where a group stands with this worker's reader.  Only group.c changes it. */
typedef enum CesGroupState
{
	/* The log names it, but the configuration does not: it is very new, dropped or suspended. */
	CES_GROUP_UNLISTED,

	/* The other worker reads for it. */
	CES_GROUP_ELSEWHERE,

	/* It may have missed an event that the reader has passed, so it gets no later one. */
	CES_GROUP_BEHIND,

	/* It has had every event that the reader has passed, and its position follows the reader. */
	CES_GROUP_CAUGHT_UP
} CesGroupState;

/* The state, the position and the ledger are private to group.c, behind these fields. */
typedef struct CesGroup
{
	pg_uuid_t id;
	CesChannel channel;

	/* These three are NULL while the group is unlisted. */
	const CesGroupConfig *config;
	const CesConnection *connection;
	CesGroupStatus *status;

	/* Each of the rest is written only by the file that is named. */
	XLogRecPtr forget_lsn;			/* roster.c: an unlisted group has no events after this */
	struct CesSharedSender *sender; /* pool.c: NULL until the group needs one */
	dlist_node sender_link;			/* pool.c */
	dlist_head topics;				/* topic.c */
	struct CesParking *parking;		/* parking.c: NULL unless it has a schema registry */
	struct CesOnce *once;			/* once.c: NULL unless it delivers exactly once */
	XLogRecPtr missed_lsn;			/* group.c: the commit at which it last missed an event */
	CesCodecChoice codec;			/* compression.c */
	List *set_aside;				/* aside.c: what a person has said to go on without */
	bool has_unstored_records;		/* aside.c */
	List *obstacles;				/* obstacle.c: of CesIncident */
	int64 debt_us;					/* budget.c: how long it has lately kept the reader waiting */
	TimestampTz debt_time;			/* budget.c */
} CesGroup;

/* A run of a group's records, such as a snapshot's chunk, whose fate someone wants to learn. */
typedef struct CesSpan
{
	int64 voids;
	int64 last_ticket;
} CesSpan;

typedef enum CesFate
{
	CES_ON_ITS_WAY,
	CES_DELIVERED,
	CES_LOST /* some or all of the records must be sent again */
} CesFate;

/* Changes of state. */
extern CesGroup *ces_group_create(const CesGroupConfig *config, XLogRecPtr reader_lsn);
extern void ces_group_list(CesGroup *group, CesGroupStatus *status, CesRole role);
extern void ces_group_configure(CesGroup *group, const CesGroupConfig *config,
								const CesConnection *connection);
extern void ces_group_unlist(CesGroup *group);
extern bool ces_group_take_over(CesGroup *group, CesRole role, bool is_abandoned);
extern void ces_group_hand_over(CesGroup *group, CesRole to);
extern void ces_group_miss_event(CesGroup *group, const CesTransaction *transaction);
extern void ces_group_lose_records(CesGroup *group);
extern void ces_group_meet_reader(CesGroup *group, XLogRecPtr reader_lsn);
extern void ces_group_note_rewind(CesGroup *group, XLogRecPtr reader_lsn, XLogRecPtr slot_lsn);
extern void ces_group_halt(CesGroup *group);
extern void ces_group_end_halt(CesGroup *group);

/* Changes of its access to the destination. */
extern void ces_group_back_off(CesGroup *group, TimestampTz until);
extern void ces_group_retry_now(CesGroup *group);
extern bool ces_group_begin_probing(CesGroup *group, TimestampTz now);
extern void ces_group_reopen(CesGroup *group);

/* Questions. */
extern CesGroupState ces_group_state(const CesGroup *group);
extern CesAccess ces_group_access(const CesGroup *group);
extern bool ces_group_is_ours(const CesGroup *group);
extern bool ces_group_is_open(const CesGroup *group);
extern bool ces_group_is_flowing(const CesGroup *group);
extern bool ces_group_can_send(const CesGroup *group);
extern bool ces_group_is_halted(const CesGroup *group);
extern bool ces_group_wants_replay(const CesGroup *group);
extern bool ces_group_skips_compression(const CesGroup *group);
extern CesGroupHealth *ces_group_health(CesGroup *group);

/* Its position. */
extern CesPosition ces_group_sent(const CesGroup *group);
extern CesPosition ces_group_acknowledged(const CesGroup *group);
extern void ces_group_hold(CesGroup *group, CesPosition position);
extern void ces_group_release(CesGroup *group);
extern bool ces_group_is_held(const CesGroup *group);
extern void ces_group_resume_after(CesGroup *group, CesPosition position);
extern void ces_group_follow_reader(CesGroup *group, XLogRecPtr reader_lsn);
extern void ces_group_note_movement(CesGroup *group, bool reader_is_idle, TimestampTz now);
extern void ces_group_publish(CesGroup *group, CesRole role);
extern const CesGroupProgress *ces_group_published(const CesGroup *group);
extern bool ces_group_has_unrecorded_events(const CesGroup *group);
extern void ces_group_note_recorded(CesGroup *group);

/* Its records. */
extern bool ces_group_needs_commit(const CesGroup *group, XLogRecPtr commit_lsn);
extern bool ces_group_takes_event(CesGroup *group, const CesTransaction *transaction,
								  int64 sequence);
extern void ces_group_count_memory_in(CesGroup *group, Size *total);
extern CesTicket *ces_group_issue_ticket(CesGroup *group, const CesRecord *record);
extern CesTicket ces_group_describe_record(CesGroup *group, const CesRecord *record);
extern void ces_groups_acknowledge(CesReceipt *const *receipts, int count);
extern const CesTicket *ces_group_oldest_ticket(const CesGroup *group);
extern Size ces_group_memory(const CesGroup *group);
extern bool ces_group_note_stall(CesGroup *group, TimestampTz now, int patience_ms);
extern bool ces_group_has_stalled(const CesGroup *group);

extern CesSpan ces_group_begin_span(const CesGroup *group);
extern void ces_group_end_span(const CesGroup *group, CesSpan *span);
extern CesFate ces_group_fate(const CesGroup *group, CesSpan span);

static inline bool
ces_group_has_records(const CesGroup *group)
{
	return ces_group_oldest_ticket(group) != NULL;
}

/* Notes what the worker is about to do for the group; see shmem/work.h. */
static inline void
ces_group_note_work(const CesGroup *group, Oid relid, CesRowId row, int64 sequence)
{
	ces_work->group_id = group->id;
	ces_work->revision = group->config->revision;
	ces_work->relid = relid;
	ces_work->row = row;
	ces_work->sequence = sequence;
}

static inline CesGroup *
ces_group_of_channel(CesChannel *channel)
{
	return (CesGroup *) ((char *) channel - offsetof(CesGroup, channel));
}

#endif
