/*
 * digits.h
 *		Writes numbers.  Each function returns the end of what it wrote.
 */
#ifndef CES_COMMON_DIGITS_H
#define CES_COMMON_DIGITS_H

#include "port/pg_bswap.h"

#include "common/buffer.h"

#define CES_EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* Writes the low "count" hex digits, at most eight, all at once.  "ten" is 'a' or 'A'. */
static inline char *
ces_put_hex_digits(char *out, uint32 number, int count, char ten)
{
	uint64 digits = number;
	uint64 letters;

	digits = (digits | digits << 16) & UINT64CONST(0x0000FFFF0000FFFF);
	digits = (digits | digits << 8) & UINT64CONST(0x00FF00FF00FF00FF);
	digits = (digits | digits << 4) & CES_EACH_BYTE(15);
	letters = (digits + CES_EACH_BYTE(6)) >> 4 & CES_EACH_BYTE(1);
	digits = pg_hton64(digits + CES_EACH_BYTE('0') + letters * (ten - '0' - 10));
	return ces_put(out, (char *) &digits + sizeof(digits) - count, count);
}

/* Writes bytes in lower-case hex. */
static inline char *
ces_put_hex(char *out, const uint8 *bytes, Size count)
{
	uint32 word;

	for (; count >= sizeof(word); count -= sizeof(word), bytes += sizeof(word))
	{
		memcpy(&word, bytes, sizeof(word));
		out = ces_put_hex_digits(out, pg_ntoh32(word), 8, 'a');
	}
	for (; count > 0; count--)
		out = ces_put_hex_digits(out, *bytes++, 2, 'a');
	return out;
}

/* The number is below 100. */
static inline char *
ces_put_two_digits(char *out, uint32 number)
{
	*out++ = '0' + number / 10;
	*out++ = '0' + number % 10;
	return out;
}

/* The number is below 10,000. */
static inline char *
ces_put_four_digits(char *out, uint32 number)
{
	return ces_put_two_digits(ces_put_two_digits(out, number / 100), number % 100);
}

#define CES_EIGHT_DIGITS UINT64CONST(100000000)

/* Each byte of the result is one digit of a number below CES_EIGHT_DIGITS, the last one lowest. */
static inline uint64
ces_split_digits(uint64 number)
{
	uint64 fours = number / 10000 << 32 | number % 10000;
	uint64 hundreds = (fours * 10486 >> 20) & UINT64CONST(0x0000007F0000007F);
	uint64 twos = hundreds << 16 | (fours - 100 * hundreds);
	uint64 tens = (twos * 103 >> 10) & UINT64CONST(0x000F000F000F000F);

	return tens << 8 | (twos - 10 * tens);
}

/* Writes the last "count" of those digits.  It overwrites eight bytes all the same. */
static inline char *
ces_put_split_digits(char *out, uint64 digits, int count)
{
	digits = pg_hton64((digits + CES_EACH_BYTE('0')) << BITS_PER_BYTE * (8 - count));
	memcpy(out, &digits, sizeof(digits));
	return out + count;
}

/* The count does not come from the digits, so that what follows can be written before they are. */
static inline char *
ces_put_leading_digits(char *out, uint32 number)
{
	int count = 1 + (number >= 10) + (number >= 100) + (number >= 1000) + (number >= 10000) +
				(number >= 100000) + (number >= 1000000) + (number >= 10000000);

	return ces_put_split_digits(out, ces_split_digits(number), count);
}

/* These two need room for MAXINT8LEN bytes, whatever the number. */
static inline char *
ces_put_unsigned(char *out, uint64 number)
{
	uint64 high = number / CES_EIGHT_DIGITS;

	if (high == 0)
		return ces_put_leading_digits(out, number);
	if (high < CES_EIGHT_DIGITS)
		out = ces_put_leading_digits(out, high);
	else
		out = ces_put_split_digits(ces_put_leading_digits(out, high / CES_EIGHT_DIGITS),
								   ces_split_digits(high % CES_EIGHT_DIGITS), 8);
	return ces_put_split_digits(out, ces_split_digits(number % CES_EIGHT_DIGITS), 8);
}

static inline char *
ces_put_integer(char *out, int64 number)
{
	if (likely(number >= 0))
		return ces_put_unsigned(out, number);
	return ces_put_unsigned(ces_put_literal(out, "-"), -(uint64) number);
}

#endif
