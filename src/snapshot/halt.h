/*
 * halt.h
 *		Stops a group's changes at one moment, for its exact snapshots to be sent there.
 */
#ifndef CES_SNAPSHOT_HALT_H
#define CES_SNAPSHOT_HALT_H

#include "catalog/config.h"
#include "delivery/delivery.h"
#include "snapshot/view.h"

typedef enum CesHaltStage
{
	CES_HALT_APPROACHING, /* the reader is yet to pass all that the view shows */
	CES_HALT_DRAINING,	  /* the group is halted, with changes still on their way */
	CES_HALT_RECORDED	  /* rows may be sent */
} CesHaltStage;

/* A group has at most one.  It lives in TopMemoryContext. */
typedef struct CesHalt
{
	CesGroup *group;
	CesHaltStage stage;
	int job_count;
	CesView *view;	/* NULL if it was recorded and is of no use any more */
	XLogRecPtr lsn; /* where the group is halted; before that, how far the reader must come */
	TimestampTz time;
	Size max_record_bytes; /* the group's, when it was recorded; chunks' ends depend on it */
} CesHalt;

extern CesHalt *ces_halt_of(const CesGroup *group);
extern CesHalt *ces_halt_begin(CesGroup *group);
extern CesHalt *ces_halt_restore(CesGroup *group, CesConfigScan *row);
extern bool ces_halt_is_reached(const CesHalt *halt, const CesReader *reader);
extern void ces_halt_stop_group(CesHalt *halt, const CesReader *reader);
extern bool ces_halt_is_drained(const CesHalt *halt);
extern bool ces_halt_has_failed(const CesHalt *halt);
extern void ces_halt_record(CesHalt *halt);
extern void ces_halts_end_unused(void);

extern void ces_awaited_tables_reload(CesDelivery *delivery);
extern bool ces_table_is_awaited(const CesGroup *group, Oid relid);

#endif
