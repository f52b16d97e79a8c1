/*
 * topic.h
 *		The topics that a group sends to.
 */
#ifndef CES_STREAM_TOPIC_H
#define CES_STREAM_TOPIC_H

#include "stream/group.h"
#include "stream/probe.h"

typedef struct CesTopicKey
{
	CesGroup *group;
	char name[CES_TOPIC_NAME_SIZE];
} CesTopicKey;

typedef struct CesTopic
{
	CesTopicKey key;
	dlist_node group_link;
	rd_kafka_topic_t *handle; /* on the group's producer; NULL until something is sent */
	int partition_count;	  /* 0 until a probe has found the topic */
	bool needs_probe;
	TimestampTz probe_time; /* when partition_count was learned */
	int probe_index;		/* its place in the producer's running probe, or -1 */
} CesTopic;

#define ces_topic_of(iterator) dlist_container(CesTopic, group_link, (iterator).cur)

extern bool ces_topic_is_template(const char *pattern);
extern CesTopic *ces_topic_obtain(CesGroup *group, const char *schema, const char *table);
extern void ces_topics_close(CesGroup *group);
extern void ces_topics_forget(CesGroup *group);

#endif
