/*
 * toast.h
 *		Reads the large values that an update left alone, and that the log therefore lacks.
 */
#ifndef CES_DECODE_TOAST_H
#define CES_DECODE_TOAST_H

#include "decode/table.h"

typedef enum CesWholeness
{
	CES_WHOLE_IN_LOG,
	CES_MADE_WHOLE, /* this time; when the log is read again, it may not be */
	CES_NOT_WHOLE
} CesWholeness;

extern CesWholeness ces_toast_complete_row(const CesRow *row, const CesTable *table);

#endif
