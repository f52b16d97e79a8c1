/*
 * token.c
 *		Access tokens: whom to ask, what to ask, and what the reply means.
 *
 * For Microsoft Entra ID, every address and file comes from the server's configuration.  Only an
 * OAuth client's credential names an address, which ces.allowed_destinations may have to allow. The
 * settings are read at each request, so that a reload corrects a running group.
 */
#include "postgres.h"

#include <time.h>
#include <unistd.h>

#include "utils/guc.h"
#include "utils/memutils.h"

#include "auth/allowed.h"
#include "auth/reply.h"
#include "auth/token.h"
#include "common/text.h"

#define ARC_AGENT "/opt/azcmagent/bin/himds"
#define MAX_LIFETIME_S (7 * 24 * 3600)

/* OAuth lets a server keep a token's lifetime to itself.  Entra ID never does. */
#define ASSUMED_LIFETIME_S 60

static char *authority_host;
static char *imds_endpoint;
static char *arc_endpoint;
static char *arc_key_directory;
static char *federated_token_file;

static const char *
from_environment(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value && *value ? value : otherwise;
}

static const char *
detect_arc_endpoint(void)
{
	if (from_environment("IDENTITY_ENDPOINT", NULL) && from_environment("IMDS_ENDPOINT", NULL))
		return getenv("IDENTITY_ENDPOINT");
	if (access(ARC_AGENT, F_OK) == 0)
		return "http://localhost:40342/metadata/identity/oauth2/token";
	return "";
}

static bool
check_url(char **value, void **extra, GucSource source)
{
	if (**value == '\0' || pg_strncasecmp(*value, "https://", 8) == 0 ||
		pg_strncasecmp(*value, "http://", 7) == 0)
		return true;

	/* What the environment says must not keep the server from starting. */
	GUC_check_errdetail("The address must begin with https:// or http://.");
	return source == PGC_S_DEFAULT;
}

static void
define_setting(const char *name, const char *description, char **variable, const char *initial,
			   GucStringCheckHook check)
{
	DefineCustomStringVariable(name, description, NULL, variable,
							   MemoryContextStrdup(TopMemoryContext, initial), PGC_SIGHUP,
							   GUC_SUPERUSER_ONLY, check, NULL, NULL);
}

void
ces_token_init(void)
{
	define_setting("ces.azure_authority_host",
				   "Where client secrets and workload identities are exchanged for tokens.",
				   &authority_host,
				   from_environment("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com"),
				   check_url);
	define_setting("ces.azure_imds_endpoint",
				   "Where a virtual machine's managed identity gets its tokens.", &imds_endpoint,
				   "http://169.254.169.254/metadata/identity/oauth2/token", check_url);
	define_setting("ces.azure_arc_endpoint",
				   "Where a managed identity gets its tokens under Azure Arc; empty elsewhere.",
				   &arc_endpoint, detect_arc_endpoint(), check_url);
	define_setting("ces.azure_arc_key_directory",
				   "The only directory from which the Azure Arc agent may ask for a key.",
				   &arc_key_directory, "/var/opt/azcmagent/tokens", NULL);
	define_setting("ces.azure_federated_token_file",
				   "The file that proves the server's workload identity.", &federated_token_file,
				   from_environment("AZURE_FEDERATED_TOKEN_FILE", ""), NULL);
}

/* The result points into the credential.  For Entra ID, the caller adds the resource. */
CesTokenSource
ces_token_source(const CesCredential *credential)
{
	return (CesTokenSource){.resource = credential->token_url,
							.kind = credential->kind,
							.tenant_id = credential->tenant_id,
							.client_id = credential->client_id,
							.client_secret = credential->secret,
							.is_restricted = !credential->token_url_by_superuser,
							.scope = credential->scope,
							.ca_certificate = credential->ca_certificate,
							.extensions = credential->extensions};
}

