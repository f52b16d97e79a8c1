/*
 * keys.h
 *		Notes the tables whose keys in Debezium's encodings a statement may change from afar.
 */
#ifndef CES_DDL_KEYS_H
#define CES_DDL_KEYS_H

#include "ddl/statement.h"

extern void ces_note_key_column(CesStatement *statement, Oid relid, AttrNumber number);
extern void ces_note_new_index(CesStatement *statement, Oid relid);

#endif
