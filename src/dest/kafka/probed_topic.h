/*
 * probed_topic.h
 *		A probe's topics, and what it has learned of each.
 */
#ifndef CES_DEST_KAFKA_PROBED_TOPIC_H
#define CES_DEST_KAFKA_PROBED_TOPIC_H

#include "common/thread.h"
#include "dest/kafka/client.h"

#define CES_REFUSAL_SIZE 256

typedef struct CesProbedTopic
{
	char name[CES_TOPIC_NAME_SIZE]; /* first, as the key that they are sorted by */
	bool must_keep_all;
	rd_kafka_topic_t *handle; /* only while the probe runs */
	rd_kafka_resp_err_t result;
	int partition_count;

	/* The broker's words if creating it has failed, in which case "result" is that error. */
	char refusal[CES_REFUSAL_SIZE];
	bool can_be_created; /* it is missing, and we have only asked */

	CesTopicSettings settings;
	bool settings_are_denied; /* the login may not read them */
} CesProbedTopic;

/* Results may be read once the thread is done; ces_thread_release() frees the probe. */
typedef struct CesProbe
{
	CesThread thread;
	rd_kafka_t *handle;
	CesHandleShare *share;

	bool only_validates;
	bool reads_settings;

	/* For missing topics: a name, its value, the next name..., then an empty name.  Or NULL. */
	const char *topic_options;

	rd_kafka_resp_err_t result; /* if this is an error, no broker answered */
	int leader;					/* a broker that leads a partition of ours, or -1 */
	int topic_count;
	CesProbedTopic topics[FLEXIBLE_ARRAY_MEMBER];
} CesProbe;

static inline int
ces_compare_topic_names(const void *one, const void *other)
{
	return strcmp(one, other);
}

/* Returns NULL if the probe is not about that topic. */
static inline CesProbedTopic *
ces_probed_topic(const CesProbe *probe, const char *name)
{
	return bsearch(name, probe->topics, probe->topic_count, sizeof(CesProbedTopic),
				   ces_compare_topic_names);
}

/* The topic must have an error. */
static inline void
ces_probed_topic_fault(const CesProbedTopic *topic, CesFault *fault)
{
	if (topic->refusal[0] != '\0')
		ces_kafka_creation_fault(fault, topic->result, topic->refusal);
	else
		ces_kafka_fault(fault, CES_FAULT_UNREACHABLE, topic->result, NULL);
}

#endif
