/*
 * plain.c
 *		Direct formatters for the common types whose text is short ASCII with nothing to escape.
 *
 * But for booleans, each writes what the type's output function would under
 * ces_value_settings_apply().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "compat.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/timestamp.h"

#include "common/digits.h"
#include "format/value/plain.h"

/* These are 0001-01-01 and 9999-12-31.  Dates beyond them go to the output function. */
#define FIRST_PLAIN_DATE (-730119)
#define LAST_PLAIN_DATE 2921939

/* The header of a numeric's short form.  numeric.c keeps it private, but it is on disk for good. */
#define NUMERIC_FORM_MASK 0xC000
#define NUMERIC_SHORT_FORM 0x8000
#define NUMERIC_NEGATIVE 0x2000
#define NUMERIC_SCALE(header) ((header) >> 7 & 0x3F)
#define NUMERIC_WEIGHT(header) (((header) &0x3F) - ((header) &0x40))
#define DIGITS_PER_GROUP 4

#define DIGITS_PER_INT64 18

static char *
put_boolean(char *out, Datum value)
{
	*out = DatumGetBool(value) ? '1' : '0';
	return out + 1;
}

static char *
put_smallint(char *out, Datum value)
{
	return ces_put_integer(out, DatumGetInt16(value));
}

static char *
put_integer(char *out, Datum value)
{
	return ces_put_integer(out, DatumGetInt32(value));
}

static char *
put_bigint(char *out, Datum value)
{
	return ces_put_integer(out, DatumGetInt64(value));
}

static char *
put_real(char *out, Datum value)
{
	return out + float_to_shortest_decimal_bufn(DatumGetFloat4(value), out);
}

static char *
put_double(char *out, Datum value)
{
	return out + double_to_shortest_decimal_bufn(DatumGetFloat8(value), out);
}

/* Groups of digits that are not stored are zeros. */
static inline uint16
numeric_group(CesText groups, int index)
{
	uint16 group = 0;

	if (index >= 0 && index * sizeof(group) < groups.length)
		memcpy(&group, groups.data + index * sizeof(group), sizeof(group));
	return group;
}

/* Returns false unless the numeric is at hand, and in the short form. */
static inline bool
open_numeric(Datum value, uint16 *header, CesText *groups)
{
	struct varlena *stored = (struct varlena *) DatumGetPointer(value);

	if (VARATT_IS_EXTERNAL(stored) || VARATT_IS_COMPRESSED(stored))
		return false;
	memcpy(header, VARDATA_ANY(stored), sizeof(*header));
	*groups = (CesText){VARDATA_ANY(stored) + sizeof(*header),
						VARSIZE_ANY_EXHDR(stored) - sizeof(*header)};
	return (*header & NUMERIC_FORM_MASK) == NUMERIC_SHORT_FORM;
}

/* Moves a numeric's point "scale" digits to the right.  Returns false for an uncommon value. */
bool
ces_numeric_unscale(Datum value, int scale, int64 *result)
{
	static const uint32 factors[DIGITS_PER_GROUP + 1] = {1, 10, 100, 1000, 10000};
	CesText groups;
	uint16 header;
	int digits;
	int64 number = 0;

	if (!open_numeric(value, &header, &groups))
		return false;
	digits = (NUMERIC_WEIGHT(header) + 1) * DIGITS_PER_GROUP + scale;
	if (digits > DIGITS_PER_INT64)
		return false;

	for (int i = 0; digits > 0; i++, digits -= DIGITS_PER_GROUP)
	{
		int taken = Min(digits, DIGITS_PER_GROUP);

		number =
			number * factors[taken] + numeric_group(groups, i) / factors[DIGITS_PER_GROUP - taken];
	}
	*result = header & NUMERIC_NEGATIVE ? -number : number;
	return true;
}

static char *
put_numeric(char *out, Datum value)
{
	CesText groups;
	uint16 header;
	int weight;
	int scale;

	if (!open_numeric(value, &header, &groups))
		return NULL;
	weight = NUMERIC_WEIGHT(header);
	scale = NUMERIC_SCALE(header);

	/* Allow for the first group, the sign and the point, and the rest of the last group. */
	if ((Max(weight, 0) + 3) * DIGITS_PER_GROUP + scale > CES_PLAIN_VALUE_SIZE)
		return NULL;

	if (header & NUMERIC_NEGATIVE)
		*out++ = '-';
	out = ces_put_leading_digits(out, weight < 0 ? 0 : numeric_group(groups, 0));
	for (int i = 1; i <= weight; i++)
		out = ces_put_four_digits(out, numeric_group(groups, i));
	if (scale == 0)
		return out;

	*out++ = '.';
	for (int i = 0; i * DIGITS_PER_GROUP < scale; i++)
		ces_put_four_digits(out + i * DIGITS_PER_GROUP, numeric_group(groups, weight + 1 + i));
	return out + scale;
}

