/*
 * vector.c
 *		Debezium's values for the types of pgvector.
 *
 * Debezium reads their texts, [1,2.5] and {1:1,3:2.5}/5, and so do we: a single float's text read
 * as a double is not that float widened.
 */
#include "postgres.h"

#include "format/debezium/type.h"

typedef struct Numbers
{
	CesConnectItems items;
	char *in; /* at the bracket, comma or colon before the next */
	bool is_single;
} Numbers;

static const CesConnectSchema index_schema = {.type = CES_CONNECT_INT16};
static const CesConnectSchema single_schema = {.type = CES_CONNECT_FLOAT32};
static const CesConnectSchema double_schema = {.type = CES_CONNECT_FLOAT64};

static CesConnectValue
next_number(CesConnectItems *items)
{
	Numbers *numbers = (Numbers *) items;
	const char *start = numbers->in + (*numbers->in != '\0');
	float8 number = numbers->is_single ? strtof(start, &numbers->in) : strtod(start, &numbers->in);

	return *numbers->in == ':' ? ces_connect_integer((int64) number) : ces_connect_float(number);
}

static Numbers *
read_numbers(CesDebeziumType *type, Datum value)
{
	CesText text = ces_value_text(&type->text, value);
	Numbers *numbers = palloc(sizeof(Numbers));

	*numbers = (Numbers){{text.length > 1 && text.data[1] != '}', next_number},
						 pnstrdup(text.data, text.length),
						 type->schema.items == &single_schema};
	for (Size i = 0; i < text.length; i++)
		numbers->items.count += text.data[i] == ',';
	return numbers;
}

static CesConnectValue
dense_vector(CesDebeziumType *type, Datum value, char *space)
{
	Numbers *numbers = read_numbers(type, value);

	if (*numbers->in != '[')
		return ces_debezium_literal(type, value, space);
	return ces_connect_items(&numbers->items);
}

/* Debezium's schema counts the dimensions in 16 bits. */
static CesConnectValue
sparse_vector(CesDebeziumType *type, Datum value, char *space)
{
	Numbers *numbers = read_numbers(type, value);
	const char *slash = strrchr(numbers->in, '/');
	long dimensions = slash ? strtol(slash + 1, NULL, 10) : 0;

	if (dimensions <= 0 || dimensions > PG_INT16_MAX)
		return ces_debezium_literal(type, value, space);
	return CES_STRUCT_OF(ces_connect_integer(dimensions), ces_connect_items(&numbers->items));
}

void
ces_describe_vector(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	type->convert = dense_vector;
	type->schema = (CesConnectSchema){CES_NAMED(ARRAY, "io.debezium.data.DoubleVector"),
									  .items = &double_schema};
}

void
ces_describe_half_vector(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	type->convert = dense_vector;
	type->schema = (CesConnectSchema){CES_NAMED(ARRAY, "io.debezium.data.FloatVector"),
									  .items = &single_schema};
}

void
ces_describe_sparse_vector(CesDebeziumType *type, int32 typmod, const CesDebeziumSettings *settings)
{
	static const CesConnectField fields[] = {{CES_REQUIRED("dimensions", INT16)},
											 {"vector",
											  .schema = {CES_CONNECT_MAP, .keys = &index_schema,
														 .items = &double_schema}},
											 {0}};

	type->convert = sparse_vector;
	type->schema = (CesConnectSchema){CES_NAMED(STRUCT, "io.debezium.data.SparseDoubleVector"),
									  .doc = "Sparse double vector", .fields = fields};
}
