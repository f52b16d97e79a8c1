/*
 * run.h
 *		Says where in the log some consecutive rows of one transaction lie.
 */
#ifndef CES_DECODE_RUN_H
#define CES_DECODE_RUN_H

#include "lib/stringinfo.h"

#include "decode/heap_record.h"

#define CES_RUN_MAX_SPANS 32
#define CES_RUN_MAX_FILES 64

/* From the start of one of the run's records to the end of another.  Others' may lie between. */
typedef struct CesSpan
{
	XLogRecPtr start;
	XLogRecPtr end;
} CesSpan;

/* The run's records are the transaction's that lie in one of these spans and files. */
typedef struct CesRun
{
	int record_count;
	int span_count;
	int file_count;
	CesSpan spans[CES_RUN_MAX_SPANS];
	CesFileId files[CES_RUN_MAX_FILES];
} CesRun;

extern void ces_run_start(CesRun *run);
extern bool ces_run_is_long_enough(const CesRun *run);
extern void ces_run_add(CesRun *run, XLogReaderState *record, CesFileId file, bool continues_row);
extern int ces_run_find_file(const CesRun *run, CesFileId file);
extern void ces_run_split(CesRun *run, XLogRecPtr end, XLogRecPtr rest_start, CesRun *front);

extern void ces_run_pack(const CesRun *run, StringInfo packed);
extern void ces_run_unpack(CesRun *run, const char *packed);

#endif
