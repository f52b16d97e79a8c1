/*
 * shape.c
 *		Shapes a row by the options that its table was added to a group with.
 *
 * This step decides which of the table's columns an event carries, which old values, and how much
 * of each value.  Under the default options it copies nothing.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "catalog/pg_type.h"
#include "compat.h"

#include "event/shape.h"

/* SQL Server counts a longer value as a large object. */
#define MAX_NON_LOB_BYTES 8000

/*
 * SQL refuses the options that a format cannot follow.  But leaving out old values also leaves out
 * the large ones, and a format of whole rows must have them in a delete all the same.
 */
void
ces_shaper_init(CesShaper *shaper, const CesTable *table, const CesMember *member,
				const CesFormat *format)
{
	/* A table that has lost its key has the full identity, and only the old row says which it was.
	 */
	bool needs_old_row = member->has_key_identity && table->key_count == 0;

	*shaper = (CesShaper){.changed_only = format->has_partial_rows && !member->all_columns,
						  .old_values = member->old_values || needs_old_row,
						  .old_lob_values =
							  !format->has_partial_rows || member->old_lob_values || needs_old_row,
						  .max_value_bytes = format->can_cut ? member->max_column_bytes : 0,
						  .carried = palloc(table->column_count),
						  .shown_in_old = palloc(table->column_count)};

	if (shaper->max_value_bytes > 0)
	{
		shaper->limited_old = palloc0(table->column_count * sizeof(CesLimitedValue));
		shaper->limited_new = palloc0(table->column_count * sizeof(CesLimitedValue));
	}

	/* A key is always sent whole: a part of one might be another row's. */
	if (shaper->max_value_bytes > 0 || !shaper->old_lob_values)
		for (int i = 0; i < table->column_count; i++)
			if (table->columns[i].length == -1 && !table->columns[i].is_key)
				shaper->shrinkable = lappend_int(shaper->shrinkable, i);
}

static const bool *
choose_columns(CesShaper *shaper, const CesTable *table, const CesRow *row, const CesImage *subject,
			   bool changed_only)
{
	for (int i = 0; i < table->column_count; i++)
	{
		const CesColumn *column = &table->columns[i];

		shaper->carried[i] = ces_image_has(subject, column) &&
							 (!changed_only || column->is_key || ces_column_changed(column, row));
	}
	return shaper->carried;
}

static bool
is_lob(const CesImage *image, const CesColumn *column)
{
	return !image->nulls[column->source] &&
		   toast_raw_datum_size(image->values[column->source]) - VARHDRSZ > MAX_NON_LOB_BYTES;
}

static const bool *
choose_old_values(CesShaper *shaper, const CesEvent *event, const CesImage *old)
{
	const CesTable *table = event->view->table;
	bool *shown = shaper->shown_in_old;
	ListCell *cell;

	if (event->carried)
		memcpy(shown, event->carried, table->column_count);
	else
		memset(shown, true, table->column_count);

	for (int i = 0; old->absent && i < table->column_count; i++)
		shown[i] &= ces_image_has(old, &table->columns[i]);

	if (shaper->old_lob_values)
		return shown;
	foreach(cell, shaper->shrinkable)
	{
		int i = lfirst_int(cell);

		shown[i] = shown[i] && !is_lob(old, &table->columns[i]);
	}
	return shown;
}

/* Only its text tells whether a value is too long, so the format gets the text either way. */
static CesLimitedValue
limit_value(const CesColumn *column, CesValueWriter *writer, Datum value, Size limit)
{
	bool is_binary = column->base_type == BYTEAOID;
	CesText whole = is_binary ? ces_stored_bytes(value) : ces_value_text(writer, value);

	if (whole.length <= limit)
		return (CesLimitedValue){.text = whole};
	return (CesLimitedValue){.text = {whole.data,
									  is_binary ? limit : ces_utf8_boundary(whole.data, limit)},
							 .whole_length = whole.length};
}

static void
limit_values(const CesShaper *shaper, const CesTableView *view, const CesEventImage *image,
			 CesLimitedValue *limited)
{
	ListCell *cell;

	foreach(cell, shaper->shrinkable)
	{
		int i = lfirst_int(cell);
		const CesColumn *column = &view->table->columns[i];

		if (ces_event_image_shows(image, i) && !image->nulls[column->source])
			limited[i] = limit_value(column, &view->writers[i], image->values[column->source],
									 shaper->max_value_bytes);
		else
			limited[i].text.data = NULL;
	}
}

static inline CesEventImage
make_image(const CesShaper *shaper, const CesTableView *view, const CesImage *source,
		   const bool *shown, CesLimitedValue *limited)
{
	CesEventImage image = {.values = source->values,
						   .nulls = source->nulls,
						   .shown = shown,
						   .limited = limited};

	if (limited)
		limit_values(shaper, view, &image, limited);
	return image;
}

/*
 * Gives the event its images.  Its operation says which, and need not be the row's: an update may
 * be sent as a delete and an insert.  The images last until the next call, or until the current
 * memory context is emptied.
 */
void
ces_shape_row(CesShaper *shaper, const CesRow *row, CesEvent *event)
{
	const CesTableView *view = event->view;
	bool is_update = event->operation == CES_UPDATE;
	bool is_delete = event->operation == CES_DELETE;
	bool changed_only = is_update && shaper->changed_only;
	const CesImage *subject = is_delete ? row->old : row->new;

	Assert(event->operation == row->operation || row->operation == CES_UPDATE);
	Assert(event->old == NULL && event->new == NULL && event->carried == NULL);

	if (changed_only || subject->absent != NULL)
		event->carried = choose_columns(shaper, view->table, row, subject, changed_only);

	if (!is_delete)
	{
		shaper->new = make_image(shaper, view, row->new, event->carried, shaper->limited_new);
		shaper->new.absent = row->new->absent;
		event->new = &shaper->new;
	}

	if (is_delete || (is_update && shaper->old_values))
	{
		bool omits_none = shaper->old_lob_values && row->old->absent == NULL;
		const bool *shown =
			omits_none ? event->carried : choose_old_values(shaper, event, row->old);

		shaper->old = make_image(shaper, view, row->old, shown, shaper->limited_old);
		event->old = &shaper->old;
	}
}
