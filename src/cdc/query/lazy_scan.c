/*
 * lazy_scan.c
 *		Gives a query the rows of a query function one by one, as it takes them.
 *
 * The executor stores every row of a function in FROM before it returns one, which takes longer
 * than reading them.  The planner inlines an instance's query function, which leaves a call of
 * cdc.read_all_changes() or cdc.read_net_changes().  We put a scan in that call's place, which
 * makes the same checks and reads as it goes.
 *
 * A join or a subquery may read its input many times, and so keeps the function, whose stored
 * result is cheaper to read again.  A subquery that wants only the first of all changes does not.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "compat.h"
#include "executor/executor.h"
#include "nodes/extensible.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "cdc/columns.h"
#include "cdc/query/changes.h"
#include "cdc/query/lazy_scan.h"

#define SCAN_NAME "ces changes"

typedef struct LazyScan
{
	CustomScanState base;
	SetExprState *call;
	ExprContext *context; /* its per-tuple memory holds the arguments and the reading */
	CesReading *reading;  /* NULL until a row is wanted */
	bool has_ended;
} LazyScan;

static set_rel_pathlist_hook_type previous_hook;

static void
begin_scan(CustomScanState *node, EState *executor, int flags)
{
	LazyScan *scan = (LazyScan *) node;

	/* This checks the right to call the function, too. */
	scan->context = CreateExprContext(executor);
	scan->call =
		ExecInitFunctionResultSet(linitial(((CustomScan *) node->ss.ps.plan)->custom_exprs),
								  scan->context, &node->ss.ps);
}

static void
open_reading(LazyScan *scan)
{
	FunctionCallInfo fcinfo = scan->call->fcinfo;
	bool is_net = boolVal(linitial(((CustomScan *) scan->base.ss.ps.plan)->custom_private));
	ListCell *cell;

	foreach(cell, scan->call->args)
	{
		NullableDatum *argument = &fcinfo->args[foreach_current_index(cell)];

		argument->value = ExecEvalExpr(lfirst(cell), scan->context, &argument->isnull);
	}

	/* The index scan keeps the snapshot, and only the executor's lasts from fetch to fetch. */
	PushActiveSnapshot(scan->base.ss.ps.state->es_snapshot);
	scan->reading =
		ces_changes_open(fcinfo, scan->base.ss.ss_ScanTupleSlot->tts_tupleDescriptor, is_net);
	PopActiveSnapshot();
}

static TupleTableSlot *
next_row(ScanState *node)
{
	LazyScan *scan = (LazyScan *) node;
	TupleTableSlot *row = ExecClearTuple(node->ss_ScanTupleSlot);
	MemoryContext previous = MemoryContextSwitchTo(scan->context->ecxt_per_tuple_memory);

	if (scan->reading == NULL)
		open_reading(scan);
	if (!scan->has_ended)
		scan->has_ended = !ces_changes_next(scan->reading, row->tts_values, row->tts_isnull);
	MemoryContextSwitchTo(previous);
	return scan->has_ended ? row : ExecStoreVirtualTuple(row);
}

static bool
recheck_row(ScanState *node, TupleTableSlot *row)
{
	return true;
}

static TupleTableSlot *
run_scan(CustomScanState *node)
{
	return ExecScan(&node->ss, next_row, recheck_row);
}

static void
end_scan(CustomScanState *node)
{
	LazyScan *scan = (LazyScan *) node;

	if (scan->reading != NULL)
		ces_changes_close(scan->reading);
	scan->reading = NULL;
	scan->has_ended = false;
	ResetExprContext(scan->context);
}

static void
restart_scan(CustomScanState *node)
{
	ExecScanReScan(&node->ss);
	end_scan(node);
}

static Node *
create_state(CustomScan *plan)
{
	static const CustomExecMethods methods = {.CustomName = SCAN_NAME,
											  .BeginCustomScan = begin_scan,
											  .ExecCustomScan = run_scan,
											  .EndCustomScan = end_scan,
											  .ReScanCustomScan = restart_scan};
	LazyScan *scan = palloc0(sizeof(LazyScan));

	NodeSetTag(scan, T_CustomScanState);
	scan->base.methods = &methods;
	return (Node *) scan;
}

