/*
 * writer.c
 *		Stores a batch in its tables.
 *
 * Rows go straight into the heap and its indexes, and no constraint is checked.  The only triggers
 * that fire are AFTER ROW ones that are enabled ALWAYS or REPLICA, which is how pg_repack learns of
 * the rows that arrive while it copies a table.
 *
 * One row or one table must never halt capture for the whole database.  So we write in a
 * subtransaction.  If that fails, we try each table alone, and then halve its rows until we have
 * found those that it refuses.  They are kept beside it; see overflow.c.  A row that cannot even be
 * kept goes on record in ces.gap.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "compat.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "cdc/capture/writer.h"
#include "cdc/columns.h"
#include "cdc/convert.h"
#include "cdc/overflow.h"
#include "cdc/spelling.h"
#include "common/attempt.h"
#include "shmem/shared.h"
#include "shmem/trace.h"

#define ROWS_PER_INSERT 500

/* After this many failures for one table, we stop looking for rows that it would take. */
#define MAX_FAILURES 1000

/* Where one of the table's columns gets its value. */
typedef struct ColumnInput
{
	int index; /* in the layout; -1 for NULL */
	ExprState *conversion;
	bool is_spelled; /* it is read from the value's text */
} ColumnInput;

typedef struct Insertion
{
	Relation table;
	EState *executor;
	ResultRelInfo *target;
	TupleDesc descriptor; /* the table's, but with no reference count for each slot to hold */
	TupleTableSlot *slots[ROWS_PER_INSERT];

	/* Only for rows that do not fit the table as they are. */
	TupleTableSlot *unconverted;
	ColumnInput *inputs;
} Insertion;

/* A column of type void is always NULL, which fits anywhere. */
static bool
has_type_of(Form_pg_attribute given, Form_pg_attribute wanted)
{
	return given->atttypid == VOIDOID ||
		   (given->atttypid == wanted->atttypid &&
			(given->atttypmod == wanted->atttypmod || wanted->atttypmod == -1));
}

static bool
fits(const CesLayout *layout, Relation table)
{
	if (layout->descriptor->natts != RelationGetNumberOfAttributes(table))
		return false;
	for (int i = 0; i < layout->descriptor->natts; i++)
	{
		Form_pg_attribute given = TupleDescAttr(layout->descriptor, i);
		Form_pg_attribute wanted = TupleDescAttr(RelationGetDescr(table), i);

		if (strcmp(NameStr(given->attname), NameStr(wanted->attname)) != 0 ||
			!has_type_of(given, wanted))
			return false;
	}
	return true;
}

/* Whether reading a text as this type is sure to run no user's code. */
static bool
has_plain_input(Oid type)
{
	return !ces_is_users_type(type) || type_is_enum(type) || type_is_enum(get_element_type(type));
}

static ColumnInput
find_input(const CesLayout *layout, Form_pg_attribute wanted)
{
	int number = SPI_fnumber(layout->descriptor, NameStr(wanted->attname));
	Form_pg_attribute given;

	if (number <= 0)
		return (ColumnInput){.index = -1};

	given = TupleDescAttr(layout->descriptor, number - 1);
	if (has_type_of(given, wanted))
		return (ColumnInput){.index = number - 1};

	if (ces_is_users_type(given->atttypid) && has_plain_input(wanted->atttypid))
		return (ColumnInput){.index = number - 1, .is_spelled = true};

	/* Such a cast may be a user's.  The rules for DDL leave no row waiting that needs one. */
	if (ces_is_users_type(wanted->atttypid))
		ereport(ERROR, (errcode(ERRCODE_CANNOT_COERCE),
						errmsg("column \"%s\" has changed its type", NameStr(wanted->attname))));
	return (ColumnInput){.index = number - 1,
						 .conversion = ces_conversion_prepare(given->atttypid, wanted->atttypid,
															  wanted->atttypmod)};
}

/* Under ces 1.0, a column went along with its type.  Otherwise its values must not be lost. */
static void
require_column(Relation table, Form_pg_attribute given)
{
	if (given->atttypid != VOIDOID && !ces_is_texts_column(given) &&
		SPI_fnumber(RelationGetDescr(table), NameStr(given->attname)) <= 0 &&
		SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(given->atttypid)))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("table \"%s\" has lost its column \"%s\"",
							   RelationGetRelationName(table), NameStr(given->attname))));
}

static void
prepare_conversion(Insertion *insertion, const CesLayout *layout)
{
	for (int i = 0; i < layout->descriptor->natts; i++)
		require_column(insertion->table, TupleDescAttr(layout->descriptor, i));

	insertion->unconverted = MakeSingleTupleTableSlot(layout->descriptor, &TTSOpsHeapTuple);
	insertion->inputs = palloc(insertion->descriptor->natts * sizeof(ColumnInput));
	for (int i = 0; i < insertion->descriptor->natts; i++)
		insertion->inputs[i] = find_input(layout, TupleDescAttr(insertion->descriptor, i));
}

