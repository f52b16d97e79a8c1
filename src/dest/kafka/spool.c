/*
 * spool.c
 *		Keeps records' bytes, in order, from their encoding until librdkafka is done with them.
 *
 * Records lie in blocks, which spares an allocation for each.  As on a page of a table, a block
 * fills from both ends: with values, which librdkafka's thread reads straight through, and with
 * entries, which we do.  An entry is a CesSpooled, with its key just before it.
 */
#include "postgres.h"

#include "dest/kafka/spool.h"

#define MAX_BLOCK_BYTES (64 * 1024)

/* A larger record gets a block of its own, or much of each block would go unused. */
#define MAX_SHARING_BYTES (MAX_BLOCK_BYTES / 8)

#define CACHE_LINE_BYTES 64
#define MAX_PREFETCH_BYTES 2048

typedef struct SpoolBlock
{
	struct SpoolBlock *next;
	char *values_end;
	char *entries_start;
	char *untaken_end; /* of the entries */
	char bytes[FLEXIBLE_ARRAY_MEMBER];
} SpoolBlock;

static inline Size
entry_size(const CesSpooled *record)
{
	return MAXALIGN(record->key.length) + sizeof(CesSpooled);
}

static inline Size
space_for(const CesSpooled *record)
{
	return entry_size(record) + record->value.length;
}

/* Blocks grow with the spool, as there may be thousands of spools with a record or two. */
static void
add_block(CesSpool *spool, MemoryContext memory, Size space)
{
	Size capacity = MAXALIGN(
		space > MAX_SHARING_BYTES ? space : Min(space + spool->waiting_bytes, MAX_BLOCK_BYTES));
	SpoolBlock *block = MemoryContextAlloc(memory, offsetof(SpoolBlock, bytes) + capacity);

	block->next = NULL;
	block->values_end = block->bytes;
	block->entries_start = block->untaken_end = block->bytes + capacity;
	if (spool->oldest == NULL)
		spool->oldest = block;
	else
		spool->newest->next = block;
	spool->newest = block;
}

static inline CesText
copy_text(char *space, CesText text)
{
	return (CesText){text.data ? memcpy(space, text.data, text.length) : NULL, text.length};
}

/* This memory was last read on another core.  Fetch it while the next value is being encoded. */
static inline void
prefetch_space(const SpoolBlock *block, Size length)
{
	length = Min(length, (Size) (block->entries_start - block->values_end));
	for (Size i = 0; i < Min(length, MAX_PREFETCH_BYTES); i += CACHE_LINE_BYTES)
		__builtin_prefetch(block->values_end + i, 1);
}

/* Copies the record and its bytes. */
void
ces_spool_add(CesSpool *spool, MemoryContext memory, const CesSpooled *record)
{
	Size space = space_for(record);
	SpoolBlock *block;
	CesSpooled *copy;

	if (spool->oldest == NULL ||
		(Size) (spool->newest->entries_start - spool->newest->values_end) < space)
		add_block(spool, memory, space);
	block = spool->newest;
	if (spool->current == NULL)
		spool->current = block;

	copy = (CesSpooled *) block->entries_start - 1;
	block->entries_start -= entry_size(record);
	*copy = (CesSpooled){.receipt = record->receipt,
						 .header_pool = record->header_pool,
						 .placement = record->placement,
						 .key = copy_text(block->entries_start, record->key),
						 .value = copy_text(block->values_end, record->value)};
	block->values_end += record->value.length;
	spool->waiting_bytes += space;
	spool->waiting_records++;
	prefetch_space(block, record->value.length);
}

/* The first record that has not been taken, or NULL. */
const CesSpooled *
ces_spool_peek(const CesSpool *spool)
{
	return spool->current ? (CesSpooled *) spool->current->untaken_end - 1 : NULL;
}

/* Up to so many bytes from the middle of that record's value, and from its neighbours' values. */
CesText
ces_spool_sample(const CesSpool *spool, Size length)
{
	const SpoolBlock *block = spool->current;
	CesText value = ces_spool_peek(spool)->value;
	Size filled = block->values_end - block->bytes;
	Size middle = value.data ? value.data + value.length / 2 - block->bytes : 0;

	length = Min(length, filled);
	return (CesText){block->bytes + Min(middle, filled - length), length};
}

/* Moves past that record.  It stays where it is until ces_spool_free_taken(). */
void
ces_spool_take(CesSpool *spool)
{
	const CesSpooled *record = ces_spool_peek(spool);

	spool->waiting_bytes -= space_for(record);
	spool->waiting_records--;
	spool->current->untaken_end -= entry_size(record);
	if (spool->current->untaken_end == spool->current->entries_start)
		spool->current = spool->current->next;
}

void
ces_spool_free_taken(CesSpool *spool)
{
	while (spool->oldest != spool->current)
	{
		SpoolBlock *block = spool->oldest;

		spool->oldest = block->next;
		pfree(block);
	}
}
