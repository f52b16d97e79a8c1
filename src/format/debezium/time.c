/*
 * time.c
 *		Debezium's dates, times and intervals as numbers and strings, in each time.precision.mode.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "format/debezium/calendar.h"
#include "format/debezium/type.h"

/* What stands for infinity in Debezium's events. */
#define LATEST_DAY 2146033979
#define EARLIEST_DAY (-2147472691)
#define LATEST_MILLISECOND INT64CONST(9223372036825200000)
#define EARLIEST_MILLISECOND INT64CONST(-9223372036832400000)
#define LATEST_ISO_DATE "+5877611-06-21Z"
#define EARLIEST_ISO_DATE "-5877611-06-22Z"
#define LATEST_ISO_TIMESTAMP "+292278994-08-16T23:00:00Z"
#define EARLIEST_ISO_TIMESTAMP "-292275055-05-16T23:00:00Z"

/* Debezium counts a month as a twelfth of 365.25 days. */
#define USECS_PER_MONTH (SECS_PER_YEAR / MONTHS_PER_YEAR * USECS_PER_SEC)

/* The scales of the units that times are counted in. */
#define MILLISECONDS 3
#define MICROSECONDS 6
#define NANOSECONDS 9

#define DEBEZIUM(name) "io.debezium.time." name
#define CONNECT(name) "org.apache.kafka.connect.data." name

static CesConnectValue
date_as_number(CesDebeziumType *type, Datum value, char *space)
{
	DateADT date = DatumGetDateADT(value);

	if (DATE_NOT_FINITE(date))
		return ces_connect_integer(DATE_IS_NOEND(date) ? LATEST_DAY : EARLIEST_DAY);
	return ces_connect_integer((int64) date + CES_UNIX_EPOCH_DAYS);
}

/* Counts microseconds and an offset in the type's unit.  "value" is the whole, for a literal. */
static inline CesConnectValue
count_units(CesDebeziumType *type, int64 microseconds, int64 offset, Datum value, char *space)
{
	int64 count;

	if (type->scale == MILLISECONDS)
		return ces_connect_integer(microseconds / 1000 - (microseconds % 1000 < 0) + offset / 1000);
	if (pg_add_s64_overflow(microseconds, offset, &count) ||
		(type->scale == NANOSECONDS &&
		 pg_mul_s64_overflow(count, CES_NANOSECONDS_PER_MICROSECOND, &count)))
		return ces_debezium_literal(type, value, space);
	return ces_connect_integer(count);
}

static CesConnectValue
time_as_number(CesDebeziumType *type, Datum value, char *space)
{
	return count_units(type, DatumGetTimeADT(value), 0, value, space);
}

static CesConnectValue
timestamp_as_number(CesDebeziumType *type, Datum value, char *space)
{
	Timestamp timestamp = DatumGetTimestamp(value);

	if (TIMESTAMP_IS_NOEND(timestamp))
		return ces_connect_integer(type->scale == MILLISECONDS ? LATEST_MILLISECOND : PG_INT64_MAX);
	if (TIMESTAMP_IS_NOBEGIN(timestamp))
		return ces_connect_integer(type->scale == MILLISECONDS ? EARLIEST_MILLISECOND
															   : PG_INT64_MIN);
	return count_units(type, timestamp, CES_UNIX_EPOCH_USECS, value, space);
}

static CesConnectValue
interval_as_number(CesDebeziumType *type, Datum value, char *space)
{
	const Interval *interval = DatumGetIntervalP(value);
	int64 months;
	int64 days;
	int64 total;

	if (pg_mul_s64_overflow(interval->month, USECS_PER_MONTH, &months) ||
		pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &days) ||
		pg_add_s64_overflow(months, days, &total) ||
		pg_add_s64_overflow(total, interval->time, &total))
		return ces_debezium_literal(type, value, space);
	return ces_connect_integer(total);
}

/* In ISO 8601, a year of more than four digits has a sign. */
static char *
put_day(char *out, CesDay day)
{
	if (day.year < 0 || day.year > 9999)
		*out++ = day.year < 0 ? '-' : '+';
	out = abs(day.year) > 9999 ? ces_put_unsigned(out, abs(day.year))
							   : ces_put_four_digits(out, abs(day.year));
	out = ces_put_literal(ces_put_two_digits(ces_put_literal(out, "-"), day.month), "-");
	return ces_put_two_digits(out, day.day);
}

