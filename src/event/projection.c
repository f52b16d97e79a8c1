/*
 * projection.c
 *		Decides which of a table's columns a group gets, and which of them make its key.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "event/mask.h"
#include "event/projection.h"

static bool
is_listed(const List *names, const char *name)
{
	ListCell *cell;

	foreach(cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

/* This is ces_internal.hides_column().  A partition's columns have their parent's names. */
static bool
is_hidden(const CesMember *member, const char *name)
{
	VarBit *bits = member->hidden_numbers;
	AttrNumber number = bits ? get_attnum(member->relid, name) : InvalidAttrNumber;
	bool has_bit = number > 0 && number <= VARBITLEN(bits);
	bool is_named = is_listed(member->included_columns, name) ||
					is_listed(member->excluded_columns, name) ||
					is_listed(member->former_columns, name);

	if (has_bit && DatumGetInt32(DirectFunctionCall2(bitgetbit, VarBitPGetDatum(bits),
													 Int32GetDatum(number - 1))))
		return true;
	return member->included_columns != NIL ? !has_bit && !is_named : is_named;
}

static bool
is_generated_from_hidden(const CesColumn *column, const CesMember *member, Relation leaf)
{
	ListCell *cell;

	foreach(cell, ces_generation_sources(column, leaf))
		if (is_hidden(member, lfirst(cell)))
			return true;
	return false;
}

/* Returns whether all of the members, from number "first" on, let the column through. */
static bool
is_sent(const CesColumn *column, const List *members, int first, Relation leaf)
{
	ListCell *cell;

	for_each_from(cell, members, first)
	{
		const CesMember *member = lfirst(cell);

		if (is_hidden(member, column->name) ||
			(member->excluded_columns != NIL && is_generated_from_hidden(column, member, leaf)))
			return false;
	}
	return true;
}

/*
 * Puts the member's key_columns in the primary key's place, and returns true.  They go by their
 * numbers, which a rename that we did not see has left as they were.  A key that has lost a column
 * gives way to the table's own, as in ces_internal.following_key().
 */
static bool
take_key_columns(CesTable *table, const CesMember *member)
{
	int *key = palloc(list_length(member->key_numbers) * sizeof(int));
	int count = 0;
	ListCell *cell;

	foreach(cell, member->key_numbers)
		for (int i = 0; i < table->column_count; i++)
			if (table->columns[i].number == lfirst_int(cell))
				key[count++] = i;

	if (count == 0 || count < list_length(member->key_numbers))
		return false;
	table->key = key;
	table->key_count = count;
	return true;
}

/*
 * This is ces_internal.visible_key().  Debezium sends a key's column though it is left out of the
 * rows.  We do so only for key_columns, which the user gave or was warned of, and only against the
 * lists of the member that has them.
 */
static void
settle_key(CesTable *table, const List *members, Relation leaf, const CesFormat *format)
{
	bool may_show_hidden = take_key_columns(table, linitial(members)) && format->encode_key;

	for (int i = 0; i < table->key_count; i++)
	{
		const CesColumn *column = &table->columns[table->key[i]];

		/* A part of a key identifies no row. */
		if (!is_sent(column, members, may_show_hidden ? 1 : 0, leaf) ||
			!ces_mask_keeps_values_apart(ces_mask_of(column, members, leaf)))
			table->key_count = 0;
	}

	for (int i = 0; i < table->column_count; i++)
		table->columns[i].is_key = false;
	for (int i = 0; i < table->key_count; i++)
		table->columns[table->key[i]].is_key = true;
}

/* Debezium does not look up a column that it leaves out, so it knows no more than its type. */
static CesColumn
as_key_only(CesColumn column)
{
	column.not_null = false;
	column.hides_default = true;
	return column;
}

/*
 * Chooses the key, and applies the members' column lists.  The first member is the table that the
 * rows are sent as.  The other columns go from the table's description, so that no format can come
 * upon one.
 */
void
ces_project_table(CesTable *table, const List *members, Relation leaf, const CesFormat *format)
{
	CesColumn *all = table->columns;
	int all_count = table->column_count;
	int *places = palloc(all_count * sizeof(int));

	settle_key(table, members, leaf, format);

	table->columns = palloc(all_count * sizeof(CesColumn));
	table->column_count = 0;
	for (int i = 0; i < all_count; i++)
	{
		places[i] = is_sent(&all[i], members, 0, leaf) ? table->column_count++ : -1;
		if (places[i] >= 0)
			table->columns[places[i]] = all[i];
	}

	for (int k = 0; k < table->key_count; k++)
	{
		int i = table->key[k];

		if (places[i] < 0)
		{
			places[i] = table->column_count + table->key_only_count++;
			table->columns[places[i]] = as_key_only(all[i]);
		}
		table->key[k] = places[i];
	}
	pfree(places);
	pfree(all);
}
