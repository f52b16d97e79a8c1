/*
 * diagnosis.c
 *		Explains why a call to a schema registry has failed.
 */
#include "postgres.h"

#include "auth/reply.h"
#include "common/error_numbers.h"
#include "registry/diagnosis.h"

/* A registry may go on to repeat whole schemas, and our advice must still fit behind that. */
#define MAX_MESSAGE_BYTES 250

static const CesFault unreachable =
	{CES_FAULT_UNREACHABLE, CES_ERROR_UNREACHABLE, "the schema registry is not answering",
	 .advice = "Check that it is running, and that this server can reach schema_registry."};
static const CesFault insecure =
	{CES_FAULT_UNREACHABLE, CES_ERROR_TLS, "could not secure the connection to the schema registry",
	 .advice = "Check its certificate, and the certificates of schema_registry_credential."};
static const CesFault unknown_user = {
	CES_FAULT_UNREACHABLE, CES_ERROR_LOGIN, "the schema registry refused the login",
	.advice =
		"Correct the credential with ces.alter_credential(), or give schema_registry_credential to ces.alter_stream_group()."};
static const CesFault forbidden = {CES_FAULT_UNREACHABLE, CES_ERROR_NOT_AUTHORIZED,
								   "the schema registry denied access",
								   .advice = "Let the login read and write the group's subjects."};
static const CesFault foreign = {
	CES_FAULT_UNREACHABLE, CES_ERROR_UNREACHABLE, "the reply is not that of a schema registry",
	.advice =
		"Give schema_registry the address of Confluent's API, with any path that comes before /subjects."};
static const CesFault incompatible = {
	CES_FAULT_RECORD, CES_ERROR_SEND_FAILED, "the schema registry refused a schema as incompatible",
	.advice =
		"Relax the subject's compatibility level, or delete its earlier versions; the group then goes on by itself."};
static const CesFault invalid =
	{CES_FAULT_RECORD, CES_ERROR_SEND_FAILED, "the schema registry refused a schema",
	 .advice = "Check the registry's mode, rules and limits; the group then goes on by itself."};
static const CesFault unregistered = {
	CES_FAULT_RECORD, CES_ERROR_SEND_FAILED, "the schema registry lacks a schema",
	.advice =
		"The group has auto.register.schemas=false. Register the schema, and it goes on by itself."};
static const CesFault forgetful = {
	CES_FAULT_TRY_AGAIN, CES_ERROR_SEND_FAILED, "the schema registry has lost a schema",
	.advice =
		"The group registers its schemas again. Earlier records may be unreadable; ces.snapshot() sends their rows anew."};

static const CesFault *
judge_result(CURLcode result)
{
	if (ces_http_is_tls_failure(result))
		return &insecure;
	return result == CURLE_WRITE_ERROR ? &foreign : &unreachable;
}

static const CesFault *
judge_status(long status, CesRegistryVerb verb)
{
	switch (status)
	{
		case CES_HTTP_UNAUTHORIZED:
			return &unknown_user;
		case CES_HTTP_FORBIDDEN:
			return &forbidden;
		case CES_HTTP_NOT_FOUND:
			return verb == CES_LOOK_UP ? &unregistered : &foreign;
		case CES_HTTP_CONFLICT:
			return &incompatible;
		case CES_HTTP_BAD_REQUEST:
		case CES_HTTP_TOO_LARGE:
		case CES_HTTP_UNPROCESSABLE:
			return verb == CES_LIST_SUBJECTS ? &foreign : &invalid;
		default:
			return status < CES_HTTP_BAD_REQUEST ? &foreign : &unreachable;
	}
}

/* The call has been made, and its reply is of no use. */
void
ces_registry_diagnose(CesFault *fault, const CesRegistryCall *call)
{
	const CesHttpReply *reply = &call->reply;
	const char *message;

	if (reply->result != CURLE_OK)
	{
		*fault = *judge_result(reply->result);
		snprintf(fault->text, sizeof(fault->text), "%s: %s", call->url, reply->failure);
		return;
	}
	message = ces_reply_field(reply->body, reply->length, "message");
	*fault = *judge_status(reply->status, call->verb);
	snprintf(fault->text, sizeof(fault->text), "%s: HTTP %ld%s%.*s", call->url, reply->status,
			 message ? ", " : "", MAX_MESSAGE_BYTES, message ? message : "");
}

void
ces_registry_fault_silent(CesFault *fault, const char *url)
{
	*fault = unreachable;
	snprintf(fault->text, sizeof(fault->text), "%s: no reply in time", url);
}

void
ces_registry_fault_forgetful(CesFault *fault, const char *url)
{
	*fault = forgetful;
	strlcpy(fault->text, url, sizeof(fault->text));
}