static Datum
read_spelling(Insertion *insertion, int given_index, int wanted_index)
{
	MemoryContext previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(insertion->executor));
	TupleTableSlot *given = insertion->unconverted;
	Form_pg_attribute wanted = TupleDescAttr(insertion->descriptor, wanted_index);
	Datum value =
		ces_parse_value(ces_spelling_of(given->tts_tupleDescriptor, given->tts_values, given_index),
						wanted->atttypid, wanted->atttypmod);

	MemoryContextSwitchTo(previous);
	return value;
}

static void
convert_row(Insertion *insertion, HeapTuple tuple, TupleTableSlot *slot)
{
	TupleTableSlot *given = ExecStoreHeapTuple(tuple, insertion->unconverted, false);

	slot_getallattrs(given);
	ExecClearTuple(slot);
	for (int i = 0; i < insertion->descriptor->natts; i++)
	{
		const ColumnInput *input = &insertion->inputs[i];

		slot->tts_isnull[i] = input->index < 0 || given->tts_isnull[input->index];
		if (slot->tts_isnull[i])
			continue;
		slot->tts_values[i] = given->tts_values[input->index];
		if (input->is_spelled)
			slot->tts_values[i] = read_spelling(insertion, input->index, i);
		else if (input->conversion)
			slot->tts_values[i] =
				ces_conversion_apply(input->conversion, GetPerTupleExprContext(insertion->executor),
									 slot->tts_values[i], &slot->tts_isnull[i]);
	}
	ExecStoreVirtualTuple(slot);
}

static void
load_slot(Insertion *insertion, int index, CesBatchRow *row)
{
	HeapTupleData tuple = ces_batch_tuple(row);
	TupleTableSlot **slot = &insertion->slots[index];

	if (*slot == NULL)
		*slot = MakeSingleTupleTableSlot(insertion->descriptor, &TTSOpsHeapTuple);
	if (insertion->inputs)
		convert_row(insertion, &tuple, *slot);
	else
		ExecStoreHeapTuple(&tuple, *slot, false);
	ExecMaterializeSlot(*slot);
}

static void
fire_triggers(Insertion *insertion, int count)
{
	/* The caller's settings level ends this. */
	set_config_option("session_replication_role", "replica", PGC_SUSET, PGC_S_SESSION,
					  GUC_ACTION_SAVE, true, 0, false);

	/* A trigger that waited for the commit would fail the whole batch. */
	AfterTriggerSetState(makeNode(ConstraintsSetStmt));
	AfterTriggerBeginQuery();
	for (int i = 0; i < count; i++)
		ExecARInsertTriggers(insertion->executor, insertion->target, insertion->slots[i], NIL,
							 NULL);
	AfterTriggerEndQuery(insertion->executor);
}

static void
insert_slots(Insertion *insertion, int count)
{
	MemoryContext previous = MemoryContextSwitchTo(GetPerTupleMemoryContext(insertion->executor));

	Assert(count > 0 && count <= ROWS_PER_INSERT);
	table_multi_insert(insertion->table, insertion->slots, count, GetCurrentCommandId(true), 0,
					   NULL);
	for (int i = 0; i < count; i++)
		ces_insert_index_tuples(insertion->target, insertion->slots[i], insertion->executor);

	MemoryContextSwitchTo(previous);
	if (insertion->table->trigdesc && insertion->table->trigdesc->trig_insert_after_row)
		fire_triggers(insertion, count);
	ResetPerTupleExprContext(insertion->executor);
	ces_status_note_captured_rows(count);
	CHECK_FOR_INTERRUPTS();
}

/* An index that someone has added to the table runs with its owner's rights. */
static void
insert_rows(Relation table, const CesLayout *layout, const List *rows)
{
	Insertion insertion = {.table = table, .executor = CreateExecutorState()};
	MemoryContext previous = MemoryContextSwitchTo(insertion.executor->es_query_cxt);
	CesElevation rights;

	ces_restrict_to(table->rd_rel->relowner, &rights);
	insertion.descriptor = CreateTupleDescCopy(RelationGetDescr(table));
	insertion.target = makeNode(ResultRelInfo);
	InitResultRelInfo(insertion.target, table, 0, NULL, 0);
	ExecOpenIndices(insertion.target, false);
	if (!fits(layout, table))
		prepare_conversion(&insertion, layout);

	for (int first = 0; first < list_length(rows); first += ROWS_PER_INSERT)
	{
		int count = Min(ROWS_PER_INSERT, list_length(rows) - first);

		for (int i = 0; i < count; i++)
			load_slot(&insertion, i, list_nth(rows, first + i));
		insert_slots(&insertion, count);
	}

	ExecCloseIndices(insertion.target);
	ExecCloseResultRelations(insertion.executor);
	ExecResetTupleTable(insertion.executor->es_tupleTable, false);
	ces_end_restriction(&rights);
	MemoryContextSwitchTo(previous);
	FreeExecutorState(insertion.executor);
}

