/*
 * credential.c
 *		What the routines for credentials and destinations need from C.
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "utils/array.h"

#include "api/arguments.h"
#include "catalog/credential.h"
#include "stream/options.h"

PG_FUNCTION_INFO_V1(ces_sql_seal_secret);
PG_FUNCTION_INFO_V1(ces_sql_parse_client_options);

Datum
ces_sql_seal_secret(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(ces_secret_seal(text_to_cstring(PG_GETARG_TEXT_PP(0))));
}

/* Arguments: the options as typed, and whether they are for Event Hubs. */
Datum
ces_sql_parse_client_options(PG_FUNCTION_ARGS)
{
	List *options = ces_options_parse(text_to_cstring(PG_GETARG_TEXT_PP(0)), PG_GETARG_BOOL(1));

	if (options == NIL)
		PG_RETURN_NULL();
	PG_RETURN_ARRAYTYPE_P(strlist_to_textarray(options));
}
