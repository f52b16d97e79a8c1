/*
 * feed.c
 *		How a table's rows become those of its change tables.
 *
 * All here is as of the change being decoded.  A row has its source's types of that moment, and
 * the change table's names; writer.c makes up for what has happened to that table since.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "catalog/config.h"
#include "cdc/capture/feed.h"
#include "cdc/spelling.h"

/* This leaves ample room for the rest of a row, which fitted in a page. */
#define MAX_VARIABLE_BYTES (MaxAllocSize - 16 * BLCKSZ)

/* A row of ces.capture_feed. */
typedef struct FeedColumn
{
	Oid change_table;
	char *name;
	int ordinal; /* 0 if the column is not captured */
	bool is_key;
	AttrNumber number;
} FeedColumn;

static List *
load_columns(Oid source)
{
	CesConfigScan scan;
	List *entries = NIL;

	ces_config_begin_key(&scan, "capture_feed", F_OIDEQ, ObjectIdGetDatum(source));
	while (ces_config_next(&scan))
	{
		FeedColumn *entry = palloc(sizeof(FeedColumn));

		entry->change_table = DatumGetObjectId(ces_config_value(&scan, "change_table"));
		entry->name = ces_config_text(&scan, "column_name");
		entry->ordinal = DatumGetInt32(ces_config_value(&scan, "ordinal"));
		entry->is_key = DatumGetBool(ces_config_value(&scan, "is_key"));
		entry->number = DatumGetInt16(ces_config_value(&scan, "number"));
		entries = lappend(entries, entry);
	}
	ces_config_end(&scan);
	return entries;
}

static CesColumn *
column_by_number(const CesTable *table, AttrNumber number)
{
	for (int i = 0; i < table->column_count; i++)
		if (table->columns[i].number == number)
			return &table->columns[i];
	return NULL;
}

static bytea *
empty_mask(int column_count)
{
	int size = VARHDRSZ + (column_count + BITS_PER_BYTE - 1) / BITS_PER_BYTE;
	bytea *mask = palloc0(size);

	SET_VARSIZE(mask, size);
	return mask;
}

/* The mask is one big-endian number. */
static void
set_bit(bytea *mask, int index)
{
	Assert(index >= 0 && index < (int) (VARSIZE(mask) - VARHDRSZ) * BITS_PER_BYTE);
	((uint8 *) mask)[VARSIZE(mask) - 1 - index / BITS_PER_BYTE] |= 1 << (index % BITS_PER_BYTE);
}

static void
define(CesFeed *feed, int index, const char *name, Oid type, int32 typmod)
{
	TupleDescInitEntry(feed->layout.descriptor, index + 1, name, type, typmod, 0);
}

static CesFeed *
create_feed(Oid change_table, int column_count, bool has_texts)
{
	int width = CES_OWN_COLUMN_COUNT + column_count + (has_texts ? 1 : 0);
	CesFeed *feed = palloc0(sizeof(CesFeed));

	feed->layout = (CesLayout){.relid = change_table, .descriptor = CreateTemplateTupleDesc(width)};
	feed->column_count = column_count;
	feed->columns = palloc0(column_count * sizeof(CesColumn *));
	feed->full_mask = empty_mask(column_count);
	feed->mask = empty_mask(column_count);
	feed->values = palloc0(width * sizeof(Datum));
	feed->nulls = palloc0(width * sizeof(bool));
	feed->nulls[CES_COLUMN_END_LSN] = true;

	for (int i = 0; i < CES_OWN_COLUMN_COUNT; i++)
		define(feed, i < CES_LEADING_COLUMN_COUNT ? i : column_count + i, ces_own_columns[i].name,
			   ces_own_columns[i].type, -1);
	if (has_texts)
		define(feed, width - 1, CES_TEXTS_COLUMN, BYTEAOID, -1);
	return feed;
}

static void
add_column(CesFeed *feed, const FeedColumn *entry, CesColumn *column)
{
	int index = entry->ordinal - 1;

	if (entry->is_key && column)
		feed->key = lappend(feed->key, column);
	if (index < 0)
		return;

	Assert(index < feed->column_count);
	feed->columns[index] = column;
	set_bit(feed->full_mask, index);
	define(feed, CES_LEADING_COLUMN_COUNT + index, entry->name,
		   column ? column->base_type : VOIDOID, column ? column->base_typmod : -1);
}

