/*
 * net.c
 *		Works out what a range of changes comes to for each key.
 *
 * One pass in order keeps a small summary of each key in a hash table; only the rows that make the
 * result are read again.  Once the table is full, rows of other keys are spread over spools by
 * their hash, as in a hash aggregate, and each spool gets a pass of its own.  Its results lie all
 * over the change table, so they are sorted by page, and all are read in one sweep.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "cdc/query/net.h"
#include "cdc/query/summary.h"
#include "cdc/spill.h"

/* A pass's own results are swept together with those of its spools. */
#define SPOOLS (CES_MAX_SWEPT_SPOOLS - 1)

typedef struct KeyColumn
{
	Form_pg_attribute attribute;
	TypeCacheEntry *type;
} KeyColumn;

/* One reading of the range or of a spool. */
typedef struct Pass
{
	uint32 depth;
	uint8 *present; /* NULL until the table is full; then a bit is set for each key's hash */
	CesSpool *spools[SPOOLS];
} Pass;

struct CesNetting
{
	CesRange *range;
	int key_count;
	KeyColumn *key;
	bool with_mask;
	bool range_has_ended;

	MemoryContext memory;
	MemoryContext scratch;
	Size memory_limit;
	StringInfoData summaries; /* end to end; new ones are built at the end */
	struct summaries_hash *table;

	Pass first;
	uint32 capacity; /* how many keys the first pass took in */
	bool is_sweeping;
	CesSweep sweep;
};

typedef struct Entry
{
	uint32 offset; /* in CesNetting.summaries */
	uint32 hash;
	char status;
} Entry;

static inline CesSummary *
summary_at(const CesNetting *netting, uint32 offset)
{
	return ces_summary_at(&netting->summaries, offset);
}

static Datum
read_value(const KeyColumn *column, const char **cursor)
{
	Datum word = *(const Datum *) *cursor;
	const char *bytes = *cursor + MAXALIGN(sizeof(Datum));

	*cursor = column->attribute->attbyval ? bytes : bytes + MAXALIGN(word);
	return column->attribute->attbyval ? word : PointerGetDatum(bytes);
}

static bytea *
mask_of(const CesNetting *netting, const CesSummary *summary)
{
	const char *cursor = summary->data;

	Assert(netting->with_mask);
	for (int i = 0; i < netting->key_count; i++)
		read_value(&netting->key[i], &cursor);
	return (bytea *) cursor;
}

/* Keys that differ in their bytes may still be equal, as 1.0 and 1.00 are. */
static bool
have_equal_keys(const CesNetting *netting, uint32 offset, uint32 other_offset)
{
	const char *cursor = summary_at(netting, offset)->data;
	const char *other_cursor = summary_at(netting, other_offset)->data;

	for (int i = 0; i < netting->key_count; i++)
	{
		KeyColumn *column = &netting->key[i];
		Datum value = read_value(column, &cursor);
		Datum other = read_value(column, &other_cursor);

		if (value != other &&
			!DatumGetBool(FunctionCall2Coll(&column->type->eq_opr_finfo,
											column->attribute->attcollation, value, other)))
			return false;
	}
	return true;
}

#define SH_PREFIX summaries
#define SH_ELEMENT_TYPE Entry
#define SH_KEY_TYPE uint32
#define SH_KEY offset
#define SH_HASH_KEY(table, offset) (summary_at((table)->private_data, offset)->hash)
#define SH_EQUAL(table, a, b) have_equal_keys((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Returns zeroed room at the end, which lasts until the next call. */
static inline void *
extend(StringInfo buffer, Size size)
{
	char *room;

	size = MAXALIGN(size);
	if (buffer->len + size >= (Size) buffer->maxlen)
		enlargeStringInfo(buffer, size);
	room = buffer->data + buffer->len;
	buffer->len += size;
	return memset(room, 0, size);
}

