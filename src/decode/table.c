/*
 * table.c
 *		A tracked table's shape, as consumers know it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "commands/dbcommands.h"
#include "compat.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "decode/relations.h"
#include "decode/table.h"

/* A partition or a child has its parent's columns, but perhaps in another order. */
static int
source_of(Form_pg_attribute attribute, Relation leaf)
{
	if (attribute->attrelid == RelationGetRelid(leaf))
		return attribute->attnum - 1;
	return get_attnum(RelationGetRelid(leaf), NameStr(attribute->attname)) - 1;
}

/* The server's result may stand in a buffer of a kilobyte, and ours is kept for long. */
static char *
type_name_of(Form_pg_attribute attribute)
{
	char *buffer = format_type_with_typemod(attribute->atttypid, attribute->atttypmod);
	char *name = pstrdup(buffer);

	pfree(buffer);
	return name;
}

/* A type's name includes its schema's, which can change without the type or the table. */
static void
watch_type_name(Oid type)
{
	ces_relations_watch(TYPEOID, type);
	ces_relations_watch(NAMESPACEOID, GetSysCacheOid1(TYPEOID, Anum_pg_type_typnamespace,
													  ObjectIdGetDatum(type)));
}

static void
describe_columns(CesTable *table, TupleDesc descriptor, Relation leaf)
{
	int index = -1;

	table->columns = palloc0(descriptor->natts * sizeof(CesColumn));
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		CesColumn *column = &table->columns[table->column_count];

		if (attribute->attisdropped)
			continue;
		index++;

		/* Its value is not in the log, and must not pass for NULL. */
		if (ces_attribute_is_virtual(attribute))
			continue;

		column->name = pstrdup(NameStr(attribute->attname));
		column->type_name = type_name_of(attribute);
		column->number = attribute->attnum;
		column->index = index;
		column->source = source_of(attribute, leaf);
		Assert(column->source >= 0 && column->source < RelationGetNumberOfAttributes(leaf));
		column->base_typmod = attribute->atttypmod;
		column->base_type = getBaseTypeAndTypmod(attribute->atttypid, &column->base_typmod);
		column->length = attribute->attlen;
		column->by_value = attribute->attbyval;
		column->not_null =
			ces_never_null(descriptor, i) && ces_never_null(RelationGetDescr(leaf), column->source);
		watch_type_name(attribute->atttypid);
		table->column_count++;
	}
}

static void
add_key_column(CesTable *table, AttrNumber number)
{
	for (int i = 0; i < table->column_count; i++)
	{
		if (table->columns[i].number == number)
		{
			table->columns[i].is_key = true;
			table->key[table->key_count++] = i;
		}
	}
}

/* The caller releases the tuple. */
static HeapTuple
look_up_index(Oid index)
{
	HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for index %u", index);
	return tuple;
}

/*
 * The primary key's index, or InvalidOid.  A deferrable key is not unique in the middle of a
 * statement, so it identifies no row.
 */
Oid
ces_key_index(Relation relation)
{
	ListCell *cell;

	foreach(cell, RelationGetIndexList(relation))
	{
		HeapTuple row = look_up_index(lfirst_oid(cell));
		Form_pg_index index = (Form_pg_index) GETSTRUCT(row);
		bool is_key = index->indisprimary && index->indimmediate;

		ReleaseSysCache(row);
		if (is_key)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

static void
describe_key(CesTable *table, Relation relation)
{
	Oid index_id = ces_key_index(relation);
	HeapTuple row;
	Form_pg_index index;

	if (!OidIsValid(index_id))
		return;
	row = look_up_index(index_id);
	index = (Form_pg_index) GETSTRUCT(row);
	table->key = palloc(index->indnkeyatts * sizeof(int));
	for (int i = 0; i < index->indnkeyatts; i++)
		add_key_column(table, index->indkey.values[i]);
	ReleaseSysCache(row);
}

/* Describes table "relid" for the rows stored in "leaf": itself, or a table below it. */
CesTable *
ces_table_describe(Oid relid, Relation leaf)
{
	CesTable *table = palloc0(sizeof(CesTable));
	Relation relation = RelationIdGetRelation(relid);

	if (!RelationIsValid(relation))
		elog(ERROR, "could not open relation with OID %u", relid);

	table->relid = relid;
	table->database = get_database_name(MyDatabaseId);
	table->schema = get_namespace_name(RelationGetNamespace(relation));
	table->name = pstrdup(RelationGetRelationName(relation));
	ces_relations_watch(DATABASEOID, MyDatabaseId);
	ces_relations_watch(NAMESPACEOID, RelationGetNamespace(relation));
	describe_columns(table, RelationGetDescr(relation), leaf);
	describe_key(table, relation);

	RelationClose(relation);
	return table;
}

/*
 * Names a table for a message.  A worker may call this anywhere, and can go on decoding after it.
 */
void
ces_table_name(Oid relid, char *name, Size size)
{
	MemoryContext memory = CurrentMemoryContext;
	bool needs_transaction = !IsTransactionState();
	char *table;

	if (needs_transaction)
	{
		ces_catalogs_enter_present();
		StartTransactionCommand();
	}

	if ((table = get_rel_name(relid)) != NULL)
		snprintf(name, size, "%s.%s", get_namespace_name(get_rel_namespace(relid)), table);
	else
		snprintf(name, size, "%u", relid);

	if (needs_transaction)
	{
		CommitTransactionCommand();
		ces_catalogs_leave_present();
		MemoryContextSwitchTo(memory);
	}
}

/* Returns an index into table->columns, or -1. */
int
ces_table_find_column(const CesTable *table, const char *name)
{
	for (int i = 0; i < table->column_count; i++)
		if (strcmp(table->columns[i].name, name) == 0)
			return i;
	return -1;
}

/*
 * Returns the names of the columns that this one is generated from.  The expression that counts is
 * that of the partition which stores the row.
 */
List *
ces_generation_sources(const CesColumn *column, Relation leaf)
{
	TupleDesc descriptor = RelationGetDescr(leaf);
	List *names = NIL;
	ListCell *cell;

	if (!TupleDescAttr(descriptor, column->source)->attgenerated)
		return NIL;

	foreach(cell, pull_var_clause(build_column_default(leaf, column->source + 1), 0))
	{
		AttrNumber number = lfirst_node(Var, cell)->varattno;

		if (number > 0)
			names =
				lappend(names, pstrdup(NameStr(TupleDescAttr(descriptor, number - 1)->attname)));
	}
	return names;
}

/*
 * Whether an update changed the column.  Values are compared as stored, since 1.0 and 1.00 are
 * equal but do not read the same.
 */
bool
ces_column_changed(const CesColumn *column, const CesRow *row)
{
	int source = column->source;

	Assert(row->operation == CES_UPDATE);

	/* Only an unchanged value is left out of a new row, and only an unchanged key of an old one. */
	if (!ces_image_has(row->new, column))
		return false;
	if (!ces_image_has(row->old, column))
		return !column->is_key;

	if (row->old->nulls[source] || row->new->nulls[source])
		return row->old->nulls[source] != row->new->nulls[source];
	if (row->old->values[source] == row->new->values[source])
		return false;
	return !datum_image_eq(row->old->values[source], row->new->values[source], column->by_value,
						   column->length);
}
