/*
 * once.c
 *		Exactly-once delivery: claims a group's destination, and decides when to commit there.
 *
 * README.md tells the story.  A "unit" is what consumers must get whole: a transaction of the log,
 * or a chunk of a snapshot.  We commit only between units.  If the group cannot finish one, it is
 * "torn", and the sender is closed, which aborts all since the last commit.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "catalog/config.h"
#include "delivery/health.h"
#include "delivery/obstacle.h"
#include "delivery/once.h"
#include "delivery/parking.h"
#include "delivery/pool.h"
#include "delivery/starts.h"
#include "dest/transactions.h"

/* A busy group commits this often. */
#define COMMIT_INTERVAL_MS 100

/* Nothing is sent during a commit.  Events that have waited this long may wait as long again. */
#define BACKLOG_INTERVAL_MS 1000

/* An idle one commits too, as the destination forgets a checkpoint that is not renewed. */
#define RENEWAL_INTERVAL_MS 60000

/* ces.restart_stream() knows such a group by these words. */
#define CANNOT_GO_ON "exactly-once delivery cannot go on"
#define RESTART "ces.restart_stream(stream_group_name, destination_location)"

/* All that is known of the present sender.  Zeroed, it is a new one's. */
typedef struct Session
{
	bool is_claimed; /* from then on, the checkpoint is ours */
	bool has_committed;
	bool has_news; /* the snapshots have yet to go by the checkpoint's bookmarks */
	TimestampTz committed_at;

	/* Since the last commit was asked for. */
	TimestampTz begun_at;  /* 0 if no record has been sent */
	TimestampTz commit_at; /* at the first chance after this */
	CesSpan span;
	XLogRecPtr end_lsn; /* of the latest unit */

	/* The unit that is being sent. */
	bool is_in_unit;
	bool is_snapshot;
	bool is_torn;
	XLogRecPtr commit_lsn;
	TimestampTz unit_begun_at;
} Session;

typedef struct CesOnce
{
	Session session;
	CesCheckpoint checkpoint;
	bool expects_checkpoint; /* one has been stored with these brokers */
	bool must_record_claim;
	XLogRecPtr torn_lsn; /* the commit that was last torn */
} CesOnce;

static bool has_new_claims = false;

#define calls_of(group) ((group)->sender->driver->transactions)
#define transactor_of(group) (calls_of(group)->transactor((group)->sender->sender))

/* Runs a query on the group's row of ces.destination_claim. */
static void
query_claim(const CesGroup *group, const char *query)
{
	ces_sql(query, 3, (Oid[]){UUIDOID, TEXTOID, TEXTOID},
			(Datum[]){PointerGetDatum(&group->id),
					  CStringGetTextDatum(group->config->transactional_id),
					  CStringGetTextDatum(group->config->brokers)});
}

/* For any group, whenever its settings have been loaded.  The caller is in a transaction. */
void
ces_once_configure(CesGroup *group)
{
	MemoryContext memory = CurrentMemoryContext;

	if (group->config->transactional_id == NULL)
		return;
	if (group->once == NULL)
		group->once = MemoryContextAllocZero(TopMemoryContext, sizeof(CesOnce));

	ces_starts_reload();
	query_claim(group, "SELECT FROM ces.destination_claim"
					   " WHERE (group_id, transactional_id, brokers) = ($1, $2, $3)");
	group->once->expects_checkpoint = SPI_processed > 0;
	group->once->must_record_claim =
		group->once->session.has_committed && !group->once->expects_checkpoint;
	has_new_claims |= group->once->must_record_claim;
	MemoryContextSwitchTo(memory);
}

/* The group is leaving its sender. */
void
ces_once_reset(CesGroup *group)
{
	group->once->session = (Session){0};
	ces_checkpoint_clear(&group->once->checkpoint);
}

/* For any group that has left its sender. */
void
ces_once_free(CesGroup *group)
{
	if (group->once != NULL)
		pfree(group->once);
	group->once = NULL;
}

bool
ces_once_has_new_claims(void)
{
	return has_new_claims;
}