/* Returns the value's hash.  The few types that have no hash function are equal byte for byte. */
static uint32
append_value(CesNetting *netting, KeyColumn *column)
{
	Form_pg_attribute attribute = column->attribute;
	bool isnull;
	Datum value = slot_getattr(netting->range->row, attribute->attnum, &isnull);

	if (isnull)
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("key column \"%s\" is null", NameStr(attribute->attname))));
	if (attribute->attlen == -1)
		value = PointerGetDatum(PG_DETOAST_DATUM_PACKED(value));

	if (attribute->attbyval)
		*(Datum *) extend(&netting->summaries, sizeof(Datum)) = value;
	else
	{
		Size size = datumGetSize(value, false, attribute->attlen);

		*(Datum *) extend(&netting->summaries, sizeof(Datum)) = size;
		memcpy(extend(&netting->summaries, size), DatumGetPointer(value), size);
	}

	if (!OidIsValid(column->type->hash_proc))
		return datum_image_hash(value, attribute->attbyval, attribute->attlen);
	return DatumGetUInt32(
		FunctionCall1Coll(&column->type->hash_proc_finfo, attribute->attcollation, value));
}

static void
append_mask(CesNetting *netting)
{
	bool isnull;
	bytea *stored =
		DatumGetByteaPP(slot_getattr(netting->range->row, CES_ATTNUM(CES_COLUMN_MASK), &isnull));
	Size size = VARSIZE_ANY_EXHDR(stored);
	bytea *mask = extend(&netting->summaries, VARHDRSZ + size);

	SET_VARSIZE(mask, VARHDRSZ + size);
	memcpy(VARDATA(mask), VARDATA_ANY(stored), size);
}

/* Appends a summary of the range's current row alone. */
static void
summarize_row(CesNetting *netting, CesRowKind kind)
{
	uint32 offset = netting->summaries.len;
	uint32 hash = 0;

	extend(&netting->summaries, offsetof(CesSummary, data));
	for (int i = 0; i < netting->key_count; i++)
		hash = hash_combine(hash, append_value(netting, &netting->key[i]));
	if (netting->with_mask)
		append_mask(netting);

	*summary_at(netting, offset) = (CesSummary){.hash = hash,
												.size = netting->summaries.len - offset,
												.last_place = netting->range->row->tts_tid,
												.first_kind = kind,
												.last_kind = kind};
}

/* Appends summaries of the range's next rows.  Returns false if there were none. */
static bool
summarize_rows(CesNetting *netting)
{
	int start = netting->summaries.len;

	while (netting->summaries.len - start < CES_SUMMARY_CHUNK_SIZE && !netting->range_has_ended)
	{
		netting->range_has_ended = !ces_range_next(netting->range);
		if (!netting->range_has_ended && ces_range_kind(netting->range) != CES_ROW_BEFORE_UPDATE)
		{
			MemoryContextSwitchTo(netting->scratch);
			summarize_row(netting, ces_range_kind(netting->range));
			MemoryContextSwitchTo(netting->memory);
		}
	}
	return netting->summaries.len > start;
}

static void
merge(const CesNetting *netting, CesSummary *summary, const CesSummary *later)
{
	Assert(summary->hash == later->hash);
	summary->last_place = later->last_place;
	summary->last_kind = later->last_kind;
	if (netting->with_mask)
	{
		bytea *mask = mask_of(netting, summary);
		const bytea *later_mask = mask_of(netting, later);
		Size end = Min(VARSIZE(mask), VARSIZE(later_mask));

		for (Size i = VARHDRSZ; i < end; i++)
			((uint8 *) mask)[i] |= ((const uint8 *) later_mask)[i];
	}
}

static void
spill(CesNetting *netting, Pass *pass, const CesSummary *summary)
{
	CesSpool **spool = &pass->spools[murmurhash32(summary->hash + pass->depth) % SPOOLS];

	Assert(pass->present != NULL);
	if (*spool == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(netting->memory);

		*spool = ces_spool_create();
		MemoryContextSwitchTo(previous);
	}
	ces_spool_put(*spool, summary);
}

/* There is a byte for each bucket, so few bits are set. */
#define PRESENT_BYTE(pass, table, hash)                                                            \
	((pass)->present[(hash) / BITS_PER_BYTE & (table)->sizemask])
#define PRESENT_BIT(hash) (1 << (hash) % BITS_PER_BYTE)

