/*
 * verdict.c
 *		What a webhook's reply means.  This runs on threads.
 *
 * No fault quotes the reply's body, in which a receiver may repeat our rows or our login.
 */
#include "postgres.h"

#include "common/error_numbers.h"
#include "dest/http/verdict.h"

static const CesFault unreachable =
	{CES_FAULT_TRY_AGAIN, CES_ERROR_UNREACHABLE, "could not reach the webhook",
	 .advice = "Check the address, the receiver, and any firewall between."};
static const CesFault insecure = {
	CES_FAULT_TRY_AGAIN, CES_ERROR_TLS, "could not establish TLS",
	.advice =
		"The receiver's certificate must be current, name this host and come from a trusted CA. Give a private CA to a credential as ca_certificate."};
static const CesFault slow = {
	CES_FAULT_TRY_AGAIN, CES_ERROR_TIMED_OUT, "the webhook timed out",
	.advice =
		"Check the receiver. If it needs the time, lower batch.size or raise request.timeout.ms in client_options."};
static const CesFault throttled = {CES_FAULT_TRY_AGAIN, CES_ERROR_THROTTLED,
								   "the webhook is throttling the stream",
								   .advice = "Nothing is lost. Raise the receiver's quota."};
static const CesFault failing = {CES_FAULT_TRY_AGAIN, CES_ERROR_SEND_FAILED, "the webhook failed",
								 .advice = "The events will be sent again. Check the receiver."};
static const CesFault moved =
	{CES_FAULT_RECORD, CES_ERROR_NO_TOPIC, "the webhook is not at that address",
	 .advice = "Correct the location with ces.alter_stream_group(); no redirection is followed."};
static const CesFault unknown_user =
	{CES_FAULT_RECORD, CES_ERROR_LOGIN, "the webhook refused the login",
	 .advice = "Correct the credential with ces.alter_credential(), or give the group one."};
static const CesFault forbidden = {CES_FAULT_RECORD, CES_ERROR_NOT_AUTHORIZED,
								   "the webhook denied access",
								   .advice = "Let the login post to that address."};
static const CesFault too_large = {CES_FAULT_RECORD, CES_ERROR_TOO_LARGE, "a record is too large",
								   .advice = "Raise the receiver's limit on a request's size."};
static const CesFault refused = {
	CES_FAULT_RECORD, CES_ERROR_SEND_FAILED, "the webhook refused a request",
	.advice =
		"The receiver's log may say why. One that takes no batches needs content.mode=structured in client_options."};

static const CesFault *
judge_status(long status)
{
	switch (status)
	{
		case CES_HTTP_UNAUTHORIZED:
			return &unknown_user;
		case CES_HTTP_FORBIDDEN:
			return &forbidden;
		case CES_HTTP_NOT_FOUND:
		case CES_HTTP_GONE:
			return &moved;
		case CES_HTTP_TIMEOUT:
			return &slow;
		case CES_HTTP_TOO_LARGE:
			return &too_large;
		case CES_HTTP_TOO_MANY:
			return &throttled;
		default:
			return status / 100 == 3 ? &moved : status / 100 == 4 ? &refused : &failing;
	}
}

/* Returns true if the reply acknowledges the request, or else fills in the fault. */
bool
ces_webhook_judge(const CesHttpReply *reply, const char *url, CesFault *fault)
{
	/*
	 * We have no use for a body, so one that is too long changes nothing.  And a receiver may hang
	 * up on a request that it has refused halfway.
	 */
	bool is_answered = reply->result == CURLE_OK || reply->status >= CES_HTTP_BAD_REQUEST ||
					   (reply->result == CURLE_WRITE_ERROR && reply->status >= CES_HTTP_OK);

	if (is_answered && reply->status / 100 == 2)
		return true;

	if (is_answered)
	{
		*fault = *judge_status(reply->status);
		snprintf(fault->text, sizeof(fault->text), "%s: HTTP %ld", url, reply->status);
		return false;
	}
	*fault = ces_http_is_tls_failure(reply->result)		 ? insecure
			 : reply->result == CURLE_OPERATION_TIMEDOUT ? slow
														 : unreachable;
	snprintf(fault->text, sizeof(fault->text), "%s: %s", url, reply->failure);
	return false;
}