static int
least_scale(int64 microseconds)
{
	int scale = MAX_TIME_PRECISION;

	for (; scale > 0 && microseconds % 10 == 0; microseconds /= 10)
		scale--;
	return scale;
}

static char *
put_fraction(char *out, int64 microseconds, int scale)
{
	if (scale == 0)
		return out;
	ces_put_split_digits(ces_put_literal(out, "."), ces_split_digits(microseconds % USECS_PER_SEC),
						 MAX_TIME_PRECISION);
	return out + 1 + scale;
}

static char *
put_clock(char *out, TimeADT time, int scale)
{
	out = ces_put_literal(ces_put_two_digits(out, time / USECS_PER_HOUR), ":");
	out = ces_put_literal(ces_put_two_digits(out, time / USECS_PER_MINUTE % MINS_PER_HOUR), ":");
	out = ces_put_two_digits(out, time / USECS_PER_SEC % SECS_PER_MINUTE);
	return put_fraction(out, time, scale);
}

/* What has been written in "space", as a time in UTC. */
static CesConnectValue
in_utc(const char *space, char *end)
{
	return ces_connect_string((CesText){space, ces_put_literal(end, "Z") - space});
}

static CesConnectValue
date_as_string(CesDebeziumType *type, Datum value, char *space)
{
	DateADT date = DatumGetDateADT(value);

	if (DATE_NOT_FINITE(date))
		return ces_connect_string(
			ces_text(DATE_IS_NOEND(date) ? LATEST_ISO_DATE : EARLIEST_ISO_DATE));
	return in_utc(space, put_day(space, ces_day_of(date)));
}

static CesConnectValue
time_as_string(CesDebeziumType *type, Datum value, char *space)
{
	TimeADT time = DatumGetTimeADT(value);

	return in_utc(space, put_clock(space, time, least_scale(time)));
}

static CesConnectValue
zoned_time_as_string(CesDebeziumType *type, Datum value, char *space)
{
	const TimeTzADT *local = DatumGetTimeTzADTP(value);
	TimeADT time = local->time;

	/* 24:00:00 in UTC stays as it is. */
	if (local->zone != 0)
		time = (time + local->zone * USECS_PER_SEC + USECS_PER_DAY) % USECS_PER_DAY;
	return time_as_string(type, TimeADTGetDatum(time), space);
}

static CesConnectValue
iso_timestamp(Timestamp timestamp, int scale, char *space)
{
	TimeADT time;
	char *out = ces_put_literal(put_day(space, ces_split_timestamp(timestamp, &time)), "T");

	return in_utc(space, put_clock(out, time, scale));
}

static CesConnectValue
timestamp_as_string(CesDebeziumType *type, Datum value, char *space)
{
	Timestamp timestamp = DatumGetTimestamp(value);

	if (TIMESTAMP_NOT_FINITE(timestamp))
		return ces_connect_string(ces_text(TIMESTAMP_IS_NOEND(timestamp) ? LATEST_ISO_TIMESTAMP
																		 : EARLIEST_ISO_TIMESTAMP));
	return iso_timestamp(timestamp, least_scale(timestamp), space);
}

static CesConnectValue
zoned_timestamp_as_string(CesDebeziumType *type, Datum value, char *space)
{
	if (TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(value)))
		return ces_debezium_string(type, value, space);
	return iso_timestamp(DatumGetTimestampTz(value), type->scale, space);
}

/* Every field is shown, and has its own sign. */
static CesConnectValue
interval_as_string(CesDebeziumType *type, Datum value, char *space)
{
	const Interval *interval = DatumGetIntervalP(value);
	int64 rest = llabs(interval->time % USECS_PER_MINUTE);

	if (ces_interval_is_extreme(interval))
		return ces_debezium_literal(type, value, space);

	*put_fraction(space, rest, least_scale(rest)) = '\0';
	return ces_connect_string(ces_text(
		psprintf("P%dY%dM%dDT" INT64_FORMAT "H%dM%s%d%sS", interval->month / MONTHS_PER_YEAR,
				 interval->month % MONTHS_PER_YEAR, interval->day, interval->time / USECS_PER_HOUR,
				 (int) (interval->time / USECS_PER_MINUTE % MINS_PER_HOUR),
				 interval->time < 0 && rest != 0 ? "-" : "", (int) (rest / USECS_PER_SEC), space)));
}

