/*
 * overflow.c
 *		The change rows that their change tables would not take.
 *
 * A row that fits in a page of its source may not fit with our columns added, and a user's index
 * or trigger can refuse any row.  Such a row is kept in ces.capture_overflow as the names, types
 * and texts of its values, which can be of any size and go through pg_dump.  Reading turns it into
 * a row of the change table as that is by then.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/config.h"
#include "cdc/access.h"
#include "cdc/columns.h"
#include "cdc/convert.h"
#include "cdc/overflow.h"
#include "cdc/spelling.h"
#include "common/error_numbers.h"
#include "format/value/value.h"

/* The columns of ces.capture_overflow.  The first four are its key. */
enum
{
	KEPT_CHANGE_TABLE = 1,
	KEPT_START_LSN,
	KEPT_COMMAND_ID,
	KEPT_OPERATION,
	KEPT_NAMES,
	KEPT_TYPES,
	KEPT_VALUES
};

/* No page has so many rows, so this bit of an offset can say that a row is one of ours. */
#define KEPT_PLACE_BIT 0x8000

struct CesOverflowScan
{
	Relation change_table;
	AttrNumber command_id; /* in the change table */
	Oid reader;			   /* who runs the input functions and casts */

	Relation table;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *next; /* empty at the end */

	TupleTableSlot *row;
	ExprContext *context; /* its per-tuple memory has the values of "row" */
};

/* A value must read back the same in any session.  The caller's settings level ends this. */
static void
fix_settings(void)
{
	ces_value_settings_apply(GUC_ACTION_SAVE);
	set_config_option("lc_monetary", "C", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
	set_config_option("xmloption", "content", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

static char *
text_of(TupleDesc descriptor, const Datum *values, int index)
{
	Oid type = TupleDescAttr(descriptor, index)->atttypid;
	Oid output;
	bool is_varlena;

	if (ces_is_users_type(type))
		return ces_spelling_of(descriptor, values, index);
	getTypeOutputInfo(type, &output, &is_varlena);
	return OidOutputFunctionCall(output, values[index]);
}

/*
 * "row" is as capture.c made it.  NULLs are left out.  The caller is connected to SPI.
 * This leaves garbage in the current memory context.
 */
void
ces_overflow_keep(Oid change_table, TupleDesc descriptor, HeapTuple row)
{
	MemoryContext memory = CurrentMemoryContext;
	ArrayBuildState *names = initArrayResult(TEXTOID, memory, false);
	ArrayBuildState *types = initArrayResult(REGTYPEOID, memory, false);
	ArrayBuildState *texts = initArrayResult(TEXTOID, memory, false);
	Datum *values = palloc(descriptor->natts * sizeof(Datum));
	bool *nulls = palloc(descriptor->natts * sizeof(bool));
	int command_id = SPI_fnumber(descriptor, ces_own_columns[CES_COLUMN_COMMAND_ID].name);
	CesElevation rights;

	heap_deform_tuple(row, descriptor, values, nulls);
	ces_elevate(&rights);
	fix_settings();
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);

		if (nulls[i] || ces_is_texts_column(column))
			continue;
		accumArrayResult(names, CStringGetTextDatum(NameStr(column->attname)), false, TEXTOID,
						 memory);
		accumArrayResult(types, ObjectIdGetDatum(column->atttypid), false, REGTYPEOID, memory);
		accumArrayResult(texts, CStringGetTextDatum(text_of(descriptor, values, i)), false, TEXTOID,
						 memory);
	}

	ces_sql("INSERT INTO ces.capture_overflow VALUES ($1, $2, $3, $4, $5, $6, $7)", 7,
			(Oid[]){REGCLASSOID, BYTEAOID, INT4OID, INT4OID, TEXTARRAYOID, REGTYPEARRAYOID,
					TEXTARRAYOID},
			(Datum[]){ObjectIdGetDatum(change_table), values[CES_COLUMN_START_LSN],
					  values[command_id - 1], values[CES_COLUMN_OPERATION],
					  makeArrayResult(names, memory), makeArrayResult(types, memory),
					  makeArrayResult(texts, memory)});
	ces_end_elevation(&rights);
}

/*
 * A domain's check or a cast may be anyone's code, so it runs as the source's owner.  Once the
 * source is gone, it runs as a built-in role that has no right to any data.
 */
static Oid
choose_reader(Oid change_table)
{
	HeapTuple source =
		SearchSysCache1(RELOID, ObjectIdGetDatum(ces_change_table_source(change_table)));
	Oid owner;

	if (!HeapTupleIsValid(source))
		return ROLE_PG_CHECKPOINT;
	owner = ((Form_pg_class) GETSTRUCT(source))->relowner;
	ReleaseSysCache(source);
	return owner;
}

static bool
advance(CesOverflowScan *scan)
{
	if (index_getnext_slot(scan->scan, ForwardScanDirection, scan->next))
		return true;
	ExecClearTuple(scan->next);
	return false;
}

/* Returns NULL if the active snapshot shows no kept row in the range, both ends included. */
CesOverflowScan *
ces_overflow_open(Relation change_table, Datum from_lsn, Datum to_lsn)
{
	Oid relid = ces_config_table("capture_overflow");
	CesOverflowScan *scan;
	ScanKeyData keys[3];

	/* The extension has yet to be updated. */
	if (!OidIsValid(relid))
		return NULL;

	scan = palloc0(sizeof(CesOverflowScan));
	scan->change_table = change_table;
	scan->table = table_open(relid, AccessShareLock);
	list_free(RelationGetIndexList(scan->table));
	scan->index = index_open(scan->table->rd_pkindex, AccessShareLock);
	scan->next = table_slot_create(scan->table, NULL);

	ScanKeyInit(&keys[0], KEPT_CHANGE_TABLE, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(change_table)));
	ScanKeyInit(&keys[1], KEPT_START_LSN, BTGreaterEqualStrategyNumber, F_BYTEAGE, from_lsn);
	ScanKeyInit(&keys[2], KEPT_START_LSN, BTLessEqualStrategyNumber, F_BYTEALE, to_lsn);
	scan->scan = ces_index_beginscan(scan->table, scan->index, GetActiveSnapshot(), lengthof(keys));
	index_rescan(scan->scan, keys, lengthof(keys), NULL, 0);
	if (!advance(scan))
	{
		ces_overflow_close(scan);
		return NULL;
	}

	scan->command_id =
		SPI_fnumber(RelationGetDescr(change_table), ces_own_columns[CES_COLUMN_COMMAND_ID].name);
	if (SPI_gettypeid(RelationGetDescr(change_table), scan->command_id) != INT4OID)
		elog(ERROR, "change table \"%s\" lacks its command IDs",
			 RelationGetRelationName(change_table));
	scan->reader = choose_reader(RelationGetRelid(change_table));
	scan->row = MakeSingleTupleTableSlot(RelationGetDescr(change_table), &TTSOpsVirtual);
	scan->context = CreateStandaloneExprContext();
	return scan;
}

