/*
 * deferred.c
 *		Statements that a sink wants to run, and cannot while it decodes.
 *
 * A worker runs them in the transaction in which it next records its position.  If it fails before
 * that, its successor reads the same changes and asks again.  They are for rare events, such as a
 * gap, and wait in memory.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "catalog/config.h"
#include "common/lsn.h"
#include "decode/deferred.h"

#define MAX_ARGUMENTS 6

typedef struct Deferred
{
	const char *statement;
	int nargs;
	Oid types[MAX_ARGUMENTS];
	Datum values[MAX_ARGUMENTS];
} Deferred;

static MemoryContext memory = NULL;
static List *waiting = NIL;

/* Only for workers.  The statement is a constant; the values are copied, and none is NULL. */
void
ces_defer_sql(const char *statement, int nargs, const Oid *types, const Datum *values)
{
	MemoryContext previous;
	Deferred *deferred;

	Assert(nargs <= MAX_ARGUMENTS);
	if (memory == NULL)
		memory = AllocSetContextCreate(TopMemoryContext, "ces deferred SQL", ALLOCSET_SMALL_SIZES);

	previous = MemoryContextSwitchTo(memory);
	deferred = palloc(sizeof(Deferred));
	deferred->statement = statement;
	deferred->nargs = nargs;
	for (int i = 0; i < nargs; i++)
	{
		deferred->types[i] = types[i];
		deferred->values[i] = datumCopy(values[i], get_typbyval(types[i]), get_typlen(types[i]));
	}
	waiting = lappend(waiting, deferred);
	MemoryContextSwitchTo(previous);
}

static bool
begins_with(const Deferred *deferred, const char *statement, int count, const Datum *values)
{
	bool is_alike = deferred->statement == statement;

	for (int i = 0; i < count && is_alike; i++)
		is_alike = datumIsEqual(deferred->values[i], values[i], get_typbyval(deferred->types[i]),
								get_typlen(deferred->types[i]));
	return is_alike;
}

/*
 * The same, for an event that may come with every transaction.  The last two values are the ends
 * of a range, as full LSNs.  If the statement waits with the same other values, its range grows.
 */
void
ces_defer_range_sql(const char *statement, int nargs, const Oid *types, const Datum *values)
{
	ListCell *cell;

	Assert(types[nargs - 1] == BYTEAOID);
	foreach(cell, waiting)
	{
		Deferred *deferred = lfirst(cell);

		if (begins_with(deferred, statement, nargs - 2, values))
		{
			memcpy(DatumGetPointer(deferred->values[nargs - 1]), DatumGetPointer(values[nargs - 1]),
				   VARHDRSZ + CES_LSN_SIZE);
			return;
		}
	}
	ces_defer_sql(statement, nargs, types, values);
}

/* The caller is in a transaction of the worker's own. */
void
ces_run_deferred_sql(void)
{
	ListCell *cell;

	if (waiting == NIL)
		return;
	foreach(cell, waiting)
	{
		Deferred *deferred = lfirst(cell);

		ces_sql(deferred->statement, deferred->nargs, deferred->types, deferred->values);
		SPI_freetuptable(SPI_tuptable);
	}
	waiting = NIL;
	MemoryContextReset(memory);
}