/* Writes a UUID from its first eight bytes and its last, each read as a big-endian number. */
char *
ces_put_uuid_halves(char *out, uint64 high, uint64 low)
{
	out = ces_put_literal(ces_put_hex_digits(out, high >> 32, 8, 'a'), "-");
	out = ces_put_literal(ces_put_hex_digits(out, high >> 16, 4, 'a'), "-");
	out = ces_put_literal(ces_put_hex_digits(out, high, 4, 'a'), "-");
	out = ces_put_literal(ces_put_hex_digits(out, low >> 48, 4, 'a'), "-");
	return ces_put_hex_digits(ces_put_hex_digits(out, low >> 32, 4, 'a'), low, 8, 'a');
}

char *
ces_put_uuid(char *out, const pg_uuid_t *uuid)
{
	uint64 halves[2];

	memcpy(halves, uuid->data, UUID_LEN);
	return ces_put_uuid_halves(out, pg_ntoh64(halves[0]), pg_ntoh64(halves[1]));
}

static char *
put_uuid(char *out, Datum value)
{
	return ces_put_uuid(out, DatumGetUUIDP(value));
}

/* Most times in a change are of the day on which it was made, so the last date is kept. */
static char *
put_date(char *out, Datum value)
{
	static DateADT known = 0;
	static int year = 2000;
	static int month = 1;
	static int day = 1;
	DateADT date = DatumGetDateADT(value);

	if (date < FIRST_PLAIN_DATE || date > LAST_PLAIN_DATE)
		return NULL;
	if (date != known)
		j2date(date + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	known = date;
	out = ces_put_literal(ces_put_four_digits(out, year), "-");
	out = ces_put_literal(ces_put_two_digits(out, month), "-");
	return ces_put_two_digits(out, day);
}

char *
ces_put_timestamp(char *out, Datum value)
{
	int64 time = DatumGetTimestamp(value) % USECS_PER_DAY;
	DateADT date = DatumGetTimestamp(value) / USECS_PER_DAY - (time < 0);
	uint32 seconds;
	uint32 microseconds;

	if ((out = put_date(out, DateADTGetDatum(date))) == NULL)
		return NULL;
	if (time < 0)
		time += USECS_PER_DAY;
	seconds = time / USECS_PER_SEC;
	microseconds = time % USECS_PER_SEC;

	out = ces_put_two_digits(ces_put_literal(out, " "), seconds / SECS_PER_HOUR);
	out = ces_put_two_digits(ces_put_literal(out, ":"), seconds / SECS_PER_MINUTE % MINS_PER_HOUR);
	out = ces_put_two_digits(ces_put_literal(out, ":"), seconds % SECS_PER_MINUTE);
	if (microseconds == 0)
		return out;

	out = ces_put_two_digits(ces_put_literal(out, "."), microseconds / 10000);
	out = ces_put_four_digits(out, microseconds % 10000);
	while (out[-1] == '0')
		out--;
	return out;
}

static char *
put_timestamptz(char *out, Datum value)
{
	out = ces_put_timestamp(out, value);
	return out ? ces_put_literal(out, "+00") : NULL;
}

static const struct
{
	Oid type;
	CesPlainWriter write;
} writers[] = {
	{BOOLOID, put_boolean},
	{INT2OID, put_smallint},
	{INT4OID, put_integer},
	{INT8OID, put_bigint},
	{FLOAT4OID, put_real},
	{FLOAT8OID, put_double},
	{NUMERICOID, put_numeric},
	{UUIDOID, put_uuid},
	{DATEOID, put_date},
	{TIMESTAMPOID, ces_put_timestamp},
	{TIMESTAMPTZOID, put_timestamptz},
};

/* Returns NULL if the type has none. */
CesPlainWriter
ces_plain_writer(Oid type)
{
	for (Size i = 0; i < lengthof(writers); i++)
		if (writers[i].type == type)
			return writers[i].write;
	return NULL;
}
