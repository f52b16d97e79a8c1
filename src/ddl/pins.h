/*
 * pins.h
 *		Finds the columns of change tables that have a type which a statement will drop or alter.
 */
#ifndef CES_DDL_PINS_H
#define CES_DDL_PINS_H

#include "nodes/nodes.h"

#include "ddl/statement.h"

extern void ces_release_types(CesStatement *statement, Node *tree);

#endif
