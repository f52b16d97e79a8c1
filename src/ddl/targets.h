/*
 * targets.h
 *		Finds the tracked tables that a statement is about to change.
 */
#ifndef CES_DDL_TARGETS_H
#define CES_DDL_TARGETS_H

#include "ddl/statement.h"

extern List *ces_find_dependent_relations(Oid catalog, Oid object);
extern bool ces_may_change_tables(const Node *tree);
extern void ces_note_targets(CesStatement *statement, Node *tree);
extern void ces_note_drop(CesStatement *statement, Oid catalog, Oid object, int column);

#endif
