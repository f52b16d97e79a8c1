/*
 * chunks.c
 *		Puts together the large values that the log has in chunks, ahead of their rows.
 *
 * The result is what the reorder buffer makes of the same records.  Everything is allocated in the
 * current memory context, which the caller empties after the rows.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "compat.h"
#include "lib/stringinfo.h"

#include "decode/chunks.h"

enum
{
	CHUNK_VALUE_ID,
	CHUNK_SEQUENCE,
	CHUNK_DATA,
	CHUNK_COLUMN_COUNT
};

typedef struct Value
{
	Oid id;
	int32 chunk_count;
	StringInfoData bytes; /* these begin with room for the value's header */
} Value;

/* Adds a row of a TOAST table.  "values" is NULL at first, and after that the previous result. */
HTAB *
ces_chunks_add(HTAB *values, HeapTuple chunk, TupleDesc descriptor)
{
	Datum columns[CHUNK_COLUMN_COUNT];
	bool nulls[CHUNK_COLUMN_COUNT];
	Oid id;
	Value *value;
	bool found;

	if (values == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(Value),
						   .hcxt = CurrentMemoryContext};

		values =
			hash_create("ces large values", 4, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}

	Assert(descriptor->natts == CHUNK_COLUMN_COUNT);
	heap_deform_tuple(chunk, descriptor, columns, nulls);
	id = DatumGetObjectId(columns[CHUNK_VALUE_ID]);
	value = hash_search(values, &id, HASH_ENTER, &found);
	if (!found)
	{
		value->chunk_count = 0;
		initStringInfo(&value->bytes);
		appendStringInfoSpaces(&value->bytes, VARHDRSZ);
	}

	if (DatumGetInt32(columns[CHUNK_SEQUENCE]) != value->chunk_count++)
		elog(ERROR, "the chunks of large value %u are out of order in the log", id);
	appendBinaryStringInfoNT(&value->bytes, VARDATA_ANY(DatumGetPointer(columns[CHUNK_DATA])),
							 VARSIZE_ANY_EXHDR(DatumGetPointer(columns[CHUNK_DATA])));
	return values;
}

/* A row has at most 1 GB, and each of its values may have that much.  So it only points to them. */
static Datum
point_to(Value *value, struct varatt_external stored)
{
	struct varatt_indirect target = {.pointer = (struct varlena *) value->bytes.data};
	char *pointer = palloc(INDIRECT_POINTER_SIZE);

	if (value->bytes.len - VARHDRSZ != (int) VARATT_EXTERNAL_GET_EXTSIZE(stored))
		elog(ERROR, "large value %u is incomplete in the log", value->id);
	if (VARATT_EXTERNAL_IS_COMPRESSED(stored))
		SET_VARSIZE_COMPRESSED(target.pointer, value->bytes.len);
	else
		SET_VARSIZE(target.pointer, value->bytes.len);

	SET_VARTAG_EXTERNAL(pointer, VARTAG_INDIRECT);
	memcpy(VARDATA_EXTERNAL(pointer), &target, sizeof(target));
	return PointerGetDatum(pointer);
}

/* Returns the row with its new values.  Those that an update left alone stay on disk. */
HeapTuple
ces_chunks_attach(HTAB *values, HeapTuple row, TupleDesc descriptor)
{
	Datum *columns;
	bool *nulls;

	if (values == NULL || !HeapTupleHasExternal(row))
		return row;

	columns = palloc(descriptor->natts * sizeof(Datum));
	nulls = palloc(descriptor->natts * sizeof(bool));
	heap_deform_tuple(row, descriptor, columns, nulls);
	for (int i = 0; i < descriptor->natts; i++)
	{
		struct varatt_external stored;
		Value *value;

		if (nulls[i] || TupleDescAttr(descriptor, i)->attlen != -1 ||
			!VARATT_IS_EXTERNAL_ONDISK(DatumGetPointer(columns[i])))
			continue;
		VARATT_EXTERNAL_GET_POINTER(stored, DatumGetPointer(columns[i]));
		if ((value = hash_search(values, &stored.va_valueid, HASH_FIND, NULL)) != NULL)
			columns[i] = point_to(value, stored);
	}
	return heap_form_tuple(descriptor, columns, nulls);
}
