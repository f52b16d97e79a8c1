/*
 * envelope.c
 *		What a value has beside its rows: Debezium's envelope, or the fields that its transformation
 *		ExtractNewRecordState adds to a bare row.
 */
#include "postgres.h"

#include "common/error_numbers.h"
#include "format/debezium/envelope.h"

#define CONSTANT(literal) CES_FROM_CONSTANT, .constant = CES_STRING(literal)

static const CesConnectField source_fields[] = {
	{CES_REQUIRED("version", STRING), CONSTANT("ces " CES_VERSION)},
	{CES_REQUIRED("connector", STRING), CONSTANT("postgresql")},
	{CES_REQUIRED("name", STRING), CES_FROM_CONSTANT},
	{CES_REQUIRED("ts_ms", INT64), CES_FROM_MILLISECONDS},
	{"snapshot",
	 .schema =
		 {CES_NAMED(STRING, "io.debezium.data.Enum"), .is_optional = true,
		  .parameters =
			  {{"allowed",
				"true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}},
		  .default_value = CES_STRING("false")},
	 CES_FROM_SNAPSHOT},
	{CES_REQUIRED("db", STRING), CES_FROM_CONSTANT},
	{CES_OPTIONAL("sequence", STRING), CES_FROM_SEQUENCE},
	{CES_OPTIONAL("ts_us", INT64), CES_FROM_MICROSECONDS},
	{CES_OPTIONAL("ts_ns", INT64), CES_FROM_NANOSECONDS},
	{CES_REQUIRED("schema", STRING), CES_FROM_CONSTANT},
	{CES_REQUIRED("table", STRING), CES_FROM_CONSTANT},
	{CES_OPTIONAL("txId", INT64), CES_FROM_XID},
	{CES_OPTIONAL("lsn", INT64), CES_FROM_LSN},
	{CES_OPTIONAL("xmin", INT64), CES_FROM_CONSTANT},
	{CES_OPTIONAL("origin", STRING), CES_FROM_CONSTANT},
	{CES_OPTIONAL("origin_lsn", INT64), CES_FROM_CONSTANT},
	{0}};

/* Their origins matter only once they have been flattened. */
static const CesConnectField transaction_fields[] =
	{{CES_REQUIRED("id", STRING), CES_FROM_TRANSACTION_ID},
	 {CES_REQUIRED("total_order", INT64), CES_FROM_TOTAL_ORDER},
	 {CES_REQUIRED("data_collection_order", INT64), CES_FROM_TABLE_ORDER},
	 {0}};

enum
{
	BEFORE,
	AFTER,
	SOURCE
};

static const CesConnectField envelope_fields[] =
	{[BEFORE] = {"before", .origin = CES_FROM_OLD_ROW},
	 [AFTER] = {"after", .origin = CES_FROM_NEW_ROW},
	 [SOURCE] = {"source",
				 .schema = {CES_NAMED(STRUCT, "io.debezium.connector.postgresql.Source"),
							.fields = source_fields},
				 CES_FROM_FIELDS},
	 {"transaction",
	  .schema = {CES_NAMED(STRUCT, "event.block"), .is_optional = true,
				 .fields = transaction_fields},
	  CES_FROM_TRANSACTION},
	 {CES_REQUIRED("op", STRING), CES_FROM_OPERATION},
	 {CES_OPTIONAL("ts_ms", INT64), CES_FROM_MILLISECONDS},
	 {CES_OPTIONAL("ts_us", INT64), CES_FROM_MICROSECONDS},
	 {CES_OPTIONAL("ts_ns", INT64), CES_FROM_NANOSECONDS},
	 {0}};

static void
set_constant(const CesConnectSchema *source, const char *field, const char *name)
{
	unconstify(CesConnectField *, ces_connect_find_field(source, field))->constant =
		ces_connect_string(ces_name_text(name));
}

/* The result ends in a field without a name. */
CesConnectField *
ces_envelope_fields(const CesConnectSchema *row, const CesTable *table, const char *prefix)
{
	CesConnectField *fields =
		memcpy(palloc(sizeof(envelope_fields)), envelope_fields, sizeof(envelope_fields));
	CesConnectSchema *source = &fields[SOURCE].schema;

	fields[BEFORE].schema = fields[AFTER].schema = *row;
	source->fields = memcpy(palloc(sizeof(source_fields)), source_fields, sizeof(source_fields));
	set_constant(source, "name", prefix);
	set_constant(source, "db", table->database);
	set_constant(source, "schema", table->schema);
	set_constant(source, "table", table->name);
	return fields;
}

/* Lists what add.fields can name: its name there, then the field.  Earlier names win. */
static void
list_fields(const CesConnectField *fields, const char *parent, List **names, List **found)
{
	for (const CesConnectField *field = fields; field->name; field++)
	{
		if (field->schema.type == CES_CONNECT_STRUCT || field->origin == CES_FROM_OLD_ROW ||
			field->origin == CES_FROM_NEW_ROW)
			continue;
		*names = lappend(*names, psprintf("%s%s", parent, field->name));
		*found = lappend(*found, unconstify(CesConnectField *, field));
	}
}

static const CesConnectField *
require_field(const CesConnectField *envelope, const char **name)
{
	List *names = NIL;
	List *found = NIL;

	list_fields(envelope, "", &names, &found);
	list_fields(envelope[SOURCE].schema.fields, "", &names, &found);
	list_fields(envelope[SOURCE].schema.fields, "source.", &names, &found);
	list_fields(transaction_fields, "", &names, &found);
	list_fields(transaction_fields, "transaction.", &names, &found);

	for (int i = 0; i < list_length(names); i++)
	{
		if (pg_strcasecmp(list_nth(names, i), *name) != 0)
			continue;
		*name = list_nth(names, i);
		return list_nth(found, i);
	}
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("format option \"add.fields\" cannot add \"%s\"", *name),
					ces_errnumber(CES_ERROR_VALUE_NOT_ALLOWED),
					errhint("The nearest is \"%s\".", ces_nearest_word(*name, names))));
}

