/*
 * row_json.h
 *		Writes an event's old or current row as a JSON object of strings.
 */
#ifndef CES_ENCODE_ROW_JSON_H
#define CES_ENCODE_ROW_JSON_H

#include "encode/event.h"

typedef struct CesRowWriter CesRowWriter;

extern CesRowWriter *ces_row_writer_create(const CesTable *table, int depth);
extern void ces_append_row(CesBuffer *buffer, const CesRowWriter *writer, const CesEvent *event,
						   const CesImage *image);

#endif
