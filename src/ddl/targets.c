/*
 * targets.c
 *		Finds the tracked tables that a statement is about to change.
 *
 * A table may become tracked while the statement waits for its lock.  So we take that lock first,
 * with the statement's own check of ownership, and only then ask whether the table is tracked.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "compat.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "catalog/feature.h"
#include "ddl/keys.h"
#include "ddl/names.h"
#include "ddl/other_slots.h"
#include "ddl/retype.h"
#include "ddl/rows.h"
#include "ddl/targets.h"
#include "ddl/types.h"
#include "decode/lineage.h"

static const CesIntent unknown_intent = {.kind = CES_INTENT_UNKNOWN};

/* Returns the relations in a schema, in an extension, or of a composite type. */
List *
ces_find_dependent_relations(Oid catalog, Oid object)
{
	List *relations = NIL;
	ListCell *cell;

	foreach(cell, ces_find_dependents(catalog, object))
	{
		ObjectAddress *dependent = lfirst(cell);

		if (dependent->classId == RelationRelationId && dependent->objectSubId == 0)
			relations = lappend_oid(relations, dependent->objectId);
	}
	return relations;
}

/*
 * Notes those of the relations that are tracked in their own right.  A partition that is tracked
 * only through its parent is reported with the parent's columns and name, so its own do not matter.
 */
static void
note_each(CesStatement *statement, List *relations, CesIntent intent)
{
	ListCell *cell;

	foreach(cell, relations)
		if (ces_is_tracked_by_name(lfirst_oid(cell)))
			ces_statement_note(statement, lfirst_oid(cell), intent);
}

static void
note_if_tracked(CesStatement *statement, Oid relid, CesIntentKind kind)
{
	if (ces_is_tracked(relid))
		ces_statement_note(statement, relid, (CesIntent){.kind = kind});
}

static bool
is_identity_index(Oid index)
{
	HeapTuple row = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(index));
	bool result;

	if (!HeapTupleIsValid(row))
		return false;
	result = ((Form_pg_index) GETSTRUCT(row))->indisprimary ||
			 ((Form_pg_index) GETSTRUCT(row))->indisreplident;
	ReleaseSysCache(row);
	return result;
}

/* A partition's or a child's own key does matter, since it may be all that the log has of a row. */
static void
note_index_drop(CesStatement *statement, Oid index, CesIntent intent)
{
	Oid relid = IndexGetRelation(index, false);

	if (ces_is_tracked_by_name(relid) || (is_identity_index(index) && ces_is_tracked(relid)))
		ces_statement_note(statement, relid, intent);
}

/* Returns the tables that a change to a column of this table or composite type reaches. */
static List *
find_descendants(Oid relid, bool recurse)
{
	List *tables = NIL;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_COMPOSITE_TYPE)
		return recurse ? find_all_inheritors(relid, AccessExclusiveLock, NULL)
					   : list_make1_oid(relid);

	foreach(cell, ces_find_dependent_relations(TypeRelationId, get_rel_type_id(relid)))
		if (lfirst_oid(cell) != relid)
			tables = list_concat(tables, find_descendants(lfirst_oid(cell), true));
	return tables;
}

static void
note_descendants(CesStatement *statement, Oid relid, bool recurse, CesIntent intent)
{
	note_each(statement, find_descendants(relid, recurse), intent);
}

/* A generated column's new expression may read what the same statement adds, so it is not tried. */
static CesIntent
new_expression_intent(const AlterTableCmd *command, Oid table)
{
	if (!ces_find_row(table, AccessExclusiveLock, NULL, NULL))
		return unknown_intent;
	return (CesIntent){.kind = CES_INTENT_REWRITE_COLUMN, .subject = command->name};
}

/* A partition or a child may have an expression of its own, which changes its parents' rows. */
static void
note_parents_values(CesStatement *statement, Oid relid, const AlterTableCmd *command)
{
	Relation table = relation_open(relid, NoLock);
	List *parents = list_delete_first(ces_lineage(table));
	ListCell *cell;

	relation_close(table, NoLock);
	foreach(cell, parents)
		if (ces_is_tracked_by_name(lfirst_oid(cell)))
			ces_statement_note(statement, lfirst_oid(cell), new_expression_intent(command, relid));
}

/* What a column's new type or expression does depends on each table's rows. */
static void
note_new_values(CesStatement *statement, Oid relid, bool recurse, const AlterTableCmd *command)
{
	ListCell *cell;

	foreach(cell, find_descendants(relid, recurse))
	{
		Oid table = lfirst_oid(cell);

		if (ces_is_tracked_by_name(table))
			ces_statement_note(statement, table,
							   ces_sets_expression(command)
								   ? new_expression_intent(command, table)
								   : ces_retype_intent(relid, command, table));
	}
	if (ces_sets_expression(command))
		note_parents_values(statement, relid, command);
}

