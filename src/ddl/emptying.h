/*
 * emptying.h
 *		Deletes a table's rows ahead of a TRUNCATE, for the groups that can only be told of rows.
 */
#ifndef CES_DDL_EMPTYING_H
#define CES_DDL_EMPTYING_H

#include "ddl/statement.h"

extern void ces_empty_before_truncation(CesStatement *statement, Node *tree);

#endif