static const CustomScanMethods scan_methods = {SCAN_NAME, create_state};

/* Returns a target list of the call's columns, which have the change table's names. */
static List *
columns_of(const RangeTblFunction *function, int relid)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(function->funccolnames); i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);
		Var *column = makeVar(relid, number, list_nth_oid(function->funccoltypes, i),
							  list_nth_int(function->funccoltypmods, i),
							  list_nth_oid(function->funccolcollations, i), 0);

		columns =
			lappend(columns, makeTargetEntry((Expr *) column, number,
											 strVal(list_nth(function->funccolnames, i)), false));
	}
	return columns;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	const RangeTblFunction *function = linitial(planner_rt_fetch(rel->relid, root)->functions);
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->custom_exprs = list_make1(function->funcexpr);
	plan->custom_scan_tlist = columns_of(function, (int) rel->relid);
	plan->custom_private = path->custom_private;
	plan->methods = &scan_methods;
	return &plan->scan.plan;
}

/* Whether the entry is just a call of this function of ours. */
static bool
calls(const RangeTblEntry *entry, const char *name)
{
	const RangeTblFunction *function;
	const FuncExpr *call;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1)
		return false;
	function = linitial(entry->functions);
	call = (const FuncExpr *) function->funcexpr;
	return function->funccolnames != NIL && IsA(call, FuncExpr) &&
		   strcmp(get_func_name(call->funcid), name) == 0 &&
		   get_func_namespace(call->funcid) == get_namespace_oid("cdc", true);
}

/* Our scan has only columns to give.  Locking rows, as FOR UPDATE does, takes a whole row too. */
static bool
needs_whole_row(RelOptInfo *rel)
{
	Bitmapset *numbers = NULL;

	pull_varattnos((Node *) rel->reltarget->exprs, rel->relid, &numbers);
	pull_varattnos((Node *) extract_actual_clauses(rel->baserestrictinfo, false), rel->relid,
				   &numbers);
	return bms_is_member(-FirstLowInvalidHeapAttributeNumber, numbers);
}

/* With this, a query that orders by LSN and more sorts one transaction at a time. */
static List *
order_of(PlannerInfo *root, RelOptInfo *rel, const RangeTblFunction *function)
{
	const TargetEntry *first = linitial(columns_of(function, (int) rel->relid));

	if (strcmp(first->resname, ces_own_columns[CES_COLUMN_START_LSN].name) != 0 ||
		((Var *) first->expr)->vartype != BYTEAOID)
		return NIL;
	return ces_expression_pathkey(root, first->expr,
								  lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr,
								  rel->relids);
}

static void
on_paths(PlannerInfo *root, RelOptInfo *rel, Index relid, RangeTblEntry *entry)
{
	static const CustomPathMethods methods = {.CustomName = SCAN_NAME,
											  .PlanCustomPath = create_plan};
	bool is_net = calls(entry, "read_net_changes");
	bool is_read_once = root->parent_root == NULL;
	CustomPath *path;

	if (previous_hook)
		previous_hook(root, rel, relid, entry);
	if (!(is_net ? is_read_once
				 : calls(entry, "read_all_changes") && (is_read_once || root->tuple_fraction > 0)))
		return;
	if (bms_membership(root->all_baserels) != BMS_SINGLETON || rel->reloptkind != RELOPT_BASEREL ||
		IS_DUMMY_REL(rel) || needs_whole_row(rel))
		return;

	/* The function's own path has the estimates, which take no account of its storing the rows. */
	path = makeNode(CustomPath);
	path->path = *(Path *) linitial(rel->pathlist);
	NodeSetTag(path, T_CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.parallel_safe = false;
	path->path.pathkeys = is_net ? NIL : order_of(root, rel, linitial(entry->functions));
	path->custom_private = list_make1(makeBoolean(is_net));
	path->methods = &methods;
	rel->pathlist = list_make1(path);
}

void
ces_lazy_scan_init(void)
{
	RegisterCustomScanMethods(&scan_methods);
	previous_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_paths;
}
