/*
 * types.h
 *		Finds the tracked columns whose values read differently after a change inside a type.
 */
#ifndef CES_DDL_TYPES_H
#define CES_DDL_TYPES_H

#include "nodes/nodes.h"

#include "nodes/parsenodes.h"

#include "ddl/statement.h"

extern List *ces_find_dependents(Oid catalog, Oid object);
extern void ces_note_enum_keys(CesStatement *statement, const AlterEnumStmt *alter);
extern void ces_note_changed_types(CesStatement *statement, Node *tree);

#endif
