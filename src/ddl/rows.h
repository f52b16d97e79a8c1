/*
 * rows.h
 *		Looks through the rows that a statement is about to affect.
 */
#ifndef CES_DDL_ROWS_H
#define CES_DDL_ROWS_H

#include "executor/tuptable.h"
#include "storage/lockdefs.h"

/* The row's tts_tableOid says which table stores it.  The current memory context is scratch. */
typedef bool (*CesRowTest)(TupleTableSlot *row, void *argument);

extern bool ces_find_stored_row(Oid relid, CesRowTest test, void *argument);
extern bool ces_find_row(Oid relid, LOCKMODE mode, CesRowTest test, void *argument);

#endif
