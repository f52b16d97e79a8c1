/*
 * wal.c
 *		Reads records of the log, for a worker.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xlogutils.h"

#include "decode/wal.h"

/*
 * We start only on records that are flushed in part.  The rest of one is already being written,
 * so flushing it is quick, whereas giving up halfway would leave the WAL reader in disarray.
 */
static int
read_page(XLogReaderState *state, XLogRecPtr page_lsn, int length, XLogRecPtr record_lsn,
		  char *page)
{
	if (page_lsn + length > GetFlushRecPtr(NULL))
		XLogFlush(page_lsn + length);
	return read_local_xlog_page(state, page_lsn, length, record_lsn, page);
}

XLogReaderRoutine *
ces_wal_routine(void)
{
	static XLogReaderRoutine routine = {.page_read = read_page,
										.segment_open = wal_segment_open,
										.segment_close = wal_segment_close};

	return &routine;
}

/* The state grows its buffers in the current memory context, which must last as long as it does. */
void
ces_wal_read_record(XLogReaderState *state)
{
	XLogRecPtr lsn = state->EndRecPtr;
	char *problem = NULL;

	if (XLogReadRecord(state, &problem) == NULL)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("could not read WAL at %X/%X: %s", LSN_FORMAT_ARGS(lsn),
							   problem ? problem : "no record")));
}

/* Whether the error says that WAL which the slot needs is missing or damaged. */
bool
ces_wal_is_lacking(const ErrorData *error)
{
	return error->funcname != NULL && ((error->sqlerrcode == ERRCODE_UNDEFINED_FILE &&
										strcmp(error->funcname, "wal_segment_open") == 0) ||
									   (error->sqlerrcode == ERRCODE_DATA_CORRUPTED &&
										strcmp(error->funcname, "ces_wal_read_record") == 0));
}