/* The caller is in a transaction of the worker's own. */
void
ces_once_record_claims(CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		if (group->once == NULL || !group->once->must_record_claim)
			continue;
		query_claim(group, "SELECT ces_internal.record_claim($1, $2, $3)");
		group->once->must_record_claim = false;
		group->once->expects_checkpoint = true;
	}
	has_new_claims = false;
}

static bool
stop(CesGroup *group, const char *text, const char *advice)
{
	CesFault fault = {CES_FAULT_REFUSED, CES_ERROR_GENERIC, CANNOT_GO_ON, .advice = advice};

	strlcpy(fault.text, text, sizeof(fault.text));
	ces_health_fail(group, &fault, NULL, NULL);
	return false;
}

/* Takes in the checkpoint that the sender has read.  Returns false if that stops the group. */
static bool
accept_checkpoint(CesGroup *group, const CesTransactor *transactor)
{
	CesCheckpoint *checkpoint = &group->once->checkpoint;
	CesKinship kinship;

	/* Only the second read is sure to find one that is there. */
	if (transactor->checkpoint[0] == '\0')
	{
		ces_checkpoint_clear(checkpoint);
		return transactor->stage == CES_TRANSACTOR_READ || !group->once->expects_checkpoint ||
			   stop(group, "the position that the destination kept has expired or was deleted",
					"Call " RESTART " to go on from the server's own; the last events may repeat.");
	}

	kinship = ces_checkpoint_parse(checkpoint, transactor->checkpoint)
				  ? ces_starts_judge(checkpoint->token, checkpoint->lsn)
				  : CES_STRANGER;
	if (kinship == CES_OWN_PAST)
		return true;
	return stop(
		group,
		kinship == CES_STRANGER
			? "another server, such as a copy of this one, has taken the group over"
			: "the destination has changes that this server lacks, as it is a copy or was set back",
		"If the other server still runs, drop the group here or give it another topic. To go on, call " RESTART
		", with snapshot => 1 to put consumers right.");
}

static void
commit(CesGroup *group, TimestampTz now)
{
	CesOnce *once = group->once;
	char text[CES_CHECKPOINT_SIZE];

	once->checkpoint.token = ces_start_token();
	ces_checkpoint_spell(&once->checkpoint, text);
	calls_of(group)->commit(group->sender->sender, text);
	once->session.committed_at = now;
}

/*
 * The group has been sending from its own position, and the sender has held those records.  They
 * are dropped if the destination turns out to be further on.
 */
static void
claim(CesGroup *group, TimestampTz now)
{
	CesOnce *once = group->once;
	CesPosition stored = {once->checkpoint.lsn, 0};

	if (once->session.is_torn || ces_position_precedes(ces_group_acknowledged(group), stored))
	{
		calls_of(group)->drop_held(group->sender->sender);
		ces_group_lose_records(group);

		/* The encoder may be holding an event that the destination has. */
		ces_group_miss_event(group, &(CesTransaction){0});
		ces_group_resume_after(group, stored);
		once->session = (Session){0};
	}
	once->session.is_claimed = once->session.has_news = true;
	commit(group, now);
}

/* Brings the session up to date with what has become of its unit. */
static void
follow_unit(CesGroup *group, XLogRecPtr reader_lsn)
{
	Session *session = &group->once->session;

	if (!session->is_in_unit || session->is_snapshot)
		return;
	if (ces_group_state(group) != CES_GROUP_CAUGHT_UP && group->missed_lsn == session->commit_lsn)
	{
		session->is_torn = true;
		group->once->torn_lsn = session->commit_lsn;
	}
	else if (reader_lsn >= session->end_lsn)
		session->is_in_unit = false;
}

/* Commits what has been sent, if that is possible now.  Returns whether it was. */
static bool
try_commit(CesGroup *group, TimestampTz now)
{
	CesOnce *once = group->once;
	Session *session = &once->session;

	/*
	 * Nobody would read an event again that is set aside, so it must be stored first.  A bookmark
	 * with a very long key does not fit; a later one will, if only the last.
	 */
	if (session->is_in_unit || session->is_torn || group->has_unstored_records ||
		transactor_of(group)->stage != CES_TRANSACTOR_OPEN || ces_parking_has_records(group) ||
		ces_checkpoint_size(&once->checkpoint) > CES_CHECKPOINT_SIZE)
		return false;

	/* Not the reader's position: the standbys may lack that, and would seem to be set back. */
	once->checkpoint.lsn = Max(once->checkpoint.lsn, session->end_lsn);
	commit(group, now);
	session->begun_at = 0;
	return true;
}

