/*
 * client.c
 *		One librdkafka handle, from its creation to its end.
 *
 * We take everything from the handle's event queue, so of our code only open_socket(),
 * close_socket() and connect_if_allowed() run on librdkafka's threads.
 */
#include "postgres.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/ilist.h"
#include "port/atomics.h"
#include "utils/memutils.h"

#include "auth/allowed.h"
#include "common/thread.h"
#include "dest/kafka/client.h"

#define NOT_ALLOWED_ERRNO ENOTSUP
#define NO_SOCKET PG_UINT32_MAX

/* The thread destroys the handle, which has no deadline, once the last user lets go. */
struct CesHandleShare
{
	CesThread thread;
	rd_kafka_t *handle;
	pg_atomic_uint32 users;
	MemoryContext records; /* for us to delete after that */
	slist_node link;	   /* in closing_handles */

	/* For the callbacks.  Those on librdkafka's threads may outlast the client. */
	CesClient *client;
	pg_atomic_uint32 sockets_closed;
	pg_atomic_uint32 latest_socket; /* NO_SOCKET once that is closed */
};

static slist_head closing_handles = SLIST_STATIC_INIT(closing_handles);

/* "reason" has room for CES_FAULT_TEXT_SIZE bytes. */
static bool
set_property(rd_kafka_conf_t *conf, const char *name, const char *value, char *reason)
{
	return rd_kafka_conf_set(conf, name, value, reason, CES_FAULT_TEXT_SIZE) == RD_KAFKA_CONF_OK;
}

/* librdkafka has no event for throttling.  It calls this from our own poll, on our thread. */
static void
note_throttling(rd_kafka_t *handle, const char *broker, int32_t broker_id, int delay_ms,
				void *opaque)
{
	CesHandleShare *share = opaque;
	char text[CES_FAULT_TEXT_SIZE];

	if (delay_ms == 0)
		return;
	snprintf(text, sizeof(text), "%s held a request back for %d ms", broker, delay_ms);
	ces_kafka_fault(&share->client->sender.warning, CES_FAULT_TRY_AGAIN,
					RD_KAFKA_RESP_ERR_THROTTLING_QUOTA_EXCEEDED, text);
}

/*
 * After an ordinary close, the kernel goes on sending what the socket holds for minutes.  Those
 * records could land after the ones that replace them, so closing must drop them.  That has to be
 * set beforehand, as the worker may die at any time.
 */
static int
open_socket(int domain, int type, int protocol, void *opaque)
{
	struct linger drop_on_close = {.l_onoff = 1, .l_linger = 0};
	int descriptor = socket(domain, type | SOCK_CLOEXEC, protocol);

	if (descriptor < 0)
		return descriptor;
	setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &drop_on_close, sizeof(drop_on_close));
	pg_atomic_write_u32(&((CesHandleShare *) opaque)->latest_socket, descriptor);
	return descriptor;
}

static int
close_socket(int descriptor, void *opaque)
{
	CesHandleShare *share = opaque;
	uint32 expected = descriptor;

	pg_atomic_compare_exchange_u32(&share->latest_socket, &expected, NO_SOCKET);
	pg_atomic_fetch_add_u32(&share->sockets_closed, 1);
	return close(descriptor);
}

/*
 * A cluster may advertise any address, so each connection is checked.  "broker" is host:port.  The
 * client may be gone by now, so the refusal travels in librdkafka's own complaint, as an errno
 * that connect() never gives.
 */
static int
connect_if_allowed(int descriptor, const struct sockaddr *address, int length, const char *broker,
				   void *opaque)
{
	if (!ces_allows_broker(broker))
		return NOT_ALLOWED_ERRNO;
	return connect(descriptor, address, length) == 0 || errno == EINPROGRESS ? 0 : errno;
}

/* Returns false, with the fatal fault set, if the list lacks one of the group's own brokers. */
static bool
check_brokers(CesClient *client)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) client->sender.connection;
	const char *next = ces_kafka_property(connection, "bootstrap.servers");

	client->allowed_generation = ces_allowed_generation();
	while (connection->is_restricted && *next != '\0')
	{
		int length = strcspn(next, ",");
		char broker[CES_FAULT_TEXT_SIZE];

		snprintf(broker, sizeof(broker), "%.*s", length, next);
		if (!ces_allows_broker(broker))
		{
			ces_fault_not_allowed(&client->fatal_fault, broker);
			return false;
		}
		next += length + (next[length] == ',');
	}
	return true;
}