/* The caller's lock on the parent keeps its partitions in place. */
static void
note_detach(CesStatement *statement, Oid parent, const AlterTableCmd *command)
{
	PartitionCmd *detach = castNode(PartitionCmd, command->def);
	Oid partition = RangeVarGetRelid(detach->name, NoLock, true);
	CesIntentKind kind = detach->concurrent ? CES_INTENT_DETACH_CONCURRENTLY : CES_INTENT_DETACH;

	if (command->subtype == AT_DetachPartitionFinalize)
		kind = CES_INTENT_FINISH_DETACHING;
	if (OidIsValid(partition) && get_rel_relispartition(partition) &&
		get_partition_parent(partition, true) == parent)
		note_if_tracked(statement, partition, kind);
}

/* A table that is tracked in its own right may get a key from its new parent. */
static void
note_attach(CesStatement *statement, const PartitionCmd *attach)
{
	Oid partition = RangeVarGetRelid(attach->name, NoLock, true);

	if (OidIsValid(partition))
		note_each(statement, find_all_inheritors(partition, NoLock, NULL), unknown_intent);
}

static void
note_command(CesStatement *statement, Oid relid, bool recurse, const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddColumn:
		case AT_ColumnDefault:
		case AT_DropNotNull:
		case AT_SetNotNull:
			note_descendants(statement, relid, recurse, unknown_intent);
			break;
		case AT_AlterColumnType:
			note_new_values(statement, relid, recurse, command);
			break;
		case AT_AddConstraint:
			note_descendants(statement, relid,
							 recurse &&
								 castNode(Constraint, command->def)->contype == CONSTR_PRIMARY,
							 unknown_intent);
			if (castNode(Constraint, command->def)->contype == CONSTR_PRIMARY &&
				!ces_is_tracked_by_name(relid))
				note_if_tracked(statement, relid, CES_INTENT_UNKNOWN);
			break;
		case AT_ReplicaIdentity:
			if (castNode(ReplicaIdentityStmt, command->def)->identity_type != REPLICA_IDENTITY_FULL)
				note_if_tracked(statement, relid, CES_INTENT_WEAKEN_IDENTITY);
			break;
		case AT_SetUnLogged:
			note_if_tracked(statement, relid, CES_INTENT_SET_UNLOGGED);
			break;
		case AT_SetAccessMethod:
			if (strcmp(command->name ? command->name : default_table_access_method, "heap") != 0)
				note_if_tracked(statement, relid, CES_INTENT_LEAVE_HEAP);
			break;
		case AT_AttachPartition:
			note_attach(statement, castNode(PartitionCmd, command->def));
			break;
		case AT_AddInherit:
		case AT_DropInherit:
			/* The note tells which tables it was below; row_changes() finds those it has left. */
			note_if_tracked(statement, relid, CES_INTENT_DETACH);
			break;
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			note_detach(statement, relid, command);
			break;
		default:
			if (ces_sets_expression(command))
				note_new_values(statement, relid, recurse, command);
			else
				note_descendants(statement, relid, false, unknown_intent);
	}
}

static void
note_alter_table(CesStatement *statement, AlterTableStmt *alter)
{
	Oid relid = AlterTableLookupRelation(alter, AlterTableGetLockLevel(alter->cmds));
	ListCell *cell;

	if (OidIsValid(relid))
		foreach(cell, alter->cmds)
			note_command(statement, relid, alter->relation->inh, lfirst_node(AlterTableCmd, cell));
}

/* Returns InvalidOid if there is no such relation. */
static Oid
lock_owned(const RangeVar *name, LOCKMODE mode)
{
	return RangeVarGetRelidExtended(name, mode, RVR_MISSING_OK, RangeVarCallbackOwnsRelation, NULL);
}

static bool
is_index(Oid relid)
{
	char kind = get_rel_relkind(relid);

	return kind == RELKIND_INDEX || kind == RELKIND_PARTITIONED_INDEX;
}

static void
note_rename(CesStatement *statement, const RenameStmt *rename)
{
	ObjectType type = rename->renameType;
	Oid relid;

	if (type == OBJECT_SCHEMA)
	{
		Oid schema = get_namespace_oid(rename->subname, true);

		note_each(statement, ces_find_dependent_relations(NamespaceRelationId, schema),
				  unknown_intent);
	}
	else if (type == OBJECT_COLUMN || type == OBJECT_ATTRIBUTE)
	{
		relid = lock_owned(rename->relation, AccessExclusiveLock);
		if (OidIsValid(relid))
			note_descendants(statement, relid, rename->relation->inh, unknown_intent);
	}
	else if (type == OBJECT_TABLE || type == OBJECT_INDEX || type == OBJECT_TABCONSTRAINT)
	{
		/* ALTER TABLE renames indexes too, and ALTER INDEX tables. */
		relid = lock_owned(rename->relation,
						   type == OBJECT_INDEX ? ShareUpdateExclusiveLock : AccessExclusiveLock);
		note_if_tracked(statement, is_index(relid) ? IndexGetRelation(relid, false) : relid,
						CES_INTENT_UNKNOWN);
	}
}