CesTokenSource
ces_token_source_copy(const CesTokenSource *source)
{
	CesTokenSource copy = *source;

	copy.resource = ces_copy_string(source->resource);
	copy.tenant_id = ces_copy_string(source->tenant_id);
	copy.client_id = ces_copy_string(source->client_id);
	copy.client_secret = ces_copy_string(source->client_secret);
	copy.scope = ces_copy_string(source->scope);
	copy.ca_certificate = ces_copy_string(source->ca_certificate);
	copy.extensions = ces_copy_strings(source->extensions);
	return copy;
}

bool
ces_token_source_is_same(const CesTokenSource *a, const CesTokenSource *b)
{
	return a->kind == b->kind && ces_same_string(a->resource, b->resource) &&
		   ces_same_string(a->tenant_id, b->tenant_id) &&
		   ces_same_string(a->client_id, b->client_id) &&
		   ces_same_string(a->client_secret, b->client_secret) &&
		   a->is_restricted == b->is_restricted && ces_same_string(a->scope, b->scope) &&
		   ces_same_string(a->ca_certificate, b->ca_certificate) &&
		   ces_same_strings(a->extensions, b->extensions);
}

/* "prefix" is copied as it is. */
static void
append_field(char *buffer, Size size, const char *prefix, const char *value)
{
	strlcat(buffer, prefix, size);
	ces_append_url_encoded(buffer, size, value);
}

#define append_to(array, prefix, value) append_field(array, sizeof(array), prefix, value)

static void
copy_without_final_slash(char *to, Size size, const char *from)
{
	strlcpy(to, from, size);
	for (Size length = strlen(to); length > 0 && to[length - 1] == '/'; length--)
		to[length - 1] = '\0';
}

static void
ask_machine(CesTokenRequest *request, const CesTokenSource *source)
{
	bool is_arc = arc_endpoint[0] != '\0';

	strlcpy(request->url, is_arc ? arc_endpoint : imds_endpoint, sizeof(request->url));
	append_to(request->url, "?api-version=", is_arc ? "2020-06-01" : "2018-02-01");
	append_to(request->url, "&resource=", source->resource);

	/* The agent would answer for the machine's own identity, which is not the one asked for. */
	if (source->client_id && is_arc)
		strlcpy(request->failure, "Azure Arc takes no client_id: leave it out of the credential",
				sizeof(request->failure));
	else if (source->client_id)
		append_to(request->url,
				  source->client_id[0] == '/' ? "&msi_res_id=" : "&client_id=", source->client_id);
	if (is_arc)
		copy_without_final_slash(request->arc_key_directory, MAXPGPATH, arc_key_directory);
}

