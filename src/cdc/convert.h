/*
 * convert.h
 *		Gives captured values the type that their column has taken since.
 */
#ifndef CES_CDC_CONVERT_H
#define CES_CDC_CONVERT_H

#include "nodes/execnodes.h"

extern ExprState *ces_conversion_prepare(Oid from_type, Oid to_type, int32 to_typmod);
extern Datum ces_conversion_apply(ExprState *conversion, ExprContext *context, Datum value,
								  bool *isnull);
extern Datum ces_parse_value(char *text, Oid type, int32 typmod);

#endif
