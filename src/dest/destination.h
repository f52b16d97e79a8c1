/*
 * destination.h
 *		What delivery asks of a destination's driver.  README.md tells how the calls fit together.
 *
 * No call may wait for the network, and none may read a catalog unless it says so here: most are
 * made inside a decoding callback.  A driver reports a destination's trouble as a CesFault, and
 * raises an error only if the process itself is in trouble.
 */
#ifndef CES_DEST_DESTINATION_H
#define CES_DEST_DESTINATION_H

#include "datatype/timestamp.h"

#include "catalog/groups.h"
#include "catalog/topic_name.h"
#include "dest/check_step.h"
#include "dest/fault.h"
#include "event/outlet.h"

typedef struct CesDriver CesDriver;

/* Lets the record's key decide its partition. */
#define CES_ANY_PARTITION (-1)

#define CES_MAX_NEWS 16

/* Beside one for each sender, a process may have so many clients with sockets of their own. */
#define CES_MAX_EXTRA_CLIENTS 16

/* How to reach a group's destination.  The driver's own struct begins with this. */
typedef struct CesConnection
{
	const CesDriver *driver;
	int max_message_bytes;		/* no record may be larger, whatever the settings */
	const char *limit_owner;	/* who says so: a constant name */
	bool has_lower_case_topics; /* the destination knows its topics by such names only */
	bool may_skip_compression;	/* it compresses by default, and the user has not said to */
} CesConnection;

/* Where a sender departs from its connection's settings.  Zeroed, it does not. */
typedef struct CesTuning
{
	int max_batch_bytes;
	bool skips_compression;
} CesTuning;

/* An open connection, which several groups may share.  The driver's struct begins with this. */
typedef struct CesSender
{
	const CesConnection *connection; /* the sender's own copy */

	/* The latest trouble with a socket or a login, and a count.  The driver goes on trying. */
	CesFault connection_fault;
	int64 connection_faults;

	/* Trouble that only slows delivery, such as throttling.  Whoever reports it clears it. */
	CesFault warning;

	/* Delivery sets this before each poll: the memory of the records that the sender has. */
	Size backlog;

	/* How much more than usual the driver needs of that, for distance or many partitions. */
	Size extra_budget;
} CesSender;

/* What the destination has told us of a topic.  Zeroed, it has told nothing. */
typedef struct CesTopicSettings
{
	bool is_compacted;
	bool has_own_limit; /* or else the limit is the broker's default */
	int max_message_bytes;
} CesTopicSettings;

/* One topic on one sender.  The driver's struct begins with this. */
typedef struct CesTopicWriter
{
	char name[CES_TOPIC_NAME_SIZE];
	int partition_count;	/* 0 until a probe has found the topic */
	TimestampTz count_time; /* when a probe last did */
	CesTopicSettings settings;
} CesTopicWriter;

/* A topic that a probe is to ask about. */
typedef struct CesTopicRequest
{
	char name[CES_TOPIC_NAME_SIZE];
	bool must_keep_all; /* its records are not rows, so it is never created with compaction */
} CesTopicRequest;

/* Goes to the driver with a record, and comes back with its outcome.  Delivery owns the memory. */
typedef struct CesReceipt
{
	CesTopicWriter *writer;
	void *driver_data;
	bool is_snapshot; /* nobody is waiting for this very record, so its batch may take its time */
} CesReceipt;

/* What has become of some records. */
typedef struct CesNews
{
	int stored_count;
	CesReceipt *stored[CES_MAX_NEWS]; /* the destination has these for good */

	/* Unless this is NULL, the sender must be closed, and sends nothing after the failure. */
	const CesFault *failure;
	CesReceipt *refused; /* the record that failed; NULL if the fault is fatal */
} CesNews;

/* Why a batch that is not full might go. */
typedef enum CesUrgency
{
	CES_MORE_TO_COME,	  /* the worker is reading on */
	CES_SHORT_OF_ROOM,	  /* it has more, but must wait for acknowledgements */
	CES_SNAPSHOT_TO_COME, /* it turns to a snapshot, which live changes should not wait for */
	CES_NO_MORE_TO_COME	  /* it is about to sleep */
} CesUrgency;

typedef enum CesProbeState
{
	CES_PROBE_NONE,
	CES_PROBE_RUNNING,
	CES_PROBE_ANSWERED,
	CES_PROBE_UNANSWERED
} CesProbeState;

