/*
 * default.c
 *		The default that a column's schema shows.
 *
 * A key's schema is among the bytes that choose its partition, so it must be Debezium's to the
 * letter, down to the default that it shows for a serial column.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "format/debezium/type.h"

/* Returns NULL if the column has no default.  A generated column's expression does not count. */
static Node *
default_expression(Oid relid, AttrNumber number)
{
	Relation relation = RelationIdGetRelation(relid);
	TupleDesc descriptor = RelationGetDescr(relation);
	const TupleConstr *constraints = descriptor->constr;
	Node *expression = NULL;

	for (int i = 0; constraints && i < constraints->num_defval; i++)
		if (constraints->defval[i].adnum == number &&
			!TupleDescAttr(descriptor, number - 1)->attgenerated)
			expression = strip_implicit_coercions(stringToNode(constraints->defval[i].adbin));
	RelationClose(relation);
	return expression;
}

static Datum
parse(const CesDebeziumType *type, const char *text)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type->oid, &input, &parameter);
	return OidInputFunctionCall(input, pstrdup(text), parameter, -1);
}

static CesConnectValue
convert(CesDebeziumType *type, Datum value)
{
	if (type->has_fixed_scale)
		value = DirectFunctionCall2(numeric_round, value, Int32GetDatum(type->fixed_scale));
	return type->convert(type, value, palloc(CES_PLAIN_VALUE_SIZE));
}

/* A constant may have another type than its column.  Casts that could fail are not tried. */
static CesConnectValue
convert_constant(CesDebeziumType *type, const Const *constant)
{
	Oid from = constant->consttype;
	bool is_integer = from == INT4OID || from == INT8OID;
	Oid output;
	bool is_varlena;
	const char *text;

	if (from == type->oid)
		return convert(type, constant->constvalue);
	if (!is_integer && from != NUMERICOID)
		return ces_connect_null();

	getTypeOutputInfo(from, &output, &is_varlena);
	text = OidOutputFunctionCall(output, constant->constvalue);
	if (type->oid == NUMERICOID)
		return convert(type, parse(type, text));
	if (type->convert == ces_debezium_float)
		return ces_connect_float(type->oid == FLOAT4OID ? strtof(text, NULL) : strtod(text, NULL));
	if (type->convert == ces_debezium_integer && is_integer)
		return ces_connect_integer(pg_strtoint64(text));
	return ces_connect_null();
}

/* Debezium shows a constant as it is, a function call as the type's zero, and nothing else. */
CesConnectValue
ces_debezium_default(CesDebeziumType *type, Oid relid, AttrNumber number)
{
	const Node *expression = default_expression(relid, number);
	CesConnectValue value = ces_connect_null();

	if (expression == NULL || type->schema.type == CES_CONNECT_STRUCT ||
		(type->zero == NULL && !type_is_enum(type->oid)))
		return value;

	if (type->zero && (IsA(expression, FuncExpr) || IsA(expression, SQLValueFunction)))
		value = convert(type, parse(type, type->zero));
	else if (IsA(expression, Const) && !((const Const *) expression)->constisnull)
		value = convert_constant(type, (const Const *) expression);
	return value.kind == CES_VALUE_LITERAL ? ces_connect_null() : value;
}
