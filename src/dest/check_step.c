/*
 * check_step.c
 *		The rows that a driver's check returns.
 */
#include "postgres.h"

#include "dest/check_step.h"

List *
ces_check_add_step(List *steps, const char *name, const char *result, const char *detail)
{
	CesCheckStep *step = palloc(sizeof(CesCheckStep));

	*step = (CesCheckStep){.name = name, .result = result, .detail = detail};
	return lappend(steps, step);
}

List *
ces_check_add_failure(List *steps, const char *name, const char *subject, const CesFault *fault)
{
	CesCheckStep *step;

	steps = ces_check_add_step(steps, name, "failed",
							   psprintf("%s%s: %s", subject, fault->problem, fault->text));
	step = llast(steps);
	step->error_number = fault->number;
	step->advice = fault->advice;
	return steps;
}

/* "failed" is "count" if all went well.  A stage that does not apply has no detail. */
List *
ces_check_stages(const char *const *names, const char *const *details, int count, int failed,
				 const CesFault *fault)
{
	List *steps = NIL;

	for (int stage = 0; stage < count; stage++)
	{
		if (stage == failed)
			steps = ces_check_add_failure(steps, names[stage], "", fault);
		else if (stage > failed)
			steps = ces_check_add_step(steps, names[stage], "skipped", NULL);
		else if (details[stage] == NULL)
			steps = ces_check_add_step(steps, names[stage], "skipped", "not used");
		else
			steps = ces_check_add_step(steps, names[stage], "ok", details[stage]);
	}
	return steps;
}
