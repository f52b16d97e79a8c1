/*
 * connection.c
 *		How to reach a group's destination, as librdkafka properties.
 */
#include "postgres.h"

#include "catalog/credential.h"
#include "common/text.h"
#include "dest/kafka/connection.h"
#include "dest/kafka/library.h"
#include "dest/kafka/options.h"

/* Past 100 MiB, the default of socket.request.max.bytes, a broker drops the connection unasked. */
#define KAFKA_MAX_MESSAGE_BYTES 100000000

/* Past 1,046,528 bytes Event Hubs drops the connection with no error, however often we try. */
#define EVENT_HUBS_MAX_MESSAGE_BYTES 1000000

#define TRANSACTIONAL_SOCKET_TIMEOUT_MS 20000

typedef struct Property
{
	const char *name;
	const char *value;
} Property;

static const Property common_properties[] = {
	{"client.id", "ces"},

	/* Retries keep their order, and a refused batch stops all that come after it. */
	{"enable.idempotence", "true"},
	{"enable.gapless.guarantee", "true"},
	{"message.timeout.ms", "0"},

	/* Our own budget bounds the queue. */
	{"queue.buffering.max.messages", "10000000"},
	{"queue.buffering.max.kbytes", "2097151"},

	{"socket.nagle.disable", "true"},
	{"socket.keepalive.enable", "true"},
	{"reconnect.backoff.max.ms", "2000"},
	{NULL},
};

static const Property kafka_properties[] = {
	/* Events repeat their column lists; shrinking them costs less than sending them whole. */
	{"compression.type", "lz4"},
	{"linger.ms", "0"},
	{"batch.size", "1000000"},
	{"batch.num.messages", "10000"},
	{NULL},
};

static const Property event_hubs_properties[] = {
	/* A batch stays under the limit even with the 60 bytes that the service adds to each event. */
	{"linger.ms", "5"},
	{"batch.size", "786432"},
	{"batch.num.messages", "4000"},

	/* The Standard tier refuses every codec, and nothing tells us the tier. */
	{"compression.type", "none"},

	/* A throttled reply is held back for up to the first; we must wait longer than that. */
	{"request.timeout.ms", "60000"},
	{"socket.timeout.ms", "75000"},

	/* Azure drops a connection after 240 seconds of silence. */
	{"connections.max.idle.ms", "180000"},
	{"metadata.max.age.ms", "180000"},
	{"topic.metadata.refresh.interval.ms", "60000"},

	/* A typing mistake would create a hub with one partition, for good. */
	{"allow.auto.create.topics", "false"},
	{NULL},
};

static const Property transactional_properties[] = {
	{"transaction.timeout.ms", "300000"},

	/* A broker refuses a transaction until it has finished the last, which takes a moment. */
	{"retry.backoff.ms", "2"},

	/* A gap is never committed, and this would keep us from aborting it. */
	{"enable.gapless.guarantee", "false"},
	{NULL},
};

/* Does nothing if the value is NULL. */
void
ces_kafka_set_property(CesKafkaConnection *connection, const char *name, const char *value)
{
	if (value == NULL)
		return;
	connection->properties = lappend(connection->properties, unconstify(char *, name));
	connection->properties = lappend(connection->properties, unconstify(char *, value));
}

static void
set_properties(CesKafkaConnection *connection, const Property *properties)
{
	for (; properties->name; properties++)
		ces_kafka_set_property(connection, properties->name, properties->value);
}

/* The library that is loaded need not be the one that we were built with. */
static void
suit_library(CesKafkaConnection *connection)
{
	if (rd_kafka_version() < CES_LOWEST_RDKAFKA)
		connection->problem =
			psprintf("ces needs librdkafka 2.0 or later, not %s", rd_kafka_version_str());

	/* We have no use for pushing metrics to a broker, and 2.5.0 can abort in it. */
	if (rd_kafka_version() >= CES_RDKAFKA_WITH_METRICS)
		ces_kafka_set_property(connection, "enable.metrics.push", "false");
}

/* They were checked when they were set, but a restore or a replica writes the table directly. */
static void
set_client_options(CesKafkaConnection *connection, const List *options)
{
	for (int i = 0; i + 1 < list_length(options); i += 2)
	{
		const char *name = list_nth(options, i);

		if (ces_option_is_allowed(name))
			ces_kafka_set_property(connection, name, list_nth(options, i + 1));
		else
			connection->problem = psprintf("client option \"%s\" is not allowed", name);
		if (strcmp(name, "compression.type") == 0)
			connection->base.may_skip_compression = false;
		if (strcmp(name, "compression.type") == 0 || strcmp(name, "compression.level") == 0)
			connection->may_choose_codec = false;
		if (strcmp(name, "batch.size") == 0 || strcmp(name, "batch.num.messages") == 0)
			connection->may_choose_batch_size = false;
	}
}

