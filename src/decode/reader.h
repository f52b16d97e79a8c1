/*
 * reader.h
 *		Decodes WAL inside a worker, from the slot that the worker holds.
 */
#ifndef CES_DECODE_READER_H
#define CES_DECODE_READER_H

#include "replication/logical.h"

#include "decode/sink.h"
#include "shmem/scans.h"

typedef enum CesReadResult
{
	CES_READ_MORE,		/* stopped only because it was asked to */
	CES_READ_CAUGHT_UP, /* nothing more is flushed */
	CES_READ_WAITING	/* the next commit may not be published yet; see waiting_for */
} CesReadResult;

typedef struct CesReader
{
	/* The sink has had every commit before this. */
	XLogRecPtr position;

	/* End of the latest row change in any database, the workers' own left out. */
	XLogRecPtr activity_lsn;

	const char *waiting_for;
	List *epochs;

	/* The sink may set this to have ces_reader_read() return after the current transaction. */
	bool should_yield;

	/* Optional: has ces_reader_read() return before this commit, for the worker to act first. */
	bool (*stops_before)(void *argument, XLogRecPtr commit_lsn);
	void *argument;

	/* Private to reader.c. */
	LogicalDecodingContext *context;
	struct CesEndedXids *ended;
	struct CesSieve *sieve;
	struct CesRereader *rereader;
	XLogRecPtr next_record_lsn;
	bool holds_record;	   /* read, and not yet processed */
	bool has_checked_disk; /* for the spill that is about to come */
} CesReader;

extern CesReader *ces_reader_open(CesSink *sink, XLogRecPtr start_lsn);
extern void ces_reader_close(CesReader *reader);
extern CesReadResult ces_reader_read(CesReader *reader);
extern bool ces_reader_has_input(const CesReader *reader);
extern CesScanCounts *ces_reader_counts(CesReader *reader);

extern bool ces_standbys_have(XLogRecPtr lsn);
extern XLogRecPtr ces_wal_end(void);

#endif
