/*
 * patterns.h
 *		Tells whether a statement concerns the stream groups' patterns.
 */
#ifndef CES_DDL_PATTERNS_H
#define CES_DDL_PATTERNS_H

#include "nodes/pg_list.h"

extern bool ces_is_patternable(Oid relid);
extern List *ces_patternable_tables(List *relations);
extern bool ces_hold_patterns(void);
extern bool ces_is_unused_joiner(Oid relid);

#endif
