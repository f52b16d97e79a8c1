/*
 * spelling.h
 *		The texts that captured values of users' types had when they were written.
 */
#ifndef CES_CDC_SPELLING_H
#define CES_CDC_SPELLING_H

#include "access/transam.h"
#include "access/tupdesc.h"
#include "nodes/pg_list.h"

/* The name of the extra, last column of a row that has texts.  No real column can have it. */
#define CES_TEXTS_COLUMN ""

static inline bool
ces_is_users_type(Oid type)
{
	return type >= FirstNormalObjectId;
}

static inline bool
ces_is_texts_column(Form_pg_attribute column)
{
	return strcmp(NameStr(column->attname), CES_TEXTS_COLUMN) == 0;
}

extern bool ces_must_spell_at_once(Oid type);
extern List *ces_spelling_prepare(TupleDesc descriptor);
extern Datum ces_spell_row(const List *spellers, const Datum *values, const bool *nulls, Size room);
extern char *ces_spelling_of(TupleDesc descriptor, const Datum *values, int index);

#endif
