/*
 * pins.c
 *		Finds the columns of change tables that have a type which a statement will drop or alter.
 *
 * Such a column would make the statement fail, or go with the type, or read differently afterwards.
 * cdc/retyping.sql turns it into text first.  No hook runs before the server checks dependencies,
 * so we follow them ourselves, from the objects that the statement names.
 *
 * That rewrites a table under an exclusive lock, so we leave alone a statement whose user does not
 * own its objects.  If it fails for another reason, our work is undone with it.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_shdepend.h"
#include "catalog/pg_type.h"
#include "commands/user.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "cdc/access.h"
#include "ddl/pins.h"
#include "ddl/types.h"

typedef struct Reach
{
	HTAB *seen;	   /* of ObjectAddress */
	List *objects; /* the same, in the order in which they were found */

	/* Whether the statement fails if a table that it does not drop has such a column. */
	bool is_restricted;

	/* What a value must hold to be affected: "" for any value, and NULL if none is needed. */
	const char *label;
} Reach;

static void
add_object(Reach *reach, Oid catalog, Oid object, int column)
{
	ObjectAddress address = {catalog, object, column};
	ObjectAddress *entry;
	bool found;

	entry = hash_search(reach->seen, &address, HASH_ENTER, &found);
	if (!found)
		reach->objects = lappend(reach->objects, entry);
}

static bool
drops_relation(const Reach *reach, Oid relid)
{
	ObjectAddress address = {RelationRelationId, relid, 0};

	return hash_search(reach->seen, &address, HASH_FIND, NULL) != NULL;
}

static bool
owns(Oid catalog, Oid object)
{
	Relation table = table_open(catalog, AccessShareLock);
	HeapTuple row = get_catalog_object_by_oid(table, get_object_attnum_oid(catalog), object);
	bool isnull;
	bool result = row != NULL &&
				  has_privs_of_role(GetUserId(),
									DatumGetObjectId(SPI_getbinval(row, RelationGetDescr(table),
																   get_object_attnum_owner(catalog),
																   &isnull)));

	table_close(table, AccessShareLock);
	return result;
}

/* A schema's owner may drop what is in it. */
static void
add_named(Reach *reach, Oid catalog, Oid object)
{
	ObjectAddress address = {catalog, object, 0};

	if (OidIsValid(object) &&
		(owns(catalog, object) || owns(NamespaceRelationId, get_object_namespace(&address))))
		add_object(reach, catalog, object, 0);
}

static ObjectAddress
find_dropped(ObjectType type, Node *name)
{
	Relation unused;

	switch (type)
	{
		case OBJECT_FOREIGN_TABLE:
		case OBJECT_MATVIEW:
		case OBJECT_TABLE:
		case OBJECT_VIEW:
			return (ObjectAddress){RelationRelationId,
								   RangeVarGetRelid(makeRangeVarFromNameList(castNode(List, name)),
													NoLock, true),
								   0};
		case OBJECT_COLLATION:
		case OBJECT_DOMAIN:
		case OBJECT_EXTENSION:
		case OBJECT_FUNCTION:
		case OBJECT_OPCLASS:
		case OBJECT_OPFAMILY:
		case OBJECT_ROUTINE:
		case OBJECT_SCHEMA:
		case OBJECT_TYPE:
			/* The statement is about to take this very lock. */
			return get_object_address(type, name, &unused, AccessExclusiveLock, true);
		default:
			return InvalidObjectAddress;
	}
}

static void
add_dropped(Reach *reach, const DropStmt *drop)
{
	ListCell *cell;

	reach->is_restricted = drop->behavior == DROP_RESTRICT;
	foreach(cell, drop->objects)
	{
		ObjectAddress address = find_dropped(drop->removeType, lfirst(cell));

		add_named(reach, address.classId, address.objectId);
	}
}

static void
add_owned_by(Reach *reach, Oid role)
{
	Relation dependencies = table_open(SharedDependRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_shdepend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(AuthIdRelationId));
	ScanKeyInit(&keys[1], Anum_pg_shdepend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(role));
	scan = systable_beginscan(dependencies, SharedDependReferenceIndexId, true, NULL, 2, keys);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_shdepend dependency = (Form_pg_shdepend) GETSTRUCT(row);

		if (dependency->dbid == MyDatabaseId && dependency->deptype == SHARED_DEPENDENCY_OWNER)
			add_object(reach, dependency->classid, dependency->objid, 0);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
}

static void
add_owned(Reach *reach, const DropOwnedStmt *drop)
{
	ListCell *cell;

	reach->is_restricted = drop->behavior == DROP_RESTRICT;
	foreach(cell, roleSpecsToIds(drop->roles))
		if (has_privs_of_role(GetUserId(), lfirst_oid(cell)))
			add_owned_by(reach, lfirst_oid(cell));
}

