/*
 * avro_value.c
 *		Kafka Connect's values in Avro's binary encoding.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "format/debezium/avro_value.h"

static void
append_count(CesBuffer *buffer, int count)
{
	char *out = ces_buffer_reserve(buffer, CES_MAX_VARINT_LENGTH);

	ces_buffer_advance(buffer, ces_put_varint(out, ces_zigzag(count)));
}

/* The least significant byte comes first, whatever the machine. */
static void
append_float(CesBuffer *buffer, float8 number, bool is_single)
{
	float4 single = (float4) number;
	uint32 single_bits;
	uint64 bits;
	char bytes[sizeof(bits)] = {0};

	memcpy(&single_bits, &single, sizeof(single));
	memcpy(&bits, &number, sizeof(number));

	/* Java has only one NaN, and a key's bytes must be Debezium's. */
	if (is_single)
		bits = isnan(number) ? 0x7FC00000 : single_bits;
	else if (isnan(number))
		bits = UINT64CONST(0x7FF8000000000000);

	for (Size i = 0; i < sizeof(bytes); i++)
		bytes[i] = (char) (bits >> BITS_PER_BYTE * i);
	ces_append(buffer, bytes, is_single ? sizeof(float4) : sizeof(float8));
}

static bool
append_next(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectItems *items)
{
	return ces_avro_append_value(buffer, schema, items->next(items));
}

/* All items make one block, and an empty block ends them. */
static bool
append_items(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectItems *items)
{
	if (items->count > 0)
		append_count(buffer, items->count);
	for (int i = 0; i < items->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if ((schema->keys != NULL && !append_next(buffer, schema->keys, items)) ||
			!append_next(buffer, schema->items, items))
			return false;
	}
	append_count(buffer, 0);
	return true;
}

/* The rest of ces_avro_append_value(), for the rarer kinds. */
bool
ces_avro_append_other(CesBuffer *buffer, const CesConnectSchema *schema, CesConnectValue value)
{
	switch (value.kind)
	{
		case CES_VALUE_NULL:
			return schema->is_optional;
		case CES_VALUE_BOOLEAN:
			ces_append(buffer, value.integer ? "\1" : "\0", 1);
			return true;
		case CES_VALUE_FLOAT:
			append_float(buffer, value.real, schema->type == CES_CONNECT_FLOAT32);
			return true;
		case CES_VALUE_ITEMS:
			return append_items(buffer, schema, value.items);
		case CES_VALUE_STRUCT:
			for (int i = 0; schema->fields[i].name != NULL; i++)
				if (!ces_avro_append_value(buffer, &schema->fields[i].schema, value.fields[i]))
					return false;
			return true;
		default:
			Assert(value.kind == CES_VALUE_LITERAL);
			return false;
	}
}
