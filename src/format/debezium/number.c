/*
 * number.c
 *		Debezium's numbers, in each decimal.handling.mode.
 *
 * A precise decimal is Java's: the integer that is left when the point is taken out, as the fewest
 * big-endian bytes of two's complement.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"
#include "utils/cash.h"

#include "format/debezium/type.h"

#define DIGITS_PER_WORD 9
#define WORDS_ON_STACK 8

#define DECIMAL CES_NAMED(BYTES, "org.apache.kafka.connect.data.Decimal")

CesConnectValue
ces_debezium_integer(CesDebeziumType *type, Datum value, char *space)
{
	switch (type->oid)
	{
		case INT2OID:
			return ces_connect_integer(DatumGetInt16(value));
		case INT4OID:
			return ces_connect_integer(DatumGetInt32(value));
		case OIDOID:
			return ces_connect_integer(DatumGetObjectId(value));
		default:
			return ces_connect_integer(DatumGetInt64(value));
	}
}

CesConnectValue
ces_debezium_float(CesDebeziumType *type, Datum value, char *space)
{
	return ces_connect_float(type->oid == FLOAT4OID ? DatumGetFloat4(value)
													: DatumGetFloat8(value));
}

/* Leaves out the leading bytes that only repeat the sign. */
static CesConnectValue
twos_complement(const void *number, Size count, char *space)
{
	const int8 *bytes = number;

	for (; count > 1 && bytes[0] == (bytes[1] < 0 ? -1 : 0); count--)
		bytes++;
	return ces_connect_bytes(memcpy(count <= CES_PLAIN_VALUE_SIZE ? space : palloc(count), bytes,
									count),
							 count);
}

/* The same for a number that fits in one word. */
static CesConnectValue
small_twos_complement(int64 number, char *space)
{
	uint64 size = number < 0 ? ~number : number;
	int count = pg_leftmost_one_pos64(size << 1 | 1) / BITS_PER_BYTE + 1;
	uint64 bytes = pg_hton64((uint64) number << BITS_PER_BYTE * (sizeof(bytes) - count));

	return ces_connect_bytes(memcpy(space, &bytes, sizeof(bytes)), count);
}

/* The most significant word comes first.  Returns the carry out of that word. */
static uint32
multiply_and_add(uint32 *words, int count, uint32 factor, uint64 carry)
{
	for (int i = count - 1; i >= 0; i--, carry >>= 32)
	{
		carry += (uint64) words[i] * factor;
		words[i] = (uint32) carry;
	}
	return carry;
}

/*
 * "text" is a finite numeric's; its digits past "scale" are zeros, or missing.  It may be in
 * "space".
 *
 * Changing the base takes quadratic time, but a numeric has at most 147,455 digits.
 */
static CesConnectValue
unscaled(CesText text, int scale, char *space)
{
	bool is_negative = text.data[0] == '-';
	const char *in = text.data + is_negative;
	const char *end = text.data + text.length;
	const char *point = memchr(in, '.', end - in);
	int digits = Max((point ? point : end) - in + scale, 0);
	int count = digits / DIGITS_PER_WORD + 1;
	uint32 few_words[WORDS_ON_STACK] = {0};
	uint32 *words = count <= WORDS_ON_STACK ? few_words : palloc0(count * sizeof(uint32));
	int first = count; /* the words before this one are still zero */

	while (digits > 0)
	{
		uint32 factor = 1;
		uint32 chunk = 0;

		for (int i = 0; i < DIGITS_PER_WORD && digits > 0; i++, digits--, factor *= 10)
		{
			in += in == point;
			chunk = chunk * 10 + (in < end ? *in++ - '0' : 0);
		}
		Assert(first > 0);
		words[first - 1] = multiply_and_add(words + first, count - first, factor, chunk);
		first -= words[first - 1] != 0;
		CHECK_FOR_INTERRUPTS();
	}

	for (int i = 0; is_negative && i < count; i++)
		words[i] = ~words[i];
	multiply_and_add(words, count, 1, is_negative);
	for (int i = 0; i < count; i++)
		words[i] = pg_hton32(words[i]);
	return twos_complement(words, count * sizeof(uint32), space);
}

