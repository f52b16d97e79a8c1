/*
 * groups.c
 *		Stream groups and their tables, as the configuration tables describe them.
 *
 * Results are in the caller's memory context.  See CesConfigScan for the moment they describe.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgroids.h"

#include "catalog/config.h"
#include "catalog/groups.h"

static CesGroupConfig *
read_group(CesConfigScan *scan)
{
	CesGroupConfig *group = palloc0(sizeof(CesGroupConfig));

	group->id = *DatumGetUUIDP(ces_config_value(scan, "group_id"));
	group->name = ces_config_text(scan, "name");
	group->encoding = ces_config_text(scan, "encoding");
	group->partition_scheme = DatumGetInt32(ces_config_value(scan, "partition_scheme"));
	group->first_segment_index = DatumGetInt32(ces_config_value(scan, "first_segment_index"));
	group->schemas = DatumGetBool(ces_config_value(scan, "schemas"));
	group->format_options = ces_config_texts(scan, "format_options");
	group->destination_type = ces_config_text(scan, "destination_type");
	group->location = ces_config_text(scan, "destination_location");
	group->brokers = ces_config_text(scan, "brokers");
	group->topic = ces_config_text(scan, "topic");
	group->credential = ces_config_text(scan, "credential");
	group->schema_registry = ces_config_text(scan, "schema_registry");
	group->schema_registry_credential = ces_config_text(scan, "schema_registry_credential");
	group->registry_by_superuser = DatumGetBool(ces_config_value(scan, "registry_by_superuser"));
	group->client_options = ces_config_texts(scan, "client_options");
	group->topic_options = ces_config_texts(scan, "topic_options");
	group->transactional_id = ces_config_text(scan, "transactional_id");
	group->max_message_bytes = DatumGetInt32(ces_config_value(scan, "max_message_size_kb")) * 1024;
	group->revision = DatumGetInt32(ces_config_value(scan, "revision"));
	group->paused = DatumGetBool(ces_config_value(scan, "paused"));
	group->suspended = DatumGetBool(ces_config_value(scan, "suspended"));
	group->chosen_by = DatumGetObjectId(ces_config_value(scan, "chosen_by"));
	return group;
}

/* A list of CesGroupConfig. */
List *
ces_groups_load(void)
{
	CesConfigScan scan;
	List *groups = NIL;

	ces_config_begin(&scan, "group_config");
	while (ces_config_next(&scan))
		groups = lappend(groups, read_group(&scan));
	ces_config_end(&scan);
	return groups;
}

/* Returns NULL if there is no such group. */
CesGroupConfig *
ces_group_load(const pg_uuid_t *id)
{
	CesConfigScan scan;
	CesGroupConfig *group;

	ces_config_begin_key(&scan, "group_config", F_UUID_EQ, PointerGetDatum(id));
	group = ces_config_next(&scan) ? read_group(&scan) : NULL;
	ces_config_end(&scan);
	return group;
}

static void
read_held_columns(CesConfigScan *scan, CesMember *member)
{
	Datum hidden = ces_config_value(scan, "hidden_numbers");

	member->hidden_numbers = hidden ? DatumGetVarBitPCopy(hidden) : NULL;
	member->filter_numbers = ces_config_smallints(scan, "filter_numbers");
	member->key_columns = ces_config_texts(scan, "key_columns");
	member->key_numbers = ces_config_smallints(scan, "key_numbers");
	member->masked_columns = ces_config_texts(scan, "masked_columns");
	member->masks = ces_config_texts(scan, "masks");
	member->mask_numbers = ces_config_smallints(scan, "mask_numbers");
	member->mask_secrets = ces_config_texts(scan, "mask_secrets");
}

static int
compare_members(const ListCell *one, const ListCell *other)
{
	return memcmp(&((CesMember *) lfirst(one))->group_id, &((CesMember *) lfirst(other))->group_id,
				  UUID_LEN);
}

/*
 * A list of CesMember: the groups that this very table, not its parent, was added to.  They are
 * sorted, so that a change that is read again gives its events in the same order.
 */
List *
ces_members_load(Oid relid)
{
	CesConfigScan scan;
	List *members = NIL;

	ces_config_begin_key(&scan, "group_member", F_OIDEQ, ObjectIdGetDatum(relid));
	while (ces_config_next(&scan))
	{
		CesMember *member = palloc0(sizeof(CesMember));
		const char *identity = ces_config_text(&scan, "replica_identity");

		member->relid = relid;
		member->has_key_identity = identity != NULL && strcmp(identity, "key") == 0;
		member->group_id = *DatumGetUUIDP(ces_config_value(&scan, "group_id"));
		member->all_columns = DatumGetBool(ces_config_value(&scan, "include_all_columns"));
		member->old_values = DatumGetBool(ces_config_value(&scan, "include_old_values"));
		member->old_lob_values = DatumGetBool(ces_config_value(&scan, "include_old_lob_values"));
		member->partition_column = ces_config_text(&scan, "partition_column");
		member->max_column_bytes =
			(Size) DatumGetInt32(ces_config_value(&scan, "max_column_size_kb")) * 1024;
		member->ddl_events = DatumGetBool(ces_config_value(&scan, "ddl_events"));
		member->mirrored = DatumGetBool(ces_config_value(&scan, "mirrored"));
		member->included_columns = ces_config_texts(&scan, "included_columns");
		member->excluded_columns = ces_config_texts(&scan, "excluded_columns");
		member->row_filter = ces_config_text(&scan, "row_filter");
		member->former_columns = ces_config_texts(&scan, "former_columns");
		member->filter_columns = ces_config_texts(&scan, "filter_columns");
		member->shared_with = DatumGetObjectId(ces_config_value(&scan, "shared_with"));
		read_held_columns(&scan, member);
		members = lappend(members, member);
	}
	ces_config_end(&scan);
	list_sort(members, compare_members);
	return members;
}
