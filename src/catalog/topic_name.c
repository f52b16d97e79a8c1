/*
 * topic_name.c
 *		The topic that a table's events go to: a group's pattern, filled in with the table's name.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "catalog/topic_name.h"

#define SCHEMA_PLACEHOLDER "{schema}"
#define TABLE_PLACEHOLDER "{table}"
#define TOPIC_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

bool
ces_topic_is_template(const char *pattern)
{
	return strchr(pattern, '{') != NULL;
}

bool
ces_topic_name_is_valid(const char *name)
{
	Size length = strspn(name, TOPIC_CHARACTERS);

	return length < CES_TOPIC_NAME_SIZE && name[length] == '\0' && strspn(name, ".") < length;
}

/* As in Debezium, a character that Kafka forbids becomes an underscore. */
static int
append_name(char *topic, int length, const char *name)
{
	for (; *name && length < CES_TOPIC_NAME_SIZE - 1; name += pg_mblen(name))
		topic[length++] = strchr(TOPIC_CHARACTERS, *name) ? *name : '_';
	return length;
}

static bool
skip_prefix(const char **text, const char *prefix)
{
	bool found = strncmp(*text, prefix, strlen(prefix)) == 0;

	if (found)
		*text += strlen(prefix);
	return found;
}

/* Fills in "topic", which has room for CES_TOPIC_NAME_SIZE bytes. */
void
ces_topic_name(char *topic, const char *pattern, const char *schema, const char *table)
{
	int length = 0;

	while (*pattern && length < CES_TOPIC_NAME_SIZE - 1)
	{
		if (skip_prefix(&pattern, SCHEMA_PLACEHOLDER))
			length = append_name(topic, length, schema);
		else if (skip_prefix(&pattern, TABLE_PLACEHOLDER))
			length = append_name(topic, length, table);
		else
			topic[length++] = *pattern++;
	}
	topic[length] = '\0';
}
