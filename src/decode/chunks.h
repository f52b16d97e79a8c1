/*
 * chunks.h
 *		Puts together the large values that the log has in chunks, ahead of their rows.
 */
#ifndef CES_DECODE_CHUNKS_H
#define CES_DECODE_CHUNKS_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "utils/hsearch.h"

extern HTAB *ces_chunks_add(HTAB *values, HeapTuple chunk, TupleDesc descriptor);
extern HeapTuple ces_chunks_attach(HTAB *values, HeapTuple row, TupleDesc descriptor);

#endif
