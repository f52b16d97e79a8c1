/*
 * version.h
 *		Whether the loaded library and this database's SQL objects are of one release.
 */
#ifndef CES_CATALOG_VERSION_H
#define CES_CATALOG_VERSION_H

typedef struct CesMismatch
{
	char *message;
	char *hint;
	char *statement; /* the cure, or NULL if that is a restart */
} CesMismatch;

extern bool ces_find_version_mismatch(CesMismatch *mismatch);
extern void ces_require_matching_version(void);

#endif
