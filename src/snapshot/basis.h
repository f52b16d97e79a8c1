/*
 * basis.h
 *		Tells whether DDL has changed a table since a snapshot last looked.
 */
#ifndef CES_SNAPSHOT_BASIS_H
#define CES_SNAPSHOT_BASIS_H

#include "nodes/pg_list.h"

extern uint64 ces_snapshot_definition(Oid relid);
extern Oid ces_snapshot_file(Oid relid);
extern List *ces_snapshot_files(Oid relid);
extern bool ces_snapshot_files_remain(Oid relid, const List *files, Oid first_leaf);

#endif
