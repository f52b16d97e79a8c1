/*
 * control.c
 *		Turns records of ces.control into DDL events, outbox events and heartbeats.
 */
#include "postgres.h"

#include "compat.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"

#include "event/control.h"
#include "event/key.h"

static bool
is_ddl(const CesControl *control)
{
	return strcmp(control->kind, "ddl") == 0;
}

static bool
is_heartbeat(const CesControl *control)
{
	return strcmp(control->kind, "heartbeat") == 0;
}

static char *
array_element(Datum array, int index)
{
	return TextDatumGetCString(
		DirectFunctionCall2(jsonb_array_element_text, array, Int32GetDatum(index)));
}

/* Names the table whose topic the event goes to.  Returns false if the record is no event. */
bool
ces_control_table(const CesControl *control, CesTable *table)
{
	*table = (CesTable){.relid = control->relid, .schema = "ces", .name = "outbox"};

	/* The catalogs may have lost the table, or its old name, by now. */
	if (is_ddl(control))
	{
		Datum names = DirectFunctionCall1(jsonb_in, CStringGetDatum(control->key));

		table->schema = array_element(names, 0);
		table->name = array_element(names, 1);
	}
	return control->group_id &&
		   (is_ddl(control) || is_heartbeat(control) || strcmp(control->kind, "outbox") == 0);
}

/* The topic that the event goes to instead, if its group has that. */
CesSideTopic
ces_control_side_topic(const CesControl *control)
{
	if (is_ddl(control))
		return CES_DDL_TOPIC;
	return is_heartbeat(control) ? CES_HEARTBEAT_TOPIC : CES_OUTBOX_TOPIC;
}

bool
ces_control_is_truncation(const CesControl *control)
{
	return is_ddl(control) && strcmp(control->name, "TRUNCATE") == 0;
}

/* "table" is what ces_control_table() made of the record. */
void
ces_control_encode(const CesControl *control, const CesTable *table, const CesGroupConfig *group,
				   const CesStamp *stamp, CesMessage *message)
{
	if (is_ddl(control))
	{
		CesDdlEvent event = {.group = group,
							 .stamp = stamp,
							 .table = table,
							 .operation = control->name,
							 .json = control->payload};

		message->kind = CES_DDL_EVENT;
		message->to_all_partitions = ces_format_extras(group).topics[CES_DDL_TOPIC] == NULL;
		ces_key_for_table(message, table);
		message->format->encode_ddl(&event, message);
	}
	else if (is_heartbeat(control))
	{
		message->kind = CES_NOTICE_EVENT;
		message->format->encode_heartbeat(group, stamp, message);
	}
	else
	{
		CesOutboxEvent event = {.group = group,
								.stamp = stamp,
								.type = control->name,
								.json = control->payload};

		message->kind = CES_OUTBOX_EVENT;
		ces_key_for_outbox(message, group, control->key);
		message->format->encode_outbox(&event, message);
	}
}
