/*
 * untracked.c
 *		The files whose rows no sink wants, at the place where a reader stands in the log.
 *
 * The decoder adds a table when it has skipped one of its rows.  A table can become tracked, or its
 * file another's, only by a commit that changes the catalogs; ces's membership tables count among
 * those.  So each such commit empties the set, and rows from before it teach us nothing.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "compat.h"
#include "utils/rel.h"

#include "decode/untracked.h"

typedef struct FileEntry
{
	CesFileId file;
	char status;
} FileEntry;

#define SH_PREFIX files
#define SH_ELEMENT_TYPE FileEntry
#define SH_KEY_TYPE CesFileId
#define SH_KEY file
#define SH_HASH_KEY(table, key) murmurhash32(CES_FILE_NUMBER(key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct CesUntracked
{
	files_hash *files;
	XLogRecPtr catalog_commit_lsn;
};

/* The result lives in the current memory context. */
CesUntracked *
ces_untracked_create(void)
{
	CesUntracked *untracked = palloc0(sizeof(CesUntracked));

	untracked->files = files_create(CurrentMemoryContext, 64, NULL);
	return untracked;
}

/* The answer does not hold for a transaction that has itself changed the catalogs. */
bool
ces_untracked_has(CesUntracked *untracked, CesFileId file)
{
	return files_lookup(untracked->files, file) != NULL;
}

/* Returns whether the file is new to the set. */
static bool
add_file(CesUntracked *untracked, Relation table)
{
	bool found;

	files_insert(untracked->files,
				 CES_FILE_ID(ces_file_tablespace(table), table->rd_rel->relfilenode), &found);
	return !found;
}

/* Call this while decoding the table's row at "lsn".  Its TOAST table is added too. */
void
ces_untracked_add(CesUntracked *untracked, Relation table, XLogRecPtr lsn)
{
	Relation toast;

	if (lsn <= untracked->catalog_commit_lsn || !add_file(untracked, table) ||
		!OidIsValid(table->rd_rel->reltoastrelid))
		return;

	toast = RelationIdGetRelation(table->rd_rel->reltoastrelid);
	if (toast == NULL)
		elog(ERROR, "could not open the TOAST table of \"%s\"", RelationGetRelationName(table));
	add_file(untracked, toast);
	RelationClose(toast);
}

/* Call this before a commit that changes the catalogs is decoded. */
void
ces_untracked_forget(CesUntracked *untracked, XLogRecPtr commit_lsn)
{
	if (untracked->files->members > 0)
		files_reset(untracked->files);
	untracked->catalog_commit_lsn = commit_lsn;
}
