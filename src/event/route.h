/*
 * route.h
 *		Finds the groups that a table's rows belong to.
 */
#ifndef CES_EVENT_ROUTE_H
#define CES_EVENT_ROUTE_H

#include "event/filter.h"
#include "event/key.h"
#include "event/mask.h"
#include "event/outlet.h"
#include "event/shape.h"

/* All that is the same for the rows of one table, stored in one partition, in one group. */
typedef struct CesRoute
{
	CesChannel *channel;
	const CesMember *member;  /* the table that the rows are sent as */
	List *members;			  /* that, and then the group's tables below it that have these rows */
	XLogRecPtr allowed_until; /* rights.c must be asked about a row from here on */
	bool is_complete;		  /* of the rest, only view.group is set before that */

	CesTableView view;
	const CesFormat *format;
	CesFilter *filter; /* NULL if the group gets all rows */
	CesMasker *masker; /* NULL if no column has a mask */
	CesShaper shaper;
	CesKeyPlan key;
	void *target; /* the outlet's: where the records go */

	bool has_boundaries; /* the group marks where each transaction begins and ends */
	void *boundary_target;
} CesRoute;

extern List *ces_routes_build(CesOutlet *outlet, Relation leaf, List *lineage);
extern List *ces_routes_for_truncation(CesOutlet *outlet, Relation table);
extern void ces_route_complete(CesRoute *route, CesOutlet *outlet, Relation leaf);

#endif
