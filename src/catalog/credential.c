/*
 * credential.c
 *		Reads credentials as they are now.  Not for use inside a decoding callback.
 */
#include "postgres.h"

#include "fmgr.h"
#include "nodes/pg_list.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "catalog/config.h"
#include "catalog/credential.h"

static const char *const kind_names[] = {
	[CES_CREDENTIAL_PASSWORD] = "Password",
	[CES_CREDENTIAL_CONNECTION_STRING] = "Connection String",
	[CES_CREDENTIAL_CLIENT_SECRET] = "Client Secret",
	[CES_CREDENTIAL_MANAGED_IDENTITY] = "Managed Identity",
	[CES_CREDENTIAL_WORKLOAD_IDENTITY] = "Workload Identity",
	[CES_CREDENTIAL_CLIENT_CERTIFICATE] = "Client Certificate",
	[CES_CREDENTIAL_BEARER_TOKEN] = "Bearer Token",
	[CES_CREDENTIAL_OAUTH_CLIENT] = "OAuth Client",
	[CES_CREDENTIAL_HTTP_HEADER] = "HTTP Header",
	[CES_CREDENTIAL_QUERY_STRING] = "Query String",
	[CES_CREDENTIAL_SIGNING_SECRET] = "Signing Secret",
	[CES_CREDENTIAL_ANONYMOUS] = "Anonymous",
};

/*
 * The credentials that have been read into one memory context.  Thousands of groups may share one.
 */
typedef struct Loaded
{
	MemoryContext memory;
	List *credentials;
	MemoryContextCallback on_reset;
} Loaded;

static Loaded *loaded = NULL;

static void
forget_loaded(void *argument)
{
	if (loaded == argument)
		loaded = NULL;
}

static Loaded *
loaded_here(void)
{
	if (loaded == NULL || loaded->memory != CurrentMemoryContext)
	{
		loaded = palloc(sizeof(Loaded));
		*loaded = (Loaded){.memory = CurrentMemoryContext,
						   .on_reset = {.func = forget_loaded, .arg = loaded}};
		MemoryContextRegisterResetCallback(CurrentMemoryContext, &loaded->on_reset);
	}
	return loaded;
}

static bool
parse_kind(const char *name, CesCredentialKind *kind)
{
	for (*kind = 0; *kind < lengthof(kind_names); (*kind)++)
		if (strcmp(name, kind_names[*kind]) == 0)
			return true;
	return false;
}

/* Every change makes a new id, so a secret is never paired with another version's settings. */
static char *
read_secret(Datum secret_id)
{
	CesConfigScan scan;
	char *secret = NULL;

	ces_config_begin_key(&scan, "credential_secret", F_UUID_EQ, secret_id);
	if (ces_config_next(&scan))
		secret = ces_secret_unseal(DatumGetByteaP(ces_config_value(&scan, "sealed")));
	ces_config_end(&scan);
	return secret;
}

static CesCredential *
read_credential(CesConfigScan *scan)
{
	CesCredential *credential = palloc0(sizeof(CesCredential));

	if (!parse_kind(ces_config_text(scan, "kind"), &credential->kind))
		return NULL;
	credential->name = ces_config_text(scan, "name");
	credential->secret = read_secret(ces_config_value(scan, "secret_id"));
	credential->user_name = ces_config_text(scan, "user_name");
	credential->mechanism = ces_config_text(scan, "mechanism");
	credential->tenant_id = ces_config_text(scan, "tenant_id");
	credential->client_id = ces_config_text(scan, "client_id");
	credential->certificate = ces_config_text(scan, "certificate");
	credential->ca_certificate = ces_config_text(scan, "ca_certificate");
	credential->tls = DatumGetBool(ces_config_value(scan, "tls"));
	credential->token_url = ces_config_text(scan, "token_url");
	credential->token_url_by_superuser =
		DatumGetBool(ces_config_value(scan, "token_url_by_superuser"));
	credential->scope = ces_config_text(scan, "scope");
	credential->extensions = ces_config_texts(scan, "extensions");
	return credential;
}

/*
 * Returns NULL if there is no such credential.  The result is in the current memory context, and
 * later calls in that context return it again.
 */
const CesCredential *
ces_credential_load(const char *name)
{
	Loaded *here = loaded_here();
	CesCredential *credential;
	CesConfigScan scan;
	ListCell *cell;

	foreach(cell, here->credentials)
		if (strcmp(((CesCredential *) lfirst(cell))->name, name) == 0)
			return lfirst(cell);

	ces_config_begin_key(&scan, "credential_config", F_TEXTEQ, CStringGetTextDatum(name));
	credential = ces_config_next(&scan) ? read_credential(&scan) : NULL;
	ces_config_end(&scan);

	if (credential != NULL)
		here->credentials = lcons(credential, here->credentials);
	return credential;
}