/* Whether the group has failed in this transaction before, and may well do so again. */
static bool
is_troubled(CesGroup *group, XLogRecPtr commit_lsn)
{
	const CesGroupHealth *health = ces_group_health(group);

	return (health->failed_at_event && health->failed_at.lsn == commit_lsn) ||
		   group->once->torn_lsn == commit_lsn || ces_obstacle_is_in_commit(group, commit_lsn);
}

static int
commit_interval(const CesGroup *group, const CesTransaction *first, TimestampTz now)
{
	if (!TimestampDifferenceExceeds(first->commit_time, now, BACKLOG_INTERVAL_MS))
		return COMMIT_INTERVAL_MS;
	return Min(BACKLOG_INTERVAL_MS, transactor_of(group)->timeout_ms / 10);
}

static pg_noinline bool
begin_unit(CesGroup *group, const CesTransaction *transaction)
{
	Session *session = &group->once->session;
	bool is_snapshot = transaction->snapshot_id != NULL;
	TimestampTz now = GetCurrentTimestamp();

	if (session->is_torn || (is_snapshot && (!session->is_claimed || session->has_news)))
		return false;
	session->is_in_unit = false;

	/* What comes before trouble is committed apart, or it would be aborted again and again. */
	if (session->begun_at != 0 && !is_snapshot && is_troubled(group, transaction->commit_lsn))
	{
		if (!try_commit(group, now))
			return false;
	}
	else if (session->begun_at != 0 &&
			 (now >= session->commit_at ||
			  (is_snapshot && ces_group_health(group)->failed_in_snapshot)))
		try_commit(group, now);

	if (session->begun_at == 0)
	{
		session->begun_at = now;
		session->commit_at =
			TimestampTzPlusMilliseconds(now, commit_interval(group, transaction, now));
	}
	session->span = ces_group_begin_span(group);
	session->is_in_unit = true;
	session->is_snapshot = is_snapshot;
	session->commit_lsn = transaction->commit_lsn;
	session->unit_begun_at = now;

	/* A snapshot's rows stand just before a place that the group has reached. */
	session->end_lsn = transaction->end_lsn + (is_snapshot ? 1 : 0);
	return true;
}

/* Call this before the record gets its ticket.  Returns false if the group cannot take it. */
bool
ces_once_admit(CesGroup *group, const CesRecord *record)
{
	const Session *session = &group->once->session;

	if (likely(session->is_in_unit && session->commit_lsn == record->transaction->commit_lsn))
		return !session->is_torn;
	return begin_unit(group, record->transaction);
}

/* Trying again would only fill the topic with aborted records, so that waits for a person. */
static bool
stop_overlong(CesGroup *group)
{
	CesFault fault = {
		CES_FAULT_REFUSED, CES_ERROR_TIMED_OUT, "a transaction is too large to be sent as one",
		.advice =
			"Raise transaction.timeout.ms in client_options with ces.alter_stream_group(), and the broker's transaction.max.timeout.ms if need be."};

	snprintf(fault.text, sizeof(fault.text), "the commit at %X/%X takes more than about %d ms",
			 LSN_FORMAT_ARGS(group->once->session.commit_lsn), transactor_of(group)->timeout_ms);
	ces_group_health(group)->overlong_revision = group->config->revision;
	group->once->torn_lsn = group->once->session.commit_lsn;
	ces_health_fail(group, &fault, NULL, NULL);
	return false;
}

static bool
serve_open(CesGroup *group, TimestampTz now)
{
	CesOnce *once = group->once;
	Session *session = &once->session;

	if (!session->has_committed && !once->expects_checkpoint)
		has_new_claims = once->must_record_claim = true;
	session->has_committed = true;

	if (session->is_torn)
		return false;

	/* We must know before the destination gives up, which would look like any other failure. */
	if (session->is_in_unit && !session->is_snapshot &&
		TimestampDifferenceExceeds(session->unit_begun_at, now,
								   transactor_of(group)->timeout_ms / 10 * 9))
		return stop_overlong(group);

	if (session->begun_at != 0
			? now >= session->commit_at
			: TimestampDifferenceExceeds(session->committed_at, now, RENEWAL_INTERVAL_MS))
		try_commit(group, now);
	return true;
}

