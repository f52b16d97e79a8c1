/*
 * options.c
 *		A group's format_options: what a format declares, and how it reads what the group chose.
 *
 * The text is checked when it is set.  What is stored is clean and in the order of the format's
 * table, without the defaults, so two texts that mean the same are stored alike.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "common/error_numbers.h"
#include "format/options.h"

#define SEPARATORS ",;\n"
#define MAX_NUMBER_DIGITS 9

/* A group's row must fit in a page. */
#define MAX_INPUT_BYTES 2000

static char *
lower_case(const char *word)
{
	return downcase_identifier(word, strlen(word), false, false);
}

/* Returns the candidate that the fewest edits would make of the word. */
const char *
ces_nearest_word(const char *word, const List *candidates)
{
	int length = pg_mbcliplen(word, strlen(word), NAMEDATALEN);
	const char *nearest = NULL;
	int least = PG_INT32_MAX;
	ListCell *cell;

	foreach(cell, candidates)
	{
		const char *candidate = lfirst(cell);

		/* People leave parts out more often than they add them. */
		int distance = varstr_levenshtein(lower_case(word), length, lower_case(candidate),
										  strlen(candidate), 1, 3, 3, true);

		if (distance < least)
		{
			least = distance;
			nearest = candidate;
		}
	}
	return nearest;
}

static const char *
skip_blanks(const char *in)
{
	while (scanner_isspace(*in))
		in++;
	return in;
}

static void
refuse_syntax(const char *place)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("format_options is malformed at \"%s\"", place),
					ces_errnumber(CES_ERROR_INVALID_ARGUMENT),
					errhint("Write name=value, and separate options with commas.")));
}

/* Inside quotation marks, two of them stand for one. */
static char *
read_quoted(const char **input)
{
	const char *in = *input;
	char quote = *in++;
	StringInfoData word;

	initStringInfo(&word);
	for (; *in != quote || *++in == quote; in++)
	{
		if (*in == '\0')
			refuse_syntax(*input);
		appendStringInfoChar(&word, *in);
	}
	*input = in;
	return word.data;
}

/* Reads up to one of the characters in "ends", or the end, and drops blanks and quotation marks. */
static char *
read_word(const char **input, const char *ends)
{
	const char *start = *input + strspn(*input, " \t");
	const char *end = start;

	if (*start == '"' || *start == '\'')
	{
		char *word = read_quoted(&end);

		*input = end + strspn(end, " \t\r");
		if (strchr(ends, **input) == NULL)
			refuse_syntax(start);
		return word;
	}

	*input = end = start + strcspn(start, ends);
	while (end > start && scanner_isspace(end[-1]))
		end--;
	return pnstrdup(start, end - start);
}

/* A list goes on after a comma, unless the next option begins there. */
static char *
read_value(const char **input, const CesFormatOption *option)
{
	char *value = read_word(input, SEPARATORS);

	while (option->kind == CES_OPTION_LIST && **input == ',' &&
		   (*input)[1 + strcspn(*input + 1, SEPARATORS "=")] != '=')
	{
		const char *item;

		++*input;
		item = read_word(input, SEPARATORS);
		if (*item != '\0')
			value = psprintf("%s,%s", value, item);
	}
	return value;
}

/* Returns NULL after the last one. */
static const CesFormatOption *
next_option(const CesFormatOption *option)
{
	return option[1].name != NULL ? &option[1] : option[1].more;
}

static const CesFormatOption *
require_option(const CesFormatOption *declared, const char *encoding, const char *name)
{
	List *names = NIL;

	for (const CesFormatOption *option = declared; option != NULL; option = next_option(option))
	{
		if (pg_strcasecmp(name, option->name) == 0)
			return option;
		names = lappend(names, unconstify(char *, option->name));
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the %s encoding has no format option \"%s\"", encoding, name),
					ces_errnumber(CES_ERROR_VALUE_NOT_ALLOWED),
					names ? errhint("The nearest is \"%s\".", ces_nearest_word(name, names))
						  : errhint("It has none at all. Leave out format_options.")));
}

void
ces_option_refuse(const CesFormatOption *option, const char *value, const char *hint)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid value for format option \"%s\": \"%s\"", option->name, value),
					ces_errnumber(CES_ERROR_VALUE_NOT_ALLOWED), errhint("%s", hint)));
}

