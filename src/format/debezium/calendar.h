/*
 * calendar.h
 *		What the converters of times share.
 */
#ifndef CES_FORMAT_DEBEZIUM_CALENDAR_H
#define CES_FORMAT_DEBEZIUM_CALENDAR_H

#include "utils/date.h"
#include "utils/datetime.h"

#include "format/value/value.h"

#define CES_NANOSECONDS_PER_MICROSECOND 1000

/* 1 BC is the year 0. */
typedef struct CesDay
{
	int year;
	int month;
	int day;
} CesDay;

/* Most times in a row's change are of the same day as the last. */
static inline CesDay
ces_day_of(DateADT date)
{
	static DateADT last_date = 0;
	static CesDay day = {2000, 1, 1};

	if (date != last_date)
		j2date(date + POSTGRES_EPOCH_JDATE, &day.year, &day.month, &day.day);
	last_date = date;
	return day;
}

/* The timestamp is finite. */
static inline CesDay
ces_split_timestamp(Timestamp timestamp, TimeADT *time)
{
	bool is_before_epoch = timestamp % USECS_PER_DAY < 0;

	*time = timestamp % USECS_PER_DAY + (is_before_epoch ? USECS_PER_DAY : 0);
	return ces_day_of(timestamp / USECS_PER_DAY - is_before_epoch);
}

/* From PostgreSQL 17 on, the infinities have the greatest and the least of every field. */
static inline bool
ces_interval_is_extreme(const Interval *interval)
{
	return interval->time == PG_INT64_MAX || interval->time == PG_INT64_MIN;
}

#endif
