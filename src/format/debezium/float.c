/*
 * float.c
 *		Spells a float as Java does.
 *
 * A key's bytes choose its partition, so the same number is not enough.  This follows what
 * Double.toString() specifies from Java 19 on: the fewest digits that read back as the number, and
 * an exponent outside the range from 0.001 to 10 million.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/shortest_dec.h"
#include "utils/builtins.h"

#include "common/buffer.h"
#include "format/debezium/float.h"

#define LEAST_PLAIN_EXPONENT (-3)
#define GREATEST_PLAIN_EXPONENT 6

/* The number is d.ddd times ten to the exponent, with no zero at either end of its digits. */
typedef struct Decimal
{
	char digits[CES_JAVA_FLOAT_LENGTH];
	int count;
	int exponent;
} Decimal;

/* "text" is a positive number, with or without an exponent. */
static Decimal
read_decimal(const char *text)
{
	Decimal decimal = {.exponent = (int) strcspn(text, ".e") - 1};

	for (; *text != '\0' && *text != 'e'; text++)
	{
		if (*text == '0' && decimal.count == 0)
			decimal.exponent--;
		else if (*text != '.')
			decimal.digits[decimal.count++] = *text;
	}
	if (*text == 'e')
		decimal.exponent += (int) strtol(text + 1, NULL, 10);
	while (decimal.count > 1 && decimal.digits[decimal.count - 1] == '0')
		decimal.count--;
	return decimal;
}

/* Rounds the number to this many digits, and takes them if they read back as it. */
static bool
try_digits(Decimal *decimal, float8 number, bool is_single, int count)
{
	char text[CES_JAVA_FLOAT_LENGTH];

	snprintf(text, sizeof(text), "%.*e", count - 1, number);
	if ((is_single ? strtof(text, NULL) : strtod(text, NULL)) != number)
		return false;
	*decimal = read_decimal(text);
	return true;
}

static Decimal
shortest_decimal(float8 number, bool is_single)
{
	char text[DOUBLE_SHORTEST_DECIMAL_LEN];
	Decimal decimal;

	if (is_single)
		float_to_shortest_decimal_buf((float4) number, text);
	else
		double_to_shortest_decimal_buf(number, text);
	decimal = read_decimal(text);

	/*
	 * PostgreSQL shuns a decimal that lies just halfway to the next float, such as 1e23, and Java
	 * takes it.  Only where floats are more than 1 apart can that be the shorter.
	 */
	if (decimal.count > 1 && number >= (is_single ? 1 / FLT_EPSILON : 1 / DBL_EPSILON))
		try_digits(&decimal, number, is_single, decimal.count - 1);

	/* Java shows two digits anyway, and the nearest two of a tiny float need not end in zero. */
	if (decimal.count == 1 && number < (is_single ? FLT_MIN : DBL_MIN))
		try_digits(&decimal, number, is_single, 2);
	return decimal;
}

/* Writes the digits with the point after this many of them, and at least one on each side. */
static char *
put_with_point(char *out, const Decimal *decimal, int whole)
{
	for (int i = Min(whole - 1, 0); i < Max(decimal->count, whole + 1); i++)
	{
		if (i == whole)
			*out++ = '.';
		*out++ = (char) (i >= 0 && i < decimal->count ? decimal->digits[i] : '0');
	}
	return out;
}

/* The number is finite.  Returns the end of what was written. */
char *
ces_put_java_float(char *out, float8 number, bool is_single)
{
	Decimal decimal;

	Assert(isfinite(number));
	if (signbit(number))
		*out++ = '-';
	if (number == 0)
		return ces_put_literal(out, "0.0");

	decimal = shortest_decimal(fabs(number), is_single);
	if (decimal.exponent >= LEAST_PLAIN_EXPONENT && decimal.exponent <= GREATEST_PLAIN_EXPONENT)
		return put_with_point(out, &decimal, decimal.exponent + 1);
	out = ces_put_literal(put_with_point(out, &decimal, 1), "E");
	return out + pg_ltoa(decimal.exponent, out);
}
