/*
 * keeper.c
 *		Keeps a current access token at hand: asks for the next before the last has run out, and
 *		backs off from a service that fails.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "auth/keeper.h"

#define RENEW_AT_PERCENT 80
#define MIN_PAUSE_MS 1000
#define MAX_PAUSE_MS 30000
#define PAUSE_AFTER_REFUSAL_MS 5000

static void
schedule(CesTokenKeeper *keeper, int64 pause_ms)
{
	keeper->next_request =
		TimestampTzPlusMilliseconds(GetCurrentTimestamp(), Max(pause_ms, MIN_PAUSE_MS));
}

static void
note_failure(CesTokenKeeper *keeper, const char *reason, bool is_refused)
{
	int first_pause_ms = is_refused ? PAUSE_AFTER_REFUSAL_MS : MIN_PAUSE_MS;

	strlcpy(keeper->failure, reason, sizeof(keeper->failure));
	schedule(keeper, Min(first_pause_ms << Min(keeper->failures, 5), MAX_PAUSE_MS));
	keeper->failures++;
}

static void
end_request(CesTokenKeeper *keeper)
{
	if (keeper->request != NULL)
		ces_thread_release(&keeper->request->thread);
	keeper->request = NULL;
}

/* Abandons any request that is under way, and forgets the token. */
void
ces_keeper_reset(CesTokenKeeper *keeper)
{
	end_request(keeper);
	if (keeper->token != NULL)
		pfree(keeper->token);
	*keeper = (CesTokenKeeper){0};
}

static CesTokenNews
finish_request(CesTokenKeeper *keeper)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "ces token", ALLOCSET_SMALL_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	CesToken token = ces_token_read(keeper->request);

	end_request(keeper);
	if (token.failure != NULL)
		note_failure(keeper, token.failure, token.is_refused);
	else
	{
		ces_keeper_reset(keeper);
		keeper->token = MemoryContextStrdup(TopMemoryContext, token.value);
		keeper->expiry = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), token.lifetime_ms);
		schedule(keeper, token.lifetime_ms * RENEW_AT_PERCENT / 100);
	}

	MemoryContextSwitchTo(previous);
	MemoryContextDelete(memory);
	return keeper->failures > 0 ? CES_TOKEN_FAILED : CES_TOKEN_ARRIVED;
}

/* Takes in a reply, or asks for the next token if that is due.  Never waits. */
CesTokenNews
ces_keeper_serve(CesTokenKeeper *keeper, const CesTokenSource *source)
{
	if (keeper->request != NULL)
		return ces_thread_is_done(&keeper->request->thread) ? finish_request(keeper)
															: CES_TOKEN_NO_NEWS;
	if (GetCurrentTimestamp() < keeper->next_request)
		return CES_TOKEN_NO_NEWS;

	keeper->request = ces_token_request(source);
	if (keeper->failures == 0)
		strlcpy(keeper->failure, "the token service has not answered yet", sizeof(keeper->failure));
	return CES_TOKEN_REQUESTED;
}

/* For a session: waits for the first reply, and returns whether it brought a token. */
bool
ces_keeper_await(CesTokenKeeper *keeper, const CesTokenSource *source, TimestampTz deadline)
{
	do
		ces_keeper_serve(keeper, source);
	while (keeper->request != NULL && ces_threads_wait(deadline));
	return ces_keeper_has_token(keeper);
}

bool
ces_keeper_has_token(const CesTokenKeeper *keeper)
{
	return keeper->expiry > GetCurrentTimestamp();
}

/* The token that has just arrived is of no use. */
void
ces_keeper_reject(CesTokenKeeper *keeper, const char *reason)
{
	keeper->expiry = 0;
	note_failure(keeper, reason, true);
}

/* The destination has refused the token. */
void
ces_keeper_hasten(CesTokenKeeper *keeper)
{
	TimestampTz soon = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PAUSE_AFTER_REFUSAL_MS);

	if (keeper->failures == 0)
		keeper->next_request = Min(keeper->next_request, soon);
}