static bool
set_compression(rd_kafka_conf_t *conf, const CesKafkaConnection *connection, CesTuning tuning,
				char *reason)
{
	if (tuning.skips_compression)
		return set_property(conf, "compression.type", "none", reason);

	/* lz4 gathers its input by itself, so librdkafka need not first copy a batch together. */
	return strcmp(ces_kafka_property(connection, "compression.type"), "lz4") != 0 ||
		   set_property(conf, "message.copy.max.bytes", "512", reason);
}

static bool
configure(rd_kafka_conf_t *conf, const CesKafkaConnection *connection, CesTuning tuning,
		  char *reason)
{
	char batch_size[16];
	char linger_ms[16];

	for (int i = 0; i < list_length(connection->properties); i += 2)
		if (!set_property(conf, list_nth(connection->properties, i),
						  list_nth(connection->properties, i + 1), reason))
			return false;

	rd_kafka_conf_set_events(conf, RD_KAFKA_EVENT_DR | RD_KAFKA_EVENT_ERROR | RD_KAFKA_EVENT_LOG);
	snprintf(batch_size, sizeof(batch_size), "%d", tuning.max_batch_bytes);
	snprintf(linger_ms, sizeof(linger_ms), "%de-3", CES_HANDOVER_US);
	return set_property(conf, "linger.ms", linger_ms, reason) &&
		   set_property(conf, "log.queue", "true", reason) &&
		   set_compression(conf, connection, tuning, reason) &&
		   (tuning.max_batch_bytes == 0 || set_property(conf, "batch.size", batch_size, reason));
}

/* The consumer's group has the name of the producer's id, and is never joined. */
static bool
configure_consumer(rd_kafka_conf_t *conf, const CesKafkaConnection *connection, char *reason)
{
	return set_property(conf, "group.id", ces_kafka_property(connection, "transactional.id"),
						reason) &&
		   set_property(conf, "transactional.id", NULL, reason) &&
		   set_property(conf, "enable.idempotence", "false", reason);
}

static bool
open_handle(CesClient *client, rd_kafka_type_t type, const CesKafkaConnection *connection,
			CesTuning tuning)
{
	int wakeup_fd = ces_wakeup_fd();
	char reason[CES_FAULT_TEXT_SIZE];
	rd_kafka_conf_t *conf;

	*client = (CesClient){.sender.connection = &connection->base,
						  .share = ces_thread_alloc(sizeof(CesHandleShare))};
	client->share->client = client;
	pg_atomic_init_u32(&client->share->sockets_closed, 0);
	pg_atomic_init_u32(&client->share->latest_socket, NO_SOCKET);
	if (connection->problem != NULL)
	{
		ces_fault_unusable_settings(&client->fatal_fault, connection->problem);
		return false;
	}
	if (!check_brokers(client))
		return false;

	conf = rd_kafka_conf_new();
	rd_kafka_conf_set_opaque(conf, client->share);
	rd_kafka_conf_set_throttle_cb(conf, note_throttling);
	rd_kafka_conf_set_socket_cb(conf, open_socket);
	rd_kafka_conf_set_closesocket_cb(conf, close_socket);
	if (connection->is_restricted)
		rd_kafka_conf_set_connect_cb(conf, connect_if_allowed);
	if (configure(conf, connection, tuning, reason) &&
		(type == RD_KAFKA_PRODUCER || configure_consumer(conf, connection, reason)))
		client->handle = rd_kafka_new(type, conf, reason, sizeof(reason));
	if (client->handle == NULL)
	{
		rd_kafka_conf_destroy(conf);
		ces_kafka_fault(&client->fatal_fault, CES_FAULT_FATAL, RD_KAFKA_RESP_ERR__INVALID_ARG,
						reason);
		return false;
	}

	client->share->handle = client->handle;
	pg_atomic_init_u32(&client->share->users, 0);
	rd_kafka_set_log_queue(client->handle, NULL);
	client->events = rd_kafka_queue_get_main(client->handle);
	rd_kafka_queue_io_event_enable(client->events, wakeup_fd, &(uint64){1}, sizeof(uint64));

	if (connection->token_source.resource != NULL)
	{
		client->renewal = (CesRenewal){.source = &connection->token_source,
									   .sender = &client->sender,
									   .handle = client->handle};
		ces_renewal_serve(&client->renewal);
	}
	return true;
}

/*
 * "connection" must last as long as the client.  On failure, returns false with the reason in
 * client->fatal_fault; the client must be closed all the same.
 */
