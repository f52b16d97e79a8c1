/*
 * summary.h
 *		What net changes remember of a key, and files of that.
 */
#ifndef CES_CDC_QUERY_SUMMARY_H
#define CES_CDC_QUERY_SUMMARY_H

#include "lib/stringinfo.h"
#include "storage/buffile.h"
#include "storage/itemptr.h"

/* Summaries are made, written and read about this many bytes at a time. */
#define CES_SUMMARY_CHUNK_SIZE 3500

#define CES_MAX_SWEPT_SPOOLS 33

/*
 * "data" has each key value, as a Datum or as a length and its bytes, and then perhaps the mask.
 * Each part is padded with zeroes to be aligned.
 */
typedef struct CesSummary
{
	uint32 hash;
	uint32 size; /* of the whole */
	ItemPointerData last_place;
	uint8 first_kind;
	uint8 last_kind;
	char data[FLEXIBLE_ARRAY_MEMBER];
} CesSummary;

/* A temporary file that is written, rewound and then read. */
typedef struct CesSpool
{
	BufFile *file;
	StringInfoData chunk;
	int64 count;
} CesSpool;

/* Reads spools that are each in the order of their rows' pages, and keeps that order. */
typedef struct CesSweep
{
	CesSpool *spools[CES_MAX_SWEPT_SPOOLS];
	int count;
	int current;
	BlockNumber page;
	BlockNumber next_page; /* the least of those seen beyond "page" */
} CesSweep;

extern CesSpool *ces_spool_create(void);
extern void ces_spool_put(CesSpool *spool, const CesSummary *summary);
extern void ces_spool_rewind(CesSpool *spool);
extern void ces_spool_close(CesSpool *spool);

extern void ces_sweep_add(CesSweep *sweep, CesSpool *spool);
extern CesSummary *ces_sweep_next(CesSweep *sweep);
extern void ces_sweep_close(CesSweep *sweep);

static inline CesSummary *
ces_summary_at(const StringInfoData *summaries, uint32 offset)
{
	return (CesSummary *) (summaries->data + offset);
}

static inline BlockNumber
ces_summary_page(const CesSummary *summary)
{
	return ItemPointerGetBlockNumber(&summary->last_place);
}

#endif
