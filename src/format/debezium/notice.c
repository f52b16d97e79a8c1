/*
 * notice.c
 *		Debezium's records about no table: the boundaries of transactions, and heartbeats.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "format/debezium/notice.h"
#include "format/debezium/settings.h"

#define STRUCT(name, ...)                                                                          \
	CES_NAMED(STRUCT, name), .fields = ((const CesConnectField[]){__VA_ARGS__, {0}})
#define COMMON(name) "io.debezium.connector.common." name

static const CesConnectSchema heartbeat_key = {
	STRUCT(COMMON("ServerNameKey"), {CES_REQUIRED("serverName", STRING)})};
static const CesConnectSchema heartbeat_value = {
	STRUCT(COMMON("Heartbeat"), {CES_REQUIRED("ts_ms", INT64)})};

static const CesConnectSchema table_count = {STRUCT("event.collection",
													{CES_REQUIRED("data_collection", STRING)},
													{CES_REQUIRED("event_count", INT64)}),
											 .is_optional = true};
static const CesConnectSchema boundary_key = {
	STRUCT(COMMON("TransactionMetadataKey"), {CES_REQUIRED("id", STRING)})};
static const CesConnectSchema boundary_value = {
	STRUCT(COMMON("TransactionMetadataValue"), {CES_REQUIRED("status", STRING)},
		   {CES_REQUIRED("id", STRING)}, {CES_OPTIONAL("event_count", INT64)},
		   {"data_collections",
			.schema = {CES_CONNECT_ARRAY, .is_optional = true, .items = &table_count}},
		   {CES_REQUIRED("ts_ms", INT64)})};

/* Only the part before the colon is the same in all of a transaction's records. */
CesConnectValue
ces_debezium_transaction_id(const CesStamp *stamp, XLogRecPtr lsn, char *space)
{
	char *out = ces_put_literal(space + pg_ultoa_n(stamp->transaction.xid, space), ":");

	return ces_connect_string((CesText){space, out + pg_ulltoa_n(lsn, out) - space});
}

static CesConnectValue
list_tables(const List *tables)
{
	CesConnectValue *items = palloc(list_length(tables) * sizeof(CesConnectValue));

	for (int i = 0; i < list_length(tables); i++)
	{
		const CesTableCount *table = list_nth(tables, i);

		items[i] = CES_STRUCT_OF(ces_connect_string(ces_name_text(table->name)),
								 ces_connect_integer(table->count));
	}
	return ces_connect_list(items, list_length(tables), false);
}

CesDebeziumNotice
ces_debezium_boundary(const CesBoundaryEvent *event)
{
	const CesTransaction *transaction = &event->stamp->transaction;
	bool is_end = event->count > 0;
	CesConnectValue id =
		ces_debezium_transaction_id(event->stamp, is_end ? transaction->end_lsn : event->first_lsn,
									palloc(CES_PLAIN_VALUE_SIZE));

	return (
		CesDebeziumNotice){&boundary_key, CES_STRUCT_OF(id), &boundary_value,
						   CES_STRUCT_OF(ces_connect_string(ces_text(is_end ? "END" : "BEGIN")), id,
										 is_end ? ces_connect_integer(event->count)
												: ces_connect_null(),
										 is_end ? list_tables(event->tables) : ces_connect_null(),
										 ces_connect_integer(ces_debezium_time(event->stamp) /
															 1000))};
}

CesDebeziumNotice
ces_debezium_heartbeat(const CesGroupConfig *group, const CesStamp *stamp)
{
	CesText name = ces_name_text(ces_debezium_settings(group).prefix);

	return (CesDebeziumNotice){&heartbeat_key, CES_STRUCT_OF(ces_connect_string(name)),
							   &heartbeat_value,
							   CES_STRUCT_OF(ces_connect_integer(ces_debezium_time(stamp) / 1000))};
}