bool
ces_client_open(CesClient *client, const CesKafkaConnection *connection, CesTuning tuning)
{
	return open_handle(client, RD_KAFKA_PRODUCER, connection, tuning);
}

/*
 * Returns a consumer with a transactional client's login, to read the checkpoint with.  Its handle
 * is NULL if it could not be opened.  The client serves it, and takes over its fatal faults.
 *
 * A producer can send the same request.  But if the answer is that the coordinator has moved,
 * librdkafka tells the handle's consumer group, and crashes if there is none.
 */
CesClient *
ces_client_consumer(CesClient *client)
{
	if (client->consumer == NULL)
	{
		client->consumer = MemoryContextAlloc(TopMemoryContext, sizeof(CesClient));
		open_handle(client->consumer, RD_KAFKA_CONSUMER,
					(const CesKafkaConnection *) client->sender.connection, (CesTuning){0});
	}
	return client->consumer;
}

void
ces_client_close_consumer(CesClient *client)
{
	if (client->consumer == NULL)
		return;
	ces_client_close(client->consumer, NULL);
	pfree(client->consumer);
	client->consumer = NULL;
}

/* librdkafka sleeps in whole milliseconds, so by itself it would linger far longer than asked. */
void
ces_client_wake(CesClient *client)
{
	rd_kafka_flush(client->handle, 0);
}

/* Makes librdkafka send at once.  It does so only while we wait, so this takes a millisecond. */
void
ces_client_hurry(CesClient *client)
{
	rd_kafka_flush(client->handle, 1);
}

uint32
ces_client_sockets_closed(const CesClient *client)
{
	return pg_atomic_read_u32(&client->share->sockets_closed);
}