/* The server will not retype an attribute of a row type that any column has. */
static void
add_row_type(Reach *reach, const AlterTableStmt *alter)
{
	bool reshapes = false;
	ListCell *cell;

	foreach(cell, alter->cmds)
	{
		AlterTableType kind = lfirst_node(AlterTableCmd, cell)->subtype;

		reshapes |= kind == AT_AddColumn || kind == AT_DropColumn;
		reach->is_restricted |= kind == AT_AlterColumnType;
	}
	reach->label = reach->is_restricted ? NULL : "";
	if (reshapes || reach->is_restricted)
		add_named(reach, TypeRelationId,
				  get_rel_type_id(RangeVarGetRelid(alter->relation, NoLock, true)));
}

static void
add_type(Reach *reach, List *name)
{
	add_named(reach, TypeRelationId, typenameTypeId(NULL, makeTypeNameFromNameList(name)));
}

/* Nor will it check a constraint of a domain that any column has in an array or a row. */
static void
add_domain(Reach *reach, const AlterDomainStmt *alter)
{
	reach->is_restricted = true;
	if (alter->subtype == 'O' || alter->subtype == 'V' ||
		(alter->subtype == 'C' && !castNode(Constraint, alter->def)->skip_validation))
		add_type(reach, alter->typeName);
}

static void
add_statement(Reach *reach, Node *tree)
{
	if (IsA(tree, DropStmt))
		add_dropped(reach, (DropStmt *) tree);
	else if (IsA(tree, DropOwnedStmt))
		add_owned(reach, (DropOwnedStmt *) tree);
	else if (IsA(tree, AlterTableStmt))
		add_row_type(reach, (AlterTableStmt *) tree);
	else if (IsA(tree, AlterDomainStmt))
		add_domain(reach, (AlterDomainStmt *) tree);
	else if (IsA(tree, AlterEnumStmt) && ((AlterEnumStmt *) tree)->oldVal != NULL)
	{
		reach->label = ((AlterEnumStmt *) tree)->oldVal;
		add_type(reach, ((AlterEnumStmt *) tree)->typeName);
	}
}

/* Adds all that depends on the objects.  What happens to a column happens to its row type too. */
static void
spread(Reach *reach)
{
	for (int i = 0; i < list_length(reach->objects); i++)
	{
		const ObjectAddress *object = list_nth(reach->objects, i);
		ListCell *cell;

		CHECK_FOR_INTERRUPTS();
		if (object->objectSubId != 0)
		{
			add_object(reach, TypeRelationId, get_rel_type_id(object->objectId), 0);
			continue;
		}
		foreach(cell, ces_find_dependents(object->classId, object->objectId))
		{
			const ObjectAddress *user = lfirst(cell);

			add_object(reach, user->classId, user->objectId, user->objectSubId);
		}
	}
}

/* Returns a list of ObjectAddress: the columns in schema cdc that the statement reaches. */
static List *
find_pins(const Reach *reach)
{
	Oid schema = get_namespace_oid("cdc", true);
	List *other_tables = NIL;
	List *pins = NIL;
	ListCell *cell;

	foreach(cell, reach->objects)
	{
		ObjectAddress *column = lfirst(cell);

		if (column->objectSubId == 0 || drops_relation(reach, column->objectId))
			continue;
		if (get_rel_namespace(column->objectId) == schema)
			pins = lappend(pins, column);
		else
			other_tables = lappend_oid(other_tables, column->objectId);
	}

	/* The statement is going to fail if a source still has the type. */
	foreach(cell, pins)
		if (reach->is_restricted &&
			list_member_oid(other_tables,
							ces_change_table_source(((ObjectAddress *) lfirst(cell))->objectId)))
			return NIL;
	return pins;
}

static bool
has_change_tables(void)
{
	CesConfigScan scan;
	bool found;

	ces_config_begin(&scan, "capture_instance");
	found = ces_config_next(&scan);
	ces_config_end(&scan);
	return found;
}

/* Call this first: we may wait for capture, which cannot read a row type that is locked. */
void
ces_release_types(CesStatement *statement, Node *tree)
{
	HASHCTL options = {.keysize = sizeof(ObjectAddress),
					   .entrysize = sizeof(ObjectAddress),
					   .hcxt = CurrentMemoryContext};
	Reach reach = {0};

	if (!OidIsValid(statement->extension) || ces_is_elevated() || !has_change_tables())
		return;

	reach.seen = hash_create("ces reach", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	add_statement(&reach, tree);
	spread(&reach);
	ces_statement_release_columns(statement, find_pins(&reach), reach.label);
	hash_destroy(reach.seen);
}
