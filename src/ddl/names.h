/*
 * names.h
 *		Values that are spelled as the name of an object, such as a regclass.
 */
#ifndef CES_DDL_NAMES_H
#define CES_DDL_NAMES_H

#include "ddl/statement.h"

extern void ces_note_lost_name(CesStatement *statement, Oid catalog, Oid object);
extern List *ces_find_naming_columns(const CesStatement *statement);
extern bool ces_names_lost_object(const CesStatement *statement, Datum value, Oid type);

#endif
