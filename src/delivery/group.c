/*
 * group.c
 *		A stream group's state, and every transition of it.
 *
 *						 list			  take_over			  meet_reader, note_rewind
 *			UNLISTED -----------> ELSEWHERE -------> BEHIND ---------------------------> CAUGHT_UP
 *					 <-----------			<-------		<---------------------------
 *						unlist			  hand_over			miss_event, lose_records, note_rewind
 *
 * Any state can be unlisted, and a caught-up group can be handed over too.  The main worker takes
 * a group over as it lists it.
 *
 * A group's access to its destination is separate, because a group that is closed stays caught up
 * for as long as it has no events, and so holds back no WAL:
 *
 *			OPEN --back_off--> BACKING_OFF --begin_probing--> PROBING --reopen--> OPEN
 *
 * A failure leads to BACKING_OFF from any of the three.
 *
 * Apart from both, an exact snapshot can halt a group.  It then takes the snapshot's records, and
 * misses the log's events.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "delivery/group.h"
#include "delivery/ledger.h"
#include "shmem/trace.h"

typedef struct Group
{
	CesGroup base;
	CesGroupState state;
	bool is_halted;
	CesLedger ledger;
	Size *shared_memory; /* the total of all the groups on its sender; NULL without one */

	/* Ours to change and publish, or else a copy of what the other worker last published. */
	CesGroupProgress progress;

	bool is_held;
	CesPosition held_at; /* the position counts no further than this */

	int64 events_when_recorded; /* progress.events_delivered when ces.progress was written */
	TimestampTz waiting_since;	/* for its oldest ticket; 0 if there is none */
	bool has_stalled;			/* that wait has grown too long */
} Group;

/* Every CesGroup is the first field of a Group. */
#define whole(group) ((Group *) (group))

static inline bool
is_ours(const Group *self)
{
	return self->state == CES_GROUP_BEHIND || self->state == CES_GROUP_CAUGHT_UP;
}

static inline bool
is_open(const Group *self)
{
	return is_ours(self) && !self->base.config->paused && self->progress.access == CES_ACCESS_OPEN;
}

/*
 * The group starts unlisted, at the position where the reader first met it.  If it turns out to be
 * new, its events are read again from there.
 */
CesGroup *
ces_group_create(const CesGroupConfig *config, XLogRecPtr reader_lsn)
{
	Group *self = MemoryContextAllocZero(TopMemoryContext, sizeof(Group));

	self->base.id = config->id;
	ces_channel_init(&self->base.channel, config);
	dlist_init(&self->base.topics);
	self->state = CES_GROUP_UNLISTED;
	ces_ledger_restart(&self->ledger, (CesPosition){reader_lsn, 0});
	return &self->base;
}

/* Both last until the next call, or until the group is unlisted. */
void
ces_group_configure(CesGroup *group, const CesGroupConfig *config, const CesConnection *connection)
{
	group->config = config;
	group->connection = connection;
	group->channel.max_record_bytes =
		ces_record_room(Min(config->max_message_bytes, connection->max_message_bytes));
}

/* A group starts with the main worker, from where an earlier one left it if that is further on. */
void
ces_group_list(CesGroup *group, CesGroupStatus *status, CesRole role)
{
	Group *self = whole(group);
	CesPosition first_seen = self->ledger.sent;

	Assert(self->state == CES_GROUP_UNLISTED && group->config != NULL);
	group->status = status;
	self->state = CES_GROUP_ELSEWHERE;

	if (role == CES_MAIN_WORKER)
	{
		ces_group_take_over(group, role, true);
		ces_group_resume_after(group, first_seen);
	}
}

/* The group must have left its sender. */
void
ces_group_unlist(CesGroup *group)
{
	Assert(group->sender == NULL && !ces_group_has_records(group));
	whole(group)->state = CES_GROUP_UNLISTED;
	whole(group)->is_held = false;
	group->config = NULL;
	group->connection = NULL;
	group->status = NULL;
}

/*
 * Looks at what the other worker has published, and goes on from there if it has handed the group
 * to "role" or has ended without doing so.  Returns whether the group is now ours.
 */
bool
ces_group_take_over(CesGroup *group, CesRole role, bool is_abandoned)
{
	Group *self = whole(group);
	CesRole reader;

	Assert(self->state == CES_GROUP_ELSEWHERE);
	self->progress = ces_group_status_progress(group->status, &reader);
	if (reader != role && !is_abandoned)
		return false;

	ces_ledger_restart(&self->ledger, self->progress.acknowledged);
	self->state = CES_GROUP_BEHIND;
	return true;
}

void
ces_group_hand_over(CesGroup *group, CesRole to)
{
	/* The other worker's records could overtake any that we still had on their way. */
	Assert(!ces_group_has_records(group));
	ces_group_publish(group, to);
	whole(group)->state = CES_GROUP_ELSEWHERE;
}