/* What is at the other end.  One driver may serve several. */
typedef enum CesService
{
	CES_SERVICE_KAFKA,
	CES_SERVICE_EVENT_HUBS,
	CES_SERVICE_WEBHOOK
} CesService;

struct CesDriver
{
	/* Turns client_options into a list of C strings: a name, its value, the next name... */
	List *(*parse_options)(const char *input, CesService service);

	/*
	 * Called in a transaction, and may read the catalogs.  The result is in the caller's memory
	 * context and may point into "group".  Settings that cannot work give a connection all the
	 * same, whose senders fail: one group's trouble must not stop the others.
	 */
	CesConnection *(*resolve)(const CesGroupConfig *group, CesService service);
	bool (*is_same)(const CesConnection *a, const CesConnection *b);

	/* Tries the destination from a session, where it may wait.  Returns a list of CesCheckStep. */
	List *(*check)(const CesGroupConfig *group, const CesConnection *connection, const List *topics,
				   TimestampTz deadline);

	/* A sender that could not be opened says so at its first poll. */
	CesSender *(*open)(const CesConnection *connection, CesTuning tuning);

	/* Drops the records on their way without a word.  The topics must be closed. */
	void (*close)(CesSender *sender);

	/* Opening a topic again gives the same writer, which must then be closed as often. */
	CesTopicWriter *(*open_topic)(CesSender *sender, const char *name);
	void (*close_topic)(CesTopicWriter *writer);

	/*
	 * Queues a copy of the record for receipt->writer.  The records of a partition must be stored
	 * in the order of these calls.  A partition may be named only once they have been counted.
	 */
	void (*send)(CesReceipt *receipt, const CesRecord *record, int partition);

	/* The partition that send() would choose for this key if the topic had so many. */
	int (*partition_of)(CesText key, int partition_count);

	/* Fills in "news".  Returns whether to ask again at once. */
	bool (*poll)(CesSender *sender, CesNews *news);

	/* Sends the batches that should wait no longer.  Returns when more will be due, or DT_NOEND. */
	TimestampTz (*flush)(CesSender *sender, CesUrgency urgency);

	/*
	 * Called after flush(), before the worker sleeps.  If the driver's library would hold back
	 * what it has just been given, spends up to a millisecond on preventing that, and returns true.
	 */
	bool (*hasten)(CesSender *sender, CesUrgency urgency);

	/*
	 * A probe asks in the background whether some topics exist, and creates the others if the
	 * connection is for a group with topic_options.  The list is of CesTopicRequest, and names may
	 * repeat.  A sender runs one at a time.
	 */
	void (*start_probe)(CesSender *sender, const List *requests);
	CesProbeState (*probe_state)(CesSender *sender);

	/*
	 * Gives a finished probe's verdict on one of its topics.  Returns true after telling the writer
	 * its partitions and settings, or false with the reason in "fault".
	 */
	bool (*read_probe)(CesSender *sender, CesTopicWriter *writer, CesFault *fault);
	void (*end_probe)(CesSender *sender);

	/* Called every few minutes, for a driver that must assume that the destination forgets. */
	void (*age)(CesSender *sender);

	/* Called often, to free what closed senders had to leave behind. */
	void (*clean_up)(void);

	/* NULL unless the driver is for exactly-once delivery; see transactions.h. */
	const struct CesTransactionCalls *transactions;
};

/* A value of the parameter destination_type. */
typedef struct CesDestinationType
{
	const char *name;
	CesService service;
	const CesDriver *driver;
} CesDestinationType;

/* Ends with an entry whose name is NULL. */
extern const CesDestinationType ces_destination_types[];

extern const CesDestinationType *ces_destination_type(const char *name);
extern CesConnection *ces_connection_resolve(const CesGroupConfig *group);
extern bool ces_connection_equal(const CesConnection *a, const CesConnection *b);
extern void ces_destinations_clean_up(void);

/* Rewrites a topic's name as the destination spells it. */
static inline void
ces_connection_spell_topic(const CesConnection *connection, char *topic)
{
	for (; connection->has_lower_case_topics && *topic; topic++)
		*topic = (char) pg_ascii_tolower(*topic);
}

/* A receipt is part of a struct that reaches into the next cache line. */
static inline void
ces_receipt_prefetch(const CesReceipt *receipt)
{
	__builtin_prefetch(receipt, 1);
	__builtin_prefetch((const char *) receipt + 64, 1);
}

#endif
