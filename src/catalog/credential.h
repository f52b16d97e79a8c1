/*
 * credential.h
 *		Credentials: how to log in to a destination, and how to protect the connection.
 */
#ifndef CES_CATALOG_CREDENTIAL_H
#define CES_CATALOG_CREDENTIAL_H

#include "nodes/pg_list.h"

typedef enum CesCredentialKind
{
	CES_CREDENTIAL_PASSWORD,
	CES_CREDENTIAL_CONNECTION_STRING,
	CES_CREDENTIAL_CLIENT_SECRET,
	CES_CREDENTIAL_MANAGED_IDENTITY,
	CES_CREDENTIAL_WORKLOAD_IDENTITY,
	CES_CREDENTIAL_CLIENT_CERTIFICATE,
	CES_CREDENTIAL_BEARER_TOKEN,
	CES_CREDENTIAL_OAUTH_CLIENT,
	CES_CREDENTIAL_HTTP_HEADER,
	CES_CREDENTIAL_QUERY_STRING,
	CES_CREDENTIAL_SIGNING_SECRET,
	CES_CREDENTIAL_ANONYMOUS
} CesCredentialKind;

/* Strings that do not apply are NULL. */
typedef struct CesCredential
{
	const char *name;
	CesCredentialKind kind;
	const char *secret; /* NULL if it is lost; empty for a kind that has none */
	const char *user_name;
	const char *mechanism;
	const char *tenant_id;
	const char *client_id;
	const char *certificate;
	const char *ca_certificate;
	bool tls;

	/* These are for an OAuth client. */
	const char *token_url;
	bool token_url_by_superuser;
	const char *scope;
	List *extensions; /* C strings: a name, its value, the next name... */
} CesCredential;

extern const CesCredential *ces_credential_load(const char *name);

/* credential_seal.c.  These may be called inside a decoding callback too. */
#define CES_DERIVED_SECRET_BYTES 32

extern char *ces_derive_secret(const char *purpose);
extern bytea *ces_secret_seal(const char *secret);
extern char *ces_secret_unseal(const bytea *sealed);

/* credential_legacy.c */
#define CES_LEGACY_KEY_BYTES 16

extern char *ces_legacy_unseal(const uint8 *key, const uint8 *sealed, int size);

/* credential_mask.c */
extern bool ces_mentions_secret(const char *text);
extern char *ces_mask_statement(const char *statement, bool masks_all);
extern char *ces_mask_malformed_statement(const char *statement);

/* credential_log.c.  The statement of an error in this domain is logged without its strings. */
#define CES_SECRET_DOMAIN "ces"

extern void ces_credential_log_init(void);

#endif
