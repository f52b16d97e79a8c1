/*
 * topic.c
 *		The topics that a group sends to: one, unless its location names {schema} or {table}.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "delivery/topic.h"

static HTAB *topics;

static CesTopic *
obtain(CesGroup *group, const char *pattern, const char *schema, const char *table,
	   bool must_keep_all)
{
	CesTopicKey key;
	CesTopic *topic;
	bool found;

	if (topics == NULL)
	{
		HASHCTL control = {.keysize = sizeof(CesTopicKey), .entrysize = sizeof(CesTopic)};

		topics = hash_create("ces topics", 16, &control, HASH_ELEM | HASH_BLOBS);
	}

	memset(&key, 0, sizeof(key));
	key.group = group;
	ces_topic_name(key.name, pattern, schema, table);
	ces_connection_spell_topic(group->connection, key.name);

	topic = hash_search(topics, &key, HASH_ENTER, &found);
	if (!found)
	{
		topic->writer = NULL;
		topic->is_used = topic->needs_probe = topic->is_being_probed = false;
		topic->must_keep_all = must_keep_all;
		topic->event_partition_count = 0;
		dlist_push_tail(&group->topics, &topic->group_link);
	}
	return topic;
}

/* The topic for this table's events.  It lasts until ces_topics_forget(). */
CesTopic *
ces_topic_obtain(CesGroup *group, const char *schema, const char *table)
{
	const char *pattern = group->config->topic;

	/* The outbox goes by the name of a table in our own schema. */
	return obtain(group, pattern, schema, table,
				  ces_topic_is_template(pattern) && strcmp(schema, "ces") == 0);
}

/* Returns NULL if the group has no such topic. */
CesTopic *
ces_topic_obtain_side(CesGroup *group, CesSideTopic side)
{
	const char *name = ces_format_extras(group->config).topics[side];

	return name ? obtain(group, name, "", "", true) : NULL;
}

/* The topic is about to get a record. */
void
ces_topic_use(CesTopic *topic)
{
	topic->needs_probe |= !topic->is_used;
	topic->is_used = true;
}

/* Shows ces.check_setup() what a probe has just told the topic's writer. */
void
ces_topic_publish_settings(const CesTopic *topic)
{
	char *shown = topic->key.group->status->compacted_topic;

	LWLockAcquire(ces_shared->lock, LW_EXCLUSIVE);
	if (topic->writer->settings.is_compacted)
		strlcpy(shown, topic->key.name, CES_TOPIC_NAME_SIZE);
	else if (strcmp(shown, topic->key.name) == 0)
		shown[0] = '\0';
	LWLockRelease(ces_shared->lock);
}

/* Closes the group's writers, which are on a sender of this driver. */
void
ces_topics_close(CesGroup *group, const CesDriver *driver)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &group->topics)
	{
		CesTopic *topic = ces_topic_of(iterator);

		if (topic->writer)
			driver->close_topic(topic->writer);
		topic->writer = NULL;
		topic->needs_probe = topic->is_used;
		topic->is_being_probed = false;
	}
}

/* The topics must be closed, and no route that points to them may be used again. */
void
ces_topics_forget(CesGroup *group)
{
	while (!dlist_is_empty(&group->topics))
	{
		CesTopic *topic =
			dlist_container(CesTopic, group_link, dlist_pop_head_node(&group->topics));

		Assert(topic->writer == NULL);
		hash_search(topics, &topic->key, HASH_REMOVE, NULL);
	}
}
