/*
 * endpoint.c
 *		How to reach a group's webhook: its address, its client_options and its credential.
 */
#include "postgres.h"

#include "common/text.h"
#include "dest/http/endpoint.h"
#include "dest/options.h"
#include "format/json/json.h"

/* The formats with a CloudEvents envelope split an event long before this. */
#define MAX_MESSAGE_BYTES 100000000

static const CesClientOption options[] = {
	{"batch.num.messages", CES_CLIENT_NUMBER, .lowest = 1, .highest = 1000000},
	{"batch.size", CES_CLIENT_NUMBER, .lowest = 1, .highest = 4000000},
	{"content.mode", CES_CLIENT_WORD, .words = "batched, structured"},
	{"max.in.flight", CES_CLIENT_NUMBER, .lowest = 1, .highest = CES_MAX_LANES},
	{"request.timeout.ms", CES_CLIENT_NUMBER, .lowest = 1000, .highest = 300000},
	{NULL},
};

List *
ces_endpoint_parse_options(const char *input, CesService service)
{
	return ces_options_read(input, options, NULL);
}

static const char *
option_value(const CesGroupConfig *group, const char *name, const char *otherwise)
{
	for (int i = list_length(group->client_options) - 2; i >= 0; i -= 2)
		if (strcmp(list_nth(group->client_options, i), name) == 0)
			return list_nth(group->client_options, i + 1);
	return otherwise;
}

/* It was checked when it was set, but a restore or a replica writes the table directly. */
static int
option_number(const CesGroupConfig *group, const char *name, const char *otherwise)
{
	const CesClientOption *option = ces_option_find(options, name);
	long number = strtol(option_value(group, name, otherwise), NULL, 10);

	return Min(Max(number, option->lowest), option->highest);
}

static void
set_credential(CesEndpoint *endpoint, const char *name)
{
	const CesCredential *credential = ces_credential_load(name);

	endpoint->problem = ces_http_credential_flaw(credential, name, endpoint->url);
	if (endpoint->problem != NULL)
		return;
	endpoint->credential = *credential;
	endpoint->token_source = ces_token_source(credential);
}

CesConnection *
ces_endpoint_resolve(const CesGroupConfig *group, CesService service)
{
	CesEndpoint *endpoint = palloc(sizeof(CesEndpoint));

	*endpoint =
		(CesEndpoint){.base = {.max_message_bytes = MAX_MESSAGE_BYTES, .limit_owner = "ces"},
					  .group_id = group->id,
					  .url = group->location,
					  .is_restricted = OidIsValid(group->chosen_by),
					  .is_json = strcmp(group->encoding, ces_json_format.name) == 0,
					  .is_batched =
						  strcmp(option_value(group, "content.mode", "batched"), "batched") == 0,
					  .max_batch_bytes = option_number(group, "batch.size", "1000000"),
					  .max_batch_events = option_number(group, "batch.num.messages", "10000"),
					  .lane_count = option_number(group, "max.in.flight", "4"),
					  .timeout_ms = option_number(group, "request.timeout.ms", "30000"),
					  .credential.kind = CES_CREDENTIAL_ANONYMOUS};
	if (group->credential != NULL)
		set_credential(endpoint, group->credential);
	return &endpoint->base;
}

static bool
same_login(const CesCredential *a, const CesCredential *b)
{
	return a->kind == b->kind && ces_same_string(a->user_name, b->user_name) &&
		   ces_same_string(a->secret, b->secret) &&
		   ces_same_string(a->certificate, b->certificate) &&
		   ces_same_string(a->ca_certificate, b->ca_certificate);
}

bool
ces_endpoint_is_same(const CesConnection *one, const CesConnection *other)
{
	const CesEndpoint *a = (const CesEndpoint *) one;
	const CesEndpoint *b = (const CesEndpoint *) other;

	return memcmp(&a->group_id, &b->group_id, sizeof(pg_uuid_t)) == 0 &&
		   strcmp(a->url, b->url) == 0 && a->is_restricted == b->is_restricted &&
		   a->is_batched == b->is_batched && a->max_batch_bytes == b->max_batch_bytes &&
		   a->max_batch_events == b->max_batch_events && a->lane_count == b->lane_count &&
		   a->timeout_ms == b->timeout_ms && same_login(&a->credential, &b->credential) &&
		   ces_token_source_is_same(&a->token_source, &b->token_source) &&
		   ces_same_string(a->problem, b->problem);
}

CesEndpoint *
ces_endpoint_copy(const CesEndpoint *endpoint)
{
	CesEndpoint *copy = palloc(sizeof(CesEndpoint));
	const CesCredential *login = &endpoint->credential;

	*copy = *endpoint;
	copy->url = pstrdup(endpoint->url);
	copy->credential = (CesCredential){.kind = login->kind,
									   .user_name = ces_copy_string(login->user_name),
									   .secret = ces_copy_string(login->secret),
									   .certificate = ces_copy_string(login->certificate),
									   .ca_certificate = ces_copy_string(login->ca_certificate)};
	copy->token_source = ces_token_source_copy(&endpoint->token_source);
	copy->problem = ces_copy_string(endpoint->problem);
	return copy;
}

/* Returns false, with a fatal fault, if no request may be made. */
bool
ces_endpoint_is_usable(const CesEndpoint *endpoint, CesFault *fault)
{
	return ces_url_is_usable(endpoint->url, endpoint->is_restricted, endpoint->problem, fault);
}
