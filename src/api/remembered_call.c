/*
 * remembered_call.c
 *		Spares a public routine its work when a query asks it the same thing for every row.
 *
 * Such a routine is STABLE, takes texts, and returns a type that is passed by value.  An expression
 * in PL/pgSQL outlasts its statement, so we forget the answers whenever they could have changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "compat.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#define MAX_ARGUMENTS 2
#define MAX_ANSWERS 128

PG_FUNCTION_INFO_V1(ces_call_by_anyone_remembered);
extern PGDLLEXPORT Datum ces_call_by_anyone(PG_FUNCTION_ARGS);

typedef struct Answer
{
	text *arguments[MAX_ARGUMENTS]; /* NULL for NULL */
	NullableDatum result;
} Answer;

/* The circumstances under which an answer holds. */
typedef struct Moment
{
	Oid role;
	SubTransactionId subtransaction;
	CommandId command;
	uint64 invalidations;
} Moment;

typedef struct Memory
{
	FmgrInfo routine; /* call.c has a use of its own for fn_extra */
	MemoryContext answer_memory;
	List *answers;
	Moment moment;
} Memory;

static Memory *
recall(FmgrInfo *routine)
{
	Memory *memory = routine->fn_extra;
	Moment now = {GetUserId(), GetCurrentSubTransactionId(), GetCurrentCommandId(false),
				  SharedInvalidMessageCounter};

	if (memory == NULL)
	{
		Assert(routine->fn_nargs <= MAX_ARGUMENTS &&
			   get_typbyval(get_func_rettype(routine->fn_oid)));
		memory = MemoryContextAllocZero(routine->fn_mcxt, sizeof(Memory));
		fmgr_info_copy(&memory->routine, routine, routine->fn_mcxt);
		memory->answer_memory =
			AllocSetContextCreate(routine->fn_mcxt, "ces answers", ALLOCSET_SMALL_SIZES);
		routine->fn_extra = memory;
	}
	if (now.role != memory->moment.role || now.subtransaction != memory->moment.subtransaction ||
		now.command != memory->moment.command || now.invalidations != memory->moment.invalidations)
	{
		MemoryContextReset(memory->answer_memory);
		memory->answers = NIL;
		memory->moment = now;
	}
	return memory;
}

static bool
is_answer_to(const Answer *answer, FunctionCallInfo fcinfo)
{
	for (int i = 0; i < PG_NARGS(); i++)
	{
		const text *known = answer->arguments[i];
		const text *given = PG_ARGISNULL(i) ? NULL : PG_GETARG_TEXT_PP(i);

		if (known == NULL || given == NULL
				? known != given
				: VARSIZE_ANY_EXHDR(known) != VARSIZE_ANY_EXHDR(given) ||
					  memcmp(VARDATA_ANY(known), VARDATA_ANY(given), VARSIZE_ANY_EXHDR(given)) != 0)
			return false;
	}
	return true;
}

static void
remember(Memory *memory, FunctionCallInfo fcinfo, NullableDatum result)
{
	MemoryContext previous = MemoryContextSwitchTo(memory->answer_memory);
	Answer *answer = palloc0(sizeof(Answer));

	for (int i = 0; i < PG_NARGS(); i++)
		answer->arguments[i] = PG_ARGISNULL(i) ? NULL : PG_GETARG_TEXT_P_COPY(i);
	answer->result = result;
	memory->answers = lappend(memory->answers, answer);
	MemoryContextSwitchTo(previous);
}

static NullableDatum
ask(Memory *memory, FunctionCallInfo fcinfo)
{
	LOCAL_FCINFO(call, MAX_ARGUMENTS);
	NullableDatum result;

	InitFunctionCallInfoData(*call, &memory->routine, PG_NARGS(), PG_GET_COLLATION(), NULL, NULL);
	memcpy(call->args, fcinfo->args, PG_NARGS() * sizeof(NullableDatum));
	result.value = ces_call_by_anyone(call);
	result.isnull = call->isnull;
	if (list_length(memory->answers) < MAX_ANSWERS)
		remember(memory, fcinfo, result);
	return result;
}

static NullableDatum
find_answer(FunctionCallInfo fcinfo)
{
	Memory *memory = recall(fcinfo->flinfo);
	ListCell *cell;

	foreach(cell, memory->answers)
		if (is_answer_to(lfirst(cell), fcinfo))
			return ((Answer *) lfirst(cell))->result;
	return ask(memory, fcinfo);
}

Datum
ces_call_by_anyone_remembered(PG_FUNCTION_ARGS)
{
	NullableDatum result = find_answer(fcinfo);

	fcinfo->isnull = result.isnull;
	return result.value;
}
