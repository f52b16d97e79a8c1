/*
 * credential_mask.c
 *		Rewrites a statement so that it shows what was tried, but no secret.
 *
 * The statement may be malformed, and this runs while an error is being reported, so the server's
 * own scanner is of no use.  Ours knows only comments, quotes, words and parentheses.
 *
 * A call of a credential's routine loses its arguments.  A statement that speaks of a secret also
 * loses every string and comment, since the secret may come from one.  A mention in a comment
 * costs only that comment: otherwise anyone could add one to hide the rest.
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "catalog/credential.h"

#define MASK "..."
#define CREATE_ROUTINE "create_credential"
#define ALTER_ROUTINE "alter_credential"
#define KEY_PREFIX "sharedaccess"

/* How deep we follow bodies within bodies, as of a function in a DO block. */
#define MAX_DEPTH 8

typedef enum TokenKind
{
	TOKEN_COMMENT,
	TOKEN_STRING,
	TOKEN_BODY, /* a string in dollar quotes */
	TOKEN_WORD, /* a keyword, or a name with or without quotes */
	TOKEN_OTHER /* one character */
} TokenKind;

typedef struct Span
{
	const char *start;
	const char *end;
} Span;

typedef struct Token
{
	TokenKind kind;
	Span all;
	Span inside; /* without any quotes */
} Token;

static Span
span_of(const char *text)
{
	return (Span){text, text + strlen(text)};
}

static bool
starts_with(Span text, const char *prefix)
{
	return (Size) (text.end - text.start) >= strlen(prefix) &&
		   pg_strncasecmp(text.start, prefix, strlen(prefix)) == 0;
}

/* Returns where the text first speaks of a secret, or NULL. */
static const char *
find_mention(Span text)
{
	static const char *const signs[] = {CREATE_ROUTINE, ALTER_ROUTINE, "scoped credential",
										KEY_PREFIX, "from_debezium"};

	for (; text.start < text.end; text.start++)
		for (Size i = 0; i < lengthof(signs); i++)
			if ((char) pg_ascii_tolower(*text.start) == signs[i][0] && starts_with(text, signs[i]))
				return text.start;
	return NULL;
}

