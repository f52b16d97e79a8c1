/*
 * route.h
 *		Finds the groups that a table's rows belong to.
 */
#ifndef CES_ENCODE_ROUTE_H
#define CES_ENCODE_ROUTE_H

#include "encode/outlet.h"

extern List *ces_routes_build(CesOutlet *outlet, Relation leaf, List *lineage);

#endif
