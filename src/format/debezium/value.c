/*
 * value.c
 *		Debezium's strings, bytes, bits and arrays.
 */
#include "postgres.h"

#include "common/base64.h"
#include "compat.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/varbit.h"

#include "format/debezium/type.h"

typedef struct Elements
{
	CesConnectItems items;
	CesDebeziumType *type;
	ArrayIterator iterator;
	char space[CES_PLAIN_VALUE_SIZE];
} Elements;

CesConnectValue
ces_debezium_string(CesDebeziumType *type, Datum value, char *space)
{
	return ces_connect_string(ces_value_text_in(space, &type->text, value));
}

CesConnectValue
ces_debezium_literal(CesDebeziumType *type, Datum value, char *space)
{
	return ces_connect_literal(ces_value_text_in(space, &type->text, value));
}

CesConnectValue
ces_debezium_boolean(CesDebeziumType *type, Datum value, char *space)
{
	return ces_connect_boolean(DatumGetBool(value));
}

static CesConnectValue
raw_bytes(CesDebeziumType *type, Datum value, char *space)
{
	CesText bytes = ces_stored_bytes(value);

	return ces_connect_bytes(bytes.data, bytes.length);
}

static CesConnectValue
base64_bytes(CesDebeziumType *type, Datum value, char *space)
{
	CesText bytes = ces_stored_bytes(value);
	Size room = (bytes.length + 2) / 3 * 4;
	char *text = MemoryContextAllocHuge(CurrentMemoryContext, room);

	return ces_connect_string(
		(CesText){text, pg_b64_encode((const void *) bytes.data, bytes.length, text, room)});
}

static CesConnectValue
url_safe_bytes(CesDebeziumType *type, Datum value, char *space)
{
	CesConnectValue result = base64_bytes(type, value, space);
	char *text = unconstify(char *, result.data);

	for (Size i = 0; i < result.length; i++)
		if (text[i] == '+' || text[i] == '/')
			text[i] = text[i] == '+' ? '-' : '_';
	return result;
}

static CesConnectValue
hex_bytes(CesDebeziumType *type, Datum value, char *space)
{
	CesText text = ces_value_text(&type->text, value);
	Size prefix = strlen("\\x");

	return ces_connect_string((CesText){text.data + prefix, text.length - prefix});
}

void
ces_describe_bytea(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	static CesDebeziumConverter *const converters[] = {[CES_BINARY_BYTES] = raw_bytes,
													   [CES_BINARY_BASE64] = base64_bytes,
													   [CES_BINARY_BASE64_URL_SAFE] =
														   url_safe_bytes,
													   [CES_BINARY_HEX] = hex_bytes};

	type->convert = converters[settings->binary_mode];
	type->schema.type = type->convert == raw_bytes ? CES_CONNECT_BYTES : CES_CONNECT_STRING;
}

static bool
bit_at(const VarBit *bits, int position)
{
	return VARBITS(bits)[position / BITS_PER_BYTE] & (HIGHBIT >> position % BITS_PER_BYTE);
}

static CesConnectValue
one_bit(CesDebeziumType *type, Datum value, char *space)
{
	VarBit *bits = DatumGetVarBitP(value);

	if (VARBITLEN(bits) != 1)
		return ces_debezium_literal(type, value, space);
	return ces_connect_boolean(bit_at(bits, 0));
}

/* The bits as one number, low byte first, without its high zero bytes. */
static CesConnectValue
many_bits(CesDebeziumType *type, Datum value, char *space)
{
	VarBit *bits = DatumGetVarBitP(value);
	uint8 *bytes = palloc0(VARBITBYTES(bits));
	Size count = 0;

	for (int i = 0; i < VARBITLEN(bits); i++)
	{
		if (!bit_at(bits, VARBITLEN(bits) - 1 - i))
			continue;
		bytes[i / BITS_PER_BYTE] |= 1 << i % BITS_PER_BYTE;
		count = i / BITS_PER_BYTE + 1;
	}
	return ces_connect_bytes(bytes, count);
}

void
ces_describe_bits(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	if (typmod == 1)
	{
		type->convert = one_bit;
		type->schema.type = CES_CONNECT_BOOLEAN;
		return;
	}
	type->convert = many_bits;
	type->schema =
		(CesConnectSchema){CES_NAMED(BYTES, "io.debezium.data.Bits"),
						   .parameters = {
							   {"length", psprintf("%d", typmod < 0 ? PG_INT32_MAX : typmod)}}};
}

static CesConnectValue
next_element(CesConnectItems *items)
{
	Elements *elements = (Elements *) items;
	Datum element;
	bool is_null;

	if (!array_iterate(elements->iterator, &element, &is_null) || is_null)
		return ces_connect_null();
	return elements->type->convert(elements->type, element, elements->space);
}

CesConnectValue
ces_debezium_array(CesDebeziumType *type, Datum value, char *space)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	ArrayMetaState layout = {.element_type = ARR_ELEMTYPE(array),
							 .typlen = type->element->length,
							 .typbyval = type->element->by_value,
							 .typalign = type->element->alignment};
	Elements *elements;

	if (ARR_NDIM(array) > 1)
		return ces_debezium_literal(type, PointerGetDatum(array), space);

	elements = palloc(sizeof(Elements));
	elements->items =
		(CesConnectItems){ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)), next_element};
	elements->type = type->element;
	elements->iterator = array_create_iterator(array, 0, &layout);
	return ces_connect_items(&elements->items);
}
