/*
 * options.h
 *		A group's format_options: what a format declares, and how it reads what the group chose.
 */
#ifndef CES_FORMAT_OPTIONS_H
#define CES_FORMAT_OPTIONS_H

#include "nodes/pg_list.h"

typedef enum CesFormatOptionKind
{
	CES_OPTION_CHOICE, /* one of "choices"; the first is the default */
	CES_OPTION_BOOLEAN,
	CES_OPTION_NUMBER, /* a whole number, from 0 */
	CES_OPTION_TEXT,
	CES_OPTION_LIST /* a text whose commas need no quotation marks */
} CesFormatOptionKind;

typedef struct CesFormatOption
{
	const char *name; /* NULL at the end of a format's table */
	CesFormatOptionKind kind;
	const char *const *choices; /* ends in NULL */
	const char *fallback;		/* the default of the other kinds; may be NULL */
	const char *package; /* a choice may have this in front, like a Java class; may be NULL */

	/* In the entry that ends a table, another that the format takes as well; may be NULL. */
	const struct CesFormatOption *more;
} CesFormatOption;

/* "chosen" is a list of C strings: a name, its value, the next name... */
extern List *ces_format_options_parse(const CesFormatOption *declared, const char *encoding,
									  const char *input);

extern bool ces_option_is_set(const List *chosen, const CesFormatOption *option);
extern const char *ces_option_text(const List *chosen, const CesFormatOption *option);
extern int ces_option_choice(const List *chosen, const CesFormatOption *option);
extern bool ces_option_boolean(const List *chosen, const CesFormatOption *option);
extern int ces_option_number(const List *chosen, const CesFormatOption *option);

/* These are for a format's own checks. */
extern void ces_option_refuse(const CesFormatOption *option, const char *value, const char *hint);
extern const char *ces_nearest_word(const char *word, const List *candidates);

#endif
