/*
 * value.h
 *		Spells a column's values as strings that PostgreSQL reads back unchanged.
 */
#ifndef CES_ENCODE_VALUE_H
#define CES_ENCODE_VALUE_H

#include "fmgr.h"
#include "utils/guc.h"

#include "decode/table.h"
#include "encode/text.h"

/* From the start of 1970 to PostgreSQL's own epoch. */
#define CES_UNIX_EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* The most that a CesPlainWriter writes. */
#define CES_PLAIN_VALUE_SIZE 64

/* For types whose text is short ASCII with nothing to escape.  Returns the text's end. */
typedef char *(*CesPlainWriter)(char *out, Datum value);

typedef struct CesValueWriter CesValueWriter;

struct CesValueWriter
{
	CesPlainWriter plain; /* NULL for other types, which have the next */
	CesText (*text)(CesValueWriter *writer, Datum value);
	FmgrInfo output;
};

extern void ces_value_settings_apply(GucAction action);

extern void ces_value_writer_init(CesValueWriter *writer, const CesColumn *column);
extern CesText ces_value_text(CesValueWriter *writer, Datum value);
extern CesText ces_stored_bytes(Datum value);
extern Size ces_value_cut(const CesValueWriter *writer, CesText *text, Size limit);
extern char *ces_put_uuid(char *out, const pg_uuid_t *uuid);

/* Like ces_value_text(), with CES_PLAIN_VALUE_SIZE bytes of the caller's for a plain value. */
static inline CesText
ces_value_text_in(char *space, CesValueWriter *writer, Datum value)
{
	if (writer->plain == NULL)
		return writer->text(writer, value);
	return (CesText){space, writer->plain(space, value) - space};
}

/* Appends a value that is not NULL, as it reads inside "depth" JSON strings. */
static inline void
ces_append_value(CesBuffer *buffer, CesValueWriter *writer, Datum value, int depth)
{
	if (writer->plain)
		ces_buffer_advance(buffer,
						   writer->plain(ces_buffer_reserve(buffer, CES_PLAIN_VALUE_SIZE), value));
	else
		ces_append_escaped(buffer, writer->text(writer, value), depth);
}

#endif
