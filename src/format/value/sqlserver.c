/*
 * sqlserver.c
 *		SQL Server's names for types and its spellings of values, for values=sqlserver.
 *
 * What SQL Server has no equal of, such as an array or an infinite date, stays as PostgreSQL has
 * it.  A spelling depends on the base type alone, so a new precision changes no key.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "compat.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "common/digits.h"
#include "format/value/sqlserver.h"

#define MAX_NVARCHAR_LENGTH 4000
#define MAX_DECIMAL_PRECISION 38

/* Up to the fraction: "2026-02-03 09:15:00". */
#define WHOLE_SECONDS_LENGTH 19

const CesFormatOption ces_value_options[] = {
	{.name = "values",
	 .kind = CES_OPTION_CHOICE,
	 .choices = (const char *const[]){"postgresql", "sqlserver", NULL}},
	{0},
};

bool
ces_has_sqlserver_values(const List *chosen)
{
	return ces_option_choice(chosen, &ces_value_options[0]) == 1;
}

/* SQL Server counts in tenths of a microsecond, and writes all seven digits. */
static char *
put_fraction(char *out, int64 time)
{
	uint32 microseconds = (time % USECS_PER_SEC + USECS_PER_SEC) % USECS_PER_SEC;

	out = ces_put_two_digits(ces_put_literal(out, "."), microseconds / 10000);
	return ces_put_literal(ces_put_four_digits(out, microseconds % 10000), "0");
}

static char *
put_datetime2(char *out, Datum value)
{
	if (ces_put_timestamp(out, value) == NULL)
		return NULL;
	return put_fraction(out + WHOLE_SECONDS_LENGTH, DatumGetTimestamp(value));
}

static char *
put_datetimeoffset(char *out, Datum value)
{
	out = put_datetime2(out, value);
	return out ? ces_put_literal(out, " +00:00") : NULL;
}

static char *
put_time(char *out, Datum value)
{
	TimeADT time = DatumGetTimeADT(value);
	uint32 seconds = time / USECS_PER_SEC;

	out = ces_put_two_digits(out, seconds / SECS_PER_HOUR);
	out = ces_put_two_digits(ces_put_literal(out, ":"), seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
	out = ces_put_two_digits(ces_put_literal(out, ":"), seconds % SECS_PER_MINUTE);
	return put_fraction(out, time);
}

static char *
make_upper(char *start, char *end)
{
	for (char *digit = start; digit < end; digit++)
		*digit = *digit >= 'a' ? (char) (*digit - 'a' + 'A') : *digit;
	return end;
}

static char *
put_uniqueidentifier(char *out, Datum value)
{
	return make_upper(out, ces_put_uuid(out, DatumGetUUIDP(value)));
}

/* Spells bytes as a constant of T-SQL. */
CesText
ces_sqlserver_bytes(CesText bytes)
{
	CesText text = ces_bytea_text(bytes);
	char *start = unconstify(char *, text.data);

	make_upper(ces_put_literal(start, "0x"), start + text.length);
	return text;
}

static CesText
varbinary_text(CesValueWriter *writer, Datum value)
{
	return ces_sqlserver_bytes(ces_stored_bytes(value));
}

typedef struct Equal
{
	Oid type;
	const char *name;
	CesPlainWriter plain; /* these two are NULL where the spellings agree */
	CesText (*text)(CesValueWriter *writer, Datum value);
} Equal;

static const Equal equals[] = {
	{.type = BOOLOID, .name = "bit"},
	{.type = INT2OID, .name = "smallint"},
	{.type = INT4OID, .name = "int"},
	{.type = INT8OID, .name = "bigint"},
	{.type = FLOAT4OID, .name = "real"},
	{.type = FLOAT8OID, .name = "float"},
	{.type = MONEYOID, .name = "money"},
	{.type = TEXTOID, .name = "nvarchar(max)"},
	{.type = VARCHAROID, .name = "nvarchar(max)"},
	{.type = BPCHAROID, .name = "nvarchar(max)"},
	{.type = JSONOID, .name = "json"},
	{.type = JSONBOID, .name = "json"},
	{.type = XMLOID, .name = "xml"},
	{.type = DATEOID, .name = "date"},
	{.type = TIMEOID, .name = "time(7)", .plain = put_time},
	{.type = TIMESTAMPOID, .name = "datetime2(7)", .plain = put_datetime2},
	{.type = TIMESTAMPTZOID, .name = "datetimeoffset(7)", .plain = put_datetimeoffset},
	{.type = UUIDOID, .name = "uniqueidentifier", .plain = put_uniqueidentifier},
	{.type = BYTEAOID, .name = "varbinary(max)", .text = varbinary_text},
};

static const Equal *
find_equal(Oid type)
{
	for (Size i = 0; i < lengthof(equals); i++)
		if (equals[i].type == type)
			return &equals[i];
	return NULL;
}

bool
ces_sqlserver_respells(Oid base_type)
{
	const Equal *equal = find_equal(base_type);

	return equal != NULL && (equal->plain != NULL || equal->text != NULL);
}

/* Returns NULL unless the type has a modifier that SQL Server's can have too. */
static char *
modified_name(Oid type, int32 typmod)
{
	int32 modifier = typmod - VARHDRSZ;

	/* A negative scale reads as a large one here. */
	int precision = modifier >> 16;
	int scale = modifier & 0xFFFF;

	if (modifier < 0)
		return NULL;
	if (type == NUMERICOID && precision <= MAX_DECIMAL_PRECISION && scale <= precision)
		return psprintf("decimal(%d,%d)", precision, scale);
	if ((type == VARCHAROID || type == BPCHAROID) && modifier <= MAX_NVARCHAR_LENGTH)
		return psprintf("%s(%d)", type == VARCHAROID ? "nvarchar" : "nchar", modifier);
	return NULL;
}

/* Call this after ces_value_writer_init().  The name is in the current memory context. */
void
ces_sqlserver_adapt(CesColumn *column, CesValueWriter *writer)
{
	const Equal *equal = find_equal(column->base_type);
	char *name = modified_name(column->base_type, column->base_typmod);

	if (name != NULL || equal != NULL)
		column->type_name = name ? name : pstrdup(equal->name);
	if (equal != NULL && equal->plain != NULL)
		writer->plain = equal->plain;
	if (equal != NULL && equal->text != NULL)
		writer->text = equal->text;
}
