/*
 * options.c
 *		Reads a group's client_options, by a driver's table of what it allows.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "parser/scansup.h"

#include "common/error_numbers.h"
#include "dest/options.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define MAX_NAME_LENGTH 64
#define MAX_LABEL_LENGTH 128
#define SEPARATORS ",;\n"

/* Returns NULL if the table, which may itself be NULL, has no such option. */
const CesClientOption *
ces_option_find(const CesClientOption *table, const char *name)
{
	for (const CesClientOption *option = table; option && option->name; option++)
		if (pg_strcasecmp(name, option->name) == 0 ||
			(option->alias && pg_strcasecmp(name, option->alias) == 0))
			return option;
	return NULL;
}

static bool
consists_of(const char *text, const char *characters, Size max_length)
{
	Size length = strlen(text);

	return length > 0 && length <= max_length && strspn(text, characters) == length;
}

/* Cuts blanks and quotes off both ends, in place. */
static char *
trim(char *text)
{
	char *end = text + strlen(text);

	while (scanner_isspace(*text) || *text == '"' || *text == '\'')
		text++;
	while (end > text && (scanner_isspace(end[-1]) || end[-1] == '"' || end[-1] == '\''))
		*--end = '\0';
	return text;
}

/* No message repeats a value, or what does not look like a property's name: it may be a secret. */
static const CesClientOption *
require_option(const char *name, const CesClientOption *options, const CesClientOption *stricter)
{
	const CesClientOption *option = ces_option_find(stricter, name);
	StringInfoData names;

	if (option == NULL)
		option = ces_option_find(options, name);
	if (option != NULL)
		return option;

	initStringInfo(&names);
	for (int i = 0; options[i].name != NULL; i++)
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", options[i].name);
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					consists_of(name, "abcdefghijklmnopqrstuvwxyz._", MAX_NAME_LENGTH)
						? errmsg("client option \"%s\" is not allowed", name)
						: errmsg("client_options has an option that is not allowed"),
					ces_errnumber(CES_ERROR_VALUE_NOT_ALLOWED),
					errhint("The allowed options are %s. Logins and TLS belong to the credential.",
							names.data)));
}

/* Returns the value as the driver should see it, or NULL if the option does not take it. */
static char *
clean_value(const CesClientOption *option, char *value)
{
	long number;

	switch (option->type)
	{
		case CES_CLIENT_NUMBER:
			number = consists_of(value, DIGITS, 9) ? strtol(value, NULL, 10) : -1;
			return number >= option->lowest && number <= option->highest ? psprintf("%ld", number)
																		 : NULL;
		case CES_CLIENT_WORD:
			if (!consists_of(value, LETTERS DIGITS, MAX_NAME_LENGTH))
				return NULL;
			value = downcase_identifier(value, strlen(value), false, false);
			return strstr(psprintf(" %s,", option->words), psprintf(" %s,", value)) ? value : NULL;
		case CES_CLIENT_LABEL:
			return consists_of(value, LETTERS DIGITS "._-", MAX_LABEL_LENGTH) ? value : NULL;
	}
	pg_unreachable();
}

static char *
require_value(const CesClientOption *option, char *value)
{
	char *clean = clean_value(option, value);

	if (clean == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("invalid value for client option \"%s\"", option->name),
				 ces_errnumber(CES_ERROR_VALUE_NOT_ALLOWED),
				 option->type == CES_CLIENT_NUMBER ? errhint("Give a whole number from %d to %d.",
															 option->lowest, option->highest)
				 : option->type == CES_CLIENT_WORD
					 ? errhint("This destination takes %s.", option->words)
					 : errhint("Give up to %d letters, digits, dots, underscores and hyphens.",
							   MAX_LABEL_LENGTH)));
	return clean;
}

static List *
add_option(List *result, char *item, const CesClientOption *options,
		   const CesClientOption *stricter)
{
	char *equals = strchr(item, '=');
	const CesClientOption *option;

	if (equals == NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("client_options is malformed"),
				 ces_errnumber(CES_ERROR_INVALID_ARGUMENT),
				 errhint("Write name=value, and separate options with commas.")));
	*equals = '\0';
	option = require_option(trim(item), options, stricter);

	if (list_member_ptr(result, option->name))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("client option \"%s\" is given twice", option->name),
						ces_errnumber(CES_ERROR_INVALID_ARGUMENT), errhint("Leave one out.")));
	result = lappend(result, unconstify(char *, option->name));
	return lappend(result, require_value(option, trim(equals + 1)));
}

/*
 * Turns "name=value, ..." into a list of C strings: a name, its value, the next name...  "stricter"
 * is NULL, or has narrower limits for some of the options.
 */
List *
ces_options_read(const char *input, const CesClientOption *options, const CesClientOption *stricter)
{
	List *result = NIL;
	char *rest;

	for (char *item = strtok_r(pstrdup(input), SEPARATORS, &rest); item != NULL;
		 item = strtok_r(NULL, SEPARATORS, &rest))
		if (*trim(item) != '\0')
			result = add_option(result, item, options, stricter);
	return result;
}