/* The shortest round trip that TCP has seen on the latest connection.  Sets nothing if none. */
void
ces_client_measure_round_trip(const CesClient *client, int *round_trip_us)
{
	uint32 descriptor = pg_atomic_read_u32(&client->share->latest_socket);
	struct tcp_info info = {.tcpi_min_rtt = PG_UINT32_MAX};
	socklen_t length = sizeof(info);

	/* A socket that has yet to connect gives the largest number there is. */
	if (descriptor != NO_SOCKET &&
		getsockopt((int) descriptor, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 &&
		info.tcpi_min_rtt <= PG_INT32_MAX)
		*round_trip_us = (int) info.tcpi_min_rtt;
}

/* Whether this error is only a consequence of the one that we have, which tells the user more. */
static bool
is_consequence(const CesClient *client, rd_kafka_resp_err_t code)
{
	rd_kafka_resp_err_t known = client->sender.connection_fault.code;

	if (known == CES_NO_TOKEN)
		return ces_renewal_lacks_token(&client->renewal);
	return known != RD_KAFKA_RESP_ERR_NO_ERROR && code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
}

/* The client keeps it for good.  If it is refused too, the next client begins with the first. */
static void
use_second_password(CesClient *client)
{
	const CesKafkaConnection *connection = (const CesKafkaConnection *) client->sender.connection;

	if (connection->second_password != NULL)
		rd_kafka_error_destroy(
			rd_kafka_sasl_set_credentials(client->handle,
										  ces_kafka_property(connection, "sasl.username"),
										  connection->second_password));
}

/*
 * This is fatal, or else probes would go on succeeding through a broker that is allowed, and the
 * group would seem to be merely slow.
 */
static void
note_forbidden_broker(CesClient *client, const char *complaint)
{
	CesFault *fault = &client->fatal_fault;
	char *end;

	ces_fault_not_allowed(fault, complaint);
	if ((end = strstr(fault->text, ": ")) != NULL)
		*end = '\0';
	fault->code = RD_KAFKA_RESP_ERR__TRANSPORT;
	client->sender.connection_fault = *fault;
	client->sender.connection_fault.class = CES_FAULT_UNREACHABLE;
}

static void
note_error(CesClient *client, rd_kafka_event_t *event)
{
	rd_kafka_resp_err_t code = rd_kafka_event_error(event);

	if (rd_kafka_event_error_is_fatal(event))
	{
		char reason[CES_FAULT_TEXT_SIZE];

		code = rd_kafka_fatal_error(client->handle, reason, sizeof(reason));
		ces_kafka_fault(&client->fatal_fault, CES_FAULT_FATAL, code, reason);
		return;
	}

	if (code == RD_KAFKA_RESP_ERR__AUTHENTICATION)
	{
		ces_keeper_hasten(&client->renewal.keeper);
		use_second_password(client);
	}
	if (code == RD_KAFKA_RESP_ERR__TRANSPORT &&
		strstr(rd_kafka_event_error_string(event), strerror(NOT_ALLOWED_ERRNO)) != NULL)
		note_forbidden_broker(client, rd_kafka_event_error_string(event));
	else if (!is_consequence(client, code))
		ces_kafka_fault(&client->sender.connection_fault, CES_FAULT_UNREACHABLE, code,
						rd_kafka_event_error_string(event));
	client->sender.connection_faults++;
}

static void
note_log(rd_kafka_event_t *event)
{
	const char *facility;
	const char *text;
	int level;

	if (rd_kafka_event_log(event, &facility, &text, &level) == 0)
		elog(DEBUG1, "librdkafka: %s: %s", facility, text);
}

/* A consumer sends no records, and so has no reports. */
static void
serve_consumer(CesClient *client)
{
	ces_client_next_report(client->consumer);
	if (ces_fault_is_set(&client->consumer->fatal_fault))
		client->fatal_fault = client->consumer->fatal_fault;
}

/* Returns the next batch of delivery reports, or NULL, and deals with the other events. */
rd_kafka_event_t *
ces_client_next_report(CesClient *client)
{
	rd_kafka_event_t *event;

	while (client->events && (event = rd_kafka_queue_poll(client->events, 0)) != NULL)
	{
		switch (rd_kafka_event_type(event))
		{
			case RD_KAFKA_EVENT_DR:
				return event;
			case RD_KAFKA_EVENT_ERROR:
				note_error(client, event);
				break;
			case RD_KAFKA_EVENT_LOG:
				note_log(event);
				break;
			default:
				break;
		}
		rd_kafka_event_destroy(event);
	}

	if (unlikely(client->allowed_generation != ces_allowed_generation()))
		check_brokers(client);
	if (client->renewal.source != NULL)
		ces_renewal_serve(&client->renewal);
	if (unlikely(client->consumer != NULL))
		serve_consumer(client);
	return NULL;
}

CesHandleShare *
ces_client_share(CesClient *client)
{
	pg_atomic_fetch_add_u32(&client->share->users, 1);
	return client->share;
}

/* Any thread may call this. */
void
ces_client_unshare(CesHandleShare *share)
{
	pg_atomic_fetch_sub_u32(&share->users, 1);
}

static void
destroy_handle(CesThread *thread)
{
	CesHandleShare *share = (CesHandleShare *) thread;

	while (pg_atomic_read_u32(&share->users) > 0)
		pg_usleep(10000);
	rd_kafka_destroy_flags(share->handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
}

static void
free_share(CesThread *thread)
{
	free(thread);
}

/*
 * Drops all unacknowledged records without reporting them.  The topic handles must be gone.
 * "records" is NULL, or the memory that they lie in: librdkafka's threads may still be reading it,
 * so ces_clients_clean_up() deletes it once they have ended.  It also waits for the clients that
 * were closed with a child of that memory.
 */
void
ces_client_close(CesClient *client, MemoryContext records)
{
	CesHandleShare *share = client->share;

	ces_client_close_consumer(client);
	if (client->handle == NULL)
	{
		free(share);
		if (records != NULL)
			MemoryContextDelete(records);
		return;
	}

	ces_keeper_reset(&client->renewal.keeper);
	rd_kafka_queue_io_event_enable(client->events, -1, NULL, 0);
	rd_kafka_queue_destroy(client->events);
	rd_kafka_purge(client->handle, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
									   RD_KAFKA_PURGE_F_NON_BLOCKING);
	ces_thread_start(&share->thread, destroy_handle, free_share);

	share->records = records;
	if (records != NULL)
		slist_push_head(&closing_handles, &share->link);
	else
		ces_thread_release(&share->thread);
}

static bool
has_closing_child(const CesHandleShare *share)
{
	slist_iter iterator;

	slist_foreach(iterator, &closing_handles)
	{
		const CesHandleShare *other = slist_container(CesHandleShare, link, iterator.cur);

		if (other->records->parent == share->records)
			return true;
	}
	return false;
}

void
ces_clients_clean_up(void)
{
	slist_mutable_iter iterator;

	slist_foreach_modify(iterator, &closing_handles)
	{
		CesHandleShare *share = slist_container(CesHandleShare, link, iterator.cur);

		if (!ces_thread_is_done(&share->thread) || has_closing_child(share))
			continue;
		slist_delete_current(&iterator);
		MemoryContextDelete(share->records);
		ces_thread_release(&share->thread);
	}
}
