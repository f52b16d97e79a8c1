/*
 * outlet.h
 *		Where encoded events go: to delivery, or out through the slot.
 */
#ifndef CES_EVENT_OUTLET_H
#define CES_EVENT_OUTLET_H

#include "format/format.h"

typedef struct CesChannel CesChannel;

/* One group's events.  The outlet owns it, and may embed it in something larger. */
struct CesChannel
{
	/* The most that a record's key and value may take together; the outlet may change it. */
	Size max_record_bytes;

	/* Sees each row first.  One that it refuses is no event, and is not counted.  Mostly NULL. */
	bool (*screen)(CesChannel *channel, const CesTransaction *transaction, Oid relid,
				   XLogRecPtr lsn);

	/* The rest is the encoder's, and set up by ces_channel_init(). */
	CesIdBase id_base;
	int64 rows;				/* rows and control records so far in this transaction */
	int64 sequence;			/* the events that they have made */
	CesMessage *held;		/* the latest, kept until we know whether it is the last */
	struct CesTally *tally; /* NULL unless this transaction's changes are being counted */
	CesChannel *next_touched;
};

/* One record for the destination.  Its bytes last only for the call of send(). */
typedef struct CesRecord
{
	void *target;
	CesText key;			  /* data is NULL if there is none */
	CesText partition_key;	  /* chooses the partition in the key's place; data is NULL if not */
	CesText value;			  /* data is NULL in a tombstone */
	const char *content_type; /* NULL for no header */
	const CesRecordSchema *schemas[CES_PART_COUNT]; /* the outlet writes their ids in the bytes */
	bool to_all_partitions;							/* every partition of the topic gets a copy */

	/* The event that it is a segment of. */
	const CesTransaction *transaction;
	int64 sequence;
	Oid relid;
	int segment; /* from 1; or 0 if the event is not split */
	bool completes_event;
} CesRecord;

/* What becomes of a row in one group.  Unless it is taken, it counts as one event, unseen. */
typedef enum CesRowVerdict
{
	CES_ROW_TAKEN,
	CES_ROW_SKIPPED,
	CES_ROW_BARRED /* the group must not get past it */
} CesRowVerdict;

typedef struct CesOutlet CesOutlet;

struct CesOutlet
{
	bool lacks_registry;
	bool is_for_people; /* a binary encoding gives way to JSON, which has the same facts */

	/* Returns the group's channel, or NULL if its events are not wanted here. */
	CesChannel *(*channel)(CesOutlet *outlet, const CesGroupConfig *group);

	/*
	 * Returns where the table's records go.  Routes keep the result, and the channel, until the
	 * outlet calls ces_relations_forget().  May be NULL.
	 */
	void *(*target)(CesChannel *channel, const CesTable *table);

	/* The same for one of the group's other topics, or NULL if it has no such topic.  May be NULL.
	 */
	void *(*side_target)(CesChannel *channel, CesSideTopic topic);

	/*
	 * Called before anything is done for the group with a row of this table, which is number
	 * channel->rows.  May be NULL, to take all.
	 */
	CesRowVerdict (*begin_row)(CesChannel *channel, const CesTransaction *transaction, Oid relid);

	/* Called for a barred row, once the events before it are sent. */
	void (*stop_at_row)(CesChannel *channel, const CesTransaction *transaction);

	/* Says whether to encode this event, which is counted either way.  May be NULL, for all. */
	bool (*wants)(CesChannel *channel, const CesTransaction *transaction, int64 sequence);

	/*
	 * Called before the channel's latest event is sent, if the log lacks some of its values.
	 * "is_whole" says whether all of them could be read from the table.  May be NULL.
	 */
	void (*note_unlogged)(CesChannel *channel, const CesTransaction *transaction, const CesRow *row,
						  Oid relid, bool is_whole);

	void (*send)(CesOutlet *outlet, CesChannel *channel, const CesRecord *record);
};

static inline const CesFormat *
ces_outlet_format(const CesOutlet *outlet, const CesGroupConfig *group)
{
	const CesFormat *format = ces_format_by_name(group->encoding);

	if (outlet->lacks_registry && format->without_registry)
		format = format->without_registry;
	return outlet->is_for_people && !format->is_text ? ces_format_by_name("JSON") : format;
}

/* The bytes that ces_record_move_bytes() needs. */
static inline Size
ces_record_size(const CesRecord *record)
{
	return record->key.length + record->partition_key.length + record->value.length;
}

/* Has a copy of a record point to copies of its bytes, at "out". */
static inline void
ces_record_move_bytes(CesRecord *record, char *out)
{
	CesText *texts[] = {&record->key, &record->partition_key, &record->value};

	for (Size i = 0; i < lengthof(texts); i++)
	{
		if (texts[i]->data == NULL)
			continue;
		texts[i]->data = memcpy(out, texts[i]->data, texts[i]->length);
		out += texts[i]->length;
	}
}

/* Allows for Kafka's framing of a record and of its batch, and for our header. */
static inline Size
ces_record_room(Size max_message_bytes)
{
	return max_message_bytes - 256;
}

static inline void
ces_channel_init(CesChannel *channel, const CesGroupConfig *group)
{
	*channel = (CesChannel){.max_record_bytes = ces_record_room(group->max_message_bytes)};
	ces_id_base_init(&channel->id_base, &group->id);
}

#endif
