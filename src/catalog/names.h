/*
 * names.h
 *		Reads names as people type them.
 */
#ifndef CES_CATALOG_NAMES_H
#define CES_CATALOG_NAMES_H

#include "nodes/pg_list.h"

extern List *ces_split_names(const char *input, char separator);

#endif