static Datum
start_lsn_of(const CesLayout *layout, CesBatchRow *row)
{
	HeapTupleData tuple = ces_batch_tuple(row);
	bool isnull;

	return SPI_getbinval(&tuple, layout->descriptor, CES_ATTNUM(CES_COLUMN_START_LSN), &isnull);
}

static void
record_loss(const CesRowGroup *group, const char *reason, bool is_lasting)
{
	ces_sql("SELECT ces_internal.cdc_record_loss($1, $2, $3, $4, $5)", 5,
			(Oid[]){REGCLASSOID, TEXTOID, BYTEAOID, BYTEAOID, BOOLOID},
			(Datum[]){ObjectIdGetDatum(group->layout.relid), CStringGetTextDatum(reason),
					  start_lsn_of(&group->layout, linitial(group->rows)),
					  start_lsn_of(&group->layout, llast(group->rows)), BoolGetDatum(is_lasting)});
	SPI_freetuptable(SPI_tuptable);
}

static bool
is_for_change_table(const CesRowGroup *group)
{
	return strcmp(NameStr(TupleDescAttr(group->layout.descriptor, 0)->attname),
				  ces_own_columns[CES_COLUMN_START_LSN].name) == 0;
}

/* A table is also gone if its instance has been disabled, which makes no gap. */
static void
insert_groups(const List *groups)
{
	ListCell *cell;

	foreach(cell, groups)
	{
		const CesRowGroup *group = lfirst(cell);
		Relation table = try_table_open(group->layout.relid, RowExclusiveLock);

		if (table != NULL)
		{
			insert_rows(table, &group->layout, group->rows);
			table_close(table, NoLock);
		}
		else if (is_for_change_table(group))
			record_loss(group, "the change table was dropped", true);
	}
}

static void
keep_groups(const List *groups)
{
	const CesRowGroup *group = linitial(groups);
	MemoryContext scratch =
		AllocSetContextCreate(CurTransactionContext, "ces kept row", ALLOCSET_DEFAULT_SIZES);
	ListCell *cell;

	Assert(list_length(groups) == 1);
	foreach(cell, group->rows)
	{
		HeapTupleData tuple = ces_batch_tuple(lfirst(cell));
		MemoryContext previous = MemoryContextSwitchTo(scratch);

		ces_overflow_keep(group->layout.relid, group->layout.descriptor, &tuple);
		MemoryContextSwitchTo(previous);
		MemoryContextReset(scratch);
		ces_status_note_captured_rows(1);
		CHECK_FOR_INTERRUPTS();
	}
	MemoryContextDelete(scratch);
}

typedef struct Writing
{
	CesBatchConsumer write;
	const List *groups;
} Writing;

static void
run_writing(void *argument)
{
	const Writing *writing = argument;

	writing->write(writing->groups);
}

/* Returns NULL, or the error, in which case nothing has been written. */
static ErrorData *
attempt(CesBatchConsumer write, const List *groups)
{
	return ces_attempt(run_writing, &(Writing){write, groups}, CES_ATTEMPT_KEEP);
}

/* The error's text may quote a row, so it goes to the server's log alone. */
static void
report_refusal(Oid relid, const ErrorData *cause)
{
	CesError error = {.number = CES_ERROR_GENERIC, .task = CES_TASK_CAPTURE, .relid = relid};
	char *message = psprintf("change table \"%s\" refused rows (SQLSTATE %s), so they are kept "
							 "beside it; the server log has the error",
							 get_rel_name(relid), unpack_sql_state(cause->sqlerrcode));
	CesStatus *status;

	ereport(LOG,
			(errmsg("change table \"%s\" refused a row: %s", get_rel_name(relid), cause->message)));

	LWLockAcquire(ces_shared->lock, LW_SHARED);
	status = ces_status_find(MyDatabaseId, CES_CDC);
	LWLockRelease(ces_shared->lock);
	ces_error_set_message(&error, message);
	ces_error_record(status, &error);
}

/* Returns the group's first half, and leaves the second in "rest".  The caller frees both lists. */
static CesRowGroup
halve(const CesRowGroup *group, CesRowGroup *rest)
{
	int half = list_length(group->rows) / 2;

	*rest = (CesRowGroup){group->layout, list_copy_tail(group->rows, half)};
	return (CesRowGroup){group->layout, list_truncate(list_copy(group->rows), half)};
}

