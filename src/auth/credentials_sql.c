/*
 * credentials_sql.c
 *		What the routines for credentials need from C.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "auth/allowed.h"
#include "catalog/arguments.h"
#include "catalog/credential.h"

PG_FUNCTION_INFO_V1(ces_sql_seal_secret);
PG_FUNCTION_INFO_V1(ces_sql_reseal_secret);
PG_FUNCTION_INFO_V1(ces_sql_seals);
PG_FUNCTION_INFO_V1(ces_sql_empty_bytes);
PG_FUNCTION_INFO_V1(ces_sql_hidden_out);
PG_FUNCTION_INFO_V1(ces_sql_allows_address);

/* Arguments: host:port, and whether that is a broker. */
Datum
ces_sql_allows_address(PG_FUNCTION_ARGS)
{
	const char *address = CES_GETARG_STRING(0);

	PG_RETURN_BOOL(PG_GETARG_BOOL(1) ? ces_allows_broker(address) : ces_allows_address(address));
}

Datum
ces_sql_seal_secret(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(ces_secret_seal(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/* Returns NULL for a secret that cannot be opened. */
Datum
ces_sql_reseal_secret(PG_FUNCTION_ARGS)
{
	char *secret = ces_secret_unseal(PG_GETARG_BYTEA_P(0));

	if (secret == NULL)
		PG_RETURN_NULL();
	PG_RETURN_BYTEA_P(ces_secret_seal(secret));
}

/* Arguments: a sealed secret, and a text.  Returns whether that is the secret. */
Datum
ces_sql_seals(PG_FUNCTION_ARGS)
{
	char *secret = ces_secret_unseal(PG_GETARG_BYTEA_P(0));

	PG_RETURN_BOOL(secret != NULL && strcmp(secret, text_to_cstring(PG_GETARG_TEXT_PP(1))) == 0);
}

/*
 * Type ces_internal.hidden reads every input as empty, and sends every value as empty.  Whoever
 * could choose a value could find the key by comparing with it.
 */
Datum
ces_sql_empty_bytes(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(""));
}

Datum
ces_sql_hidden_out(PG_FUNCTION_ARGS)
{
	PG_RETURN_CSTRING(pstrdup("hidden"));
}
