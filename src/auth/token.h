/*
 * token.h
 *		Access tokens from Microsoft Entra ID, or from any OAuth server.
 */
#ifndef CES_AUTH_TOKEN_H
#define CES_AUTH_TOKEN_H

#include "auth/token_request.h"
#include "catalog/credential.h"

/* Whose token, and for what. */
typedef struct CesTokenSource
{
	const char *resource; /* an OAuth client's token address; NULL if the login needs no token */
	CesCredentialKind kind;
	const char *tenant_id;
	const char *client_id;
	const char *client_secret;

	/* These are for an OAuth client. */
	bool is_restricted; /* to ces.allowed_destinations */
	const char *scope;
	const char *ca_certificate;
	List *extensions; /* C strings: a name, its value, the next name... */
} CesTokenSource;

/* Either a token and its remaining life, or why there is none. */
typedef struct CesToken
{
	const char *value;
	int64 lifetime_ms;
	const char *failure;
	bool is_refused; /* asking again will not help until somebody changes something */
} CesToken;

extern void ces_token_init(void);
extern CesTokenSource ces_token_source(const CesCredential *credential);
extern CesTokenSource ces_token_source_copy(const CesTokenSource *source);
extern bool ces_token_source_is_same(const CesTokenSource *a, const CesTokenSource *b);
extern CesTokenRequest *ces_token_request(const CesTokenSource *source);
extern CesToken ces_token_read(CesTokenRequest *request);

#endif