static void
describe_as(CesDebeziumType *type, CesDebeziumConverter *convert, CesConnectType of,
			const char *name)
{
	type->convert = convert;
	type->schema = (CesConnectSchema){.type = of, .name = name, .version = 1};
}

static int
precision_of(int32 typmod)
{
	return typmod < 0 ? MAX_TIMESTAMP_PRECISION : typmod;
}

static int
unit_of(CesTimeMode mode, int32 typmod)
{
	switch (mode)
	{
		case CES_TIME_CONNECT:
			return MILLISECONDS;
		case CES_TIME_MICROSECONDS:
			return MICROSECONDS;
		case CES_TIME_NANOSECONDS:
			return NANOSECONDS;
		default:
			return precision_of(typmod) <= MILLISECONDS ? MILLISECONDS : MICROSECONDS;
	}
}

/* "what" is Time or Timestamp. */
static void
describe_count(CesDebeziumType *type, CesDebeziumConverter *convert, const char *what,
			   CesTimeMode mode, int32 typmod)
{
	static const char *const prefixes[] = {[MILLISECONDS] = DEBEZIUM(""),
										   [MICROSECONDS] = DEBEZIUM("Micro"),
										   [NANOSECONDS] = DEBEZIUM("Nano")};
	bool is_short;

	type->scale = unit_of(mode, typmod);
	is_short = convert == time_as_number && type->scale == MILLISECONDS;
	describe_as(type, convert, is_short ? CES_CONNECT_INT32 : CES_CONNECT_INT64,
				psprintf("%s%s", mode == CES_TIME_CONNECT ? CONNECT("") : prefixes[type->scale],
						 what));
}

void
ces_describe_date(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	if (settings->time_mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, 0);
	else if (settings->time_mode == CES_TIME_ISOSTRING)
		describe_as(type, date_as_string, CES_CONNECT_STRING, DEBEZIUM("IsoDate"));
	else
		describe_as(type, date_as_number, CES_CONNECT_INT32,
					settings->time_mode == CES_TIME_CONNECT ? CONNECT("Date") : DEBEZIUM("Date"));
}

void
ces_describe_time(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	CesTimeMode mode = settings->time_mode;

	if (mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, precision_of(typmod));
	else if (mode == CES_TIME_ISOSTRING)
		describe_as(type, time_as_string, CES_CONNECT_STRING, DEBEZIUM("IsoTime"));
	else
		describe_count(type, time_as_number, "Time",
					   mode == CES_TIME_ADAPTIVE_MICROSECONDS ? CES_TIME_MICROSECONDS : mode,
					   typmod);
}

void
ces_describe_timestamp(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	if (settings->time_mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, precision_of(typmod));
	else if (settings->time_mode == CES_TIME_ISOSTRING)
		describe_as(type, timestamp_as_string, CES_CONNECT_STRING, DEBEZIUM("IsoTimestamp"));
	else
		describe_count(type, timestamp_as_number, "Timestamp", settings->time_mode, typmod);
}

void
ces_describe_zoned_time(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	if (settings->time_mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, precision_of(typmod));
	else
		describe_as(type, zoned_time_as_string, CES_CONNECT_STRING, DEBEZIUM("ZonedTime"));
}

void
ces_describe_zoned_timestamp(CesDebeziumType *type, int32 typmod,
							 const CesDebeziumSettings *settings)
{
	type->scale = precision_of(typmod);
	if (settings->time_mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, type->scale);
	else
		describe_as(type, zoned_timestamp_as_string, CES_CONNECT_STRING,
					DEBEZIUM("ZonedTimestamp"));
}

void
ces_describe_interval(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	if (settings->time_mode == CES_TIME_STRUCTURED)
		ces_describe_structured_time(type, Min(INTERVAL_PRECISION(typmod), MAX_INTERVAL_PRECISION));
	else if (settings->has_string_intervals)
		describe_as(type, interval_as_string, CES_CONNECT_STRING, DEBEZIUM("Interval"));
	else
		describe_as(type, interval_as_number, CES_CONNECT_INT64, DEBEZIUM("MicroDuration"));
}