/* The reader is passing an event that the group needs and cannot take. */
void
ces_group_miss_event(CesGroup *group, const CesTransaction *transaction)
{
	Group *self = whole(group);

	if (self->state != CES_GROUP_CAUGHT_UP)
		return;
	if (ces_ledger_is_empty(&self->ledger))
		self->progress.oldest_pending_commit = transaction->commit_time;
	group->missed_lsn = transaction->commit_lsn;
	self->state = CES_GROUP_BEHIND;
}

/* Its sender is being closed.  What was on its way will be read and sent again. */
void
ces_group_lose_records(CesGroup *group)
{
	Group *self = whole(group);

	self->waiting_since = 0;
	self->has_stalled = false;
	if (ces_ledger_is_empty(&self->ledger))
		return;

	Assert(is_ours(self));
	self->progress.oldest_pending_commit = self->ledger.oldest->commit_time;
	*self->shared_memory -= self->ledger.memory;
	ces_ledger_void(&self->ledger);
	self->state = CES_GROUP_BEHIND;
}

/* A group whose position the reader has not passed cannot have missed anything. */
void
ces_group_meet_reader(CesGroup *group, XLogRecPtr reader_lsn)
{
	Group *self = whole(group);

	if (self->state == CES_GROUP_BEHIND && self->ledger.sent.lsn >= reader_lsn &&
		ces_ledger_is_empty(&self->ledger))
		self->state = CES_GROUP_CAUGHT_UP;
}

/*
 * The reader has been opened anew, at "reader_lsn".  That may be further on than before, and so
 * past a group that was closed.  No group needs anything from before the slot's own position.
 */
void
ces_group_note_rewind(CesGroup *group, XLogRecPtr reader_lsn, XLogRecPtr slot_lsn)
{
	Group *self = whole(group);

	if (self->state == CES_GROUP_CAUGHT_UP || ces_group_wants_replay(group))
		self->state = Max(self->ledger.sent.lsn, slot_lsn) >= reader_lsn ? CES_GROUP_CAUGHT_UP
																		 : CES_GROUP_BEHIND;
}

/* The group takes no more events of the log, and stays with this worker. */
void
ces_group_halt(CesGroup *group)
{
	Assert(is_ours(whole(group)));
	whole(group)->is_halted = true;
}

void
ces_group_end_halt(CesGroup *group)
{
	whole(group)->is_halted = false;
}

/* Closes the group.  After "until" it may probe its destination again. */
void
ces_group_back_off(CesGroup *group, TimestampTz until)
{
	Assert(is_ours(whole(group)));
	whole(group)->progress.access = CES_ACCESS_BACKING_OFF;
	whole(group)->progress.retry_at = until;
}

/* A closed group probes again at once: whatever a probe under way finds is out of date. */
void
ces_group_retry_now(CesGroup *group)
{
	if (is_ours(whole(group)) && ces_group_access(group) != CES_ACCESS_OPEN)
		ces_group_back_off(group, GetCurrentTimestamp());
}

/* Returns true if the group's wait has just ended.  The caller then asks for the probe. */
bool
ces_group_begin_probing(CesGroup *group, TimestampTz now)
{
	CesGroupProgress *progress = &whole(group)->progress;

	Assert(is_ours(whole(group)));
	if (progress->access != CES_ACCESS_BACKING_OFF || now < progress->retry_at)
		return false;
	progress->access = CES_ACCESS_PROBING;
	return true;
}

/* The probe has found all of its topics. */
void
ces_group_reopen(CesGroup *group)
{
	Assert(is_ours(whole(group)) && ces_group_access(group) == CES_ACCESS_PROBING);
	whole(group)->progress.access = CES_ACCESS_OPEN;
}

CesGroupState
ces_group_state(const CesGroup *group)
{
	return whole(group)->state;
}

CesAccess
ces_group_access(const CesGroup *group)
{
	return whole(group)->progress.access;
}

/* Whether this worker, and not the other one, reads for it. */
bool
ces_group_is_ours(const CesGroup *group)
{
	return is_ours(whole(group));
}

/* Whether we may send to its destination. */
bool
ces_group_is_open(const CesGroup *group)
{
	return is_open(whole(group));
}

/* Whether it takes the reader's next event. */
bool
ces_group_is_flowing(const CesGroup *group)
{
	return ces_group_can_send(group) && !whole(group)->is_halted;
}

/* Whether it takes a record, be that of the log or of the snapshot that has halted it. */
bool
ces_group_can_send(const CesGroup *group)
{
	const Group *self = whole(group);

	return (self->state == CES_GROUP_CAUGHT_UP || self->is_halted) && is_open(self);
}

