/*
 * changes.h
 *		The rows of cdc.read_all_changes() or cdc.read_net_changes(), one at a time.
 */
#ifndef CES_CDC_QUERY_CHANGES_H
#define CES_CDC_QUERY_CHANGES_H

#include "access/tupdesc.h"
#include "fmgr.h"

typedef struct CesReading CesReading;

extern CesReading *ces_changes_open(FunctionCallInfo fcinfo, TupleDesc wanted, bool is_net);
extern bool ces_changes_next(CesReading *reading, Datum *values, bool *nulls);
extern void ces_changes_close(CesReading *reading);

#endif
