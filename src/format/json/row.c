/*
 * row.c
 *		Writes an event's old or current row as a JSON object of strings.
 *
 * The object may itself sit inside JSON strings.  It is written already escaped for them, so
 * that each value is copied once.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "format/json/row.h"
#include "format/value/sqlserver.h"

/* A value that was cut is followed by this key and its column's name, with its whole length. */
#define CUT_MARKER "__$cut:"

/* In the place of an absent value stands this key and its column's name, with "1". */
#define ABSENT_MARKER "__$absent:"

/* Labels are copied this many bytes at a time, which is quicker than a call of memcpy(). */
#define STRIDE 16

struct CesRowWriter
{
	int depth;
	bool is_sqlserver;
	CesText quote;
	CesText labels[FLEXIBLE_ARRAY_MEMBER]; /* for each column: ,"name":" */
};

/* Takes the buffer's text, with enough bytes after it for append_padded() to read whole strides. */
static CesText
take_padded(CesBuffer *buffer)
{
	Size length = buffer->length;

	ces_append(buffer, (const char[STRIDE]){0}, STRIDE - 1);
	return (CesText){ces_buffer_take(buffer).data, length};
}

static inline void
append_padded(CesBuffer *buffer, CesText text)
{
	char *out = ces_buffer_reserve(buffer, text.length + STRIDE);

	buffer->length += text.length;
	for (Size done = 0; done < text.length; done += STRIDE)
		memcpy(out + done, text.data + done, STRIDE);
}

static void
append_label(CesBuffer *buffer, const CesRowWriter *writer, const char *prefix, const char *name)
{
	ces_append_literal(buffer, ",");
	ces_append_text(buffer, writer->quote);
	ces_append_text(buffer, ces_text(prefix));
	ces_append_name(buffer, name, writer->depth + 1);
	ces_append_text(buffer, writer->quote);
	ces_append_literal(buffer, ":");
	ces_append_text(buffer, writer->quote);
}

/* "depth" is how many JSON strings the object will be inside. */
CesRowWriter *
ces_row_writer_create(const CesTableView *view, int depth)
{
	const CesTable *table = view->table;
	CesRowWriter *writer =
		palloc(offsetof(CesRowWriter, labels) + table->column_count * sizeof(CesText));
	CesBuffer buffer;

	ces_buffer_init(&buffer);
	ces_append_escaped(&buffer, ces_text("\""), depth);
	writer->depth = depth;
	writer->is_sqlserver = ces_has_sqlserver_values(view->group->format_options);
	writer->quote = take_padded(&buffer);

	for (int i = 0; i < table->column_count; i++)
	{
		append_label(&buffer, writer, "", table->columns[i].name);
		writer->labels[i] = take_padded(&buffer);
	}
	pfree(buffer.data);
	return writer;
}

static void
append_limited_value(CesBuffer *buffer, const CesRowWriter *writer, const CesColumn *column,
					 const CesLimitedValue *value)
{
	CesText text = value->text;

	if (column->base_type == BYTEAOID)
		text = writer->is_sqlserver ? ces_sqlserver_bytes(text) : ces_bytea_text(text);
	ces_append_escaped(buffer, text, writer->depth + 1);
	if (value->whole_length > 0)
	{
		ces_append_text(buffer, writer->quote);
		append_label(buffer, writer, CUT_MARKER, column->name);
		ces_append_text(buffer, ces_text(psprintf("%zu", value->whole_length)));
	}
}

static pg_noinline void
append_absence(CesBuffer *buffer, const CesRowWriter *writer, const CesColumn *column)
{
	append_label(buffer, writer, ABSENT_MARKER, column->name);
	ces_append_literal(buffer, "1");
	ces_append_text(buffer, writer->quote);
}

static inline void
append_null(CesBuffer *buffer, const CesRowWriter *writer)
{
	buffer->length -= writer->quote.length;
	ces_append_literal(buffer, "null");
}

static pg_noinline void
append_unshown(CesBuffer *buffer, const CesRowWriter *writer, const CesEvent *event,
			   const CesEventImage *image, int i)
{
	const CesColumn *column = &event->view->table->columns[i];

	/* SQL Server's consumers look up each of "cols" in the row, and fail if it is not there. */
	bool needs_null = writer->is_sqlserver && (event->carried == NULL || event->carried[i]);

	if (needs_null)
	{
		append_padded(buffer, writer->labels[i]);
		append_null(buffer, writer);
	}
	if (needs_null || ces_event_image_lacks(image, column))
		append_absence(buffer, writer, column);
}

/* The compiler must assume that each byte we write changes what is not in a local variable. */
static inline void
append_columns(CesBuffer *buffer, const CesRowWriter *writer, const CesEvent *event,
			   const CesEventImage *image)
{
	const CesEventImage row = *image;
	const CesColumn *columns = event->view->table->columns;
	int column_count = event->view->table->column_count;
	CesValueWriter *writers = event->view->writers;

	for (int i = 0; i < column_count; i++)
	{
		Datum value = row.values[columns[i].source];
		bool is_null = row.nulls[columns[i].source];

		if (unlikely(!ces_event_image_shows(&row, i)))
		{
			append_unshown(buffer, writer, event, image, i);
			continue;
		}

		append_padded(buffer, writer->labels[i]);
		if (is_null)
		{
			append_null(buffer, writer);
			continue;
		}

		if (ces_event_image_limited(&row, i))
			append_limited_value(buffer, writer, &columns[i], &row.limited[i]);
		else
			ces_append_value(buffer, &writers[i], value, writer->depth + 1);
		append_padded(buffer, writer->quote);
	}
}

/* "image" is event->old or event->new; NULL gives an empty object. */
void
ces_append_row(CesBuffer *buffer, const CesRowWriter *writer, const CesEvent *event,
			   const CesEventImage *image)
{
	Size start = buffer->length;

	if (image != NULL)
		append_columns(buffer, writer, event, image);

	/* The brace takes the place of the first label's comma. */
	if (buffer->length == start)
		ces_append_literal(buffer, ",");
	buffer->data[start] = '{';
	ces_append_literal(buffer, "}");
}
