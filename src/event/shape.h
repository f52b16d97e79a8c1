/*
 * shape.h
 *		Shapes a row by the options that its table was added to a group with.
 */
#ifndef CES_EVENT_SHAPE_H
#define CES_EVENT_SHAPE_H

#include "format/format.h"

/* How one table's rows are shaped for one group, and the room to do it in. */
typedef struct CesShaper
{
	bool changed_only; /* an update has only its key and its changed columns */
	bool old_values;   /* an update has its old row */
	bool old_lob_values;
	Size max_value_bytes; /* 0 for whole values */

	/* The indexes of the columns whose values may be cut, or left out of an old row. */
	List *shrinkable;

	CesEventImage old;
	CesEventImage new;
	bool *carried;
	bool *shown_in_old;
	CesLimitedValue *limited_old; /* these two are NULL for whole values */
	CesLimitedValue *limited_new;
} CesShaper;

extern void ces_shaper_init(CesShaper *shaper, const CesTable *table, const CesMember *member,
							const CesFormat *format);
extern void ces_shape_row(CesShaper *shaper, const CesRow *row, CesEvent *event);

#endif