/* A full table is slow to tell that it lacks a key, and that is what it is asked most often. */
static void
close_table(CesNetting *netting, Pass *pass)
{
	summaries_iterator iterator;
	const Entry *entry;

	pass->present = MemoryContextAllocZero(netting->memory, netting->table->size);
	summaries_start_iterate(netting->table, &iterator);
	while ((entry = summaries_iterate(netting->table, &iterator)) != NULL)
		PRESENT_BYTE(pass, netting->table, entry->hash) |= PRESENT_BIT(entry->hash);
}

/* Takes in the summaries from "start" on.  Only those whose keys are new stay there. */
static void
absorb(CesNetting *netting, Pass *pass, uint32 start)
{
	summaries_hash *table = netting->table;
	uint32 end = netting->summaries.len;
	uint32 kept = start;

	/* The table is larger than a processor's cache, and these loads overlap. */
	for (uint32 offset = start; offset < end; offset += summary_at(netting, offset)->size)
		__builtin_prefetch(&table->data[summary_at(netting, offset)->hash & table->sizemask]);

	for (uint32 offset = start, size; offset < end; offset += size)
	{
		const CesSummary *summary = summary_at(netting, offset);
		bool found = true;
		Entry *entry = NULL;

		if (pass->present == NULL)
			entry = summaries_insert(table, offset, &found);
		else if (PRESENT_BYTE(pass, table, summary->hash) & PRESENT_BIT(summary->hash))
			entry = summaries_lookup(table, offset);

		size = summary->size;
		if (entry == NULL)
			spill(netting, pass, summary);
		else if (found)
			merge(netting, summary_at(netting, entry->offset), summary);
		else
		{
			if (kept < offset)
				memmove(summary_at(netting, kept), summary, size);
			entry->offset = kept;
			kept += size;
			if (kept + table->size * sizeof(Entry) > netting->memory_limit)
				close_table(netting, pass);
		}
	}
	netting->summaries.len = kept;
}

/* Leaves a summary of each key that fits.  Reads "input", or else the range. */
static void
make_pass(CesNetting *netting, Pass *pass, CesSpool *input)
{
	Assert((input == NULL) == (pass->depth == 0));
	Assert(CurrentMemoryContext == netting->memory);

	resetStringInfo(&netting->summaries);
	netting->table =
		summaries_create(netting->memory, input ? Min(input->count, netting->capacity / 2) : 64,
						 netting);
	for (uint32 start = 0;
		 input ? ces_spill_read(input->file, &netting->summaries) : summarize_rows(netting);
		 start = netting->summaries.len)
	{
		CHECK_FOR_INTERRUPTS();
		MemoryContextSwitchTo(netting->scratch);
		absorb(netting, pass, start);
		MemoryContextSwitchTo(netting->memory);
		MemoryContextReset(netting->scratch);
	}
	if (input == NULL)
		netting->capacity = netting->table->members;
	summaries_destroy(netting->table);
}

static bool
has_effect(const CesSummary *summary)
{
	return summary->first_kind != CES_ROW_INSERTED || summary->last_kind != CES_ROW_DELETED;
}

/* A page's number, above a summary's offset. */
#define ST_SORT sort_by_page
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Returns the summaries that the latest pass has left, in the order of their pages. */
static CesSpool *
spool_results(CesNetting *netting)
{
	StringInfo summaries = &netting->summaries;
	uint64 *order = palloc(summaries->len / sizeof(CesSummary) * sizeof(uint64));
	CesSpool *results = ces_spool_create();
	Size count = 0;

	for (int offset = 0; offset < summaries->len; offset += summary_at(netting, offset)->size)
		if (has_effect(summary_at(netting, offset)))
			order[count++] = (uint64) ces_summary_page(summary_at(netting, offset)) << 32 | offset;
	sort_by_page(order, count);
	for (Size i = 0; i < count; i++)
		ces_spool_put(results, summary_at(netting, (uint32) order[i]));
	pfree(order);
	return results;
}

static CesSpool *net_spool(CesNetting *netting, CesSpool *input, uint32 depth);

/* Adds the results of what the pass has spilled to the sweep. */
static void
net_spools(CesNetting *netting, Pass *pass, CesSweep *sweep)
{
	for (int i = 0; i < SPOOLS; i++)
	{
		if (pass->spools[i] != NULL)
			ces_sweep_add(sweep, net_spool(netting, pass->spools[i], pass->depth + 1));
		pass->spools[i] = NULL;
	}
}

