/*
 * reply.c
 *		Reads a field of a server's JSON reply.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "compat.h"
#include "mb/pg_wchar.h"

#include "auth/reply.h"

/*
 * The first string or number called "name" in the reply, or NULL.  Escapes are left as they are:
 * a token has none, and the server's parser raises errors for some.
 */
char *
ces_reply_field(char *body, Size length, const char *name)
{
	JsonLexContext *lexer = ces_json_lexer(body, length);
	char *quoted_name = psprintf("\"%s\"", name);
	int quotes;

	while (json_lex(lexer) == JSON_SUCCESS && lexer->token_type != JSON_TOKEN_END)
	{
		if (strncmp(lexer->token_start, quoted_name, strlen(quoted_name)) != 0)
			continue;
		if (json_lex(lexer) != JSON_SUCCESS || lexer->token_type != JSON_TOKEN_COLON ||
			json_lex(lexer) != JSON_SUCCESS ||
			(lexer->token_type != JSON_TOKEN_STRING && lexer->token_type != JSON_TOKEN_NUMBER))
			break;
		quotes = lexer->token_type == JSON_TOKEN_STRING;
		return pnstrdup(lexer->token_start + quotes,
						lexer->token_terminator - lexer->token_start - 2 * quotes);
	}
	return NULL;
}
