/*
 * view.h
 *		An MVCC snapshot that shows exactly the commits before one place in the log.
 */
#ifndef CES_SNAPSHOT_VIEW_H
#define CES_SNAPSHOT_VIEW_H

#include "nodes/pg_list.h"
#include "utils/snapshot.h"

/* It lives in TopMemoryContext. */
typedef struct CesView
{
	TransactionId xmin;
	bytea *serialized;

	/* Private to view.c, and only needed until ces_view_finish(). */
	TransactionId xmax;
	List *running; /* transactions are kept as OIDs in these two */
	List *committed;
} CesView;

extern CesView *ces_view_begin(void);
extern void ces_view_note_commit(CesView *view, TransactionId xid);
extern void ces_view_finish(CesView *view);

extern CesView *ces_view_restore(TransactionId xmin, const bytea *serialized);
extern Snapshot ces_view_open(const CesView *view);
extern void ces_view_free(CesView *view);

extern TransactionId ces_older_xid(TransactionId a, TransactionId b);
extern void ces_views_hold(TransactionId xmin);

#endif