static void
set_transport(CesKafkaConnection *connection, const CesCredential *credential)
{
	if (ces_kafka_property(connection, "sasl.mechanism"))
		ces_kafka_set_property(connection, "security.protocol",
							   credential->tls ? "sasl_ssl" : "sasl_plaintext");
	else if (credential->tls)
		ces_kafka_set_property(connection, "security.protocol", "ssl");

	if (credential->tls)
	{
		ces_kafka_set_property(connection, "enable.ssl.certificate.verification", "true");
		ces_kafka_set_property(connection, "ssl.endpoint.identification.algorithm", "https");
		ces_kafka_set_property(connection, "ssl.ca.pem", credential->ca_certificate);
	}
}

static void
log_in_by_password(CesKafkaConnection *connection, const char *mechanism, const char *user,
				   const char *password)
{
	ces_kafka_set_property(connection, "sasl.mechanism", mechanism ? mechanism : "PLAIN");
	ces_kafka_set_property(connection, "sasl.username", user);
	ces_kafka_set_property(connection, "sasl.password", password);
}

/* An event hub has one broker, written host:port. */
static char *
host_of(const CesGroupConfig *group)
{
	const char *port = strrchr(group->brokers, ':');

	return port ? pnstrdup(group->brokers, port - group->brokers) : group->brokers;
}

/*
 * The string of a hub's own policy names that hub, and the string of a namespace's names none.  A
 * key does not show which it is, so client.c tries the second if the first is refused.
 */
static void
log_in_by_policy(CesKafkaConnection *connection, const CesGroupConfig *group,
				 const CesCredential *credential)
{
	char *string = psprintf("Endpoint=sb://%s/;SharedAccessKeyName=%s;SharedAccessKey=%s",
							host_of(group), credential->user_name, credential->secret);

	log_in_by_password(connection, NULL, "$ConnectionString", string);
	if (!ces_topic_is_template(group->topic))
	{
		char *hub = pstrdup(group->topic);

		ces_connection_spell_topic(&connection->base, hub);
		connection->second_password = psprintf("%s;EntityPath=%s", string, hub);
	}
}

static void
set_login(CesKafkaConnection *connection, const CesGroupConfig *group,
		  const CesCredential *credential, bool is_event_hubs)
{
	switch (credential->kind)
	{
		case CES_CREDENTIAL_PASSWORD:
			if (is_event_hubs)
				log_in_by_policy(connection, group, credential);
			else
				log_in_by_password(connection, credential->mechanism, credential->user_name,
								   credential->secret);
			break;
		case CES_CREDENTIAL_CONNECTION_STRING:
			log_in_by_password(connection, NULL, "$ConnectionString", credential->secret);
			break;
		case CES_CREDENTIAL_CLIENT_SECRET:
		case CES_CREDENTIAL_MANAGED_IDENTITY:
		case CES_CREDENTIAL_WORKLOAD_IDENTITY:
		case CES_CREDENTIAL_OAUTH_CLIENT:
			ces_kafka_set_property(connection, "sasl.mechanism", "OAUTHBEARER");
			connection->token_source = ces_token_source(credential);
			if (credential->kind != CES_CREDENTIAL_OAUTH_CLIENT)
				connection->token_source.resource = psprintf("https://%s", host_of(group));
			break;
		case CES_CREDENTIAL_CLIENT_CERTIFICATE:
			ces_kafka_set_property(connection, "ssl.certificate.pem", credential->certificate);
			ces_kafka_set_property(connection, "ssl.key.pem", credential->secret);
			break;
		case CES_CREDENTIAL_BEARER_TOKEN:
		case CES_CREDENTIAL_HTTP_HEADER:
		case CES_CREDENTIAL_QUERY_STRING:
		case CES_CREDENTIAL_SIGNING_SECRET:
		case CES_CREDENTIAL_ANONYMOUS:
			break;
	}
}

static void
set_credential(CesKafkaConnection *connection, const CesGroupConfig *group, bool is_event_hubs)
{
	const CesCredential *credential = ces_credential_load(group->credential);

	if (credential == NULL)
		connection->problem = psprintf("credential \"%s\" does not exist", group->credential);
	else if (credential->secret == NULL)
		connection->problem =
			psprintf("credential \"%s\" was copied from another database without its secret",
					 credential->name);
	else
	{
		set_login(connection, group, credential, is_event_hubs);
		set_transport(connection, credential);
	}
}

