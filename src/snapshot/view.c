/*
 * view.c
 *		An MVCC snapshot that shows exactly the commits before one place in the log.
 *
 * An ordinary snapshot does not: transactions become visible in another order than that of their
 * commit records.  So we take one, let the reader pass all that it could show, and then make it
 * show the commits that the reader has met besides.  Only those that changed the group's tables
 * matter.
 *
 * We cannot keep a transaction open while we decode, so the slot keeps vacuum off the rows that a
 * view needs.  The slot's xmin is on disk, and a finished view lists subtransactions too, which
 * pg_subtrans forgets in a restart.  A view therefore outlasts a crash.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/transam.h"
#include "compat.h"
#include "replication/slot.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "snapshot/view.h"

TransactionId
ces_older_xid(TransactionId a, TransactionId b)
{
	return !TransactionIdIsValid(a) || (TransactionIdIsValid(b) && TransactionIdPrecedes(b, a)) ? b
																								: a;
}

/* Has the slot hold vacuum back at "xmin", or not at all if that is invalid. */
void
ces_views_hold(TransactionId xmin)
{
	if (MyReplicationSlot->effective_xmin == xmin)
		return;
	SpinLockAcquire(&MyReplicationSlot->mutex);
	MyReplicationSlot->data.xmin = MyReplicationSlot->effective_xmin = xmin;
	SpinLockRelease(&MyReplicationSlot->mutex);
	ReplicationSlotMarkDirty();
	ReplicationSlotSave();
	ReplicationSlotsComputeRequiredXmin(false);
}

static bytea *
serialize(Snapshot snapshot)
{
	Size size = VARHDRSZ + EstimateSnapshotSpace(snapshot);
	bytea *result = MemoryContextAlloc(TopMemoryContext, size);
	char *aligned = palloc(size);

	SerializeSnapshot(snapshot, aligned);
	SET_VARSIZE(result, size);
	memcpy(VARDATA(result), aligned, size - VARHDRSZ);
	return result;
}

/* The caller is in a transaction.  The view shows no commit that comes after the log's end now. */
CesView *
ces_view_begin(void)
{
	Snapshot snapshot = GetTransactionSnapshot();
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesView *view = palloc0(sizeof(CesView));

	view->xmin = snapshot->xmin;
	view->xmax = snapshot->xmax;
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		view->running = lappend_oid(view->running, snapshot->xip[i]);
	MemoryContextSwitchTo(previous);

	view->serialized = serialize(snapshot);
	ces_views_hold(ces_older_xid(MyReplicationSlot->effective_xmin, view->xmin));
	return view;
}

/* The reader is passing this transaction's commit.  It may be noted many times in a row. */
void
ces_view_note_commit(CesView *view, TransactionId xid)
{
	MemoryContext previous;

	if (TransactionIdPrecedes(xid, view->xmin) ||
		(view->committed != NIL && llast_oid(view->committed) == xid) ||
		(TransactionIdPrecedes(xid, view->xmax) && !list_member_oid(view->running, xid)))
		return;

	previous = MemoryContextSwitchTo(TopMemoryContext);
	view->committed = lappend_oid(view->committed, xid);
	MemoryContextSwitchTo(previous);
}

/* Whether the transaction, or the one that it is part of, has been noted. */
static bool
has_committed(const CesView *view, TransactionId xid)
{
	ListCell top = {.oid_value = SubTransGetTopmostTransaction(xid)};

	return view->committed != NIL &&
		   bsearch(&top, list_head(view->committed), list_length(view->committed), sizeof(ListCell),
				   (int (*)(const void *, const void *)) list_oid_cmp) != NULL;
}

/* All that the snapshot hides before its xmax. */
static List *
hidden_xids(const CesView *view, Snapshot snapshot)
{
	List *xids = NIL;

	if (!snapshot->suboverflowed)
	{
		xids = list_copy(view->running);
		for (int i = 0; i < snapshot->subxcnt; i++)
			if (TransactionIdPrecedes(snapshot->subxip[i], snapshot->xmax))
				xids = lappend_oid(xids, snapshot->subxip[i]);
		return xids;
	}

	/*
	 * A subtransaction gets its id before pg_subtrans learns of its parent, and the snapshot takes
	 * it for finished in between.  So we ask the snapshot only about those that have ended by now.
	 */
	for (TransactionId xid = snapshot->xmin; xid != snapshot->xmax;)
	{
		bool has_ended = TransactionIdDidCommit(xid) || TransactionIdDidAbort(xid);

		if (!has_ended || XidInMVCCSnapshot(xid, snapshot))
			xids = lappend_oid(xids, xid);
		TransactionIdAdvance(xid);
	}
	return xids;
}

/* The first transaction after all that the view is to show. */
static TransactionId
find_xmax(const CesView *view)
{
	TransactionId next = view->committed != NIL ? ReadNextTransactionId() : view->xmax;
	TransactionId xmax = view->xmax;

	for (TransactionId xid = view->xmax; xid != next;)
	{
		bool is_shown = has_committed(view, xid);

		TransactionIdAdvance(xid);
		if (is_shown)
			xmax = xid;
	}
	return xmax;
}

/* The reader has passed all that the view showed at first.  The view now stands where it does. */
void
ces_view_finish(CesView *view)
{
	Snapshot first = ces_view_open(view);
	SnapshotData exact = *first;
	List *candidates = hidden_xids(view, first);
	ListCell *cell;

	list_sort(view->committed, list_oid_cmp);
	exact.xmax = find_xmax(view);
	for (TransactionId xid = first->xmax; xid != exact.xmax;)
	{
		candidates = lappend_oid(candidates, xid);
		TransactionIdAdvance(xid);
	}

	exact.xip = palloc(list_length(candidates) * sizeof(TransactionId));
	exact.xcnt = 0;
	exact.subxcnt = 0;
	exact.suboverflowed = false;
	foreach(cell, candidates)
		if (!has_committed(view, lfirst_oid(cell)))
			exact.xip[exact.xcnt++] = lfirst_oid(cell);

	pfree(view->serialized);
	view->serialized = serialize(&exact);
	UnregisterSnapshot(first);
}

/*
 * Returns a view that an earlier worker has recorded, or NULL if vacuum may have taken its rows.
 * That is so after a failover, since a standby's copy of the slot has no xmin.
 */
CesView *
ces_view_restore(TransactionId xmin, const bytea *serialized)
{
	TransactionId held = MyReplicationSlot->effective_xmin;
	CesView *view;

	if (!TransactionIdIsValid(held) || TransactionIdFollows(held, xmin))
		return NULL;
	view = MemoryContextAllocZero(TopMemoryContext, sizeof(CesView));
	view->xmin = xmin;
	view->serialized = memcpy(MemoryContextAlloc(TopMemoryContext, VARSIZE(serialized)), serialized,
							  VARSIZE(serialized));
	return view;
}

/* Returns the view as a registered snapshot of the current transaction. */
Snapshot
ces_view_open(const CesView *view)
{
	Size size = VARSIZE(view->serialized) - VARHDRSZ;
	char *aligned = memcpy(palloc(size), VARDATA(view->serialized), size);

	Assert(TransactionIdPrecedesOrEquals(MyReplicationSlot->effective_xmin, view->xmin));

	/* Visibility checks take everything before TransactionXmin for settled. */
	MyProc->xmin = TransactionXmin = ces_older_xid(TransactionXmin, view->xmin);
	return RegisterSnapshot(RestoreSnapshot(aligned));
}

void
ces_view_free(CesView *view)
{
	list_free(view->running);
	list_free(view->committed);
	pfree(view->serialized);
	pfree(view);
}
