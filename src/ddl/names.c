/*
 * names.c
 *		Values that are spelled as the name of an object, such as a regclass.
 *
 * Such a value is an OID.  It reads differently once its object is renamed or moved, and as a bare
 * number once that is dropped.  We collect the objects that lose their names in a statement, and
 * types.c looks for them in the columns that ces.naming_column lists.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_ts_config.h"
#include "catalog/pg_ts_dict.h"
#include "catalog/pg_type.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "ddl/names.h"

/* names.sql has the same list of types. */
static const struct
{
	Oid type;
	Oid catalog;
} naming_types[] = {
	{REGCLASSOID, RelationRelationId},		{REGTYPEOID, TypeRelationId},
	{REGPROCOID, ProcedureRelationId},		{REGPROCEDUREOID, ProcedureRelationId},
	{REGOPEROID, OperatorRelationId},		{REGOPERATOROID, OperatorRelationId},
	{REGCONFIGOID, TSConfigRelationId},		{REGDICTIONARYOID, TSDictionaryRelationId},
	{REGCOLLATIONOID, CollationRelationId}, {REGNAMESPACEOID, NamespaceRelationId},
	{REGROLEOID, AuthIdRelationId},			{ACLITEMOID, AuthIdRelationId},
};

/* With InvalidOid as the object, an entry says that the catalog has others. */
typedef struct LostName
{
	Oid catalog;
	Oid object;
} LostName;

/* Returns InvalidOid for a type whose values name nothing. */
static Oid
catalog_named_by(Oid type)
{
	for (Size i = 0; i < lengthof(naming_types); i++)
		if (naming_types[i].type == type)
			return naming_types[i].catalog;
	return InvalidOid;
}

static bool
can_be_named(Oid catalog)
{
	for (Size i = 0; i < lengthof(naming_types); i++)
		if (naming_types[i].catalog == catalog)
			return true;
	return false;
}

/* Returns InvalidOid if the object has no schema, or is gone. */
static Oid
schema_of(Oid catalog, Oid object)
{
	ObjectAddress address = {.classId = catalog, .objectId = object};

	if (!SearchSysCacheExists1(get_object_catcache_oid(catalog), ObjectIdGetDatum(object)))
		return InvalidOid;
	return get_object_namespace(&address);
}

/* A temporary object loses its name with its session anyway, and dropping one must be cheap. */
void
ces_note_lost_name(CesStatement *statement, Oid catalog, Oid object)
{
	HASHCTL control = {.keysize = sizeof(LostName),
					   .entrysize = sizeof(LostName),
					   .hcxt = statement->memory};
	Oid schema;

	if (!can_be_named(catalog) || ces_is_elevated())
		return;

	/* The caches still show the object as it was.  SET SCHEMA may name its present schema. */
	schema = schema_of(catalog, object);
	if (OidIsValid(schema) &&
		(isTempOrTempToastNamespace(schema) || schema == statement->new_schema))
		return;

	if (statement->lost_names == NULL)
		statement->lost_names =
			hash_create("ces lost names", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	hash_search(statement->lost_names, &(LostName){catalog, object}, HASH_ENTER, NULL);
	hash_search(statement->lost_names, &(LostName){catalog, InvalidOid}, HASH_ENTER, NULL);
}

static bool
has_entry(const CesStatement *statement, Oid catalog, Oid object)
{
	return hash_search(statement->lost_names, &(LostName){catalog, object}, HASH_FIND, NULL) !=
		   NULL;
}

static bool
may_be_affected(const CesStatement *statement, Oid type)
{
	Oid catalog = catalog_named_by(type);
	bool shows_arguments = type == REGPROCEDUREOID || type == REGOPERATOROID;

	return has_entry(statement, catalog, InvalidOid) ||
		   (catalog != AuthIdRelationId && has_entry(statement, NamespaceRelationId, InvalidOid)) ||
		   (shows_arguments && has_entry(statement, TypeRelationId, InvalidOid));
}

/* Returns a list of ObjectAddress: the tracked columns that could hold a name which was lost. */
List *
ces_find_naming_columns(const CesStatement *statement)
{
	List *columns = NIL;
	CesConfigScan scan;

	if (statement->lost_names == NULL)
		return NIL;

	ces_config_begin(&scan, "naming_column");
	while (ces_config_next(&scan))
	{
		Oid relid = DatumGetObjectId(ces_config_value(&scan, "relid"));
		ObjectAddress *column;

		if (!may_be_affected(statement, DatumGetObjectId(ces_config_value(&scan, "type"))) ||
			!ces_is_tracked_by_name(relid))
			continue;
		column = palloc(sizeof(ObjectAddress));
		ObjectAddressSubSet(*column, RelationRelationId, relid,
							DatumGetInt16(ces_config_value(&scan, "number")));
		columns = lappend(columns, column);
	}
	ces_config_end(&scan);
	return columns;
}

/* Events spell every name with its schema. */
static bool
has_lost_name(const CesStatement *statement, Oid catalog, Oid object)
{
	Oid schema;

	if (!OidIsValid(object))
		return false;
	if (has_entry(statement, catalog, object))
		return true;
	if (!has_entry(statement, NamespaceRelationId, InvalidOid))
		return false;
	schema = schema_of(catalog, object);
	return OidIsValid(schema) && has_entry(statement, NamespaceRelationId, schema);
}

static bool
has_argument_lost_name(const CesStatement *statement, Oid object, Oid type)
{
	Oid operands[2];
	Oid *arguments = operands;
	int count = 0;

	if (type == REGPROCEDUREOID && SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(object)))
		get_func_signature(object, &arguments, &count);
	else if (type == REGOPERATOROID && SearchSysCacheExists1(OPEROID, ObjectIdGetDatum(object)))
	{
		op_input_types(object, &operands[0], &operands[1]);
		count = 2;
	}

	for (int i = 0; i < count; i++)
		if (has_lost_name(statement, TypeRelationId, arguments[i]))
			return true;
	return false;
}

/* Returns whether a value of any type, not NULL, is itself spelled with a name that was lost. */
bool
ces_names_lost_object(const CesStatement *statement, Datum value, Oid type)
{
	Oid catalog = catalog_named_by(type);

	if (type == ACLITEMOID)
		return has_lost_name(statement, catalog, DatumGetAclItemP(value)->ai_grantee) ||
			   has_lost_name(statement, catalog, DatumGetAclItemP(value)->ai_grantor);
	return OidIsValid(catalog) &&
		   (has_lost_name(statement, catalog, DatumGetObjectId(value)) ||
			has_argument_lost_name(statement, DatumGetObjectId(value), type));
}
