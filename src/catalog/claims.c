/*
 * claims.c
 *		Locks tables without failing or stalling the application.
 *
 * A change to who tracks a table must commit while the table has no open writer.  Taking such locks
 * one after another deadlocks with transactions that write the tables in another order, and a wait
 * for one long writer stalls all others.  So a routine only claims a table at first, which keeps
 * DDL out.  It does its work, and then takes all of the transaction's claims together.
 *
 * It does so in attempts, each much shorter than deadlock_timeout.  An attempt takes what is free
 * and queues for the rest.  If a transaction that we wait for comes to wait for us, we release that
 * table, so that it can finish.  When the time is up we release everything, wait outside the queues
 * for those who were in the way, and try again for a little longer.  If that keeps failing, we
 * also close the barrier (begin_barrier.c) during each attempt.
 *
 * Between calls every claim is held, so that the caller can copy a table and miss no change.  A
 * later call may release an earlier one's claims for a while, unless they are pinned, as they are
 * once the caller has used the table.  Where that leaves no way out, it is our call that fails.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "compat.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "catalog/begin_barrier.h"
#include "catalog/claims.h"
#include "catalog/lock_wait.h"

/* An attempt must outlast the application's transactions, so each is twice as long as the last. */
#define FIRST_ATTEMPT_MS 50
#define LONGEST_ATTEMPT_MS Max(Min(DeadlockTimeout, 1000) * 2 / 5, 4)

/* The barrier holds up readers too, so it is used only after this many attempts have failed. */
#define ATTEMPTS_WITHOUT_BARRIER 2

/*
 * How long a wait goes on before we look at who waits for us: with claims to release, and without.
 */
#define SHORT_WAIT_MS 2
#define LONG_WAIT_MS (LONGEST_ATTEMPT_MS / 4)

typedef struct ClaimKey
{
	Oid relid;
	LOCKMODE mode;
} ClaimKey;

typedef struct Claim
{
	ClaimKey key;
	SubTransactionId maker;
	bool is_for_good; /* it is to be pinned as soon as all claims are held */
	bool is_held;
	bool is_pinned;	 /* it is held, and may not be released */
	dlist_node link; /* in "unheld", unless it is held */
} Claim;

/* This transaction's claims, in TopTransactionContext, or NULL. */
static HTAB *claims = NULL;

/* What is left to take, and whether any is left to pin, so that a call need not look at all claims.
 */
static dlist_head unheld;
static bool has_claims_to_pin = false;

/* How many claims are held and not pinned, and since when there have been any. */
static int releasable_count = 0;
static TimestampTz held_since;

static ExecutorCheckPerms_hook_type previous_permissions_hook;

/* Leaving this loop early takes hash_seq_term(). */
#define foreach_claim(claim, scan)                                                                 \
	for (hash_seq_init(&(scan), claims); ((claim) = hash_seq_search(&(scan))) != NULL;)

static long
elapsed_ms(TimestampTz since)
{
	return TimestampDifferenceMilliseconds(since, GetCurrentTimestamp());
}

static void
mark_held(Claim *claim)
{
	Assert(!claim->is_held);
	claim->is_held = true;
	dlist_delete(&claim->link);
	if (releasable_count++ == 0)
		held_since = GetCurrentTimestamp();
}

static void
pin(Claim *claim)
{
	if (claim->is_held && !claim->is_pinned)
	{
		claim->is_pinned = true;
		releasable_count--;
	}
}

/* Returns whether there was anything that could be released. */
static bool
release(Claim *claim)
{
	if (!claim->is_held || claim->is_pinned)
		return false;
	ces_unlock(claim->key.relid, claim->key.mode);
	claim->is_held = false;
	dlist_push_tail(&unheld, &claim->link);
	releasable_count--;
	return true;
}

/* Releases what is not pinned.  The claims stand, and ces_claims_take() takes them again. */
void
ces_claims_yield(void)
{
	HASH_SEQ_STATUS scan;
	Claim *claim;

	if (releasable_count > 0)
		foreach_claim(claim, scan) release(claim);
	Assert(releasable_count == 0);
}

static Claim *
find_claim(Oid relid, LOCKMODE mode)
{
	return hash_search(claims, &(ClaimKey){relid, mode}, HASH_FIND, NULL);
}

/* Returns our strongest claim that stands in the way of this mode of the lock, or NULL. */
static Claim *
claim_against(const LOCKTAG *tag, LOCKMODE mode)
{
	Claim *claim;

	if (tag->locktag_type != LOCKTAG_RELATION || tag->locktag_field1 != MyDatabaseId)
		return NULL;
	claim = find_claim(tag->locktag_field2, AccessExclusiveLock);
	if (claim == NULL)
		claim = find_claim(tag->locktag_field2, ShareRowExclusiveLock);
	return claim && DoLockModesConflict(claim->key.mode, mode) ? claim : NULL;
}