/*
 * Call this on each round, for a group that this worker reads for.  Returns false if the group must
 * leave its sender, before that is polled again.
 */
bool
ces_once_serve(CesGroup *group, const CesReader *reader, TimestampTz now)
{
	Session *session = &group->once->session;
	const CesTransactor *transactor;

	if (group->sender == NULL)
		return true;

	/* A schema registry has failed, and the group has given up its records. */
	if (session->begun_at != 0 && ces_group_fate(group, session->span) == CES_LOST)
		return false;
	if (group->config->paused && !session->is_claimed)
		return false;
	follow_unit(group, reader ? reader->position : InvalidXLogRecPtr);

	transactor = transactor_of(group);
	switch (transactor->stage)
	{
		case CES_TRANSACTOR_READ:
			/* Two copies of a server that did not look first would fence each other for ever. */
			if (!accept_checkpoint(group, transactor))
				return false;
			calls_of(group)->fence(group->sender->sender);
			return true;
		case CES_TRANSACTOR_FENCED:
			if (!accept_checkpoint(group, transactor))
				return false;
			if (ces_start_is_secure())
				claim(group, now);
			return true;
		case CES_TRANSACTOR_OPEN:
			return serve_open(group, now);
		case CES_TRANSACTOR_SPENT:
			/* The trouble with a connection says more than a timeout does. */
			if (transactor->fault.class == CES_FAULT_UNREACHABLE &&
				ces_fault_is_set(&group->sender->sender->connection_fault))
				ces_health_fail(group, &group->sender->sender->connection_fault, NULL, NULL);
			else if (ces_fault_is_set(&transactor->fault))
				ces_health_fail(group, &transactor->fault, NULL, NULL);
			return false;
		default:
			return true;
	}
}

/* For any group: whether its sender waits for ces_once_serve() to go on with the claim. */
bool
ces_once_awaits_round(const CesGroup *group)
{
	return group->once != NULL && group->sender != NULL &&
		   (transactor_of(group)->stage == CES_TRANSACTOR_READ ||
			transactor_of(group)->stage == CES_TRANSACTOR_FENCED);
}

/* The worker is about to sleep, so nothing is gained by waiting.  It has just made a round. */
void
ces_once_commit_all(CesDelivery *delivery)
{
	ListCell *cell;

	foreach(cell, delivery->groups)
	{
		CesGroup *group = ces_cell_group(cell);

		if (group->once != NULL && group->once->session.begun_at != 0)
			try_commit(group, GetCurrentTimestamp());
	}
}

/* For any group.  Finding its topics does not show that it can commit. */
bool
ces_once_bars_reopening(CesGroup *group)
{
	return group->once != NULL &&
		   (!group->once->session.has_committed ||
			ces_group_health(group)->overlong_revision == group->config->revision);
}

/* For any group: whether it is sending a transaction that it has had to give up before. */
bool
ces_once_is_second_try(const CesGroup *group)
{
	return group->once != NULL && group->once->session.is_in_unit &&
		   group->once->session.commit_lsn == group->once->torn_lsn;
}

/* What the next commit will store.  NULL while we do not know what the destination has. */
CesCheckpoint *
ces_once_checkpoint(const CesGroup *group)
{
	const Session *session = &group->once->session;

	return session->is_claimed && !session->is_torn ? &group->once->checkpoint : NULL;
}

/* If so, no snapshot may go on before it has been set to its bookmark. */
bool
ces_once_has_news(const CesGroup *group)
{
	return group->once->session.has_news;
}

void
ces_once_note_news_taken(CesGroup *group)
{
	group->once->session.has_news = false;
}

/* A chunk that is whole has its bookmark by now.  After any other, its job goes back. */
void
ces_once_end_chunk(CesGroup *group, bool is_whole)
{
	Session *session = &group->once->session;

	if (session->is_snapshot)
		session->is_in_unit = false;
	if (is_whole)
		return;
	session->is_torn |= ces_group_has_records(group);
	session->has_news = true;
}
