/*
 * summary.c
 *		Keeps the summaries that do not fit in memory, and brings them back page by page.
 */
#include "postgres.h"

#include "cdc/query/summary.h"
#include "cdc/spill.h"

CesSpool *
ces_spool_create(void)
{
	CesSpool *spool = palloc0(sizeof(CesSpool));

	spool->file = BufFileCreateTemp(false);
	initStringInfo(&spool->chunk);
	return spool;
}

static void
write_chunk(CesSpool *spool)
{
	if (spool->chunk.len > 0)
		ces_spill_write(spool->file, spool->chunk.data, spool->chunk.len);
	resetStringInfo(&spool->chunk);
}

void
ces_spool_put(CesSpool *spool, const CesSummary *summary)
{
	appendBinaryStringInfoNT(&spool->chunk, (const char *) summary, summary->size);
	spool->count++;
	if (spool->chunk.len >= CES_SUMMARY_CHUNK_SIZE)
		write_chunk(spool);
}

/* Each ces_spill_read() of the file then gives some whole summaries. */
void
ces_spool_rewind(CesSpool *spool)
{
	write_chunk(spool);
	ces_spill_rewind(spool->file);
}

void
ces_spool_close(CesSpool *spool)
{
	BufFileClose(spool->file);
	pfree(spool->chunk.data);
	pfree(spool);
}

/* Returns the next summary without passing it, or NULL. */
static inline CesSummary *
peek(CesSpool *spool)
{
	if (spool->count == 0)
		return NULL;
	if (spool->chunk.cursor == spool->chunk.len)
	{
		resetStringInfo(&spool->chunk);
		if (!ces_spill_read(spool->file, &spool->chunk))
			elog(ERROR, "a temporary file of net changes ends too soon");
	}
	return ces_summary_at(&spool->chunk, spool->chunk.cursor);
}

/* Start with a zeroed sweep, and add all of its spools before reading.  It will close them. */
void
ces_sweep_add(CesSweep *sweep, CesSpool *spool)
{
	Assert(sweep->count < CES_MAX_SWEPT_SPOOLS);
	ces_spool_rewind(spool);
	sweep->spools[sweep->count++] = spool;
	sweep->next_page = InvalidBlockNumber;
}

/*
 * Returns NULL at the end.  The result lasts until the next call.  A page has more rows than there
 * are spools, as a rule, so going round them is quicker than keeping them in a heap.
 */
CesSummary *
ces_sweep_next(CesSweep *sweep)
{
	while (sweep->page != InvalidBlockNumber)
	{
		for (; sweep->current < sweep->count; sweep->current++)
		{
			CesSpool *spool = sweep->spools[sweep->current];
			CesSummary *summary = peek(spool);

			if (summary == NULL)
				continue;
			if (ces_summary_page(summary) == sweep->page)
			{
				spool->chunk.cursor += summary->size;
				spool->count--;
				return summary;
			}
			Assert(ces_summary_page(summary) > sweep->page);
			sweep->next_page = Min(sweep->next_page, ces_summary_page(summary));
		}
		sweep->current = 0;
		sweep->page = sweep->next_page;
		sweep->next_page = InvalidBlockNumber;
	}
	return NULL;
}

void
ces_sweep_close(CesSweep *sweep)
{
	while (sweep->count > 0)
		ces_spool_close(sweep->spools[--sweep->count]);
}