/* "item" is a field's name, perhaps with a colon and the name that it is to have. */
static CesConnectField
added_field(const CesConnectField *envelope, char *item, const char *prefix)
{
	char *rest = NULL;
	const char *name = strtok_r(item, ": \t", &rest);
	const char *new_name = strtok_r(NULL, ": \t", &rest);
	CesConnectField field;
	char *dot;

	name = name ? name : "";
	field = *require_field(envelope, &name);
	if (new_name == NULL && (dot = strchr(name, '.')) != NULL)
		*dot = '_';
	field.name = psprintf("%s%s", prefix, new_name ? new_name : name);
	field.schema.is_optional = true;
	field.schema.default_value = ces_connect_null();

	/* Its "false" is only its default, which it has now lost. */
	if (field.origin == CES_FROM_SNAPSHOT)
		field.origin = CES_FROM_SNAPSHOT_OR_NULL;
	return field;
}

static void
add_field(CesConnectField *fields, int *count, CesConnectField field)
{
	if (ces_connect_find_field(&(CesConnectSchema){.fields = fields}, field.name) != NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_DUPLICATE_COLUMN),
			 errmsg("a flattened record cannot have two fields named \"%s\"", field.name),
			 errhint(
				 "Rename or exclude a column of that name, or give the field another in add.fields.")));
	fields[(*count)++] = field;
}

/* "envelope" is what ces_envelope_fields() returned, or NULL only to check the settings. */
CesConnectField *
ces_flat_fields(const CesConnectField *columns, int count, const CesConnectField *envelope,
				const CesDebeziumSettings *settings)
{
	CesConnectField *fields;
	List *items = NIL;
	ListCell *cell;
	char *rest = NULL;

	for (char *item = strtok_r(pstrdup(settings->added_fields), ",", &rest); item != NULL;
		 item = strtok_r(NULL, ",", &rest))
		items = lappend(items, item);

	fields = palloc0((count + list_length(items) + 2) * sizeof(CesConnectField));
	for (int i = 0; i < count; i++)
		fields[i] = columns[i];

	if (ces_rewrites_deletes(settings))
		add_field(fields, &count,
				  (CesConnectField){CES_OPTIONAL("__deleted", STRING), CES_FROM_DELETED});
	foreach(cell, items)
		add_field(fields, &count,
				  added_field(envelope ? envelope : envelope_fields, lfirst(cell),
							  settings->added_prefix));
	return fields;
}
