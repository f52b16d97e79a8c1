/*
 * projection.h
 *		Decides which of a table's columns a group gets, and which of them make its key.
 */
#ifndef CES_EVENT_PROJECTION_H
#define CES_EVENT_PROJECTION_H

#include "format/format.h"

extern void ces_project_table(CesTable *table, const List *members, Relation leaf,
							  const CesFormat *format);

#endif
