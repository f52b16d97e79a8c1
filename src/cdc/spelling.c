/*
 * spelling.c
 *		The texts that captured values of users' types had when they were written.
 *
 * A row is stored some time after it was written.  By then its type may be gone or have other
 * labels, and the change table's column is then of another type; see retyping.sql.  Only decoding
 * sees the catalog of the row's own moment, so that is where we spell an enum, a row, a range or an
 * array.  The texts travel in an extra column, as a series of column indexes and C strings.
 *
 * An extension's base type, such as a vector, is often large, and its text does not come from the
 * catalog.  For those we keep the output function, which stays loaded, and call it only if we must.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "compat.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "cdc/spelling.h"

typedef struct Speller
{
	int index;
	FmgrInfo output;
} Speller;

typedef struct BaseType
{
	Oid type;
	FmgrInfo output;
} BaseType;

static HTAB *base_types = NULL;

bool
ces_must_spell_at_once(Oid type)
{
	return ces_is_users_type(type) && (get_typtype(type) != TYPTYPE_BASE || type_is_array(type));
}

static void
find_output(Oid type, FmgrInfo *output, MemoryContext memory)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info_cxt(function, output, memory);
}

static void
remember_base_type(Oid type)
{
	HASHCTL options = {.keysize = sizeof(Oid), .entrysize = sizeof(BaseType)};
	FmgrInfo output;

	if (base_types == NULL)
		base_types = hash_create("ces base types", 16, &options, HASH_ELEM | HASH_BLOBS);
	find_output(type, &output, TopMemoryContext);
	((BaseType *) hash_search(base_types, &type, HASH_ENTER, NULL))->output = output;
}

/* Call this while decoding.  Returns what ces_spell_row() needs, or NIL if it has nothing to do. */
List *
ces_spelling_prepare(TupleDesc descriptor)
{
	List *spellers = NIL;

	for (int i = 0; i < descriptor->natts; i++)
	{
		Oid type = TupleDescAttr(descriptor, i)->atttypid;

		if (ces_must_spell_at_once(type))
		{
			Speller *speller = palloc(sizeof(Speller));

			speller->index = i;
			find_output(type, &speller->output, CurrentMemoryContext);
			spellers = lappend(spellers, speller);
		}
		else if (ces_is_users_type(type))
			remember_base_type(type);
	}
	return spellers;
}

/* Returns NULL for a text of over 1 GB, which must not stop a row that may never need it. */
static char *
try_to_spell(Speller *speller, Datum value)
{
	MemoryContext memory = CurrentMemoryContext;
	char *volatile text = NULL;

	PG_TRY();
	{
		text = OutputFunctionCall(&speller->output, value);
	}
	PG_CATCH();
	{
		/* The second is how palloc() refuses. */
		if (geterrcode() != ERRCODE_PROGRAM_LIMIT_EXCEEDED &&
			geterrcode() != ERRCODE_INTERNAL_ERROR)
			PG_RE_THROW();
		MemoryContextSwitchTo(memory);
		FlushErrorState();
	}
	PG_END_TRY();
	return text;
}

/* Returns the value of the extra column.  A text that would take it past "room" is left out. */
Datum
ces_spell_row(const List *spellers, const Datum *values, const bool *nulls, Size room)
{
	StringInfoData texts;
	ListCell *cell;

	initStringInfo(&texts);
	appendStringInfoSpaces(&texts, VARHDRSZ);
	foreach(cell, spellers)
	{
		Speller *speller = lfirst(cell);
		char *text = nulls[speller->index] ? NULL : try_to_spell(speller, values[speller->index]);
		Size size = text ? strlen(text) + 1 : 0;

		if (text == NULL || texts.len + sizeof(int) + size > room)
			continue;
		appendBinaryStringInfo(&texts, (char *) &speller->index, sizeof(int));
		appendBinaryStringInfo(&texts, text, (int) size);
	}
	SET_VARSIZE(texts.data, texts.len);
	return PointerGetDatum(texts.data);
}

/* Returns the text of a captured row's value, which is of a user's type and is not NULL. */
char *
ces_spelling_of(TupleDesc descriptor, const Datum *values, int index)
{
	Form_pg_attribute column = TupleDescAttr(descriptor, index);
	BaseType *base =
		base_types ? hash_search(base_types, &column->atttypid, HASH_FIND, NULL) : NULL;
	struct varlena *texts;
	char *cursor;
	char *end;

	if (base != NULL)
		return OutputFunctionCall(&base->output, values[index]);

	Assert(ces_is_texts_column(TupleDescAttr(descriptor, descriptor->natts - 1)));
	texts = (struct varlena *) DatumGetPointer(values[descriptor->natts - 1]);
	end = VARDATA_ANY(texts) + VARSIZE_ANY_EXHDR(texts);
	for (cursor = VARDATA_ANY(texts); cursor < end; cursor += strlen(cursor) + 1)
	{
		bool is_wanted = memcmp(cursor, &index, sizeof(int)) == 0;

		cursor += sizeof(int);
		if (is_wanted)
			return cursor;
	}
	ereport(ERROR,
			(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			 errmsg("a value of column \"%s\" is too large as text", NameStr(column->attname))));
}
