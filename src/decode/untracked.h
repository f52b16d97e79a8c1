/*
 * untracked.h
 *		The files whose rows no sink wants, at the place where a reader stands in the log.
 */
#ifndef CES_DECODE_UNTRACKED_H
#define CES_DECODE_UNTRACKED_H

#include "utils/relcache.h"

#include "decode/heap_record.h"

typedef struct CesUntracked CesUntracked;

extern CesUntracked *ces_untracked_create(void);
extern bool ces_untracked_has(CesUntracked *untracked, CesFileId file);
extern void ces_untracked_add(CesUntracked *untracked, Relation table, XLogRecPtr lsn);
extern void ces_untracked_forget(CesUntracked *untracked, XLogRecPtr commit_lsn);

#endif