/* Unlike NaN and the infinities, a number ends in a digit. */
static bool
is_finite_numeric(CesText text)
{
	return isdigit((unsigned char) text.data[text.length - 1]);
}

static CesConnectValue
fixed_decimal(CesDebeziumType *type, Datum value, char *space)
{
	int64 number;
	CesText text;

	if (ces_numeric_unscale(value, type->scale, &number))
		return small_twos_complement(number, space);

	text = ces_value_text_in(space, &type->text, value);
	if (!is_finite_numeric(text))
		return ces_debezium_literal(type, value, space);
	return unscaled(text, type->scale, space);
}

/* The scale is the least that holds the value. */
static CesConnectValue
variable_decimal(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text_in(space, &type->text, value);
	const char *point = memchr(text.data, '.', text.length);
	int scale = point ? text.data + text.length - point - 1 : 0;

	if (!is_finite_numeric(text))
		return ces_debezium_literal(type, value, space);
	while (scale > 0 && point[scale] == '0')
		scale--;
	return CES_STRUCT_OF(ces_connect_integer(scale), unscaled(text, scale, space));
}

static CesConnectValue
precise_money(CesDebeziumType *type, Datum value, char *space)
{
	return small_twos_complement(DatumGetCash(value), space);
}

static CesConnectValue
decimal_as_double(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text_in(space, &type->text, value);
	float8 number = strtod(pnstrdup(text.data, text.length), NULL);

	if (isinf(number) && is_finite_numeric(text))
		return ces_debezium_literal(type, value, space);
	return ces_connect_float(number);
}

static CesConnectValue
decimal_as_string(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text_in(space, &type->text, value);

	if (is_finite_numeric(text))
		return ces_connect_string(text);
	if (text.data[0] == 'N')
		return ces_connect_string(ces_text("NAN"));
	return ces_connect_string(
		ces_text(text.data[0] == '-' ? "NEGATIVE_INFINITY" : "POSITIVE_INFINITY"));
}

static void
describe_imprecise(CesDebeziumType *type, CesDecimalMode mode)
{
	type->convert = mode == CES_DECIMAL_DOUBLE ? decimal_as_double : decimal_as_string;
	type->schema.type = mode == CES_DECIMAL_DOUBLE ? CES_CONNECT_FLOAT64 : CES_CONNECT_STRING;
}

/* The modifier has the precision in its high half, and the signed scale in its low 11 bits. */
void
ces_describe_numeric(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	static const CesConnectField variable_fields[] = {{CES_REQUIRED("scale", INT32)},
													  {CES_REQUIRED("value", BYTES)},
													  {0}};
	uint32 modifier = typmod - VARHDRSZ;

	type->has_fixed_scale = typmod >= 0;
	type->fixed_scale = (int) ((modifier & 0x7FF) ^ 0x400) - 0x400;

	if (settings->decimal_mode != CES_DECIMAL_PRECISE)
		describe_imprecise(type, settings->decimal_mode);
	else if (type->has_fixed_scale)
	{
		type->convert = fixed_decimal;
		type->scale = type->fixed_scale;
		type->schema =
			(CesConnectSchema){DECIMAL, .parameters = {{"scale", psprintf("%d", type->scale)},
													   {"connect.decimal.precision",
														psprintf("%u", modifier >> 16)}}};
	}
	else
	{
		type->convert = variable_decimal;
		type->schema =
			(CesConnectSchema){CES_NAMED(STRUCT, "io.debezium.data.VariableScaleDecimal"),
							   .doc = "Variable scaled decimal", .fields = variable_fields};
	}
}

/* The scale is lc_monetary's. */
void
ces_describe_money(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	Datum zero = DirectFunctionCall1(cash_numeric, CashGetDatum(0));
	int scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, zero));

	if (settings->decimal_mode != CES_DECIMAL_PRECISE)
	{
		describe_imprecise(type, settings->decimal_mode);
		return;
	}
	type->convert = precise_money;
	type->schema = (CesConnectSchema){DECIMAL, .parameters = {{"scale", psprintf("%d", scale)}}};
}
