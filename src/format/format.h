/*
 * format.h
 *		What an encoding can do, and what it must provide.
 */
#ifndef CES_FORMAT_FORMAT_H
#define CES_FORMAT_FORMAT_H

#include "format/event.h"
#include "format/options.h"

/* No format's envelope adds more than this, and the message's type, to the data in it. */
#define CES_MAX_ENVELOPE_BYTES 512

/* The part of a message's data that one record holds: all of it, unless it is large. */
typedef struct CesSegment
{
	const CesMessage *message;
	const CesIdBase *id_base;
	int index;
	Size offset;
	Size length;
	bool is_last;
} CesSegment;

/* The topics that a group may have beside those of its tables. */
typedef enum CesSideTopic
{
	CES_DDL_TOPIC,
	CES_OUTBOX_TOPIC,
	CES_TRANSACTION_TOPIC,
	CES_HEARTBEAT_TOPIC,
	CES_SIDE_TOPIC_COUNT
} CesSideTopic;

/* What a group sends beside its rows, and where. */
typedef struct CesFormatExtras
{
	/* With NULL, DDL and outbox events go as their table's rows do, and the others are not sent. */
	const char *topics[CES_SIDE_TOPIC_COUNT];

	/* A table's truncation is an event for encode_row(), and no DDL event. */
	bool has_truncations;
	bool needs_deletes; /* its consumers learn of a truncation only by a delete for each row */
	int heartbeat_ms;

	/* These are for a format whose records name their schemas. */
	CesSubjectStrategy subjects[CES_PART_COUNT];
	bool registers_schemas; /* or else the registry must have them already */
} CesFormatExtras;

struct CesFormat
{
	const char *name;		  /* as in ces.group_config.encoding */
	int number;				  /* as the help procedures show it */
	const char *content_type; /* for the record's header; NULL for none */
	bool is_text;

	/* It can leave out a row's unchanged columns, and an old row's large values. */
	bool has_partial_rows;

	/* It writes CesEventImage.limited, and marks the values that were cut. */
	bool can_cut;

	/* Its records carry their schemas if the group asks for that. */
	bool has_schemas;

	/* Where encode_key() applies, a delete is followed by a record with its key and no value. */
	bool has_tombstones;

	/* If its records name their schemas, the format for an outlet that has no registry. */
	const CesFormat *without_registry;

	/* What it takes in format_options; NULL for nothing. */
	const CesFormatOption *options;

	/* Refuses what that table cannot, such as one option without another.  May be NULL. */
	void (*check_options)(const List *chosen);

	/* Sets those of the extras that the group has.  May be NULL, for none. */
	void (*describe_extras)(const CesGroupConfig *group, CesFormatExtras *extras);

	/* Works out what is the same for all of a view's events, in the current memory context. */
	void *(*prepare)(const CesTableView *view);

	/*
	 * Fills message->key and returns true, or returns false for no key.  It is not called under
	 * the partition scheme None.  May be NULL, for the keys of event/key.c.
	 */
	bool (*encode_key)(const CesEvent *event, CesMessage *message);

	/* These fill message->data, as if more events followed in the transaction. */
	void (*encode_row)(const CesEvent *event, CesMessage *message);
	void (*encode_ddl)(const CesDdlEvent *event, CesMessage *message);
	void (*encode_outbox)(const CesOutboxEvent *event, CesMessage *message);

	/* These fill the key too.  They are needed only with their topics. */
	void (*encode_boundary)(const CesBoundaryEvent *event, CesMessage *message);
	void (*encode_heartbeat)(const CesGroupConfig *group, const CesStamp *stamp,
							 CesMessage *message);

	/*
	 * A format that can split an event has both of these.  With neither, the data is the record,
	 * however large.
	 *
	 * boundary() shortens a segment's length to where the data may be split; data[length] is
	 * readable.  wrap() writes a segment in its envelope, and returns the end.
	 */
	Size (*boundary)(const char *data, Size length);
	char *(*wrap)(char *out, const CesSegment *segment);
};

extern const CesFormat *const ces_formats[]; /* ends in NULL */

extern const CesFormat *ces_format_by_name(const char *name);
extern CesFormatExtras ces_format_extras(const CesGroupConfig *group);

static inline bool
ces_format_can_segment(const CesFormat *format)
{
	Assert((format->wrap == NULL) == (format->boundary == NULL));
	return format->wrap != NULL;
}

#endif
