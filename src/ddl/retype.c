/*
 * retype.c
 *		Finds out what ALTER COLUMN ... TYPE will do to a table's rows.
 *
 * We build the conversion as the statement will.  Unless casts.c can vouch for it, we try it on the
 * rows, up to the first that it changes.  So a refusal comes before the table is rewritten.
 *
 * A value is kept if we would send the same text for it afterwards.  It is also kept if the
 * conversion gives what a plain cast would, and casting back restores it: 1.5 may become 1.50, but
 * not 2.  For a record's key, and for a table that someone keeps a copy of, only the very bytes
 * will do.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_relation.h"
#include "parser/parse_type.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "catalog/groups.h"
#include "common/attempt.h"
#include "ddl/casts.h"
#include "ddl/retype.h"
#include "ddl/rows.h"
#include "format/debezium/type.h"

/* Values are converted under the session's settings, but compared under ours, a batch at a time. */
#define BATCH_ROWS 1024
#define BATCH_BYTES (8 * 1024 * 1024)

/* The column before or after the statement. */
typedef struct Side
{
	CesColumn column;
	CesValueWriter writer;
	Datum batch[BATCH_ROWS];
} Side;

typedef struct Trial
{
	Oid named; /* the relation that numbers the conversion's columns */
	const char *column_name;
	Node *conversion;
	ExprState *cast_back; /* NULL if only texts are compared */
	FmgrInfo *equal;
	ExprState *plain_cast; /* what a USING must agree with; NULL if it is a cast itself */
	bool is_json_to_jsonb;
	CesIntentKind found;
	CesIntentKind enough; /* nothing worse can be found */

	MemoryContext memory;
	ExprContext *context;
	Oid leaf; /* the next two are for this table's rows */
	ExprState *program;
	AttrNumber number;

	MemoryContext batch_memory;
	int batch_count;
	Side old;
	Side new;
} Trial;

