/*
 * options.h
 *		Reads a group's client_options, by a driver's table of what it allows.
 */
#ifndef CES_DEST_OPTIONS_H
#define CES_DEST_OPTIONS_H

#include "nodes/pg_list.h"

typedef enum CesClientOptionType
{
	CES_CLIENT_NUMBER,
	CES_CLIENT_WORD,
	CES_CLIENT_LABEL
} CesClientOptionType;

/* A table of these ends with one whose name is NULL. */
typedef struct CesClientOption
{
	const char *name;
	CesClientOptionType type;
	int lowest;
	int highest;
	const char *words; /* separated by a comma and a space */
	const char *alias;
} CesClientOption;

extern const CesClientOption *ces_option_find(const CesClientOption *table, const char *name);
extern List *ces_options_read(const char *input, const CesClientOption *options,
							  const CesClientOption *stricter);

#endif
