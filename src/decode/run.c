/*
 * run.c
 *		Says where in the log some consecutive rows of one transaction lie.
 */
#include "postgres.h"

#include "decode/run.h"

/* One tracked row among untracked ones has its whole run read again, so runs are not too long. */
#define MAX_RECORDS 4096

/* A row may have a TOAST table's file and its own. */
#define FILES_PER_ROW 2

#define HEADER_BYTES offsetof(CesRun, spans)

void
ces_run_start(CesRun *run)
{
	run->record_count = run->span_count = run->file_count = 0;
}

/* If it is not, the run has room for another row. */
bool
ces_run_is_long_enough(const CesRun *run)
{
	return run->record_count >= MAX_RECORDS || run->span_count == CES_RUN_MAX_SPANS ||
		   run->file_count > CES_RUN_MAX_FILES - FILES_PER_ROW;
}

/* Returns the file's index, or -1. */
int
ces_run_find_file(const CesRun *run, CesFileId file)
{
	int i = run->file_count - 1;

	while (i >= 0 && run->files[i] != file)
		i--;
	return i;
}

/*
 * A gap of a page ends a span, so reading the run again opens few pages that have nothing of it.
 * The records of one row stay in one span.
 */
void
ces_run_add(CesRun *run, XLogReaderState *record, CesFileId file, bool continues_row)
{
	if (run->span_count == 0 ||
		(!continues_row && record->ReadRecPtr - run->spans[run->span_count - 1].end > XLOG_BLCKSZ))
	{
		Assert(run->span_count < CES_RUN_MAX_SPANS);
		run->spans[run->span_count++].start = record->ReadRecPtr;
	}
	run->spans[run->span_count - 1].end = record->EndRecPtr;

	if (ces_run_find_file(run, file) < 0)
	{
		Assert(run->file_count < CES_RUN_MAX_FILES);
		run->files[run->file_count++] = file;
	}
	run->record_count++;
}

/*
 * Moves the records up to "end" into "front".  What remains is part of one row, which begins at
 * "rest_start".  Both keep all the files.
 */
void
ces_run_split(CesRun *run, XLogRecPtr end, XLogRecPtr rest_start, CesRun *front)
{
	CesSpan last = run->spans[run->span_count - 1];

	Assert(run->spans[0].start < end && end <= rest_start && last.start <= rest_start);
	*front = *run;
	if (last.start == rest_start)
		front->span_count--;
	front->spans[front->span_count - 1].end = end;

	run->spans[0] = (CesSpan){rest_start, last.end};
	run->span_count = 1;
}

/* Most runs use little of their arrays, and the reorder buffer may have to hold many. */
void
ces_run_pack(const CesRun *run, StringInfo packed)
{
	appendBinaryStringInfo(packed, (const char *) run, HEADER_BYTES);
	appendBinaryStringInfo(packed, (const char *) run->spans, run->span_count * sizeof(CesSpan));
	appendBinaryStringInfo(packed, (const char *) run->files, run->file_count * sizeof(CesFileId));
}

void
ces_run_unpack(CesRun *run, const char *packed)
{
	memcpy(run, packed, HEADER_BYTES);
	packed += HEADER_BYTES;
	memcpy(run->spans, packed, run->span_count * sizeof(CesSpan));
	packed += run->span_count * sizeof(CesSpan);
	memcpy(run->files, packed, run->file_count * sizeof(CesFileId));
}
