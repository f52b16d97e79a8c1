/*
 * format.c
 *		The list of encodings.
 */
#include "postgres.h"

#include "encode/format.h"

static const CesFormat *const formats[] = {&ces_json_format};

const CesFormat *
ces_format_by_name(const char *name)
{
	for (Size i = 0; i < lengthof(formats); i++)
		if (strcmp(formats[i]->name, name) == 0)
			return formats[i];
	elog(ERROR, "unknown encoding \"%s\"", name);
}

/* Always three letters. */
const char *
ces_operation_name(CesOperation operation)
{
	static const char *const names[] =
		{[CES_INSERT] = "INS", [CES_UPDATE] = "UPD", [CES_DELETE] = "DEL"};

	return names[operation];
}