/* Closes "input", and returns its results in the order of their pages. */
static CesSpool *
net_spool(CesNetting *netting, CesSpool *input, uint32 depth)
{
	Pass pass = {.depth = depth};
	CesSweep sweep = {0};
	CesSpool *results;
	const CesSummary *summary;

	check_stack_depth();
	ces_spool_rewind(input);
	make_pass(netting, &pass, input);
	ces_spool_close(input);
	results = spool_results(netting);
	if (pass.present == NULL)
		return results;

	pfree(pass.present);
	ces_sweep_add(&sweep, results);
	net_spools(netting, &pass, &sweep);
	results = ces_spool_create();
	while ((summary = ces_sweep_next(&sweep)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		ces_spool_put(results, summary);
	}
	ces_sweep_close(&sweep);
	return results;
}

/* The first pass's results come straight from memory, which the other passes then take over. */
static const CesSummary *
next_result(CesNetting *netting)
{
	if (!netting->is_sweeping)
	{
		MemoryContext previous;

		while (netting->summaries.cursor < netting->summaries.len)
		{
			const CesSummary *summary = summary_at(netting, netting->summaries.cursor);

			netting->summaries.cursor += summary->size;
			if (has_effect(summary))
				return summary;
		}

		previous = MemoryContextSwitchTo(netting->memory);
		net_spools(netting, &netting->first, &netting->sweep);
		MemoryContextSwitchTo(previous);
		netting->is_sweeping = true;
	}
	return ces_sweep_next(&netting->sweep);
}

static KeyColumn
describe_key_column(const CesRange *range, const char *name)
{
	Form_pg_attribute attribute = ces_range_column(range, name);
	TypeCacheEntry *type =
		lookup_type_cache(attribute->atttypid, TYPECACHE_EQ_OPR_FINFO | TYPECACHE_HASH_PROC_FINFO);

	if (!OidIsValid(type->eq_opr))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an equality operator for type %s",
							   format_type_be(attribute->atttypid))));
	return (KeyColumn){attribute, type};
}

/* Reads the range to its end.  "key_names" is a list of C strings. */
CesNetting *
ces_net_open(CesRange *range, const List *key_names, bool with_mask)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "ces net changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext previous = MemoryContextSwitchTo(memory);
	CesNetting *netting = palloc(sizeof(CesNetting));
	ListCell *cell;

	Assert(key_names != NIL);

	*netting = (CesNetting){.range = range,
							.key = palloc(list_length(key_names) * sizeof(KeyColumn)),
							.with_mask = with_mask,
							.memory = memory,
							.memory_limit = Min(get_hash_memory_limit(), MaxAllocSize / 2)};
	foreach(cell, key_names)
		netting->key[netting->key_count++] = describe_key_column(range, lfirst(cell));
	netting->scratch = AllocSetContextCreate(memory, "ces net rows", ALLOCSET_DEFAULT_SIZES);
	initStringInfo(&netting->summaries);

	make_pass(netting, &netting->first, NULL);
	MemoryContextSwitchTo(previous);
	return netting;
}

/*
 * Makes the next key's last row the range's current one, and says what its changes come to.  Only
 * an update has a mask, which lasts until the next call.
 */
bool
ces_net_next(CesNetting *netting, CesRowKind *kind, const bytea **mask)
{
	const CesSummary *summary = next_result(netting);

	if (summary == NULL)
		return false;
	*kind = summary->last_kind == CES_ROW_DELETED	  ? CES_ROW_DELETED
			: summary->first_kind == CES_ROW_INSERTED ? CES_ROW_INSERTED
													  : CES_ROW_AFTER_UPDATE;
	*mask = netting->with_mask && *kind == CES_ROW_AFTER_UPDATE ? mask_of(netting, summary) : NULL;
	ces_range_fetch(netting->range, summary->last_place);
	return true;
}

void
ces_net_close(CesNetting *netting)
{
	for (int i = 0; i < SPOOLS; i++)
		if (netting->first.spools[i] != NULL)
			ces_spool_close(netting->first.spools[i]);
	ces_sweep_close(&netting->sweep);
	MemoryContextDelete(netting->memory);
}
