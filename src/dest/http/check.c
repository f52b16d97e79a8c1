/*
 * check.c
 *		Tries a webhook from a user's session, and reports each step.
 *
 * We post an empty batch, exactly as a worker would post a full one.  A receiver of single events
 * could not take that, and is asked for its OPTIONS instead.
 */
#include "postgres.h"

#include "auth/keeper.h"
#include "common/error_numbers.h"
#include "dest/http/check.h"
#include "dest/http/post.h"
#include "dest/http/verdict.h"

#define HTTP_NOT_IMPLEMENTED 501

typedef enum Stage
{
	STAGE_CREDENTIAL,
	STAGE_TOKEN,
	STAGE_LOOKUP,
	STAGE_CONNECTION,
	STAGE_TLS,
	STAGE_LOGIN,
	STAGE_REQUEST,
	STAGE_COUNT
} Stage;

static const char *const stage_names[] = {"credential", "token", "name lookup", "connection",
										  "TLS",		"login", "request"};

typedef struct Trial
{
	CesThread thread;
	CesTarget target;
	CesText body;
	bool asks_options;
	CesHttpReply reply; /* without its body */
} Trial;

typedef struct Check
{
	const CesEndpoint *endpoint;
	TimestampTz deadline;
	CesTokenKeeper keeper;
	Trial *trial;
	CesHttpReply reply;
	CesFault fault;
} Check;

static void
run_trial(CesThread *thread)
{
	Trial *trial = (Trial *) thread;
	CesPost post = {0};
	bool is_ready = ces_post_log_in(&post, &trial->target) &&
					ces_post_begin(&post, &trial->target, trial->body);

	if (is_ready && trial->asks_options)
		curl_easy_setopt(post.curl, CURLOPT_CUSTOMREQUEST, "OPTIONS");
	ces_http_end(post.curl, is_ready ? curl_easy_perform(post.curl) : CURLE_OUT_OF_MEMORY,
				 &post.reply);
	trial->reply = post.reply;
	trial->reply.body = NULL;
	ces_post_free(&post);
}

static void
free_trial(CesThread *thread)
{
	ces_target_free(&((Trial *) thread)->target);
	free(thread);
}

static void
make_request(Check *check)
{
	const CesEndpoint *endpoint = check->endpoint;
	Trial *trial = ces_thread_alloc(sizeof(Trial));

	ces_target_init(&trial->target, endpoint, &trial->thread);
	if (check->keeper.token != NULL)
		trial->target.header = ces_bearer_header(check->keeper.token);
	trial->body = ces_text(endpoint->is_batched && endpoint->is_json ? "[]" : "");
	trial->asks_options = !endpoint->is_batched;
	ces_thread_start(&trial->thread, run_trial, free_trial);
	check->trial = trial;

	if (ces_thread_await(&trial->thread, check->deadline))
		check->reply = trial->reply;
	else
		check->reply =
			(CesHttpReply){.result = CURLE_OPERATION_TIMEDOUT, .failure = "no answer in time"};
}

/* Returns the stage that failed, or STAGE_COUNT. */
static Stage
try_stages(Check *check)
{
	const CesEndpoint *endpoint = check->endpoint;
	const CesTokenSource *source = &endpoint->token_source;
	CesFault *fault = &check->fault;

	if (!ces_endpoint_is_usable(endpoint, fault))
		return STAGE_CREDENTIAL;
	if (source->resource != NULL && !ces_keeper_await(&check->keeper, source, check->deadline))
	{
		ces_fault_no_token(fault, source->kind, check->keeper.failure);
		return STAGE_TOKEN;
	}

	make_request(check);
	if (ces_webhook_judge(&check->reply, endpoint->url, fault))
		return STAGE_COUNT;
	if (check->reply.result == CURLE_COULDNT_RESOLVE_HOST)
		return STAGE_LOOKUP;
	if (check->reply.status == 0)
		return fault->number == CES_ERROR_TLS ? STAGE_TLS : STAGE_CONNECTION;
	return fault->number == CES_ERROR_LOGIN || fault->number == CES_ERROR_NOT_AUTHORIZED
			   ? STAGE_LOGIN
			   : STAGE_REQUEST;
}

/* A receiver may well take events, and yet have no use for a request without any. */
static bool
is_inconclusive(const Check *check)
{
	return (check->fault.class == CES_FAULT_RECORD &&
			check->fault.number == CES_ERROR_SEND_FAILED) ||
		   check->reply.status == HTTP_NOT_IMPLEMENTED;
}

static List *
report(const Check *check, const CesGroupConfig *group, Stage failed)
{
	const CesEndpoint *endpoint = check->endpoint;
	bool has_login = endpoint->credential.kind != CES_CREDENTIAL_ANONYMOUS;
	const char *details[STAGE_COUNT] = {[STAGE_CREDENTIAL] = group->credential,
										[STAGE_TOKEN] = endpoint->token_source.resource,
										[STAGE_LOOKUP] = group->brokers,
										[STAGE_CONNECTION] = group->brokers,
										[STAGE_TLS] = ces_url_has_tls(endpoint->url)
														  ? "certificate and host name verified"
														  : NULL,
										[STAGE_LOGIN] = has_login ? "not refused" : NULL,
										[STAGE_REQUEST] = psprintf("%s: HTTP %ld", endpoint->url,
																   check->reply.status)};
	List *steps = ces_check_stages(stage_names, details, STAGE_COUNT, failed, &check->fault);

	if (failed == STAGE_REQUEST && is_inconclusive(check))
		*(CesCheckStep *) llast(steps) = (CesCheckStep){
			stage_names[failed], "warning", details[failed],
			.advice =
				"The receiver is there, but refused a request without events. Only an event will show whether it takes those."};
	return steps;
}

/* Returns a list of CesCheckStep. */
List *
ces_webhook_check(const CesGroupConfig *group, const CesConnection *connection, const List *topics,
				  TimestampTz deadline)
{
	Check *check = palloc0(sizeof(Check));
	List *volatile steps = NIL;

	check->endpoint = (const CesEndpoint *) connection;
	check->deadline = deadline;
	PG_TRY();
	{
		steps = report(check, group, try_stages(check));
	}
	PG_FINALLY();
	{
		if (check->trial != NULL)
			ces_thread_release(&check->trial->thread);
		ces_keeper_reset(&check->keeper);
	}
	PG_END_TRY();
	return steps;
}