static CesFeed *
build_feed(Oid change_table, const List *entries, const CesTable *source)
{
	int column_count = 0;
	bool has_texts = false;
	CesFeed *feed;
	ListCell *cell;

	foreach(cell, entries)
	{
		const FeedColumn *entry = lfirst(cell);
		const CesColumn *column = column_by_number(source, entry->number);

		if (entry->change_table != change_table || entry->ordinal == 0)
			continue;
		column_count = Max(column_count, entry->ordinal);
		has_texts |= column != NULL && ces_must_spell_at_once(column->base_type);
	}

	feed = create_feed(change_table, column_count, has_texts);
	feed->source = source->relid;
	foreach(cell, entries)
	{
		const FeedColumn *entry = lfirst(cell);

		if (entry->change_table == change_table)
			add_column(feed, entry, column_by_number(source, entry->number));
	}
	feed->spellers = ces_spelling_prepare(feed->layout.descriptor);
	return feed;
}

static List *
feeds_of(Oid source, Relation leaf)
{
	List *entries = load_columns(source);
	const CesTable *table = entries ? ces_table_describe(source, leaf) : NULL;
	List *change_tables = NIL;
	List *feeds = NIL;
	ListCell *cell;

	foreach(cell, entries)
		change_tables =
			list_append_unique_oid(change_tables, ((FeedColumn *) lfirst(cell))->change_table);
	foreach(cell, change_tables)
		feeds = lappend(feeds, build_feed(lfirst_oid(cell), entries, table));
	return feeds;
}

/* Returns a list of CesFeed.  The arguments are those of a sink's prepare(). */
List *
ces_feeds_load(Relation leaf, List *lineage)
{
	List *feeds = NIL;
	ListCell *cell;

	foreach(cell, lineage)
		feeds = list_concat(feeds, feeds_of(lfirst_oid(cell), leaf));
	return feeds;
}

bool
ces_feed_changes_key(const CesFeed *feed, const CesRow *row)
{
	ListCell *cell;

	foreach(cell, feed->key)
		if (ces_column_changed(lfirst(cell), row))
			return true;
	return false;
}

/* Returns NULL if the update changed no captured column. */
bytea *
ces_feed_update_mask(CesFeed *feed, const CesRow *row)
{
	bool any = false;

	Assert(row->operation == CES_UPDATE);
	memset(VARDATA(feed->mask), 0, VARSIZE(feed->mask) - VARHDRSZ);
	for (int i = 0; i < feed->column_count; i++)
	{
		if (feed->columns[i] && ces_column_changed(feed->columns[i], row))
		{
			set_bit(feed->mask, i);
			any = true;
		}
	}
	return any ? feed->mask : NULL;
}

/*
 * Copies the captured values into the feed's row.  Values that were compressed stay so.  Returns
 * false if together they are more than a row in memory can hold.
 */
bool
ces_feed_set_captured(CesFeed *feed, const CesImage *image)
{
	Datum *values = feed->values + CES_LEADING_COLUMN_COUNT;
	bool *nulls = feed->nulls + CES_LEADING_COLUMN_COUNT;
	Size bytes = 0;

	for (int i = 0; i < feed->column_count; i++)
	{
		const CesColumn *column = feed->columns[i];

		nulls[i] = column == NULL || image->nulls[column->source];
		if (nulls[i])
			continue;

		values[i] = image->values[column->source];
		if (column->length != -1)
			continue;

		/* An old row comes from the log with its toasted values inside it, so we count all. */
		if (VARATT_IS_EXTERNAL(DatumGetPointer(values[i])))
			values[i] = PointerGetDatum(
				detoast_external_attr((struct varlena *) DatumGetPointer(values[i])));
		bytes += VARSIZE_ANY(DatumGetPointer(values[i]));
		if (bytes > MAX_VARIABLE_BYTES)
			return false;
	}
	if (feed->spellers != NIL)
		feed->values[CES_OWN_COLUMN_COUNT + feed->column_count] =
			ces_spell_row(feed->spellers, feed->values, feed->nulls, MAX_VARIABLE_BYTES - bytes);
	return true;
}
