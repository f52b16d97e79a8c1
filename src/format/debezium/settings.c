/*
 * settings.c
 *		The format options of Debezium's encodings, under Debezium's own names.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "catalog/topic_name.h"
#include "common/error_numbers.h"
#include "format/debezium/settings.h"

/* A heartbeat is a transaction, so a shorter interval would only use up transaction IDs. */
#define MIN_HEARTBEAT_MS 100

#define HEX_PREFIX "hex:"

typedef enum Option
{
	DECIMAL_MODE,
	TIME_MODE,
	INTERVAL_MODE,
	BINARY_MODE,
	HSTORE_MODE,
	PLACEHOLDER,
	TOMBSTONES,
	SKIPPED_OPERATIONS,
	TRANSACTIONS,
	HEARTBEAT_INTERVAL,
	FIRST_TOPIC_OPTION,
	PREFIX = FIRST_TOPIC_OPTION,
	TRANSACTION_TOPIC,
	HEARTBEAT_PREFIX,
	HEARTBEAT_TOPIC,
	DDL_TOPIC,
	FLATTEN,
	FIRST_FLATTEN_OPTION,
	DELETE_MODE = FIRST_FLATTEN_OPTION,
	ADDED_FIELDS,
	ADDED_PREFIX,
	OPTION_COUNT
} Option;

typedef enum Skipped
{
	SKIP_NONE,
	SKIP_TRUNCATIONS
} Skipped;

#define ONE_OF(...) CES_OPTION_CHOICE, .choices = ((const char *const[]){__VA_ARGS__, NULL})

/* Choices are in the order of their enums. */
const CesFormatOption ces_debezium_options[OPTION_COUNT + 1] = {
	[DECIMAL_MODE] = {"decimal.handling.mode", ONE_OF("precise", "double", "string")},
	[TIME_MODE] = {"time.precision.mode",
				   ONE_OF("adaptive", "adaptive_time_microseconds", "connect", "isostring",
						  "microseconds", "nanoseconds", "structured")},
	[INTERVAL_MODE] = {"interval.handling.mode", ONE_OF("numeric", "string")},
	[BINARY_MODE] = {"binary.handling.mode", ONE_OF("bytes", "base64", "base64-url-safe", "hex")},
	[HSTORE_MODE] = {"hstore.handling.mode", ONE_OF("json", "map")},
	[PLACEHOLDER] = {"unavailable.value.placeholder", CES_OPTION_TEXT,
					 .fallback = "__debezium_unavailable_value"},
	[TOMBSTONES] = {"tombstones.on.delete", CES_OPTION_BOOLEAN, .fallback = "true"},
	[SKIPPED_OPERATIONS] = {"skipped.operations", ONE_OF("none", "t")},
	[TRANSACTIONS] = {"provide.transaction.metadata", CES_OPTION_BOOLEAN, .fallback = "false"},
	[HEARTBEAT_INTERVAL] = {"heartbeat.interval.ms", CES_OPTION_NUMBER, .fallback = "0"},
	[PREFIX] = {"topic.prefix", CES_OPTION_TEXT},
	[TRANSACTION_TOPIC] = {"topic.transaction", CES_OPTION_TEXT, .fallback = "transaction"},
	[HEARTBEAT_PREFIX] = {"topic.heartbeat.prefix", CES_OPTION_TEXT,
						  .fallback = "__debezium-heartbeat"},
	[HEARTBEAT_TOPIC] = {"topic.heartbeat.name", CES_OPTION_TEXT},
	[DDL_TOPIC] = {"topic.ddl.name", CES_OPTION_TEXT},
	[FLATTEN] = {"flatten", CES_OPTION_BOOLEAN, .fallback = "false"},
	[DELETE_MODE] = {"delete.tombstone.handling.mode",
					 ONE_OF("tombstone", "drop", "rewrite", "rewrite-with-tombstone",
							"delete-to-tombstone")},
	[ADDED_FIELDS] = {"add.fields", CES_OPTION_LIST, .fallback = ""},
	[ADDED_PREFIX] = {"add.fields.prefix", CES_OPTION_TEXT, .fallback = "__"},
};

#define text_of(option) ces_option_text(chosen, &ces_debezium_options[option])
#define choice_of(option) ces_option_choice(chosen, &ces_debezium_options[option])
#define boolean_of(option) ces_option_boolean(chosen, &ces_debezium_options[option])
#define number_of(option) ces_option_number(chosen, &ces_debezium_options[option])

/* Unless it is given, it is what a location has before its placeholders, or the group's name. */
static const char *
topic_prefix(const CesGroupConfig *group)
{
	const List *chosen = group->format_options;
	const char *end = strchr(group->topic, '{');

	if (text_of(PREFIX) != NULL)
		return text_of(PREFIX);
	if (end == NULL || end == group->topic)
		return group->name;
	return pnstrdup(group->topic, end - group->topic - (end[-1] == '.'));
}