static bool
is_letter(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/* Like all that follow, this takes the rest of the text for the token if it is never closed. */
static const char *
end_of_block_comment(Span text)
{
	int depth = 0;

	do
	{
		int step = starts_with(text, "/*") ? 1 : starts_with(text, "*/") ? -1 : 0;

		depth += step;
		text.start += step == 0 ? 1 : 2;
	} while (depth > 0 && text.start < text.end);
	return text.start;
}

/* A doubled quote makes two tokens, which does no harm. */
static Token
quoted(TokenKind kind, Span text, int opening_length, Span closing, bool has_escapes)
{
	Size length = closing.end - closing.start;
	const char *inside = text.start + opening_length;

	for (const char *p = inside; p + length <= text.end; p += has_escapes && *p == '\\' ? 2 : 1)
		if (memcmp(p, closing.start, length) == 0)
			return (Token){kind, {text.start, p + length}, {inside, p}};
	return (Token){kind, text, {inside, text.end}};
}

static Token
next_token(Span text)
{
	const char *end = text.start + 1;
	TokenKind kind = TOKEN_OTHER;

	Assert(text.start < text.end);

	if (starts_with(text, "--"))
		return quoted(TOKEN_COMMENT, text, 2, span_of("\n"), false);
	if (starts_with(text, "e'"))
		return quoted(TOKEN_STRING, text, 2, span_of("'"), true);
	if (*text.start == '\'' || *text.start == '"')
		return quoted(*text.start == '"' ? TOKEN_WORD : TOKEN_STRING, text, 1,
					  (Span){text.start, end}, false);

	if (starts_with(text, "/*"))
	{
		kind = TOKEN_COMMENT;
		end = end_of_block_comment(text);
	}
	else if (is_letter(*text.start))
	{
		kind = TOKEN_WORD;
		while (end < text.end && (is_letter(*end) || *end == '$'))
			end++;
	}
	else if (*text.start == '$')
	{
		const char *tag_end = end;

		while (tag_end < text.end && is_letter(*tag_end))
			tag_end++;
		if (tag_end < text.end && *tag_end == '$')
			return quoted(TOKEN_BODY, text, tag_end + 1 - text.start,
						  (Span){text.start, tag_end + 1}, false);
	}
	return (Token){kind, {text.start, end}, {text.start, end}};
}

static bool
is_word(Token token, const char *word)
{
	return token.kind == TOKEN_WORD &&
		   (Size) (token.inside.end - token.inside.start) == strlen(word) &&
		   starts_with(token.inside, word);
}

static bool
is_routine(Token token)
{
	return is_word(token, CREATE_ROUTINE) || is_word(token, ALTER_ROUTINE);
}

/* Returns where the arguments that "text" starts with end; or its start, if it starts with none. */
static const char *
end_of_arguments(Span text)
{
	const char *start = text.start;
	int depth = 0;

	while (text.start < text.end)
	{
		Token token = next_token(text);

		text.start = token.all.end;
		if (*token.all.start == '(')
			depth++;
		else if (depth == 0 && token.kind != TOKEN_COMMENT &&
				 !isspace((unsigned char) *token.all.start))
			return start;
		else if (*token.all.start == ')' && --depth == 0)
			break;
	}
	return text.start;
}

static bool
mentions_outside_comments(Span text, int depth)
{
	while (text.start < text.end)
	{
		Token token = next_token(text);

		if (token.kind == TOKEN_BODY && depth < MAX_DEPTH
				? mentions_outside_comments(token.inside, depth + 1)
				: token.kind != TOKEN_COMMENT && find_mention(token.inside) != NULL)
			return true;
		text.start = token.all.end;
	}
	return false;
}

static void
append_span(StringInfo result, const char *start, const char *end)
{
	appendBinaryStringInfo(result, start, end - start);
}

static void
append_masked(StringInfo result, Span text, bool masks_all, int depth)
{
	while (text.start < text.end)
	{
		Token token = next_token(text);
		bool is_literal = token.kind != TOKEN_WORD && token.kind != TOKEN_OTHER;

		text.start = token.all.end;
		append_span(result, token.all.start, token.inside.start);
		if (token.kind == TOKEN_BODY && depth < MAX_DEPTH && find_mention(token.inside))
			append_masked(result, token.inside, masks_all, depth + 1);
		else if ((is_literal && masks_all) || ((is_literal || *token.all.start == '"') &&
											   !is_routine(token) && find_mention(token.inside)))
			appendStringInfoString(result, MASK);
		else
			append_span(result, token.inside.start, token.inside.end);
		append_span(result, token.inside.end, token.all.end);

		if (is_routine(token) && end_of_arguments(text) > text.start)
		{
			appendStringInfoString(result, "(" MASK ")");
			text.start = end_of_arguments(text);
		}
		else if (token.kind == TOKEN_WORD && starts_with(token.all, KEY_PREFIX))
		{
			/* A connection string has no quotes of its own, so its key may be out here. */
			const char *value = text.start;

			while (text.start < text.end &&
				   (is_letter(*text.start) || strchr("=+/%&.-", *text.start)))
				text.start++;
			if (text.start > value)
				appendStringInfoString(result, "=" MASK);
		}
	}
}

/* A quick test that errs on the side of true.  NULL mentions nothing. */
bool
ces_mentions_secret(const char *text)
{
	return text != NULL && find_mention(span_of(text)) != NULL;
}

/* With "masks_all", no string or comment is kept, whatever the statement calls. */
char *
ces_mask_statement(const char *statement, bool masks_all)
{
	Span text = span_of(statement);
	StringInfoData result;

	initStringInfo(&result);
	append_masked(&result, text, masks_all || mentions_outside_comments(text, 0), 0);
	return result.data;
}

/* In a statement that does not parse, no quote can be trusted: it is cut at the first mention. */
char *
ces_mask_malformed_statement(const char *statement)
{
	const char *mention = find_mention(span_of(statement));

	if (mention == NULL)
		return ces_mask_statement(statement, true);
	return psprintf("%s" MASK, ces_mask_statement(pnstrdup(statement, mention - statement), true));
}