/* Returns NULL if there is no such cast.  This follows ATPrepAlterColumnType(). */
static Node *
build_conversion(Oid named, Var *column, Node *using, const CesIntent *intent)
{
	ParseState *state = make_parsestate(NULL);
	Node *conversion = (Node *) column;

	if (using != NULL)
	{
		Relation table = relation_open(named, NoLock);

		addNSItemToQuery(state,
						 addRangeTableEntryForRelation(state, table, AccessShareLock, NULL, false,
													   true),
						 false, true, true);
		conversion = transformExpr(state, copyObject(using), EXPR_KIND_ALTER_COL_TRANSFORM);
		relation_close(table, NoLock);
	}
	conversion =
		coerce_to_target_type(state, conversion, exprType(conversion), intent->new_type,
							  intent->new_typmod, COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (conversion == NULL)
		return NULL;
	assign_expr_collations(state, conversion);
	return (Node *) expression_planner((Expr *) conversion);
}

static bool
is_cast_of(Node *using, const char *column)
{
	Node *field;

	while (IsA(using, CollateClause) || IsA(using, TypeCast))
		using = IsA(using, TypeCast) ? ((TypeCast *) using)->arg : ((CollateClause *) using)->arg;
	if (!IsA(using, ColumnRef))
		return false;
	field = llast(((ColumnRef *) using)->fields);
	return IsA(field, String) && strcmp(strVal(field), column) == 0;
}

/* A conversion with side effects must not run twice, and a whole row differs between partitions. */
static bool
can_be_tried(Node *conversion)
{
	ListCell *cell;

	foreach(cell, pull_var_clause(conversion, 0))
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
	return !contain_volatile_functions(conversion);
}

/* Returns NULL if there is no such cast. */
static ExprState *
prepare_cast(Oid from, Oid to, int32 typmod)
{
	CaseTestExpr *input = makeNode(CaseTestExpr);

	input->typeId = from;
	input->typeMod = -1;
	return ExecInitExpr((Expr *) coerce_to_target_type(NULL, (Node *) input, from, to, typmod,
													   COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1),
						NULL);
}

/* Only built-in types are cast, so that we run no user's code that the statement would not. */
static void
prepare_casts(Trial *trial, bool is_cast)
{
	Oid old_type = trial->old.column.base_type;
	Oid new_type = trial->new.column.base_type;
	TypeCacheEntry *type;

	if (Max(old_type, new_type) >= FirstNormalObjectId)
		return;

	/* A string's value is its text, which the session's settings may have chosen. */
	if (TypeCategory(new_type) == TYPCATEGORY_STRING &&
		TypeCategory(old_type) != TYPCATEGORY_STRING && old_type != BOOLOID)
		return;

	if (!is_cast)
	{
		trial->plain_cast = prepare_cast(old_type, new_type, exprTypmod(trial->conversion));
		if (trial->plain_cast == NULL)
			return;
	}
	type = lookup_type_cache(old_type, TYPECACHE_EQ_OPR_FINFO);
	trial->is_json_to_jsonb = old_type == JSONOID && new_type == JSONBOID;
	if (OidIsValid(type->eq_opr))
	{
		trial->cast_back = prepare_cast(new_type, old_type, -1);
		trial->equal = &type->eq_opr_finfo;
	}
}

/* Returns false if the result is NULL. */
static bool
run_cast(Trial *trial, ExprState *cast, Datum value, Datum *result)
{
	bool isnull;

	trial->context->caseValue_datum = value;
	trial->context->caseValue_isNull = false;
	*result = ExecEvalExpr(cast, trial->context, &isnull);
	return !isnull;
}

/* Each member of an object has the one colon that is outside a string. */
static Size
count_members(CesText json)
{
	bool is_in_string = false;
	Size count = 0;

	for (Size i = 0; i < json.length; i++)
	{
		if (json.data[i] == '\\')
			i++;
		else if (json.data[i] == '"')
			is_in_string = !is_in_string;
		else if (json.data[i] == ':' && !is_in_string)
			count++;
	}
	return count;
}

/* Returns whether a value whose text has changed is still the same value. */
static bool
is_only_respelled(Trial *trial, Datum old, Datum new, CesText was, CesText is)
{
	const CesColumn *column = &trial->new.column;
	Datum cast;

	if (trial->plain_cast != NULL && !(run_cast(trial, trial->plain_cast, old, &cast) &&
									   datum_image_eq(cast, new, column->by_value, column->length)))
		return false;

	/* json has no equality.  All that jsonb loses of it is a member whose key is repeated. */
	if (trial->is_json_to_jsonb)
		return count_members(was) == count_members(is);
	return trial->cast_back != NULL && run_cast(trial, trial->cast_back, new, &cast) &&
		   DatumGetBool(FunctionCall2Coll(trial->equal, C_COLLATION_OID, old, cast));
}

static void
compare_values(void *argument)
{
	Trial *trial = argument;

	ces_value_settings_apply(GUC_ACTION_SAVE);
	MemoryContextSwitchTo(trial->context->ecxt_per_tuple_memory);
	for (int i = 0; i < trial->batch_count && trial->found < trial->enough; i++)
	{
		Datum old = trial->old.batch[i];
		Datum new = trial->new.batch[i];
		CesText was = ces_value_text(&trial->old.writer, old);
		CesText is = ces_value_text(&trial->new.writer, new);

		if (was.length != is.length || memcmp(was.data, is.data, is.length) != 0)
			trial->found = is_only_respelled(trial, old, new, was, is) ? CES_INTENT_RESPELL_TEXT
																	   : CES_INTENT_REWRITE_COLUMN;
		ResetExprContext(trial->context);
	}
}

/* A value that cannot be cast back has changed.  The rollback also restores the settings. */
static void
compare_batch(Trial *trial)
{
	ErrorData *error = ces_attempt(compare_values, trial, CES_ATTEMPT_UNDO);

	if (error != NULL)
	{
		if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
			ReThrowError(error);
		FreeErrorData(error);
		trial->found = CES_INTENT_REWRITE_COLUMN;
	}

	trial->batch_count = 0;
	MemoryContextReset(trial->batch_memory);
}

/* A partition or a child has the columns of the table that was named, under other numbers. */
static void
enter_leaf(Trial *trial, Oid leaf)
{
	MemoryContext previous = MemoryContextSwitchTo(trial->memory);
	Node *conversion = copyObject(trial->conversion);
	ListCell *cell;

	foreach(cell, pull_var_clause(conversion, 0))
	{
		Var *column = lfirst(cell);

		column->varattno = get_attnum(leaf, get_attname(trial->named, column->varattno, false));
	}
	trial->leaf = leaf;
	trial->program = ExecInitExpr((Expr *) conversion, NULL);
	trial->number = get_attnum(leaf, trial->column_name);
	MemoryContextSwitchTo(previous);
}

static void
add_to_batch(Trial *trial, Datum old, Datum new)
{
	MemoryContext previous = MemoryContextSwitchTo(trial->batch_memory);
	int i = trial->batch_count++;

	trial->old.batch[i] = datumCopy(old, trial->old.column.by_value, trial->old.column.length);
	trial->new.batch[i] = datumCopy(new, trial->new.column.by_value, trial->new.column.length);
	MemoryContextSwitchTo(previous);

	if (trial->batch_count == BATCH_ROWS ||
		MemoryContextMemAllocated(trial->batch_memory, false) > BATCH_BYTES)
		compare_batch(trial);
}

static bool
try_row(TupleTableSlot *row, void *argument)
{
	Trial *trial = argument;

	const CesColumn *column = &trial->old.column;
	bool was_null;
	bool is_null;
	Datum old;
	Datum new;

	if (row->tts_tableOid != trial->leaf)
		enter_leaf(trial, row->tts_tableOid);
	ResetExprContext(trial->context);
	trial->context->ecxt_scantuple = row;
	new = ExecEvalExpr(trial->program, trial->context, &is_null);
	old = slot_getattr(row, trial->number, &was_null);

	if (was_null != is_null)
		trial->found = CES_INTENT_REWRITE_COLUMN;
	else if (!is_null && (column->base_type != trial->new.column.base_type ||
						  !datum_image_eq(old, new, column->by_value, column->length)))
		add_to_batch(trial, old, new);
	return trial->found >= trial->enough;
}

static void
describe_side(Side *side, Oid type)
{
	side->column.base_type = getBaseType(type);
	get_typlenbyval(type, &side->column.length, &side->column.by_value);
	ces_value_writer_init(&side->writer, &side->column);
}

/*
 * "is_cast" says that USING does no more.  If the values are known to be kept, only texts are in
 * question.
 */
static CesIntentKind
try_on_rows(Oid named, Oid tracked, const Var *column, Node *conversion, bool is_cast, CesKept kept)
{
	Trial *trial = palloc0(sizeof(Trial));

	trial->named = named;
	trial->column_name = get_attname(named, column->varattno, false);
	trial->conversion = conversion;
	trial->found = CES_INTENT_RETYPE_COLUMN;
	trial->enough = kept == CES_KEEPS_VALUES ? CES_INTENT_RESPELL_TEXT : CES_INTENT_REWRITE_COLUMN;
	trial->memory = CurrentMemoryContext;
	trial->batch_memory = AllocSetContextCreate(trial->memory, "ces batch", ALLOCSET_DEFAULT_SIZES);
	trial->context = CreateStandaloneExprContext();
	describe_side(&trial->old, column->vartype);
	describe_side(&trial->new, exprType(conversion));
	prepare_casts(trial, is_cast);

	if (!ces_find_row(tracked, AccessExclusiveLock, try_row, trial) && trial->batch_count > 0)
		compare_batch(trial);
	FreeExprContext(trial->context, true);
	MemoryContextDelete(trial->batch_memory);
	return Min(trial->found, trial->enough);
}

static bool
differ(const char *one, const char *other)
{
	return strcmp(one ? one : "", other ? other : "") != 0;
}

/* Debezium converts a value by its type, so the same text may come out as other bytes. */
static CesIntentKind
compare_debezium_types(const CesDebeziumType *old, const CesDebeziumType *new)
{
	if (!ces_debezium_converts_alike(old, new))
		return CES_INTENT_RESPELL_DEBEZIUM;
	return ces_debezium_describes_alike(old, new) ? CES_INTENT_RETYPE_COLUMN
												  : CES_INTENT_RESPELL_SCHEMA;
}

/* Each group has modes of its own.  The one that notices most decides. */
static CesIntentKind
compare_for_debezium(Oid relid, const Var *column, const CesIntent *intent)
{
	CesIntentKind kind = CES_INTENT_RETYPE_COLUMN;
	ListCell *cell;

	foreach(cell, ces_members_load(relid))
	{
		const CesGroupConfig *group = ces_group_load(&((CesMember *) lfirst(cell))->group_id);
		CesDebeziumSettings settings;
		CesIntentKind found;

		if (group == NULL || ces_format_by_name(group->encoding)->encode_key == NULL)
			continue;
		settings = ces_debezium_settings(group);
		found =
			compare_debezium_types(ces_debezium_type(column->vartype, column->vartypmod, &settings),
								   ces_debezium_type(intent->new_type, intent->new_typmod,
													 &settings));
		if (found == CES_INTENT_RESPELL_DEBEZIUM || kind == CES_INTENT_RETYPE_COLUMN)
			kind = found;
	}
	return kind;
}

/* Returns whether a record's key can hold the column, a mask reads it, or it is mirrored. */
static bool
do_bytes_matter(Oid relid, const char *column)
{
	Oid constraint;
	ListCell *cell;

	foreach(cell, ces_members_load(relid))
	{
		const CesMember *member = lfirst(cell);

		if (member->mirrored || !differ(member->partition_column, column) ||
			list_member_int(list_concat_copy(member->key_numbers, member->mask_numbers),
							get_attnum(relid, column)))
			return true;
	}
	return bms_is_member(get_attnum(relid, column) - FirstLowInvalidHeapAttributeNumber,
						 get_primary_key_attnos(relid, false, &constraint));
}

static CesIntentKind
judge(Oid named, Oid tracked, Var *column, Node *using, const CesIntent *intent)
{
	Node *conversion = build_conversion(named, column, using, intent);
	bool bytes_matter = do_bytes_matter(tracked, intent->subject);
	CesIntentKind kind = CES_INTENT_RETYPE_COLUMN;
	CesKept kept;

	if (conversion == NULL)
		return kind;

	kept = ces_conversion_keeps(conversion, column->varattno);
	if (!can_be_tried(conversion))
		kind = CES_INTENT_REWRITE_COLUMN;
	else if (kept < (bytes_matter ? CES_KEEPS_TEXTS : CES_KEEPS_VALUES))
	{
		kind = try_on_rows(named, tracked, column, conversion,
						   using == NULL || is_cast_of(using, intent->subject), kept);
		if (kind != CES_INTENT_RETYPE_COLUMN)
			return kind == CES_INTENT_RESPELL_TEXT && !bytes_matter ? CES_INTENT_RETYPE_COLUMN
																	: kind;
	}

	if (bytes_matter && kind == CES_INTENT_RETYPE_COLUMN)
		kind = compare_for_debezium(tracked, column, intent);
	if (kind != CES_INTENT_RETYPE_COLUMN && !ces_find_row(tracked, AccessExclusiveLock, NULL, NULL))
		return CES_INTENT_RETYPE_COLUMN;
	return kind;
}

/*
 * "named" is the table or composite type that the statement names, and "tracked" a table that the
 * change reaches.  This runs with the statement's own rights.
 */
CesIntent
ces_retype_intent(Oid named, const AlterTableCmd *command, Oid tracked)
{
	ColumnDef *definition = castNode(ColumnDef, command->def);
	CesIntent intent = {.subject = command->name};
	Type type = LookupTypeName(NULL, definition->typeName, &intent.new_typmod, true);
	AttrNumber number = get_attnum(named, command->name);
	Var *column = makeVar(1, number, InvalidOid, -1, InvalidOid, 0);

	if (type != NULL)
	{
		intent.new_type = typeTypeId(type);
		ReleaseSysCache(type);
	}

	/* The statement itself will say what is wrong. */
	if (type == NULL || number <= 0 || get_typtype(intent.new_type) == TYPTYPE_PSEUDO)
		return (CesIntent){.kind = CES_INTENT_UNKNOWN};

	get_atttypetypmodcoll(named, number, &column->vartype, &column->vartypmod, &column->varcollid);
	intent.kind = judge(named, tracked, column, definition->raw_default, &intent);
	return intent;
}