static CesText
read_placeholder(const char *text)
{
	char *bytes;

	if (strncmp(text, HEX_PREFIX, strlen(HEX_PREFIX)) != 0)
		return ces_name_text(text);
	text += strlen(HEX_PREFIX);
	bytes = palloc(strlen(text));
	return (CesText){bytes, hex_decode(text, strlen(text), bytes)};
}

/* The result is in the current memory context, or the group's. */
CesDebeziumSettings
ces_debezium_settings(const CesGroupConfig *group)
{
	const List *chosen = group->format_options;

	return (CesDebeziumSettings){.prefix = topic_prefix(group),
								 .decimal_mode = choice_of(DECIMAL_MODE),
								 .time_mode = choice_of(TIME_MODE),
								 .binary_mode = choice_of(BINARY_MODE),
								 .has_string_intervals = choice_of(INTERVAL_MODE) != 0,
								 .has_hstore_maps = choice_of(HSTORE_MODE) != 0,
								 .has_tombstones = boolean_of(TOMBSTONES),
								 .has_transactions = boolean_of(TRANSACTIONS),
								 .placeholder = read_placeholder(text_of(PLACEHOLDER)),
								 .is_flat = boolean_of(FLATTEN),
								 .delete_mode = choice_of(DELETE_MODE),
								 .added_fields = ces_utf8_name(text_of(ADDED_FIELDS)),
								 .added_prefix = ces_utf8_name(text_of(ADDED_PREFIX))};
}

/* "whole" is the name if the group gives one, or NULL. */
static const char *
topic_name(const char *whole, const char *first, const char *second)
{
	char *name;

	if (whole != NULL)
		return whole;
	name = palloc(CES_TOPIC_NAME_SIZE);
	ces_topic_name(name, "{schema}.{table}", first, second);
	return name;
}

/*
 * The topics for our own events do not begin with the prefix, or a sink that subscribes to all
 * that do would get them.
 */
void
ces_debezium_describe_extras(const CesGroupConfig *group, CesFormatExtras *extras)
{
	const List *chosen = group->format_options;
	const char *prefix = topic_prefix(group);

	/* stream/truncation.sql gives the reason. */
	extras->has_truncations =
		choice_of(SKIPPED_OPERATIONS) != SKIP_TRUNCATIONS && !boolean_of(FLATTEN);
	extras->needs_deletes = !extras->has_truncations;
	extras->heartbeat_ms = number_of(HEARTBEAT_INTERVAL);

	extras->topics[CES_DDL_TOPIC] = topic_name(text_of(DDL_TOPIC), "ces-ddl", prefix);
	if (!ces_topic_is_template(group->topic))
		extras->topics[CES_OUTBOX_TOPIC] = topic_name(NULL, "ces-outbox", prefix);
	if (boolean_of(TRANSACTIONS))
		extras->topics[CES_TRANSACTION_TOPIC] =
			topic_name(NULL, prefix, text_of(TRANSACTION_TOPIC));
	if (extras->heartbeat_ms > 0)
		extras->topics[CES_HEARTBEAT_TOPIC] =
			topic_name(text_of(HEARTBEAT_TOPIC), text_of(HEARTBEAT_PREFIX), prefix);
}

static void
check_topic_part(const List *chosen, Option option)
{
	const char *part = text_of(option);

	if (part != NULL && !ces_topic_name_is_valid(part))
		ces_option_refuse(
			&ces_debezium_options[option], part,
			"A topic's name has up to 249 letters, digits, dots, underscores and hyphens.");
}

static void
check_placeholder(const char *text)
{
	Size length = strlen(text);
	Size start = strlen(HEX_PREFIX);

	if (strncmp(text, HEX_PREFIX, start) == 0 &&
		(length % 2 != 0 || start + strspn(text + start, "0123456789abcdefABCDEF") != length))
		ces_option_refuse(&ces_debezium_options[PLACEHOLDER], text,
						  "After \"hex:\", give two hexadecimal digits for each byte.");
}

void
ces_debezium_check_settings(const List *chosen)
{
	int heartbeat_ms = number_of(HEARTBEAT_INTERVAL);

	if (heartbeat_ms > 0 && heartbeat_ms < MIN_HEARTBEAT_MS)
		ces_option_refuse(&ces_debezium_options[HEARTBEAT_INTERVAL], text_of(HEARTBEAT_INTERVAL),
						  psprintf("Give at least %d, or 0 for no heartbeats.", MIN_HEARTBEAT_MS));
	for (Option option = FIRST_TOPIC_OPTION; option < FLATTEN; option++)
		check_topic_part(chosen, option);
	check_placeholder(text_of(PLACEHOLDER));

	for (Option option = FIRST_FLATTEN_OPTION; option < OPTION_COUNT; option++)
		if (!boolean_of(FLATTEN) && ces_option_is_set(chosen, &ces_debezium_options[option]))
			ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
							errmsg("format option \"%s\" is only for flattened records",
								   ces_debezium_options[option].name),
							ces_errnumber(CES_ERROR_INVALID_ARGUMENT),
							errhint("Add flatten=true, or leave it out.")));
}
