/*
 * ended_xids.h
 *		Knows which transactions had ended at the place where a reader stands in the log.
 */
#ifndef CES_DECODE_ENDED_XIDS_H
#define CES_DECODE_ENDED_XIDS_H

#include "access/xact.h"
#include "storage/standbydefs.h"

typedef struct CesEndedXids CesEndedXids;

extern CesEndedXids *ces_ended_xids_create(TransactionId oldest_running);
extern void ces_ended_xids_note_running(CesEndedXids *ended, const xl_running_xacts *running);
extern void ces_ended_xids_note_commit(CesEndedXids *ended, TransactionId xid,
									   const xl_xact_parsed_commit *commit);
extern bool ces_xid_had_ended(const CesEndedXids *ended, TransactionId xid);

#endif