/* Call this once the group's own options are set. */
static void
use_transactions(CesKafkaConnection *connection, const char *id)
{
	ces_kafka_set_property(connection, "transactional.id", id);

	/* A transaction is one handle's. */
	connection->may_have_extras = false;

	/* That would take another sender, perhaps in the middle of a transaction. */
	connection->base.may_skip_compression = false;

	/* librdkafka would wait for an answer as long as the whole transaction may take. */
	if (ces_kafka_property(connection, "socket.timeout.ms") == NULL)
		ces_kafka_set_property(connection, "socket.timeout.ms",
							   psprintf("%d", Min(ces_kafka_transaction_timeout(connection),
												  TRANSACTIONAL_SOCKET_TIMEOUT_MS)));
}

int
ces_kafka_transaction_timeout(const CesKafkaConnection *connection)
{
	return (int) strtol(ces_kafka_property(connection, "transaction.timeout.ms"), NULL, 10);
}

/* Settings that cannot work are returned as the connection's problem. */
CesConnection *
ces_kafka_resolve(const CesGroupConfig *group, CesService service)
{
	CesKafkaConnection *connection = palloc0(sizeof(CesKafkaConnection));
	bool is_event_hubs = service == CES_SERVICE_EVENT_HUBS;

	connection->base.max_message_bytes =
		is_event_hubs ? EVENT_HUBS_MAX_MESSAGE_BYTES : KAFKA_MAX_MESSAGE_BYTES;
	connection->base.limit_owner = is_event_hubs ? "Event Hubs" : "ces";
	connection->base.has_lower_case_topics = is_event_hubs;
	connection->base.may_skip_compression = !is_event_hubs;
	connection->is_restricted = OidIsValid(group->chosen_by);
	connection->reads_settings = !is_event_hubs;
	connection->may_choose_codec = connection->may_choose_batch_size = true;

	/* Event Hubs has a quota of connections, and its throughput units are the limit anyway. */
	connection->may_have_extras = !is_event_hubs;
	connection->topic_options = group->topic_options;
	set_properties(connection, common_properties);
	set_properties(connection, is_event_hubs ? event_hubs_properties : kafka_properties);
	ces_kafka_set_property(connection, "message.max.bytes",
						   psprintf("%d", connection->base.max_message_bytes));
	ces_kafka_set_property(connection, "bootstrap.servers", group->brokers);

	/* The broker would get in before us, with its defaults. */
	if (group->topic_options != NIL)
		ces_kafka_set_property(connection, "allow.auto.create.topics", "false");
	suit_library(connection);
	if (group->transactional_id != NULL)
		set_properties(connection, transactional_properties);
	set_client_options(connection, group->client_options);
	if (group->transactional_id != NULL)
		use_transactions(connection, group->transactional_id);
	if (group->credential != NULL)
		set_credential(connection, group, is_event_hubs);
	return &connection->base;
}

/* Returns NULL if it is not set. */
const char *
ces_kafka_property(const CesKafkaConnection *connection, const char *name)
{
	for (int i = list_length(connection->properties) - 2; i >= 0; i -= 2)
		if (strcmp(list_nth(connection->properties, i), name) == 0)
			return list_nth(connection->properties, i + 1);
	return NULL;
}

CesKafkaConnection *
ces_kafka_copy(const CesKafkaConnection *connection)
{
	CesKafkaConnection *copy = palloc(sizeof(CesKafkaConnection));

	*copy = *connection;
	copy->properties = ces_copy_strings(copy->properties);
	copy->topic_options = ces_copy_strings(copy->topic_options);
	copy->second_password = ces_copy_string(copy->second_password);
	copy->problem = ces_copy_string(copy->problem);
	copy->token_source = ces_token_source_copy(&connection->token_source);
	return copy;
}

bool
ces_kafka_is_same(const CesConnection *one, const CesConnection *other)
{
	const CesKafkaConnection *a = (const CesKafkaConnection *) one;
	const CesKafkaConnection *b = (const CesKafkaConnection *) other;

	return ces_same_strings(a->properties, b->properties) &&
		   ces_same_strings(a->topic_options, b->topic_options) &&
		   ces_same_string(a->second_password, b->second_password) &&
		   ces_same_string(a->problem, b->problem) && a->is_restricted == b->is_restricted &&
		   ces_token_source_is_same(&a->token_source, &b->token_source);
}
