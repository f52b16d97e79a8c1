/*
 * database.h
 *		Gets workers and slots out of the way of commands on a whole database, or on ces itself.
 */
#ifndef CES_DDL_DATABASE_H
#define CES_DDL_DATABASE_H

#include "nodes/nodes.h"

extern void ces_vacate_database(Oid database);
extern void ces_vacate_database_for(const Node *statement);
extern void ces_on_drop_extension(Oid extension);

#endif
