/*
 * row.h
 *		Writes an event's old or current row as a JSON object of strings.
 */
#ifndef CES_FORMAT_JSON_ROW_H
#define CES_FORMAT_JSON_ROW_H

#include "format/event.h"

typedef struct CesRowWriter CesRowWriter;

extern CesRowWriter *ces_row_writer_create(const CesTableView *view, int depth);
extern void ces_append_row(CesBuffer *buffer, const CesRowWriter *writer, const CesEvent *event,
						   const CesEventImage *image);

#endif
