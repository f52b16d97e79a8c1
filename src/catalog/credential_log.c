/*
 * credential_log.c
 *		Keeps a statement that may hold a secret from being logged along with its error.
 *
 * Our routines hide the statement themselves, but a call with a misspelt parameter or a stray
 * quote fails before it reaches them.  What log_statement and the like ask for is left alone, or
 * anyone could evade it with a comment.
 */
#include "postgres.h"

#include "tcop/tcopprot.h"

#include "catalog/credential.h"

static emit_log_hook_type previous_hook;

static bool
may_hold_secret(const char *statement)
{
	static const char *const signs[] = {"create_credential", "alter_credential",
										"scoped credential", "sharedaccess"};

	for (; statement && *statement; statement++)
		for (Size i = 0; i < lengthof(signs); i++)
			if ((char) pg_ascii_tolower(*statement) == signs[i][0] &&
				pg_strncasecmp(statement, signs[i], strlen(signs[i])) == 0)
				return true;
	return false;
}

/* The parser's message ends with the token at fault, or with all that follows an open quote. */
static void
cut_quotation(ErrorData *error)
{
	char *quote = error->message ? strchr(error->message, '\'') : NULL;

	if (quote != NULL && (error->cursorpos > 0 || error->internalpos > 0))
	{
		*quote = '\0';
		error->message = psprintf("%s...\"", error->message);
	}
}

static void
hide_statement(ErrorData *error)
{
	if (may_hold_secret(error->internalquery) || may_hold_secret(error->context) ||
		(!error->hide_stmt && may_hold_secret(debug_query_string)))
	{
		if (error->sqlerrcode == ERRCODE_SYNTAX_ERROR)
			cut_quotation(error);
		error->hide_stmt = true;
		error->hide_ctx = true;
		error->internalquery = NULL;
	}
	if (previous_hook)
		previous_hook(error);
}

void
ces_credential_log_init(void)
{
	previous_hook = emit_log_hook;
	emit_log_hook = hide_statement;
}