/* Such an error is not the fault of the rows, so the worker should fail and try again. */
static bool
is_servers_trouble(int code)
{
	int category = ERRCODE_TO_CATEGORY(code);

	return category == ERRCODE_INSUFFICIENT_RESOURCES || category == ERRCODE_SYSTEM_ERROR ||
		   category == ERRCODE_TRANSACTION_ROLLBACK || code == ERRCODE_LOCK_NOT_AVAILABLE ||
		   code == ERRCODE_QUERY_CANCELED || code == ERRCODE_DATA_CORRUPTED ||
		   code == ERRCODE_INDEX_CORRUPTED;
}

/* The rows of one table on their way into it, or beside it. */
typedef struct Sifting
{
	CesBatchConsumer write;
	int failures;
	List *refused;
	ErrorData *error; /* the latest */
} Sifting;

/* Writes what it can, and collects the rest. */
static void
sift(Sifting *sifting, CesRowGroup *group)
{
	ErrorData *error = attempt(sifting->write, list_make1(group));
	CesRowGroup first, second;

	if (error == NULL)
		return;
	if (sifting->write == keep_groups && is_servers_trouble(error->sqlerrcode))
		ReThrowError(error);
	if (sifting->error)
		FreeErrorData(sifting->error);
	sifting->error = error;

	if (list_length(group->rows) == 1 ||
		(++sifting->failures > MAX_FAILURES && sifting->write == insert_groups))
	{
		sifting->refused = list_concat(sifting->refused, group->rows);
		return;
	}
	first = halve(group, &second);
	sift(sifting, &first);
	sift(sifting, &second);
	list_free(first.rows);
	list_free(second.rows);
}

/* Returns whether the table took every row. */
static bool
store_alone(CesRowGroup *group)
{
	Sifting inserting = {.write = insert_groups};
	Sifting keeping = {.write = keep_groups};
	ListCell *cell;

	sift(&inserting, group);
	if (inserting.refused == NIL)
		return true;

	/* No instance can be read without the tables that they all share. */
	if (!is_for_change_table(group))
		ReThrowError(inserting.error);

	report_refusal(group->layout.relid, inserting.error);
	sift(&keeping, &(CesRowGroup){group->layout, inserting.refused});
	foreach(cell, keeping.refused)
		record_loss(&(CesRowGroup){group->layout, list_make1(lfirst(cell))},
					psprintf("a row could not be stored (SQLSTATE %s)",
							 unpack_sql_state(keeping.error->sqlerrcode)),
					false);
	return false;
}

/*
 * The tables share one subtransaction, since having many would slow every session's snapshots.  One
 * that refused a row last time stays out of it, so as not to undo the others' work again.
 */
static void
store_groups(const List *groups)
{
	static List *troubled = NIL;
	List *together = NIL;
	bool has_failed;
	ListCell *cell;

	foreach(cell, groups)
		CES_TRACE(MyDatabaseId, CES_CDC, "event=batch rows=%d table=%u",
				  list_length(((CesRowGroup *) lfirst(cell))->rows),
				  ((CesRowGroup *) lfirst(cell))->layout.relid);
	foreach(cell, groups)
		if (!list_member_oid(troubled, ((CesRowGroup *) lfirst(cell))->layout.relid))
			together = lappend(together, lfirst(cell));
	has_failed = together != NIL && attempt(insert_groups, together) != NULL;
	if (!has_failed && list_length(together) == list_length(groups))
		return;

	foreach(cell, groups)
	{
		CesRowGroup *group = lfirst(cell);
		bool is_well;
		MemoryContext previous;

		if (!has_failed && list_member_ptr(together, group))
			continue;
		is_well = store_alone(group);
		previous = MemoryContextSwitchTo(TopMemoryContext);
		troubled = is_well ? list_delete_oid(troubled, group->layout.relid)
						   : list_append_unique_oid(troubled, group->layout.relid);
		MemoryContextSwitchTo(previous);
	}
}

/*
 * Returns false if a table is locked.  Were we to wait for one while holding another, a session
 * that alters both could be chosen to break the deadlock.
 */
bool
ces_writer_lock(const CesBatch *batch)
{
	List *tables = ces_batch_tables(batch);
	ListCell *cell;

	foreach(cell, tables)
		if (!ConditionalLockRelationOid(lfirst_oid(cell), RowExclusiveLock))
			return false;
	return true;
}

/* The caller is in a transaction of the worker's own.  The batch is empty afterwards. */
void
ces_writer_store(CesBatch *batch)
{
	Assert(IsTransactionState() && !HistoricSnapshotActive());
	ces_batch_drain(batch, store_groups);
}