static bool
is_in_our_way(const LockInstanceData *lock)
{
	for (LOCKMODE mode = AccessShareLock; mode <= MaxLockMode; mode++)
		if ((lock->holdMask & LOCKBIT_ON(mode)) && claim_against(&lock->locktag, mode))
			return lock->pid != MyProcPid;
	return false;
}

/* Releases what is awaited by those who hold a table that we need.  Returns whether any was. */
static bool
let_blockers_finish(void)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "ces locks", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(scratch);
	LockData *all = GetLockStatusData();
	List *blockers = NIL;
	bool has_released = false;

	for (int i = 0; i < all->nelements; i++)
		if (is_in_our_way(&all->locks[i]))
			blockers = list_append_unique_int(blockers, all->locks[i].pid);

	for (int i = 0; i < all->nelements; i++)
	{
		const LockInstanceData *lock = &all->locks[i];
		Claim *claim;

		if (lock->waitLockMode != NoLock && list_member_int(blockers, lock->pid) &&
			(claim = claim_against(&lock->locktag, lock->waitLockMode)) != NULL)
			has_released |= release(claim);
	}
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(scratch);
	return has_released;
}

/* Fails if lock_timeout has passed, or if others have had to share our wait for too long. */
static void
check_patience(Oid relid, TimestampTz began)
{
	HASH_SEQ_STATUS scan;
	Claim *claim;

	if (LockTimeout > 0 && elapsed_ms(began) >= LockTimeout)
		ereport(ERROR, (errcode(ERRCODE_LOCK_NOT_AVAILABLE),
						errmsg("canceling statement due to lock timeout"),
						errdetail("Table \"%s\" is in use.", get_rel_name(relid))));
	if (claims == NULL || elapsed_ms(began) < LONGEST_ATTEMPT_MS)
		return;

	foreach_claim(claim, scan)
	{
		LOCKTAG tag;

		SET_LOCKTAG_RELATION(tag, MyDatabaseId, claim->key.relid);
		if (claim->is_pinned && LockHasWaiters(&tag, claim->key.mode, false))
			ereport(
				ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE),
				 errmsg("could not lock table \"%s\", and others are waiting for this transaction",
						get_rel_name(relid)),
				 errhint("Try again, with this call in a transaction of its own.")));
	}
}

/* Takes a lock that writers do not mind, and holds none of them up while it waits. */
void
ces_lock_patiently(Oid relid, LOCKMODE mode)
{
	TimestampTz began;

	Assert(!DoLockModesConflict(mode, RowExclusiveLock));
	if (ConditionalLockRelationOid(relid, mode))
		return;

	began = GetCurrentTimestamp();
	ces_claims_yield();
	while (!ces_wait_for_lock(relid, mode, LONG_WAIT_MS, true))
		check_patience(relid, began);

	/* Hand the lock over to the current subtransaction. */
	LockRelationOid(relid, mode);
	ces_unlock(relid, mode);
}

