/*
 * document_sql.c
 *		Suggests the name that a document may have meant.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"

#include "catalog/arguments.h"
#include "format/options.h"

PG_FUNCTION_INFO_V1(ces_sql_nearest_word);

/* Arguments: a word, and an array of candidates that has no NULL. */
Datum
ces_sql_nearest_word(PG_FUNCTION_ARGS)
{
	List *candidates = NIL;
	Datum *elements;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(1), TEXTOID, -1, false, TYPALIGN_INT, &elements, NULL,
					  &count);
	if (count == 0)
		PG_RETURN_NULL();
	for (int i = 0; i < count; i++)
		candidates = lappend(candidates, TextDatumGetCString(elements[i]));
	PG_RETURN_TEXT_P(cstring_to_text(ces_nearest_word(CES_GETARG_STRING(0), candidates)));
}
