/*
 * topic.h
 *		The topics that a group sends to.
 */
#ifndef CES_DELIVERY_TOPIC_H
#define CES_DELIVERY_TOPIC_H

#include "delivery/group.h"

typedef struct CesTopicKey
{
	CesGroup *group;
	char name[CES_TOPIC_NAME_SIZE];
} CesTopicKey;

typedef struct CesTopic
{
	CesTopicKey key;
	dlist_node group_link;
	CesTopicWriter *writer; /* on the group's sender; NULL until it is needed */
	bool is_used;			/* only then is it probed, and only then can it close the group */
	bool must_keep_all;		/* see CesTopicRequest */
	bool needs_probe;
	bool is_being_probed;
	int event_partition_count; /* as it was at the first record of the latest event with several */
} CesTopic;

#define ces_topic_of(iterator) dlist_container(CesTopic, group_link, (iterator).cur)

extern CesTopic *ces_topic_obtain(CesGroup *group, const char *schema, const char *table);
extern CesTopic *ces_topic_obtain_side(CesGroup *group, CesSideTopic side);
extern void ces_topic_use(CesTopic *topic);
extern void ces_topic_publish_settings(const CesTopic *topic);
extern void ces_topics_close(CesGroup *group, const CesDriver *driver);
extern void ces_topics_forget(CesGroup *group);

#endif
