/*
 * time_structured.c
 *		Debezium's dates, times and intervals under time.precision.mode=structured.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/timestamp.h"

#include "format/debezium/calendar.h"
#include "format/debezium/type.h"

/* clang-format off */
#define DAY_FIELDS \
	{CES_OPTIONAL("year", INT32)}, {CES_OPTIONAL("month", INT8)}, {CES_OPTIONAL("day", INT8)}
#define CLOCK_FIELDS \
	{CES_OPTIONAL("hour", INT8)}, {CES_OPTIONAL("minute", INT8)}, {CES_OPTIONAL("second", INT8)}, \
	{CES_OPTIONAL("nanos", INT32)}
#define OFFSET_FIELD {CES_OPTIONAL("offsetSeconds", INT32)}
#define SPECIAL_FIELD {CES_OPTIONAL("specialValue", STRING)}
#define PRECISION_FIELD {CES_OPTIONAL("precision", INT32)}
/* clang-format on */

#define MAX_FIELDS 11

static const CesConnectField date_fields[] = {DAY_FIELDS, SPECIAL_FIELD, {0}};
static const CesConnectField time_fields[] = {CLOCK_FIELDS, PRECISION_FIELD, {0}};
static const CesConnectField zoned_time_fields[] = {CLOCK_FIELDS,
													OFFSET_FIELD,
													PRECISION_FIELD,
													{0}};
static const CesConnectField timestamp_fields[] = {DAY_FIELDS,
												   CLOCK_FIELDS,
												   SPECIAL_FIELD,
												   PRECISION_FIELD,
												   {0}};
static const CesConnectField zoned_timestamp_fields[MAX_FIELDS + 1] =
	{DAY_FIELDS,	CLOCK_FIELDS,	 OFFSET_FIELD, {CES_OPTIONAL("zoneId", STRING)},
	 SPECIAL_FIELD, PRECISION_FIELD, {0}};
static const CesConnectField duration_fields[] = {{CES_OPTIONAL("years", INT32)},
												  {CES_OPTIONAL("months", INT32)},
												  {CES_OPTIONAL("days", INT32)},
												  {CES_OPTIONAL("hours", INT32)},
												  {CES_OPTIONAL("minutes", INT32)},
												  {CES_OPTIONAL("seconds", INT64)},
												  {CES_OPTIONAL("nanos", INT32)},
												  PRECISION_FIELD,
												  {0}};

static CesConnectValue *
put_day(CesConnectValue *out, CesDay day)
{
	*out++ = ces_connect_integer(day.year);
	*out++ = ces_connect_integer(day.month);
	*out++ = ces_connect_integer(day.day);
	return out;
}

static CesConnectValue *
put_clock(CesConnectValue *out, int64 time)
{
	*out++ = ces_connect_integer(time / USECS_PER_HOUR);
	*out++ = ces_connect_integer(time / USECS_PER_MINUTE % MINS_PER_HOUR);
	*out++ = ces_connect_integer(time / USECS_PER_SEC % SECS_PER_MINUTE);
	*out++ = ces_connect_integer(time % USECS_PER_SEC * CES_NANOSECONDS_PER_MICROSECOND);
	return out;
}

static void
set_infinity(const CesDebeziumType *type, CesConnectValue *fields, bool is_positive)
{
	fields[ces_connect_find_field(&type->schema, "specialValue") - type->schema.fields] =
		ces_connect_string(ces_text(is_positive ? "POSITIVE_INFINITY" : "NEGATIVE_INFINITY"));
}

/* The fields that have not been set are null. */
static CesConnectValue
with_precision(const CesDebeziumType *type, CesConnectValue *fields)
{
	int count = ces_connect_field_count(&type->schema);

	fields[count - 1] = ces_connect_integer(type->scale);
	return ces_connect_struct(fields, count);
}

static CesConnectValue
structured_date(CesDebeziumType *type, Datum value, char *space)
{
	CesConnectValue fields[lengthof(date_fields) - 1] = {0};
	DateADT date = DatumGetDateADT(value);

	if (DATE_NOT_FINITE(date))
		set_infinity(type, fields, DATE_IS_NOEND(date));
	else
		put_day(fields, ces_day_of(date));
	return ces_connect_struct(fields, lengthof(fields));
}

static CesConnectValue
structured_time(CesDebeziumType *type, Datum value, char *space)
{
	CesConnectValue fields[MAX_FIELDS];

	put_clock(fields, DatumGetTimeADT(value));
	return with_precision(type, fields);
}

/* PostgreSQL counts a zone's seconds westwards. */
static CesConnectValue
structured_zoned_time(CesDebeziumType *type, Datum value, char *space)
{
	const TimeTzADT *local = DatumGetTimeTzADTP(value);
	CesConnectValue fields[MAX_FIELDS];

	*put_clock(fields, local->time) = ces_connect_integer(-local->zone);
	return with_precision(type, fields);
}

static CesConnectValue
structured_timestamp(CesDebeziumType *type, Datum value, char *space)
{
	CesConnectValue fields[MAX_FIELDS] = {0};
	Timestamp timestamp = DatumGetTimestamp(value);
	CesConnectValue *out;
	TimeADT time;

	if (TIMESTAMP_NOT_FINITE(timestamp))
	{
		set_infinity(type, fields, TIMESTAMP_IS_NOEND(timestamp));
		return with_precision(type, fields);
	}

	out = put_day(fields, ces_split_timestamp(timestamp, &time));
	out = put_clock(out, time);
	if (type->oid == TIMESTAMPTZOID)
	{
		out[0] = ces_connect_integer(0);
		out[1] = ces_connect_string(ces_text("Z"));
	}
	return with_precision(type, fields);
}

static CesConnectValue
structured_duration(CesDebeziumType *type, Datum value, char *space)
{
	const Interval *interval = DatumGetIntervalP(value);
	CesConnectValue fields[MAX_FIELDS];
	CesDay days = {interval->month / MONTHS_PER_YEAR, interval->month % MONTHS_PER_YEAR,
				   interval->day};

	if (llabs(interval->time / USECS_PER_HOUR) > PG_INT32_MAX)
		return ces_debezium_literal(type, value, space);
	put_clock(put_day(fields, days), interval->time);
	return with_precision(type, fields);
}

static const struct
{
	Oid oid;
	CesDebeziumConverter *convert;
	const char *name;
	const CesConnectField *fields;
} structures[] = {
	{DATEOID, structured_date, "Date", date_fields},
	{TIMEOID, structured_time, "Time", time_fields},
	{TIMETZOID, structured_zoned_time, "ZonedTime", zoned_time_fields},
	{TIMESTAMPOID, structured_timestamp, "Timestamp", timestamp_fields},
	{TIMESTAMPTZOID, structured_timestamp, "ZonedTimestamp", zoned_timestamp_fields},
	{INTERVALOID, structured_duration, "Duration", duration_fields},
};

void
ces_describe_structured_time(CesDebeziumType *type, int precision)
{
	for (Size i = 0; i < lengthof(structures); i++)
	{
		if (structures[i].oid != type->oid)
			continue;
		type->convert = structures[i].convert;
		type->scale = precision;
		type->schema =
			(CesConnectSchema){CES_NAMED(STRUCT, psprintf("io.debezium.time.Structured%s",
														  structures[i].name)),
							   .fields = structures[i].fields};
	}
}
