/*
 * format.c
 *		The list of encodings.
 */
#include "postgres.h"

#include "format/avro/avro.h"
#include "format/debezium/debezium.h"
#include "format/debezium/debezium_avro.h"
#include "format/format.h"
#include "format/json/json.h"
#include "format/protobuf/protobuf.h"

const CesFormat *const ces_formats[] = {
	&ces_json_format, &ces_debezium_format, &ces_debezium_avro_format,
	&ces_avro_format, &ces_protobuf_format, NULL,
};

const CesFormat *
ces_format_by_name(const char *name)
{
	for (Size i = 0; ces_formats[i] != NULL; i++)
		if (strcmp(ces_formats[i]->name, name) == 0)
			return ces_formats[i];
	elog(ERROR, "unknown encoding \"%s\"", name);
}

/* The names are in the current memory context, or the group's. */
CesFormatExtras
ces_format_extras(const CesGroupConfig *group)
{
	const CesFormat *format = ces_format_by_name(group->encoding);
	CesFormatExtras extras = {0};

	if (format->describe_extras != NULL)
		format->describe_extras(group, &extras);
	return extras;
}
