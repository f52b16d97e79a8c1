/*
 * keys_sql.c
 *		Shows the DDL guards what a key's schema says of a column.
 */
#include "postgres.h"

#include "access/relation.h"
#include "compat.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "format/debezium/json.h"
#include "format/debezium/type.h"

PG_FUNCTION_INFO_V1(ces_sql_key_field);

/* (group_id, relid, column number) gives the bytes of the column's schema. */
Datum
ces_sql_key_field(PG_FUNCTION_ARGS)
{
	const CesGroupConfig *group = ces_group_load(PG_GETARG_UUID_P(0));
	Relation table = group ? try_relation_open(PG_GETARG_OID(1), AccessShareLock) : NULL;
	AttrNumber number = PG_GETARG_INT16(2);
	CesDebeziumSettings settings;
	Form_pg_attribute column;
	CesDebeziumType *type;
	CesBuffer json;

	if (table == NULL)
		PG_RETURN_NULL();
	if (number < 1 || number > RelationGetNumberOfAttributes(table))
		elog(ERROR, "table \"%s\" has no column %d", RelationGetRelationName(table), number);

	settings = ces_debezium_settings(group);
	column = TupleDescAttr(RelationGetDescr(table), number - 1);
	type = ces_debezium_type(column->atttypid, column->atttypmod, &settings);
	type->schema.is_optional |= !ces_never_null(RelationGetDescr(table), number - 1);
	type->schema.default_value = ces_debezium_default(type, RelationGetRelid(table), number);

	ces_buffer_init(&json);
	ces_json_append_schema(&json, &type->schema);
	relation_close(table, AccessShareLock);
	PG_RETURN_BYTEA_P(cstring_to_text_with_len(json.data, (int) json.length));
}
