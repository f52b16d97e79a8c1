/*
 * convert.c
 *		Gives captured values the type that their column has taken since.
 *
 * A cast, or a domain's check inside an array, may be anyone's code, and our callers are
 * superusers.  They prepare and apply a conversion only after ces_restrict_to().
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/lsyscache.h"

#include "cdc/convert.h"

static Node *
cast_to(Node *expression, Oid type)
{
	return coerce_to_target_type(NULL, expression, exprType(expression), type, -1,
								 COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
}

/*
 * Types with no cast between them, such as two enums, go through text.  A value that is too long
 * is an error, and is not cut.
 */
ExprState *
ces_conversion_prepare(Oid from_type, Oid to_type, int32 to_typmod)
{
	CaseTestExpr *input = makeNode(CaseTestExpr);
	Node *expression;

	Assert(InSecurityRestrictedOperation());

	input->typeId = from_type;
	input->typeMod = -1;
	expression = cast_to((Node *) input, to_type);
	if (expression == NULL)
		expression = cast_to(cast_to((Node *) input, TEXTOID), to_type);

	expression = coerce_to_target_type(NULL, expression, to_type, to_type, to_typmod,
									   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	assign_expr_collations(NULL, expression);
	return ExecInitExpr((Expr *) expression, NULL);
}

/* "value" is not NULL.  The result is in the context's per-tuple memory. */
Datum
ces_conversion_apply(ExprState *conversion, ExprContext *context, Datum value, bool *isnull)
{
	Assert(InSecurityRestrictedOperation());

	context->caseValue_datum = value;
	context->caseValue_isNull = false;
	return ExecEvalExprSwitchContext(conversion, context, isnull);
}

Datum
ces_parse_value(char *text, Oid type, int32 typmod)
{
	Oid input;
	Oid parameter;

	getTypeInputInfo(type, &input, &parameter);
	return OidInputFunctionCall(input, text, parameter, typmod);
}
