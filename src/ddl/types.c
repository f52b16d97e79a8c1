/*
 * types.c
 *		Finds the tracked columns whose values read differently after a change inside a type.
 *
 * Renaming an enum's label changes a value that holds the label.  Adding or dropping an attribute
 * changes a value that holds a row of that type, which may be a table's or a view's.  Renaming or
 * dropping an object changes a value that names it (names.c).  Each can
 * lie at any depth of arrays, domains, composites and ranges.
 *
 * Such a statement names no tracked table and is quick, so we look when it has run.  By then it has
 * checked its user's rights, and we may lock the tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/multirangetypes.h"
#include "utils/syscache.h"

#include "catalog/claims.h"
#include "ddl/keys.h"
#include "ddl/names.h"
#include "ddl/rows.h"
#include "ddl/types.h"

typedef struct Search
{
	CesStatement *statement;
	Oid type;		  /* InvalidOid to look for lost names instead */
	Oid label;		  /* InvalidOid if every value of the type has changed */
	List *containers; /* the type, and the types that can hold it */

	const char *column_name;
	Oid leaf;
	AttrNumber number; /* of the column in that table */
} Search;

static bool holds(const Search *search, Datum value, Oid type);

/* Returns a list of ObjectAddress: what depends directly on the object. */
List *
ces_find_dependents(Oid catalog, Oid object)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	List *dependents = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(catalog));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(dependencies, DependReferenceIndexId, true, NULL, 2, keys);
	while ((row = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(row);
		ObjectAddress *dependent = palloc(sizeof(ObjectAddress));

		ObjectAddressSubSet(*dependent, dependency->classid, dependency->objid,
							dependency->objsubid);
		dependents = lappend(dependents, dependent);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return dependents;
}

static bool
array_holds(const Search *search, ArrayType *array)
{
	ArrayIterator iterator = array_create_iterator(array, 0, NULL);
	Datum element;
	bool isnull;

	while (array_iterate(iterator, &element, &isnull))
		if (!isnull && holds(search, element, ARR_ELEMTYPE(array)))
			return true;
	return false;
}

static bool
row_holds(const Search *search, HeapTupleHeader row, Oid type)
{
	TupleDesc descriptor = lookup_rowtype_tupdesc(type, -1);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row};
	bool found = false;

	for (int i = 0; !found && i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		bool isnull;
		Datum field = SPI_getbinval(&tuple, descriptor, i + 1, &isnull);

		found = !isnull && !attribute->attisdropped && holds(search, field, attribute->atttypid);
	}
	ReleaseTupleDesc(descriptor);
	return found;
}

static bool
range_holds(const Search *search, RangeType *range)
{
	TypeCacheEntry *type = lookup_type_cache(RangeTypeGetOid(range), TYPECACHE_RANGE_INFO);
	Oid element = type->rngelemtype->type_id;
	RangeBound lower;
	RangeBound upper;
	bool is_empty;

	range_deserialize(type, range, &lower, &upper, &is_empty);
	return !is_empty && ((!lower.infinite && holds(search, lower.val, element)) ||
						 (!upper.infinite && holds(search, upper.val, element)));
}

static bool
multirange_holds(const Search *search, MultirangeType *ranges)
{
	TypeCacheEntry *type =
		lookup_type_cache(MultirangeTypeGetOid(ranges), TYPECACHE_MULTIRANGE_INFO);

	for (uint32 i = 0; i < ranges->rangeCount; i++)
		if (range_holds(search, multirange_get_range(type->rngtype, ranges, i)))
			return true;
	return false;
}

/* Returns whether a value that is not NULL is, or has within it, one that has changed. */
static bool
holds(const Search *search, Datum value, Oid type)
{
	check_stack_depth();
	if (type == search->type)
		return !OidIsValid(search->label) || DatumGetObjectId(value) == search->label;
	if (OidIsValid(search->type) && !list_member_oid(search->containers, type))
		return false;
	if (!OidIsValid(search->type) && ces_names_lost_object(search->statement, value, type))
		return true;

	switch (get_typtype(type))
	{
		case TYPTYPE_DOMAIN:
			return holds(search, value, getBaseType(type));
		case TYPTYPE_COMPOSITE:
			return row_holds(search, (HeapTupleHeader) PG_DETOAST_DATUM(value), type);
		case TYPTYPE_RANGE:
			return range_holds(search, DatumGetRangeTypeP(value));
		case TYPTYPE_MULTIRANGE:
			return multirange_holds(search, DatumGetMultirangeTypeP(value));
		default:
			return type_is_array(type) && array_holds(search, DatumGetArrayTypeP(value));
	}
}

