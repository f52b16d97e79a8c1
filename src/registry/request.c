/*
 * request.c
 *		Calls to a schema registry, made in order on a thread of their own.
 *
 * The calls of one request share a connection.
 */
#include "postgres.h"

#include "portability/instr_time.h"

#include "common/text.h"
#include "registry/request.h"

#define CALL_TIMEOUT_MS 10000

/* A long run of calls reports back this often, so that the records that it has served can leave. */
#define REQUEST_PATIENCE_MS 500

/* A reply may also repeat the schema, and an earlier version beside it. */
#define REPLY_BYTES 65536
#define REPLY_BYTES_PER_SCHEMA_BYTE 4

/* The caller is in a transaction.  The result is in its memory context, and points into "group". */
CesRegistryAccess *
ces_registry_access(const CesGroupConfig *group)
{
	CesRegistryAccess *access = palloc0(sizeof(CesRegistryAccess));

	access->url = group->schema_registry;
	access->is_restricted = !group->registry_by_superuser;
	if (group->schema_registry_credential != NULL)
	{
		access->credential = ces_credential_load(group->schema_registry_credential);
		access->flaw = ces_http_credential_flaw(access->credential,
												group->schema_registry_credential, access->url);
		if (access->flaw == NULL)
			access->token_source = ces_token_source(access->credential);
	}
	return access;
}

/* Returns false, with the reason, if no call may be made. */
bool
ces_registry_is_usable(const CesRegistryAccess *access, CesFault *fault)
{
	return ces_url_is_usable(access->url, access->is_restricted, access->flaw, fault);
}

/* Confluent's registry takes in headers what its brokers take as SASL extensions. */
static void
add_extension_headers(CesRegistryRequest *request, const List *extensions)
{
	for (int i = 0; i + 1 < list_length(extensions); i += 2)
	{
		const char *name = list_nth(extensions, i);
		const char *value = list_nth(extensions, i + 1);

		if (strcmp(name, "logicalCluster") == 0)
			request->cluster_header = ces_thread_copy(psprintf("target-sr-cluster: %s", value));
		else if (strcmp(name, "identityPoolId") == 0)
			request->pool_header =
				ces_thread_copy(psprintf("Confluent-Identity-Pool-Id: %s", value));
	}
}

/* "token" is NULL unless the login needs one. */
CesRegistryRequest *
ces_registry_request(const CesRegistryAccess *access, const char *token)
{
	const CesCredential *credential = access->credential;
	CesRegistryRequest *request = ces_thread_alloc(sizeof(CesRegistryRequest));

	Assert(access->flaw == NULL);
	request->settings = ces_http_settings_for_thread(credential, CALL_TIMEOUT_MS, &request->thread);
	if (token != NULL)
	{
		request->secret = ces_thread_copy(token);
		add_extension_headers(request, access->token_source.extensions);
	}
	else if (credential != NULL && (credential->kind == CES_CREDENTIAL_PASSWORD ||
									credential->kind == CES_CREDENTIAL_BEARER_TOKEN))
	{
		request->user_name = ces_thread_copy(credential->user_name);
		request->secret = ces_thread_copy(credential->secret);
	}
	return request;
}

static char *
make_body(const char *schema)
{
	CesBuffer json;

	if (schema == NULL)
		return NULL;
	ces_buffer_init(&json);
	ces_append_literal(&json, "{\"schema\":\"");
	ces_append_escaped(&json, ces_text(schema), 1);
	ces_append(&json, "\"}", sizeof("\"}"));
	return ces_thread_copy(json.data);
}

/* Leaves litter in the current memory context.  CES_LIST_SUBJECTS takes no subject or schema. */
void
ces_registry_add_call(CesRegistryRequest *request, const CesRegistryAccess *access,
					  CesRegistryVerb verb, const char *subject, const CesRecordSchema *schema)
{
	CesRegistryCall *call = &request->calls[request->count++];

	Assert(request->count <= CES_MAX_REGISTRY_CALLS);
	call->verb = verb;
	call->reply.size = REPLY_BYTES;
	if (verb == CES_LIST_SUBJECTS)
		call->url = ces_thread_copy(psprintf("%s/subjects", access->url));
	else
	{
		/* Neither a topic's name nor a record's has a character that would need an escape. */
		call->url = ces_thread_copy(psprintf("%s/subjects/%s%s", access->url, subject,
											 verb == CES_REGISTER ? "/versions" : ""));
		call->body = make_body(schema->text);
		call->lenient_body = make_body(schema->lenient_text);
		call->reply.size += REPLY_BYTES_PER_SCHEMA_BYTE * strlen(call->body);
	}
	call->reply.body = ces_thread_alloc(call->reply.size);
}

/* From here on, nothing but ces_registry_start() may call PostgreSQL. */

static void
log_in(CURL *curl, const CesRegistryRequest *request)
{
	if (request->user_name != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_USERNAME, request->user_name);
		curl_easy_setopt(curl, CURLOPT_PASSWORD, request->secret);
	}
	else if (request->secret != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
		curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->secret);
	}
}

/* Returns whether to go on to the next call. */
static bool
make_call(CURL *curl, CesRegistryCall *call)
{
	long refusal = call->verb == CES_REGISTER ? CES_HTTP_CONFLICT : CES_HTTP_NOT_FOUND;

	if (call->body != NULL)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->body);
	ces_http_exchange(curl, call->url, &call->reply);

	if (call->reply.status == refusal && call->lenient_body != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call->lenient_body);
		ces_http_exchange(curl, call->url, &call->reply);
	}
	return call->reply.result == CURLE_OK &&
		   (call->reply.status == CES_HTTP_OK || call->verb == CES_RECHECK);
}

static bool
has_time(instr_time start)
{
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_SUBTRACT(now, start);
	return INSTR_TIME_GET_MILLISEC(now) < REQUEST_PATIENCE_MS;
}

static void
run_request(CesThread *thread)
{
	CesRegistryRequest *request = (CesRegistryRequest *) thread;
	struct curl_slist pool = {request->pool_header, NULL};
	struct curl_slist *after_cluster = pool.data ? &pool : NULL;
	struct curl_slist cluster = {request->cluster_header, after_cluster};
	struct curl_slist no_wait = {"Expect:", cluster.data ? &cluster : after_cluster};
	struct curl_slist headers = {"Content-Type: application/vnd.schemaregistry.v1+json", &no_wait};
	CURL *curl = ces_http_open(&request->settings);
	instr_time start;

	INSTR_TIME_SET_CURRENT(start);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, &headers);
	log_in(curl, request);

	while (request->made_count < request->count && !ces_thread_is_abandoned(thread))
	{
		CesRegistryCall *call = &request->calls[request->made_count++];

		if (!make_call(curl, call) || (call->verb != CES_RECHECK && !has_time(start)))
			break;
	}
	curl_easy_cleanup(curl);
}

static void
free_request(CesThread *thread)
{
	CesRegistryRequest *request = (CesRegistryRequest *) thread;

	for (int i = 0; i < request->count; i++)
	{
		free(request->calls[i].url);
		free(request->calls[i].body);
		free(request->calls[i].lenient_body);
		free(request->calls[i].reply.body);
	}
	ces_http_settings_free(&request->settings);
	free(request->cluster_header);
	free(request->pool_header);
	free(request->user_name);
	ces_thread_free_secret(request->secret);
	free(request);
}

void
ces_registry_start(CesRegistryRequest *request)
{
	ces_http_prepare();
	ces_thread_start(&request->thread, run_request, free_request);
}
