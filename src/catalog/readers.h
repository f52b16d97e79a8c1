/*
 * readers.h
 *		Who may read all of a table.
 */
#ifndef CES_CATALOG_READERS_H
#define CES_CATALOG_READERS_H

#include "catalog/pg_class.h"

extern Oid ces_database_owner(void);
extern bool ces_may_read_table(Oid role, Form_pg_class table);

#endif