static void
ask_authority(CesTokenRequest *request, const CesTokenSource *source)
{
	const char *tenant = source->tenant_id ? source->tenant_id : getenv("AZURE_TENANT_ID");
	const char *client = source->client_id ? source->client_id : getenv("AZURE_CLIENT_ID");

	copy_without_final_slash(request->url, sizeof(request->url), authority_host);
	if (tenant == NULL || client == NULL)
	{
		strlcpy(
			request->failure,
			"the credential lacks tenant_id or client_id, and the server's environment lacks AZURE_TENANT_ID or AZURE_CLIENT_ID",
			sizeof(request->failure));
		return;
	}
	append_to(request->url, "/", tenant);
	append_to(request->url, "/oauth2/v2.0/token", "");
	append_to(request->form, "grant_type=client_credentials&client_id=", client);
	append_to(request->form, "&scope=", source->resource);
	append_to(request->form, "", "/.default");

	if (source->kind == CES_CREDENTIAL_CLIENT_SECRET)
	{
		append_to(request->form, "&client_secret=", source->client_secret);
		return;
	}
	append_to(request->form,
			  "&client_assertion_type=", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
	append_to(request->form, "&client_assertion=", "");
	strlcpy(request->assertion_file, federated_token_file, MAXPGPATH);
	if (federated_token_file[0] == '\0')
		strlcpy(request->failure, "ces.azure_federated_token_file is not set",
				sizeof(request->failure));
}

/* RFC 6749 has every server take a client's secret in this form, encoded twice over. */
static void
ask_oauth_server(CesTokenRequest *request, const CesTokenSource *source)
{
	strlcpy(request->url, source->resource, sizeof(request->url));
	if (source->is_restricted && !ces_allows_url(request->url))
		strlcpy(request->failure, CES_NOT_ALLOWED, sizeof(request->failure));
	request->ca_certificate = ces_thread_copy(source->ca_certificate);
	append_to(request->login, "", source->client_id);
	append_to(request->login, ":", source->client_secret);
	append_to(request->form, "grant_type=", "client_credentials");
	if (source->scope != NULL)
		append_to(request->form, "&scope=", source->scope);
}

/* Starts a request in the background; ces_thread_release() frees it. */
CesTokenRequest *
ces_token_request(const CesTokenSource *source)
{
	CesTokenRequest *request = ces_thread_alloc(sizeof(CesTokenRequest));

	if (source->kind == CES_CREDENTIAL_MANAGED_IDENTITY)
		ask_machine(request, source);
	else if (source->kind == CES_CREDENTIAL_OAUTH_CLIENT)
		ask_oauth_server(request, source);
	else
		ask_authority(request, source);
	ces_token_request_start(request);
	return request;
}

static char *
reply_field(CesTokenRequest *request, const char *name)
{
	return ces_reply_field(request->reply, request->reply_length, name);
}

/* A managed identity's token is cached, so its "expires_in" may be older than the reply. */
static int64
lifetime_ms(CesTokenRequest *request)
{
	bool is_entra = request->login[0] == '\0';
	const char *expires_in = reply_field(request, "expires_in");
	const char *expires_on = reply_field(request, "expires_on");
	int64 seconds = expires_in ? strtoll(expires_in, NULL, 10) : MAX_LIFETIME_S;
	int64 end = expires_on ? strtoll(expires_on, NULL, 10) : 0;

	if (end > 0)
		seconds = Min(seconds, end - (int64) time(NULL));
	else if (expires_in == NULL)
		seconds = is_entra ? 0 : ASSUMED_LIFETIME_S;
	return Min(Max(seconds, 0), MAX_LIFETIME_S) * 1000;
}

/* Entra's explanation is its first line; trace ids follow. */
static char *
explain_refusal(CesTokenRequest *request)
{
	char *description = reply_field(request, "error_description");
	char *line_end = description ? strstr(description, "\\r\\n") : NULL;

	if (line_end != NULL)
		*line_end = '\0';
	if (description == NULL)
		description = reply_field(request, "error");
	return psprintf("HTTP %ld%s%s", request->status, description ? ", " : "",
					description ? description : "");
}

static CesToken
failed(const CesTokenRequest *request, const char *reason)
{
	long status = request->status;

	return (CesToken){.failure = psprintf("%.*s: %s", (int) strcspn(request->url, "?"),
										  request->url, reason),
					  .is_refused =
						  status / 100 == 4 && status != 404 && status != 410 && status != 429};
}

/* Some servers write "/" as "\/".  No other escape stands for a character that a token may have. */
static char *
unescape_slashes(char *text)
{
	char *out = text;

	for (const char *in = text; in != NULL && (*out = *in) != '\0'; in++)
		out += in[0] != '\\' || in[1] != '/';
	return text;
}

/* The request is done.  The result, and some litter, is in the caller's memory context. */
CesToken
ces_token_read(CesTokenRequest *request)
{
	CesToken token = {0};

	if (request->failure[0] != '\0')
		return failed(request, request->failure);
	if (request->status != CES_HTTP_OK)
		return failed(request, explain_refusal(request));

	token.value = unescape_slashes(reply_field(request, "access_token"));
	token.lifetime_ms = lifetime_ms(request);
	if (token.value == NULL || token.value[0] == '\0')
		return failed(request, "the reply has no token");
	if (token.lifetime_ms == 0)
		return failed(request, "the token has expired already");
	return token;
}
