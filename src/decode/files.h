/*
 * files.h
 *		The log names a table by its file.
 */
#ifndef CES_DECODE_FILES_H
#define CES_DECODE_FILES_H

#include "access/xlog.h"
#include "catalog/catalog.h"
#include "compat.h"
#include "utils/rel.h"

/* Names one of the database's files, by its tablespace and its number there. */
typedef uint64 CesFileId;

#define CES_FILE_ID(tablespace, number) ((uint64) (tablespace) << 32 | (number))
#define CES_FILE_TABLESPACE(file) ((Oid) ((file) >> 32))
#define CES_FILE_NUMBER(file) ((Oid) (file))

/* Returns NULL if the catalogs do not name the file.  Close the result with RelationClose(). */
static inline Relation
ces_file_open_table(CesFileId file)
{
	Oid relid = ces_relid_by_file(CES_FILE_TABLESPACE(file), CES_FILE_NUMBER(file));

	return OidIsValid(relid) ? RelationIdGetRelation(relid) : NULL;
}

#define ces_file_fail_to_map(file)                                                                 \
	elog(ERROR, "could not map file %u to a table", CES_FILE_NUMBER(file))

/* The server gives a plugin no rows of other tables. */
static inline bool
ces_has_decoded_rows(Relation table)
{
	return RelationIsLogicallyLogged(table) && !IsToastRelation(table);
}

#endif
