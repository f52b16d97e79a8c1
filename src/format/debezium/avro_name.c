/*
 * avro_name.c
 *		Turns the names that Avro forbids into ones that it allows, as Debezium does.
 *
 * Where Debezium would fail, we go on: a row is sent under the names that it was written with, so
 * no later rename could get a stopped group past it.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"

#include "format/debezium/avro_name.h"

static bool
is_digit(pg_wchar code)
{
	return code >= '0' && code <= '9';
}

/* The underscore begins an escape in the Unicode mode, and so must be escaped itself. */
static bool
is_letter(pg_wchar code, CesNameMode mode)
{
	return (code >= 'a' && code <= 'z') || (code >= 'A' && code <= 'Z') ||
		   (code == '_' && mode == CES_NAME_UNDERSCORE);
}

/* Java sees UTF-16, and replaces each of its units. */
static void
replace_unit(StringInfo out, pg_wchar unit, CesNameMode mode)
{
	if (mode == CES_NAME_UNICODE)
		appendStringInfo(out, "_u%04x", unit);
	else
		appendStringInfo(out, is_digit(unit) ? "_%c" : "_", (int) unit);
}

static void
append_simple_name(StringInfo out, const char *name, Size length, CesNameMode mode)
{
	const unsigned char *start = (const unsigned char *) name;

	if (length == 0)
		appendStringInfoChar(out, '_');
	for (const unsigned char *in = start; in < start + length; in += pg_utf_mblen(in))
	{
		pg_wchar code = utf8_to_unicode(in);

		if (is_letter(code, mode) || (is_digit(code) && in > start))
			appendStringInfoChar(out, (char) code);
		else if (code <= PG_UINT16_MAX)
			replace_unit(out, code, mode);
		else
		{
			replace_unit(out, 0xD800 + ((code - 0x10000) >> 10), mode);
			replace_unit(out, 0xDC00 + (code & 0x3FF), mode);
		}
	}
}

static const char *
simple_name(const char *name, CesNameMode mode)
{
	StringInfoData out;

	initStringInfo(&out);
	append_simple_name(&out, name, strlen(name), mode);
	return out.data;
}

/* Debezium lets a digit follow a dot, which Avro does not. */
const char *
ces_avro_full_name(const char *name, CesNameMode mode)
{
	StringInfoData out;

	initStringInfo(&out);
	for (;; name++)
	{
		Size length = strcspn(name, ".");

		append_simple_name(&out, name, length, mode);
		name += length;
		if (*name == '\0')
			return out.data;
		appendStringInfoChar(&out, '.');
	}
}

/* Some of "names" may be NULL. */
static bool
is_taken(const char *name, const char *const *names, int count)
{
	for (int i = 0; i < count; i++)
		if (names[i] != NULL && strcmp(names[i], name) == 0)
			return true;
	return false;
}

static const char *
free_name(const char *original, CesNameMode mode, const char *const *names, int count)
{
	const char *name = simple_name(original, mode);

	if (is_taken(name, names, count))
		name = simple_name(original, CES_NAME_UNICODE);
	while (is_taken(name, names, count))
		name = psprintf("%s_", name);
	return name;
}

/* The earlier of two columns keeps the name, so that adding a column renames no other. */
const char **
ces_avro_column_names(const CesConnectField *columns, int count, CesNameMode mode)
{
	const char **names = palloc(count * sizeof(char *));

	for (int i = 0; i < count; i++)
		names[i] = free_name(columns[i].name, mode, names, i);
	return names;
}

/* A column has the same name in every struct.  "column_names" may be NULL if this has none. */
const char **
ces_avro_field_names(const CesConnectSchema *schema, const char *const *column_names)
{
	int count = ces_connect_field_count(schema);
	const char **names = palloc0(count * sizeof(char *));

	for (int i = 0; i < count; i++)
		if (schema->fields[i].origin == CES_FROM_COLUMN)
			names[i] = column_names[schema->fields[i].column];
	for (int i = 0; i < count; i++)
		if (names[i] == NULL)
			names[i] = free_name(schema->fields[i].name, CES_NAME_UNDERSCORE, names, count);
	return names;
}
