/*
 * net.h
 *		Works out what a range of changes comes to for each key.
 */
#ifndef CES_CDC_QUERY_NET_H
#define CES_CDC_QUERY_NET_H

#include "nodes/pg_list.h"

#include "cdc/range.h"

typedef struct CesNetting CesNetting;

extern CesNetting *ces_net_open(CesRange *range, const List *key_names, bool with_mask);
extern bool ces_net_next(CesNetting *netting, CesRowKind *kind, const bytea **mask);
extern void ces_net_close(CesNetting *netting);

#endif