static void
note_set_schema(CesStatement *statement, const AlterObjectSchemaStmt *move)
{
	statement->new_schema = get_namespace_oid(move->newschema, true);
	if (move->objectType == OBJECT_TABLE)
		note_if_tracked(statement, lock_owned(move->relation, AccessExclusiveLock),
						CES_INTENT_UNKNOWN);
	else if (move->objectType == OBJECT_EXTENSION)
	{
		Oid extension = get_extension_oid(strVal(move->object), true);

		note_each(statement, ces_find_dependent_relations(ExtensionRelationId, extension),
				  unknown_intent);
	}
}

/* What else is dropped comes to light object by object, in ces_note_drop(). */
static void
note_drop_statement(CesStatement *statement, const DropStmt *drop)
{
	statement->drops_indexes = drop->removeType == OBJECT_INDEX;
	if (drop->removeType == OBJECT_EXTENSION && list_member(drop->objects, makeString("ces")) &&
		superuser())
	{
		ces_lock_configuration(ExclusiveLock);
		ces_await_other_slots(
			ces_find_dependent_relations(ExtensionRelationId, statement->extension));
		ces_statement_end_tracking(statement);
	}
}

/* This reads no catalog, since the transaction may have failed. */
bool
ces_may_change_tables(const Node *tree)
{
	switch (nodeTag(tree))
	{
		case T_AlterDomainStmt:
		case T_AlterEnumStmt:
		case T_AlterObjectSchemaStmt:
		case T_AlterPublicationStmt:
		case T_AlterTableStmt:
		case T_CreateForeignTableStmt:
		case T_CreatePublicationStmt:
		case T_CreateSchemaStmt:
		case T_CreateStmt:
		case T_CreateTableAsStmt:
		case T_DropOwnedStmt:
		case T_DropRoleStmt:
		case T_DropStmt:
		case T_RenameStmt:
		case T_TruncateStmt:
			return true;
		case T_ExplainStmt:
			return castNode(Query, ((const ExplainStmt *) tree)->query)->utilityStmt != NULL;
		case T_IndexStmt:
			return ((const IndexStmt *) tree)->unique && !((const IndexStmt *) tree)->concurrent;
		case T_ViewStmt:
			return ((const ViewStmt *) tree)->replace;
		default:
			return false;
	}
}

void
ces_note_targets(CesStatement *statement, Node *tree)
{
	statement->renames = IsA(tree, RenameStmt) || IsA(tree, AlterObjectSchemaStmt);
	if (statement->renames)
		ces_statement_note_filters(statement);

	if (IsA(tree, AlterTableStmt))
		note_alter_table(statement, (AlterTableStmt *) tree);
	else if (IsA(tree, RenameStmt))
		note_rename(statement, (RenameStmt *) tree);
	else if (IsA(tree, AlterObjectSchemaStmt))
		note_set_schema(statement, (AlterObjectSchemaStmt *) tree);
	else if (IsA(tree, DropStmt))
		note_drop_statement(statement, (DropStmt *) tree);
	else if (IsA(tree, AlterEnumStmt))
		ces_note_enum_keys(statement, (AlterEnumStmt *) tree);
	else if (IsA(tree, IndexStmt))
		ces_note_new_index(statement, lock_owned(((IndexStmt *) tree)->relation, ShareLock));
	else if (IsA(tree, CreatePublicationStmt))
		statement->publication = ((CreatePublicationStmt *) tree)->pubname;
	else if (IsA(tree, AlterPublicationStmt))
		statement->publication = ((AlterPublicationStmt *) tree)->pubname;
}

/*
 * An object is about to go, perhaps by CASCADE.  A key's index goes before its constraint, and both
 * before their columns, so the first shape that we record of a table is complete.
 */
void
ces_note_drop(CesStatement *statement, Oid catalog, Oid object, int column)
{
	Assert(OidIsValid(statement->extension));

	if (column == 0)
		ces_note_lost_name(statement, catalog, object);

	if (getExtensionOfObject(catalog, object) == statement->extension)
		statement->extension = InvalidOid;
	else if (catalog == AttrDefaultRelationId)
	{
		ObjectAddress owner = GetAttrDefaultColumnAddress(object);

		ces_note_key_column(statement, owner.objectId, (AttrNumber) owner.objectSubId);
	}
	else if (catalog != RelationRelationId)
		return;
	else if (is_index(object))
		note_index_drop(statement, object,
						statement->drops_indexes ? (CesIntent){.kind = CES_INTENT_DROP_INDEX,
															   .subject = get_rel_name(object)}
												 : unknown_intent);
	else if (column != 0)
		note_each(statement, list_make1_oid(object), unknown_intent);
	else
		note_if_tracked(statement, object, CES_INTENT_DROP);
}
