/*
 * groups.h
 *		Stream groups and their tables, as the configuration tables describe them.
 */
#ifndef CES_CATALOG_GROUPS_H
#define CES_CATALOG_GROUPS_H

#include "nodes/pg_list.h"
#include "utils/uuid.h"
#include "utils/varbit.h"

/* The numbers are those that the help procedures show. */
typedef enum CesPartitionScheme
{
	CES_PARTITION_NONE,
	CES_PARTITION_STREAM_GROUP,
	CES_PARTITION_TABLE,
	CES_PARTITION_COLUMN,
	CES_PARTITION_PRIMARY_KEY
} CesPartitionScheme;

typedef struct CesGroupConfig
{
	pg_uuid_t id;
	char *name;

	/* What events look like; fixed for the group's life. */
	char *encoding;
	CesPartitionScheme partition_scheme;
	int first_segment_index;
	bool schemas;		  /* Debezium's keys and values carry their schemas */
	List *format_options; /* see format/options.h */

	/* Where they go; a change applies to the backlog too. */
	char *destination_type;
	char *location;
	char *brokers;
	char *topic;
	char *credential;
	char *schema_registry; /* NULL unless the encoding needs one */
	char *schema_registry_credential;
	bool registry_by_superuser;
	List *client_options;	/* C strings: a name, its value, the next name... */
	List *topic_options;	/* likewise; NIL unless we create missing topics */
	char *transactional_id; /* NULL unless it delivers exactly once */
	int max_message_bytes;
	int revision; /* counts the changes */
	bool paused;
	bool suspended; /* in a restored copy, until its destination is named again */
	Oid chosen_by;	/* who gave the destination; InvalidOid for a superuser */
} CesGroupConfig;

/* One table's place in one group. */
typedef struct CesMember
{
	Oid relid;
	pg_uuid_t group_id;
	bool all_columns;
	bool old_values;
	bool old_lob_values;
	char *partition_column; /* for CES_PARTITION_COLUMN */
	Size max_column_bytes;	/* 0 for whole values */
	bool ddl_events;
	bool mirrored;
	bool has_key_identity;
	List *included_columns; /* C strings; NIL for all */
	List *excluded_columns;
	char *row_filter; /* NULL for all rows */
	Oid shared_with;  /* a chosen_by that gets the rows even if it may not read them */

	/* These hold on to the columns; see stream/columns.sql.  A row of ces 1.0 has no numbers. */
	List *former_columns;
	VarBit *hidden_numbers;
	List *filter_columns;
	List *filter_numbers; /* integers */

	/* These are NIL for the primary key; see stream/keys.sql. */
	List *key_columns;
	List *key_numbers;

	/* The first three have an element for each entry; see stream/masks.sql. */
	List *masked_columns;
	List *masks;
	List *mask_numbers;
	List *mask_secrets; /* a name, the sealed secret in hex, the next name... */
} CesMember;

extern List *ces_groups_load(void);
extern CesGroupConfig *ces_group_load(const pg_uuid_t *id);
extern List *ces_members_load(Oid relid);

#endif
