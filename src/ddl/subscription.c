/*
 * subscription.c
 *		Guards tracked tables against a TRUNCATE that logical replication applies, and warns a
 *		subscription that tracking may stop.
 *
 * No hook tells of that TRUNCATE.  But it invalidates the table and gives it new storage, and
 * nothing else that an apply worker does outside a statement does both.  We look just before the
 * commit.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "replication/logicalworker.h"
#include "replication/origin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "catalog/config.h"
#include "catalog/version.h"
#include "compat.h"
#include "ddl/statement.h"
#include "ddl/subscription.h"

static const char statement_text[] = "TRUNCATE /* applied by a subscription */";

/* The tables that this transaction has invalidated.  The list is in TopTransactionContext. */
static List *invalidated = NIL;

static void
on_relation_change(Datum unused, Oid relid)
{
	MemoryContext previous;

	/* A transaction that has no XID yet cannot have truncated anything. */
	if (!IsLogicalWorker() || !IsTransactionState() || ces_current_statement ||
		!TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;

	previous = MemoryContextSwitchTo(TopTransactionContext);
	invalidated = lappend_oid(invalidated, relid);
	MemoryContextSwitchTo(previous);
}

static void
find_truncations(CesStatement *statement, void *unused)
{
	statement->truncated = list_copy(invalidated);
}

/*
 * The worker has already noted where the publisher's transaction ends.  If we failed with that in
 * place, its next commit or abort would count the transaction as applied, and so lose it.
 */
static void
guard_truncations(void)
{
	XLogRecPtr origin_lsn = ces_session_origin_lsn;

	Assert(IsLogicalWorker());
	ces_session_origin_lsn = InvalidXLogRecPtr;
	ces_guard_statement(statement_text, sizeof(statement_text), find_truncations, NULL);
	ces_session_origin_lsn = origin_lsn;
}

static void
on_transaction(XactEvent event, void *unused)
{
	if (invalidated != NIL && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) &&
		ces_has_guards())
		guard_truncations();
	invalidated = NIL;
}

/* Call this after any utility statement. */
void
ces_check_subscriptions(NodeTag statement)
{
	CesElevation elevation;
	CesMismatch mismatch;

	if ((statement != T_CreateSubscriptionStmt && statement != T_AlterSubscriptionStmt) ||
		!ces_has_guards() || ces_find_version_mismatch(&mismatch))
		return;

	ces_elevate(&elevation);
	SPI_connect();
	ces_sql("SELECT ces_internal.check_subscriptions()", 0, NULL, NULL);
	SPI_finish();
	ces_end_elevation(&elevation);
}

void
ces_subscription_init(void)
{
	CacheRegisterRelcacheCallback(on_relation_change, 0);
	RegisterXactCallback(on_transaction, NULL);
}