static const char *
require_choice(const CesFormatOption *option, const char *const *choices, const char *value)
{
	List *words = NIL;
	StringInfoData all;

	initStringInfo(&all);
	for (; *choices; choices++)
	{
		if (pg_strcasecmp(value, *choices) == 0)
			return *choices;
		appendStringInfo(&all, "%s%s", words ? ", " : "", *choices);
		words = lappend(words, unconstify(char *, *choices));
	}
	ces_option_refuse(option, value,
					  psprintf("The nearest is \"%s\". The choices are %s.",
							   ces_nearest_word(value, words), all.data));
	pg_unreachable();
}

static const char *
clean_value(const CesFormatOption *option, const char *value)
{
	static const char *const booleans[] = {"false", "true", NULL};
	Size digits = strspn(value, "0123456789");
	bool flag;

	switch (option->kind)
	{
		case CES_OPTION_CHOICE:
			if (option->package && strncmp(value, option->package, strlen(option->package)) == 0)
				value += strlen(option->package);
			return require_choice(option, option->choices, value);
		case CES_OPTION_BOOLEAN:
			return parse_bool(value, &flag) ? booleans[flag]
											: require_choice(option, booleans, value);
		case CES_OPTION_NUMBER:
			if (digits == 0 || digits > MAX_NUMBER_DIGITS || value[digits] != '\0')
				ces_option_refuse(option, value, "Give a whole number from 0 to 999999999.");
			return psprintf("%d", pg_strtoint32(value));
		case CES_OPTION_TEXT:
		case CES_OPTION_LIST:
			return value;
	}
	pg_unreachable();
}

static const char *
default_of(const CesFormatOption *option)
{
	return option->kind == CES_OPTION_CHOICE ? option->choices[0] : option->fallback;
}

static const char *
find_value(const List *chosen, const CesFormatOption *option)
{
	for (int i = 0; i < list_length(chosen); i += 2)
		if (strcmp(list_nth(chosen, i), option->name) == 0)
			return list_nth(chosen, i + 1);
	return NULL;
}

static List *
add_value(List *chosen, const CesFormatOption *option, const char *value)
{
	return lappend(lappend(chosen, unconstify(char *, option->name)), unconstify(char *, value));
}

static List *
read_option(List *given, const CesFormatOption *declared, const char *encoding, const char **input)
{
	const char *start = *input;
	const char *name = read_word(input, SEPARATORS "=");
	const CesFormatOption *option;

	if (**input != '=')
		refuse_syntax(start);
	++*input;
	option = require_option(declared, encoding, name);
	if (find_value(given, option) != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("format option \"%s\" is given twice", option->name),
						ces_errnumber(CES_ERROR_INVALID_ARGUMENT), errhint("Leave one out.")));
	return add_value(given, option, clean_value(option, read_value(input, option)));
}

/* Reads "name=value, ...".  "declared" is NULL for a format that has no options. */
List *
ces_format_options_parse(const CesFormatOption *declared, const char *encoding, const char *input)
{
	List *given = NIL;
	List *chosen = NIL;

	if (strlen(input) > MAX_INPUT_BYTES)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("format_options is longer than %d bytes", MAX_INPUT_BYTES),
						ces_errnumber(CES_ERROR_INVALID_ARGUMENT)));

	while (*(input = skip_blanks(input)) != '\0')
	{
		if (strchr(SEPARATORS, *input))
			input++;
		else
			given = read_option(given, declared, encoding, &input);
	}

	for (const CesFormatOption *option = declared; option != NULL; option = next_option(option))
	{
		const char *value = find_value(given, option);

		if (value && (default_of(option) == NULL || strcmp(value, default_of(option)) != 0))
			chosen = add_value(chosen, option, value);
	}
	return chosen;
}

bool
ces_option_is_set(const List *chosen, const CesFormatOption *option)
{
	return find_value(chosen, option) != NULL;
}

const char *
ces_option_text(const List *chosen, const CesFormatOption *option)
{
	const char *value = find_value(chosen, option);

	return value ? value : default_of(option);
}

/* Returns an index into option->choices. */
int
ces_option_choice(const List *chosen, const CesFormatOption *option)
{
	const char *value = ces_option_text(chosen, option);

	for (int i = 0; option->choices[i]; i++)
		if (strcmp(option->choices[i], value) == 0)
			return i;
	elog(ERROR, "unknown value \"%s\" of format option \"%s\"", value, option->name);
}

bool
ces_option_boolean(const List *chosen, const CesFormatOption *option)
{
	return strcmp(ces_option_text(chosen, option), "true") == 0;
}

int
ces_option_number(const List *chosen, const CesFormatOption *option)
{
	return pg_strtoint32(ces_option_text(chosen, option));
}