/* Notes that the transaction must hold this lock when the routine returns, and when it commits. */
void
ces_claim(Oid relid, LOCKMODE mode, bool is_for_good)
{
	ClaimKey key = {relid, mode};
	Claim *claim;
	bool found;

	Assert(mode == ShareRowExclusiveLock || mode == AccessExclusiveLock);

	/* A long series of calls must not add up to a long stall. */
	if (releasable_count > 0 && elapsed_ms(held_since) > LONG_WAIT_MS)
		ces_claims_yield();

	if (claims == NULL)
	{
		dlist_init(&unheld);
		claims = hash_create("ces claims", 16,
							 &(HASHCTL){.keysize = sizeof(ClaimKey),
										.entrysize = sizeof(Claim),
										.hcxt = TopTransactionContext},
							 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	claim = hash_search(claims, &key, HASH_ENTER, &found);
	if (!found)
	{
		*claim = (Claim){.key = key, .maker = GetCurrentSubTransactionId()};
		dlist_push_tail(&unheld, &claim->link);
	}
	claim->is_for_good |= is_for_good;
	has_claims_to_pin |= is_for_good && !claim->is_pinned;
}

/* Claims a table and all below it against writers.  The first lock keeps its children in place. */
void
ces_claim_family(Oid relid, bool is_for_good)
{
	ListCell *cell;

	check_stack_depth();
	ces_lock_patiently(relid, ShareUpdateExclusiveLock);
	ces_claim(relid, ShareRowExclusiveLock, is_for_good);
	foreach(cell, find_inheritance_children_extended(relid, false, NoLock, NULL, NULL))
		ces_claim_family(lfirst_oid(cell), is_for_good);
}

/* Returns a claim that is still not held, or NULL. */
static Claim *
take_free_claims(void)
{
	dlist_mutable_iter cursor;
	Claim *missing = NULL;

	dlist_foreach_modify(cursor, &unheld)
	{
		Claim *claim = dlist_container(Claim, link, cursor.cur);

		if (ces_try_lock(claim->key.relid, claim->key.mode))
			mark_held(claim);
		else
			missing = claim;
	}
	return missing;
}

/* Begins with "awaited".  Returns NULL if all claims are held, or else one that is not. */
static Claim *
attempt(Claim *awaited, int limit_ms)
{
	TimestampTz began = GetCurrentTimestamp();
	int wait_ms = SHORT_WAIT_MS;
	long left_ms;

	while (awaited != NULL && (left_ms = limit_ms - elapsed_ms(began)) > 0)
	{
		if (releasable_count > 0 && let_blockers_finish())
			wait_ms = SHORT_WAIT_MS;

		if (ces_wait_for_lock(awaited->key.relid, awaited->key.mode,
							  releasable_count > 0 ? Min(wait_ms, left_ms) : left_ms,
							  releasable_count == 0))
		{
			mark_held(awaited);
			awaited = take_free_claims();
		}
		else
			wait_ms = Min(wait_ms * 2, limit_ms);
	}
	return awaited;
}

/* Lets the writers catch up, and waits until those that are now in the claim's way have ended. */
static void
back_off(const Claim *claim, int pause_ms, TimestampTz began)
{
	VirtualTransactionId *holders;
	LOCKTAG tag;
	int count;

	ces_claims_yield();
	SET_LOCKTAG_RELATION(tag, MyDatabaseId, claim->key.relid);
	holders = GetLockConflicts(&tag, claim->key.mode, &count);

	check_patience(claim->key.relid, began);
	ces_pause(Min(pause_ms, LONG_WAIT_MS));
	for (int i = 0; i < count; i++)
		while (!ces_wait_for_transaction(holders[i], LONG_WAIT_MS))
			check_patience(claim->key.relid, began);
	pfree(holders);
}

/* Returns once the transaction holds all of its claims. */
void
ces_claims_take(void)
{
	TimestampTz began;
	HASH_SEQ_STATUS scan;
	Claim *claim;
	int limit_ms = Min(FIRST_ATTEMPT_MS, LONGEST_ATTEMPT_MS);

	if (claims == NULL)
		return;

	began = GetCurrentTimestamp();
	claim = take_free_claims();
	for (int failures = 0; claim != NULL; failures++)
	{
		bool is_barrier_closed = failures >= ATTEMPTS_WITHOUT_BARRIER &&
								 hash_get_num_entries(claims) > 1 && ces_begin_barrier_close();

		claim = attempt(claim, limit_ms);
		if (is_barrier_closed)
			ces_begin_barrier_open();
		if (claim == NULL)
			break;
		back_off(claim, limit_ms, began);
		limit_ms = Min(limit_ms * 2, LONGEST_ATTEMPT_MS);
	}

	Assert(dlist_is_empty(&unheld));
	if (!has_claims_to_pin)
		return;
	foreach_claim(claim, scan)
	{
		if (claim->is_for_good)
			pin(claim);
	}
	has_claims_to_pin = false;
}

/* Every query and COPY comes by here with the tables that it uses. */
static bool
on_permission_check(CES_PERMISSION_PARAMETERS)
{
	ListCell *cell;

	foreach(cell, claims ? range_table : NIL)
	{
		Claim *claim = find_claim(lfirst_node(RangeTblEntry, cell)->relid, ShareRowExclusiveLock);

		if (claim != NULL)
			pin(claim);
	}
	return previous_permissions_hook == NULL || previous_permissions_hook(CES_PERMISSION_ARGUMENTS);
}

static void
on_transaction(XactEvent event, void *unused)
{
	/* A call that failed inside a savepoint may have left earlier calls' claims released. */
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		ces_claims_take();
	else
	{
		claims = NULL;
		releasable_count = 0;
		has_claims_to_pin = false;
	}
}

static void
on_subtransaction(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *unused)
{
	HASH_SEQ_STATUS scan;
	Claim *claim;

	if (event != SUBXACT_EVENT_ABORT_SUB || claims == NULL)
		return;
	foreach_claim(claim, scan)
	{
		if (claim->maker < id)
			continue;
		if (claim->is_pinned)
			ces_unlock(claim->key.relid, claim->key.mode);
		else
		{
			release(claim);
			dlist_delete(&claim->link);
		}
		hash_search(claims, &claim->key, HASH_REMOVE, NULL);
	}
}

void
ces_claims_init(void)
{
	RegisterXactCallback(on_transaction, NULL);
	RegisterSubXactCallback(on_subtransaction, NULL);
	previous_permissions_hook = ExecutorCheckPerms_hook;
	ExecutorCheckPerms_hook = on_permission_check;
}
