/*
 * attempt.h
 *		Runs a function in a subtransaction, and hands its error to the caller.
 */
#ifndef CES_COMMON_ATTEMPT_H
#define CES_COMMON_ATTEMPT_H

/* What becomes of the subtransaction if there is no error. */
typedef enum CesAttemptEnd
{
	CES_ATTEMPT_KEEP,
	CES_ATTEMPT_UNDO
} CesAttemptEnd;

extern ErrorData *ces_attempt(void (*work)(void *), void *argument, CesAttemptEnd end);

#endif
