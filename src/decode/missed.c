/*
 * missed.c
 *		Finds in the log the DDL that changed a tracked table's rows while the guards were absent.
 *
 * The guards leave word in each transaction in which they have judged a statement.  In any other,
 * we take the tables that it invalidated, and compare their catalog rows before and after it.  The
 * log does not say whether a partition had rows, or whether a rewrite kept their values, so each
 * counts as a loss.  The sink hears of it as a control record of the kind "missed", whose "name" is
 * the tracked table's and whose "payload" is the reason.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "catalog/config.h"
#include "decode/lineage.h"
#include "decode/missed.h"
#include "decode/relations.h"

#define UNSEEN " while ces was not loaded"
#define WAS_UNLOGGED "the table, or a part of it, was unlogged until now"
#define LOGS_NO_OLD_ROWS "a part of the table logs no old rows, until it gets REPLICA IDENTITY FULL"

void
ces_missed_begin(CesMissed *missed)
{
	*missed = (CesMissed){.feature = missed->feature, .memory = missed->memory};
	MemoryContextReset(missed->memory);
}

/* Returns a copy of the table's row of pg_class, or NULL. */
static Form_pg_class
class_at(Oid relid, Snapshot snapshot)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, snapshot, 1, &key);
	row = heap_copytuple(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return row ? (Form_pg_class) GETSTRUCT(row) : NULL;
}

/*
 * Call this for each change to a user_catalog_table.  A transaction that starts tracking a table
 * had ces loaded, though the guards said nothing of what it did to the table before that.
 */
void
ces_missed_note_catalog_change(CesMissed *missed, Relation table)
{
	if (!missed->changes_members &&
		RelationGetRelid(table) == ces_config_table(ces_membership_table(missed->feature)))
		missed->changes_members = true;
}

/* Its schema may have been dropped along with it. */
static char *
name_of(Form_pg_class table)
{
	return quote_qualified_identifier(get_namespace_name(table->relnamespace),
									  NameStr(table->relname));
}

static void
add_loss(CesMissed *missed, Form_pg_class table, const char *reason)
{
	MemoryContext previous;
	CesControl *loss;
	ListCell *cell;

	if (table == NULL || !ces_is_member(missed->feature, table->oid))
		return;
	foreach(cell, missed->losses)
		if (((CesControl *) lfirst(cell))->relid == table->oid)
			return;

	previous = MemoryContextSwitchTo(missed->memory);
	loss = palloc(sizeof(CesControl));
	*loss = (CesControl){.kind = "missed",
						 .relid = table->oid,
						 .name = name_of(table),
						 .payload = reason};
	missed->losses = lappend(missed->losses, loss);
	MemoryContextSwitchTo(previous);
}

static void
add_losses(CesMissed *missed, List *tables, const char *reason)
{
	ListCell *cell;

	foreach(cell, tables)
		add_loss(missed, class_at(lfirst_oid(cell), NULL), reason);
}

/*
 * Call this for each row that ALTER TABLE copies to the table's new file.  VACUUM FULL and CLUSTER
 * log no rows.  A tracked table that is unlogged became so unseen, whoever watches it now.
 */
void
ces_missed_note_rewrite(CesMissed *missed, Oid relid)
{
	MemoryContext previous;

	if (list_member_oid(missed->rewritten, relid))
		return;
	previous = MemoryContextSwitchTo(missed->memory);
	missed->rewritten = lappend_oid(missed->rewritten, relid);
	MemoryContextSwitchTo(previous);

	if (get_rel_persistence(relid) == RELPERSISTENCE_UNLOGGED)
		add_losses(missed, ces_inheritance(relid, NULL), WAS_UNLOGGED);
}

/* Call this for an update or a delete in a table that has no replica identity. */
void
ces_missed_note_no_identity(CesMissed *missed, Relation leaf)
{
	add_losses(missed, ces_lineage(leaf), LOGS_NO_OLD_ROWS);
}

/* Whether later transactions will have a loss for the same reason. */
bool
ces_missed_is_lasting(const char *reason)
{
	return strcmp(reason, LOGS_NO_OLD_ROWS) == 0;
}

static void
compare_table(CesMissed *missed, const ReorderBufferTXN *txn, Oid relid, Snapshot before)
{
	Form_pg_class old = class_at(relid, before);
	Form_pg_class new = class_at(relid, NULL);
	Form_pg_class either = old ? old : new;
	List *old_lineage;
	List *new_lineage;

	if (either == NULL || either->relpersistence == RELPERSISTENCE_TEMP ||
		(either->relkind != RELKIND_RELATION && either->relkind != RELKIND_PARTITIONED_TABLE &&
		 either->relkind != RELKIND_FOREIGN_TABLE))
		return;

	/* An empty table has no row to copy, but may have lost its rows while it was unlogged. */
	if (old != NULL && new != NULL &&
		old->relpersistence == RELPERSISTENCE_UNLOGGED &&new->relpersistence ==
			RELPERSISTENCE_PERMANENT)
		add_losses(missed, ces_inheritance(relid, before), WAS_UNLOGGED);
	if (missed->is_guarded)
		return;

	old_lineage = ces_inheritance(relid, before);
	new_lineage = ces_inheritance(relid, NULL);

	/* Capture ends the instances of a dropped table by itself. */
	if (new == NULL && missed->feature == CES_STREAM)
		add_loss(missed, old, "the table was dropped" UNSEEN);
	add_losses(missed, list_difference_oid(old_lineage, new_lineage),
			   "a partition or child was detached or dropped" UNSEEN);
	if (new == NULL)
		return;

	if (old != NULL || ces_relations_skipped_row(relid, txn->xid))
		add_losses(missed, list_difference_oid(new_lineage, old_lineage),
				   "a partition or child was attached" UNSEEN);
	if (new->relpersistence == RELPERSISTENCE_UNLOGGED &&
		(old == NULL || old->relpersistence != RELPERSISTENCE_UNLOGGED))
		add_losses(missed, new_lineage,
				   "the table, or a part of it, was made unlogged" UNSEEN
				   ", and is missed until it is logged again");
	if (list_member_oid(missed->rewritten, relid))
		add_losses(missed, new_lineage, "the table's rows were rewritten" UNSEEN);
}

/* The guards of ces 1.0 left no word.  That release lacks this table. */
static bool
would_guards_leave_word(void)
{
	return OidIsValid(ces_config_table("credential_key"));
}

/* Call this at the commit.  It completes "losses". */
void
ces_missed_conclude(CesMissed *missed, const ReorderBufferTXN *txn)
{
	List *tables = NIL;
	SnapshotData before;
	ListCell *cell;

	if (missed->changes_members)
		return;
	for (uint32 i = 0; i < txn->ninvalidations; i++)
	{
		const SharedInvalidationMessage *message = &txn->invalidations[i];

		if (message->id == SHAREDINVALRELCACHE_ID && message->rc.relId >= FirstNormalObjectId)
			tables = lappend_oid(tables, message->rc.relId);
	}
	if (tables == NIL || !would_guards_leave_word())
		return;

	/* This sees what others have committed by now, and none of the transaction's own commands. */
	before = *GetCatalogSnapshot(RelationRelationId);
	Assert(before.snapshot_type == SNAPSHOT_HISTORIC_MVCC);
	before.curcid = FirstCommandId;

	list_sort(tables, list_oid_cmp);
	list_deduplicate_oid(tables);
	foreach(cell, tables)
		compare_table(missed, txn, lfirst_oid(cell), &before);
}
