/*
 * repair_queue.h
 *		The rows that must be sent again, because an event of theirs may have lacked a value.
 */
#ifndef CES_SNAPSHOT_REPAIR_QUEUE_H
#define CES_SNAPSHOT_REPAIR_QUEUE_H

#include "delivery/delivery.h"
#include "snapshot/repair_key.h"

typedef struct CesRepair
{
	bytea *key;

	/* The change that called for it, which gets the blame if the row cannot be sent. */
	CesRowId row;
	int64 sequence;
} CesRepair;

/* One group's repairs of the rows that one table or partition stores. */
typedef struct CesRepairBatch
{
	pg_uuid_t group_id;
	Oid relid; /* the table that the rows are sent as */
	Oid leaf;
	CesPosition first_event;
	CesKeyLayout layout;
	List *repairs;		 /* of CesRepair, each with another key */
	bool needs_snapshot; /* keys will not do, and it has none */

	/* repair.c keeps these. */
	uint32 definition;	   /* what the group's consumers know the table as */
	XLogRecPtr not_before; /* the reader must have come this far */
	TimestampTz created_at;
	TimestampTz retry_at;
	bool is_begun; /* it takes no more keys, for a row that has been read may change again */
	int sent_count;
	CesSpan span;
	bool is_done;

	/* Private to repair_queue.c. */
	MemoryContext memory;
	HTAB *keys;
	Size size;
} CesRepairBatch;

extern void ces_repair_queue_note(CesChannel *channel, const CesTransaction *transaction,
								  const CesRow *row, Oid relid, bool is_whole);
extern List *ces_repair_queue(void);
extern void ces_repair_queue_settle(CesDelivery *delivery);
extern void ces_repair_give_up_keys(CesRepairBatch *batch);
extern uint32 ces_repair_definition(Oid relid, Relation leaf);

#endif
