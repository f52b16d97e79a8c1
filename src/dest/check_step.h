/*
 * check_step.h
 *		The rows that a driver's check returns.
 */
#ifndef CES_DEST_CHECK_STEP_H
#define CES_DEST_CHECK_STEP_H

#include "dest/fault.h"

/* A row of ces.check_destination(). */
typedef struct CesCheckStep
{
	const char *name;
	const char *result; /* "ok", "failed", "skipped" or "warning" */
	const char *detail;
	int error_number; /* 0 unless it failed */
	const char *advice;
} CesCheckStep;

extern List *ces_check_add_step(List *steps, const char *name, const char *result,
								const char *detail);
extern List *ces_check_add_failure(List *steps, const char *name, const char *subject,
								   const CesFault *fault);
extern List *ces_check_stages(const char *const *names, const char *const *details, int count,
							  int failed, const CesFault *fault);

#endif
