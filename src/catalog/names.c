/*
 * names.c
 *		Reads names as people type them: bare, "quoted" or [bracketed], with blanks around
 *		them, and the whole perhaps pasted from a T-SQL literal such as N'dbo.Orders'.
 *
 * Letter case is kept, since the caller prefers an exact match to a case-blind one.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"

#include "catalog/names.h"

static const char *
skip_blanks(const char *cursor)
{
	while (scanner_isspace(*cursor))
		cursor++;
	return cursor;
}

/*
 * Copies up to the closing quote, which stands for itself when doubled.  Returns what follows it
 * and any blanks, or NULL if the quote is never closed.
 */
static const char *
read_quoted(const char *cursor, char closing, StringInfo name)
{
	for (; *cursor; cursor++)
	{
		if (*cursor == closing && *++cursor != closing)
			return skip_blanks(cursor);
		appendStringInfoChar(name, *cursor);
	}
	return NULL;
}

static const char *
read_bare(const char *cursor, char separator, StringInfo name)
{
	for (; *cursor && *cursor != separator; cursor++)
		appendStringInfoChar(name, *cursor);
	while (name->len > 0 && scanner_isspace(name->data[name->len - 1]))
		name->data[--name->len] = '\0';
	return cursor;
}

static const char *
unwrap_literal(const char *input)
{
	const char *cursor = skip_blanks(input);
	StringInfoData content;

	if (*cursor == 'N' || *cursor == 'n')
		cursor++;
	if (*cursor != '\'')
		return input;

	initStringInfo(&content);
	cursor = read_quoted(cursor + 1, '\'', &content);
	return cursor && *cursor == '\0' ? content.data : input;
}

/*
 * Returns the names between the separators as a list of C strings, or NIL if one is empty or
 * badly quoted.  With '\0' for the separator, the input is a single name.
 */
List *
ces_split_names(const char *input, char separator)
{
	const char *cursor = unwrap_literal(input);
	List *names = NIL;

	for (;;)
	{
		StringInfoData name;

		initStringInfo(&name);
		cursor = skip_blanks(cursor);
		if (*cursor == '"' || *cursor == '[')
			cursor = read_quoted(cursor + 1, *cursor == '[' ? ']' : '"', &name);
		else
			cursor = read_bare(cursor, separator, &name);

		if (cursor == NULL || name.len == 0)
			return NIL;
		names = lappend(names, name.data);
		if (*cursor == '\0')
			return names;
		if (*cursor++ != separator)
			return NIL;
	}
}
