/*
 * route.c
 *		Finds the groups that a table's rows belong to.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"

#include "catalog/config.h"
#include "decode/lineage.h"
#include "decode/relations.h"
#include "event/projection.h"
#include "event/route.h"
#include "format/value/sqlserver.h"

static CesValueWriter *
make_writers(CesTable *table, const CesGroupConfig *group)
{
	CesValueWriter *writers = palloc(table->column_count * sizeof(CesValueWriter));

	for (int i = 0; i < table->column_count; i++)
	{
		ces_value_writer_init(&writers[i], &table->columns[i]);
		if (ces_has_sqlserver_values(group->format_options))
			ces_sqlserver_adapt(&table->columns[i], &writers[i]);
	}
	return writers;
}

static CesRoute *
make_route(CesOutlet *outlet, CesMember *member)
{
	const CesGroupConfig *group = ces_group_load(&member->group_id);
	CesChannel *channel = group ? outlet->channel(outlet, group) : NULL;
	CesRoute *route;

	ces_relations_watch_table(ces_config_table("group_config"));
	if (channel == NULL)
		return NULL;

	route = palloc0(sizeof(CesRoute));
	route->channel = channel;
	route->member = member;
	route->members = list_make1(member);
	route->view.group = group;
	return route;
}

/*
 * Works out the rest of the route.  That can fail, so it waits for the group's first row: the
 * failure is then that row's and that group's alone.
 */
void
ces_route_complete(CesRoute *route, CesOutlet *outlet, Relation leaf)
{
	MemoryContext previous = MemoryContextSwitchTo(GetMemoryChunkContext(route));
	const CesGroupConfig *group = route->view.group;
	const CesMember *member = route->member;
	CesTable *table;

	ces_relations_resume_plan();
	table = ces_table_describe(member->relid, leaf);
	route->format = ces_outlet_format(outlet, group);
	ces_project_table(table, route->members, leaf, route->format);
	route->masker = ces_masker_create(table, route->members, leaf);

	route->view =
		(CesTableView){.group = group, .table = table, .writers = make_writers(table, group)};
	route->filter = ces_filter_create(route->members, leaf);
	ces_shaper_init(&route->shaper, table, llast(route->members), route->format);
	ces_key_prepare(&route->key, &route->view, member);
	route->target = outlet->target ? outlet->target(route->channel, table) : NULL;
	route->has_boundaries = ces_format_extras(group).topics[CES_TRANSACTION_TOPIC] != NULL;
	if (route->has_boundaries && outlet->side_target)
		route->boundary_target = outlet->side_target(route->channel, CES_TRANSACTION_TOPIC);
	route->view.format_state = route->format->prepare(&route->view);
	route->is_complete = true;

	ces_relations_finish_plan();
	MemoryContextSwitchTo(previous);
}

static CesRoute *
find_route(const List *routes, const pg_uuid_t *group_id)
{
	ListCell *cell;

	foreach(cell, routes)
		if (memcmp(&((CesRoute *) lfirst(cell))->view.group->id, group_id, sizeof(pg_uuid_t)) == 0)
			return lfirst(cell);
	return NULL;
}

/*
 * Returns a list of CesRoute.  The arguments are those of CesSink.prepare.  If a group has both a
 * partition and its parent, a row is sent once, under the parent's name.  What either leaves out
 * stays out, and the partition's other options decide.  A child by INHERITS goes under the nearest
 * member on each of its lines.
 */
List *
ces_routes_build(CesOutlet *outlet, Relation leaf, List *lineage)
{
	bool is_partition = leaf->rd_rel->relispartition;
	List *routes = NIL;

	for (int level = list_length(lineage) - 1; level >= 0; level--)
	{
		List *parents_routes = is_partition ? list_copy(routes) : NIL;
		ListCell *cell;

		foreach(cell, ces_members_load(list_nth_oid(lineage, level)))
		{
			CesMember *member = lfirst(cell);
			CesRoute *route = find_route(parents_routes, &member->group_id);

			if (!is_partition && ces_has_nearer_member(&member->group_id, leaf, member->relid))
				continue;
			if (route != NULL)
				route->members = lappend(route->members, member);
			else if ((route = make_route(outlet, member)) != NULL)
				routes = lappend(routes, route);
		}
	}
	return routes;
}

/* The routes, not yet complete, of the groups that send this table's truncation among its rows. */
List *
ces_routes_for_truncation(CesOutlet *outlet, Relation table)
{
	List *routes = ces_routes_build(outlet, table, ces_lineage(table));
	ListCell *cell;

	foreach(cell, routes)
	{
		const CesRoute *route = lfirst(cell);

		if (route->member->relid != RelationGetRelid(table) || !route->member->ddl_events ||
			!ces_format_extras(route->view.group).has_truncations)
			routes = foreach_delete_current(routes, cell);
	}
	return routes;
}