bool
ces_group_is_halted(const CesGroup *group)
{
	return whole(group)->is_halted;
}

/* Whether it waits only for the log to be read again from its position. */
bool
ces_group_wants_replay(const CesGroup *group)
{
	const Group *self = whole(group);

	return self->state == CES_GROUP_BEHIND && is_open(self) && !self->is_halted &&
		   ces_ledger_is_empty(&self->ledger);
}

bool
ces_group_skips_compression(const CesGroup *group)
{
	return group->codec.skips_compression && group->connection->may_skip_compression;
}

/* Only health.c and once.c write this.  It lies here because it changes hands with the position. */
CesGroupHealth *
ces_group_health(CesGroup *group)
{
	return &whole(group)->progress.health;
}

/* The events up to here are acknowledged, or on their way. */
CesPosition
ces_group_sent(const CesGroup *group)
{
	return whole(group)->ledger.sent;
}

CesPosition
ces_group_acknowledged(const CesGroup *group)
{
	const Group *self = whole(group);
	CesPosition position = ces_ledger_acknowledged(&self->ledger);

	return self->is_held && ces_position_precedes(self->held_at, position) ? self->held_at
																		   : position;
}

/*
 * The events after "position" call for more records than their own.  Until ces_group_release(),
 * whoever goes on for the group reads them again, though they may have been acknowledged.
 */
void
ces_group_hold(CesGroup *group, CesPosition position)
{
	Group *self = whole(group);

	Assert(is_ours(self) && !ces_position_precedes(position, self->progress.acknowledged));
	if (!self->is_held || ces_position_precedes(position, self->held_at))
		self->held_at = position;
	self->is_held = true;
}

void
ces_group_release(CesGroup *group)
{
	whole(group)->is_held = false;
}

bool
ces_group_is_held(const CesGroup *group)
{
	return whole(group)->is_held;
}

/* An earlier worker has recorded that the group has all up to "position". */
void
ces_group_resume_after(CesGroup *group, CesPosition position)
{
	Assert(!ces_group_has_records(group));
	ces_ledger_advance(&whole(group)->ledger, position);
}

/* A caught-up group has been sent all that it needs of what the reader has passed. */
void
ces_group_follow_reader(CesGroup *group, XLogRecPtr reader_lsn)
{
	if (whole(group)->state == CES_GROUP_CAUGHT_UP)
		ces_ledger_advance(&whole(group)->ledger, (CesPosition){reader_lsn, 0});
}

/* Stamps the time if the position has moved since it was published, or has no reason to move. */
void
ces_group_note_movement(CesGroup *group, bool reader_is_idle, TimestampTz now)
{
	Group *self = whole(group);
	const CesTicket *oldest = self->ledger.oldest;

	/* A snapshot's records do not move the position, and have a stamp of their own. */
	bool has_nothing_to_send = self->state == CES_GROUP_CAUGHT_UP && reader_is_idle &&
							   !self->is_held && (oldest == NULL || oldest->receipt.is_snapshot);

	if (has_nothing_to_send || group->config->paused || self->is_halted ||
		ces_position_precedes(self->progress.acknowledged, ces_group_acknowledged(group)))
		self->progress.moved_at = now;
}

/* Shows the group's progress in shared memory, with "role" as the worker that reads for it. */
void
ces_group_publish(CesGroup *group, CesRole role)
{
	Group *self = whole(group);
	CesGroupProgress *progress = &self->progress;
	CesPosition acknowledged = ces_group_acknowledged(group);

	/* The slot may have followed what was published before. */
	Assert(is_ours(self) && !ces_position_precedes(acknowledged, progress->acknowledged));

	progress->acknowledged = acknowledged;
	progress->events_pending = self->ledger.events;
	if (!ces_ledger_is_empty(&self->ledger))
		progress->oldest_pending_commit = self->ledger.oldest->commit_time;
	else if (self->state == CES_GROUP_CAUGHT_UP)
		progress->oldest_pending_commit = 0;
	ces_group_status_publish(group->status, progress, role);
}

/* What either worker last published, as far as this one knows. */
const CesGroupProgress *
ces_group_published(const CesGroup *group)
{
	return &whole(group)->progress;
}

/* Whether it has delivered events since ces_group_note_recorded(). */
bool
ces_group_has_unrecorded_events(const CesGroup *group)
{
	return whole(group)->progress.events_delivered != whole(group)->events_when_recorded;
}

void
ces_group_note_recorded(CesGroup *group)
{
	whole(group)->events_when_recorded = whole(group)->progress.events_delivered;
}

/* Whether the group could take any of this commit's events.  If not, none need even be counted. */
bool
ces_group_needs_commit(const CesGroup *group, XLogRecPtr commit_lsn)
{
	return whole(group)->state == CES_GROUP_CAUGHT_UP &&
		   whole(group)->ledger.sent.lsn <= commit_lsn;
}

