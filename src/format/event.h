/*
 * event.h
 *		One event, before and after a format has encoded it.
 */
#ifndef CES_FORMAT_EVENT_H
#define CES_FORMAT_EVENT_H

#include "catalog/groups.h"
#include "format/schema.h"
#include "format/stamp.h"
#include "format/value/value.h"

typedef struct CesFormat CesFormat;

/* A table as one group's events show it.  Each partition that stores its rows has a view. */
typedef struct CesTableView
{
	const CesGroupConfig *group;
	const CesTable *table;	 /* with only the columns that the group gets */
	CesValueWriter *writers; /* one for each of table->columns */
	void *format_state;		 /* what the format's prepare() returned */
} CesTableView;

/* The old or the new row, as it is to be sent.  A format writes all that it shows, and no more. */
typedef struct CesEventImage
{
	/* These three are indexed by CesColumn.source.  Values may be toasted. */
	const Datum *values;
	const bool *nulls;
	const bool *absent; /* not shown, as its unchanged value could not be read; may be NULL */

	/* These two are indexed like table->columns. */
	const bool *shown;				/* NULL if it shows all columns */
	const CesLimitedValue *limited; /* NULL if no value has a size limit */
} CesEventImage;

/* A change to a row.  With neither row, it is a truncation: see CesFormatExtras. */
typedef struct CesEvent
{
	const CesTableView *view;
	const CesStamp *stamp;
	XLogRecPtr lsn; /* the row's own */
	CesOperation operation;
	int64 sequence;
	const CesEventImage *old; /* NULL if the event has no old row */
	const CesEventImage *new; /* NULL for a delete */
	const bool *carried;	  /* which of table->columns the event lists; NULL for all */

	/* Its place among the transaction's changes, and among its table's; 0 if they are not counted.
	 */
	int64 total_order;
	int64 table_order;
} CesEvent;

typedef struct CesTableCount
{
	const char *name; /* with its schema's, in the database's encoding */
	int64 count;
} CesTableCount;

/* The beginning or the end of a transaction that has changes for a group. */
typedef struct CesBoundaryEvent
{
	pg_uuid_t group_id;
	bool has_schemas;
	const CesStamp *stamp;
	XLogRecPtr first_lsn; /* of the first change */
	int64 count;		  /* of the changes; 0 at the beginning */
	List *tables;		  /* CesTableCount */
} CesBoundaryEvent;

/* A change to a table's definition.  Strings are in the database's encoding. */
typedef struct CesDdlEvent
{
	const CesGroupConfig *group;
	const CesStamp *stamp;
	const CesTable *table; /* with only its OID and its names */
	const char *operation; /* such as ADD_COLUMN or TRUNCATE */
	const char *json;	   /* the operation and its details */
} CesDdlEvent;

/* An application's own event, from ces.emit().  Strings are in the database's encoding. */
typedef struct CesOutboxEvent
{
	const CesGroupConfig *group;
	const CesStamp *stamp;
	const char *type;
	const char *json;
} CesOutboxEvent;

typedef enum CesEventKind
{
	CES_ROW_EVENT,
	CES_DDL_EVENT,
	CES_OUTBOX_EVENT,
	CES_NOTICE_EVENT /* a boundary or a heartbeat */
} CesEventKind;

typedef struct CesMessage CesMessage;

/* An encoded event, not yet in its envelope.  It may outlive its view, so it points into none. */
struct CesMessage
{
	/* The encoder sets these. */
	const CesFormat *format; /* wraps it; an encode function may hand it on to another */
	void *target;			 /* the outlet's: where its records go */
	Oid relid;
	CesEventKind kind;
	CesOperation operation; /* for CES_ROW_EVENT */
	int64 sequence;
	int first_segment_index;
	bool is_final; /* the group has no later event in this transaction */
	bool to_all_partitions;
	bool has_tombstone;
	bool has_key;
	CesBuffer key;
	bool has_partition_key; /* if so, that chooses the partition in the key's place */
	CesBuffer partition_key;

	/* The format sets these. */
	CesBuffer type; /* for the envelope; empty for CES_ROW_EVENT */
	CesBuffer data;
	const CesRecordSchema *schemas[CES_PART_COUNT]; /* NULL for a part that names none */
	bool omits_value; /* the tombstone, if there is one, is the only record */

	/* Corrects the data once the commit shows that this event is the final one.  May be NULL. */
	void (*mark_final)(CesMessage *message);
	Size final_flag_offset; /* tells mark_final() where in the data the flag is */
};

static inline bool
ces_event_image_shows(const CesEventImage *image, int column)
{
	return image->shown == NULL || image->shown[column];
}

/* Whether a column that is not shown must be marked as absent, lest it pass for NULL. */
static inline bool
ces_event_image_lacks(const CesEventImage *image, const CesColumn *column)
{
	return image->absent != NULL && image->absent[column->source];
}

/* Returns what to write in the place of the column's value, or NULL to write the value. */
static inline const CesLimitedValue *
ces_event_image_limited(const CesEventImage *image, int column)
{
	return image->limited && image->limited[column].text.data ? &image->limited[column] : NULL;
}

/* Returns the row that the event's key and partition come from. */
static inline const CesEventImage *
ces_event_subject(const CesEvent *event)
{
	return event->new ? event->new : event->old;
}

#endif
