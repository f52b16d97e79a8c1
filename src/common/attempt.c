/*
 * attempt.c
 *		Runs a function in a subtransaction, and hands its error to the caller.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "common/attempt.h"

/*
 * Returns NULL, or the error, in which case the work has been undone.  The error is in the caller's
 * memory context.  It may be any error, even a cancellation, so the caller must throw again what it
 * does not expect.
 */
ErrorData *
ces_attempt(void (*work)(void *), void *argument, CesAttemptEnd end)
{
	MemoryContext memory = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		work(argument);
		if (end == CES_ATTEMPT_KEEP)
			ReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(memory);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();
	if (error != NULL || end == CES_ATTEMPT_UNDO)
		RollbackAndReleaseCurrentSubTransaction();
	MemoryContextSwitchTo(memory);
	CurrentResourceOwner = owner;
	return error;
}
