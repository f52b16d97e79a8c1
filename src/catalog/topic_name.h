/*
 * topic_name.h
 *		The topic that a table's events go to.
 */
#ifndef CES_CATALOG_TOPIC_NAME_H
#define CES_CATALOG_TOPIC_NAME_H

/* Kafka's limit, and a zero byte. */
#define CES_TOPIC_NAME_SIZE 250

extern bool ces_topic_is_template(const char *pattern);
extern bool ces_topic_name_is_valid(const char *name);
extern void ces_topic_name(char *topic, const char *pattern, const char *schema, const char *table);

#endif