static Datum
value_of(TupleTableSlot *slot, AttrNumber number)
{
	bool isnull;

	return slot_getattr(slot, number, &isnull);
}

/* Whether the next kept row comes before this row of the change table, which is NULL at its end. */
bool
ces_overflow_precedes(const CesOverflowScan *scan, TupleTableSlot *stored)
{
	int64 order;

	if (TTS_EMPTY(scan->next) || stored == NULL)
		return !TTS_EMPTY(scan->next);

	order = DatumGetInt32(DirectFunctionCall2(byteacmp, value_of(scan->next, KEPT_START_LSN),
											  value_of(stored, CES_ATTNUM(CES_COLUMN_START_LSN))));
	if (order == 0)
		order = (int64) DatumGetInt32(value_of(scan->next, KEPT_COMMAND_ID)) -
				DatumGetInt32(value_of(stored, scan->command_id));
	if (order == 0)
		order = (int64) DatumGetInt32(value_of(scan->next, KEPT_OPERATION)) -
				DatumGetInt32(value_of(stored, CES_ATTNUM(CES_COLUMN_OPERATION)));
	return order < 0;
}

static Datum
read_value(CesOverflowScan *scan, char *text, Oid type, Form_pg_attribute wanted, bool *isnull)
{
	*isnull = false;

	/* A user's type comes or goes only if the texts stay the same. */
	if (type == wanted->atttypid || ces_is_users_type(type) || ces_is_users_type(wanted->atttypid))
		return ces_parse_value(text, wanted->atttypid, wanted->atttypmod);
	return ces_conversion_apply(ces_conversion_prepare(type, wanted->atttypid, wanted->atttypmod),
								scan->context, ces_parse_value(text, type, -1), isnull);
}