static bool
column_holds(TupleTableSlot *row, void *argument)
{
	Search *search = argument;
	bool isnull;
	Datum value;

	if (row->tts_tableOid != search->leaf)
	{
		search->leaf = row->tts_tableOid;
		search->number = get_attnum(search->leaf, search->column_name);
	}
	value = slot_getattr(row, search->number, &isnull);
	return !isnull && holds(search, value,
							TupleDescAttr(row->tts_tupleDescriptor, search->number - 1)->atttypid);
}

/* Completes search->containers, and returns the tracked columns that have one of those types. */
static List *
find_columns(Search *search)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(search->containers); i++)
	{
		ListCell *cell;

		foreach(cell, ces_find_dependents(TypeRelationId, list_nth_oid(search->containers, i)))
		{
			ObjectAddress *user = lfirst(cell);
			Oid container = user->classId == TypeRelationId ? user->objectId : InvalidOid;

			if (user->classId == RelationRelationId && user->objectSubId > 0)
			{
				container = get_rel_type_id(user->objectId);
				if (ces_is_tracked_by_name(user->objectId))
					columns = lappend(columns, user);
			}
			if (OidIsValid(container))
				search->containers = list_append_unique_oid(search->containers, container);
		}
	}
	return columns;
}

/* The column may have been dropped, by this statement or while we waited. */
static bool
has_changed_value(Search *search, const ObjectAddress *column, LOCKMODE mode)
{
	LockRelationOid(column->objectId, mode);
	search->column_name = get_attname(column->objectId, column->objectSubId, true);
	search->leaf = InvalidOid;
	return search->column_name != NULL && get_attnum(column->objectId, search->column_name) > 0 &&
		   ces_find_row(column->objectId, mode, column_holds, search);
}

/* Writers wait, or a row that one of them has yet to commit would be sent with the old text. */
static void
note_columns(Search *search, const List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
		ces_claim_family(((ObjectAddress *) lfirst(cell))->objectId, true);
	ces_claims_take();

	foreach(cell, columns)
	{
		ObjectAddress *column = lfirst(cell);

		if (has_changed_value(search, column, ShareLock))
			ces_statement_note(search->statement, column->objectId,
							   (CesIntent){.kind = CES_INTENT_REWRITE_COLUMN,
										   .subject = search->column_name});
	}
}

static void
note_changed_type(CesStatement *statement, Oid type, Oid label)
{
	Search search = {.statement = statement,
					 .type = type,
					 .label = label,
					 .containers = list_make1_oid(type)};
	List *columns = find_columns(&search);
	ListCell *cell;

	note_columns(&search, columns);
	if (!OidIsValid(label))
		foreach(cell, columns)
			ces_statement_list_naming_columns(statement,
											  ((ObjectAddress *) lfirst(cell))->objectId);
}

/*
 * Drops are common, and seldom of what a row names.  So a drop keeps writers out only of a table
 * that has such a row.
 */
static void
note_lost_names(CesStatement *statement)
{
	Search search = {.statement = statement};
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, ces_find_naming_columns(statement))
		if (statement->renames || has_changed_value(&search, lfirst(cell), AccessShareLock))
			columns = lappend(columns, lfirst(cell));
	if (columns != NIL)
		note_columns(&search, columns);
}

/* Call this before the statement.  A key's schema lists an enum's labels, used or not. */
void
ces_note_enum_keys(CesStatement *statement, const AlterEnumStmt *alter)
{
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(alter->typeName));
	Search search = {.containers = list_make1_oid(type)};
	ListCell *cell;

	foreach(cell, find_columns(&search))
	{
		const ObjectAddress *column = lfirst(cell);

		ces_note_key_column(statement, column->objectId, (AttrNumber) column->objectSubId);
	}
}

/* Call this when the statement has run. */
void
ces_note_changed_types(CesStatement *statement, Node *tree)
{
	ListCell *cell;

	if (!OidIsValid(statement->extension))
		return;
	CommandCounterIncrement();

	if (IsA(tree, AlterEnumStmt) && ((AlterEnumStmt *) tree)->oldVal != NULL)
	{
		AlterEnumStmt *rename = (AlterEnumStmt *) tree;
		Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(rename->typeName));

		note_changed_type(statement, type,
						  GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type),
										  CStringGetDatum(rename->newVal)));
	}

	list_sort(statement->reshaped, list_oid_cmp);
	list_deduplicate_oid(statement->reshaped);
	foreach(cell, statement->reshaped)
	{
		Oid type = get_rel_type_id(lfirst_oid(cell));

		if (OidIsValid(type))
			note_changed_type(statement, type, InvalidOid);
	}
	note_lost_names(statement);
}
