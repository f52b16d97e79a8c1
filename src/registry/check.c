/*
 * check.c
 *		Tries a group's schema registry from a user's session.  This registers nothing.
 */
#include "postgres.h"

#include "registry/check.h"
#include "registry/diagnosis.h"

/* The beginning of the list will do, if there are too many subjects to take in. */
static bool
is_list(const CesHttpReply *reply)
{
	return reply->status == CES_HTTP_OK && reply->body[strspn(reply->body, " \t\r\n")] == '[';
}

static void
list_subjects(const CesRegistryAccess *access, const char *token, TimestampTz deadline,
			  CesFault *fault)
{
	CesRegistryRequest *request = ces_registry_request(access, token);

	ces_registry_add_call(request, access, CES_LIST_SUBJECTS, NULL, NULL);
	ces_registry_start(request);
	PG_TRY();
	{
		if (!ces_thread_await(&request->thread, deadline))
			ces_registry_fault_silent(fault, access->url);
		else if (!is_list(&request->calls[0].reply))
			ces_registry_diagnose(fault, &request->calls[0]);
	}
	PG_FINALLY();
	{
		ces_thread_release(&request->thread);
	}
	PG_END_TRY();
}

static void
log_in_and_list(const CesRegistryAccess *access, TimestampTz deadline, CesFault *fault)
{
	const CesTokenSource *source = &access->token_source;
	CesTokenKeeper *keeper = palloc0(sizeof(CesTokenKeeper));

	PG_TRY();
	{
		if (source->resource == NULL || ces_keeper_await(keeper, source, deadline))
			list_subjects(access, keeper->token, deadline, fault);
		else
			ces_fault_no_token(fault, source->kind, keeper->failure);
	}
	PG_FINALLY();
	{
		ces_keeper_reset(keeper);
	}
	PG_END_TRY();
}

CesCheckStep *
ces_registry_check(const CesGroupConfig *group, TimestampTz deadline)
{
	const CesRegistryAccess *access = ces_registry_access(group);
	CesCheckStep *step = palloc(sizeof(CesCheckStep));
	CesFault fault = {0};

	if (ces_registry_is_usable(access, &fault))
		log_in_and_list(access, deadline, &fault);

	*step = (CesCheckStep){"schema registry", "ok", .detail = access->url};
	if (ces_fault_is_set(&fault))
		*step = (CesCheckStep){step->name, "failed", psprintf("%s: %s", fault.problem, fault.text),
							   fault.number, fault.advice};
	return step;
}