static Datum *
elements_of(Datum array, Oid type, int *count)
{
	int16 length;
	bool by_value;
	char alignment;
	Datum *elements;

	get_typlenbyvalalign(type, &length, &by_value, &alignment);
	deconstruct_array(DatumGetArrayTypeP(array), type, length, by_value, alignment, &elements, NULL,
					  count);
	return elements;
}

static void
read_values(CesOverflowScan *scan, TupleTableSlot *kept)
{
	TupleDesc descriptor = scan->row->tts_tupleDescriptor;
	int name_count, type_count, text_count;
	Datum *names = elements_of(value_of(kept, KEPT_NAMES), TEXTOID, &name_count);
	Datum *types = elements_of(value_of(kept, KEPT_TYPES), REGTYPEOID, &type_count);
	Datum *texts = elements_of(value_of(kept, KEPT_VALUES), TEXTOID, &text_count);

	if (name_count != type_count || name_count != text_count)
		elog(ERROR, "a row of ces.capture_overflow is malformed");

	memset(scan->row->tts_isnull, true, descriptor->natts);
	for (int i = 0; i < name_count; i++)
	{
		int index = SPI_fnumber(descriptor, TextDatumGetCString(names[i])) - 1;

		if (index >= 0)
			scan->row->tts_values[index] =
				read_value(scan, TextDatumGetCString(texts[i]), DatumGetObjectId(types[i]),
						   TupleDescAttr(descriptor, index), &scan->row->tts_isnull[index]);
	}
}

static void
refuse_range(const CesOverflowScan *scan, TupleTableSlot *kept)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("cannot read change table \"%s\" at %s: a row that was kept beside it does not "
					"convert to its present types",
					RelationGetRelationName(scan->change_table),
					OidOutputFunctionCall(F_BYTEAOUT, value_of(kept, KEPT_START_LSN))),
			 ces_errnumber(CES_ERROR_BAD_CHANGE_QUERY), errhint("Load the table again to go on.")));
}

/* The result lasts until the next call. */
static TupleTableSlot *
restore_row(CesOverflowScan *scan, TupleTableSlot *kept)
{
	MemoryContext previous;
	CesElevation elevation;
	CesElevation restriction;

	ExecClearTuple(scan->row);
	ResetExprContext(scan->context);
	previous = MemoryContextSwitchTo(scan->context->ecxt_per_tuple_memory);
	ces_elevate(&elevation);
	fix_settings();
	ces_restrict_to(scan->reader, &restriction);
	PG_TRY();
	{
		read_values(scan, kept);
	}
	PG_CATCH();
	{
		int category = ERRCODE_TO_CATEGORY(geterrcode());

		if (category != ERRCODE_DATA_EXCEPTION &&
			category != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
			PG_RE_THROW();
		MemoryContextSwitchTo(previous);
		FlushErrorState();
		refuse_range(scan, kept);
	}
	PG_END_TRY();
	ces_end_restriction(&restriction);
	ces_end_elevation(&elevation);
	MemoryContextSwitchTo(previous);

	scan->row->tts_tid = kept->tts_tid;
	scan->row->tts_tid.ip_posid |= KEPT_PLACE_BIT;
	return ExecStoreVirtualTuple(scan->row);
}

/* Returns the next kept row, which ces_overflow_precedes() has shown to exist. */
TupleTableSlot *
ces_overflow_take(CesOverflowScan *scan)
{
	TupleTableSlot *row = restore_row(scan, scan->next);

	advance(scan);
	return row;
}

/* Goes back to a row once the scan has ended.  Returns NULL for a place in the change table. */
TupleTableSlot *
ces_overflow_fetch(CesOverflowScan *scan, ItemPointerData place)
{
	if (!(place.ip_posid & KEPT_PLACE_BIT))
		return NULL;
	place.ip_posid &= ~KEPT_PLACE_BIT;
	if (!table_tuple_fetch_row_version(scan->table, &place, scan->scan->xs_snapshot, scan->next))
		elog(ERROR, "could not fetch a row of ces.capture_overflow again");
	return restore_row(scan, scan->next);
}

void
ces_overflow_close(CesOverflowScan *scan)
{
	if (scan->row)
	{
		ExecDropSingleTupleTableSlot(scan->row);
		FreeExprContext(scan->context, true);
	}
	ExecDropSingleTupleTableSlot(scan->next);
	index_endscan(scan->scan);
	index_close(scan->index, AccessShareLock);
	table_close(scan->table, AccessShareLock);
	pfree(scan);
}