/* Whether to encode the event.  A group that needs it and cannot take it falls behind. */
bool
ces_group_takes_event(CesGroup *group, const CesTransaction *transaction, int64 sequence)
{
	Group *self = whole(group);

	if (self->state != CES_GROUP_CAUGHT_UP ||
		!ces_position_precedes(self->ledger.sent, (CesPosition){transaction->commit_lsn, sequence}))
		return false;
	if (likely(is_open(self) && !self->is_halted))
		return true;
	ces_group_miss_event(group, transaction);
	return false;
}

/* Keeps the memory of the group's records added to *total, until the next call. */
void
ces_group_count_memory_in(CesGroup *group, Size *total)
{
	Assert(whole(group)->ledger.memory == 0);
	whole(group)->shared_memory = total;
}

/* Enters a record that is about to be sent.  Its ticket holds the position until it comes back. */
CesTicket *
ces_group_issue_ticket(CesGroup *group, const CesRecord *record)
{
	Group *self = whole(group);
	Size before = self->ledger.memory;
	CesTicket *ticket;

	Assert(ces_group_can_send(group));
	ticket = ces_ledger_add(&self->ledger, record);
	ticket->group = group;
	*self->shared_memory += self->ledger.memory - before;
	return ticket;
}

/* The ticket that the record would get, for reporting one that cannot be sent. */
CesTicket
ces_group_describe_record(CesGroup *group, const CesRecord *record)
{
	return ces_ledger_describe(&whole(group)->ledger, record);
}

/* Takes in the leading receipts that are of one group.  Returns how many those are. */
static int
acknowledge_run(CesReceipt *const *receipts, int count)
{
	Group *self = whole(ces_ticket_of(receipts[0])->group);
	Size before = self->ledger.memory;
	int taken = 0;

	while (taken < count && ces_ticket_of(receipts[taken])->group == &self->base)
		ces_ledger_acknowledge(&self->ledger, ces_ticket_of(receipts[taken++]));

	if (ces_ledger_retire(&self->ledger, &self->progress))
	{
		self->progress.last_delivery = GetCurrentTimestamp();
		self->waiting_since = 0;
		self->has_stalled = false;
	}
	if (unlikely(self->base.once != NULL) && ces_ledger_fold(&self->ledger))
	{
		self->waiting_since = 0;
		self->has_stalled = false;
	}
	*self->shared_memory -= before - self->ledger.memory;
	CES_TRACE(MyDatabaseId, CES_STREAM, "event=batch records=%d acknowledged=%X/%X group=\"%s\"",
			  taken, LSN_FORMAT_ARGS(ces_ledger_acknowledged(&self->ledger).lsn),
			  self->base.config->name);
	return taken;
}

/* These records, of any groups, are stored for good.  Their tickets may be freed here. */
void
ces_groups_acknowledge(CesReceipt *const *receipts, int count)
{
	for (int done = 0; done < count;)
		done += acknowledge_run(receipts + done, count - done);
}

/* NULL if the group has nothing on its way. */
const CesTicket *
ces_group_oldest_ticket(const CesGroup *group)
{
	return whole(group)->ledger.oldest;
}

/* About how much its records on their way take. */
Size
ces_group_memory(const CesGroup *group)
{
	return whole(group)->ledger.memory;
}

/* Returns true each time that its oldest record has waited for another "patience_ms". */
bool
ces_group_note_stall(CesGroup *group, TimestampTz now, int patience_ms)
{
	Group *self = whole(group);

	if (ces_ledger_is_empty(&self->ledger))
		return false;
	if (self->waiting_since == 0)
		self->waiting_since = now;
	if (!TimestampDifferenceExceeds(self->waiting_since, now, patience_ms))
		return false;

	self->waiting_since = now;
	self->has_stalled = true;
	return true;
}

bool
ces_group_has_stalled(const CesGroup *group)
{
	return whole(group)->has_stalled;
}

/* Call this before the span's first record, and ces_group_end_span() after its last. */
CesSpan
ces_group_begin_span(const CesGroup *group)
{
	return (CesSpan){.voids = whole(group)->ledger.voids, .last_ticket = PG_INT64_MAX};
}

void
ces_group_end_span(const CesGroup *group, CesSpan *span)
{
	span->last_ticket = whole(group)->ledger.issued;
}

/* A span counts as lost if the group has lost any records since it began, even later ones. */
CesFate
ces_group_fate(const CesGroup *group, CesSpan span)
{
	const CesLedger *ledger = &whole(group)->ledger;

	if (ledger->voids != span.voids)
		return CES_LOST;
	return ledger->closed >= span.last_ticket ? CES_DELIVERED : CES_ON_ITS_WAY;
}
