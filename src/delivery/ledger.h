/*
 * ledger.h
 *		The records that a group has on their way, in the order of their events.
 *
 * Partitions acknowledge in any order, so a position counts only when all before it are in.
 * Only group.c uses this file.
 */
#ifndef CES_DELIVERY_LEDGER_H
#define CES_DELIVERY_LEDGER_H

#include "delivery/ticket.h"
#include "shmem/groups.h"

/* Zeroed, it is empty.  Only ledger.c writes the fields. */
typedef struct CesLedger
{
	CesPosition sent; /* the events up to here are acknowledged, or have tickets */
	CesTicket *oldest;
	CesTicket *newest;
	Size memory; /* about what the sender holds for the tickets */
	int64 events;

	/* Counts, by which others can tell what became of their tickets. */
	int64 issued;
	int64 closed; /* retired or voided, in the order of issue */
	int64 voids;

	/* What ces_ledger_fold() has taken out, to be counted with the oldest ticket. */
	int64 folded_tickets;
	int64 folded_events;
	int64 folded_bytes;
} CesLedger;

extern CesTicket ces_ledger_describe(const CesLedger *ledger, const CesRecord *record);
extern CesTicket *ces_ledger_add(CesLedger *ledger, const CesRecord *record);
extern void ces_ledger_acknowledge(CesLedger *ledger, CesTicket *ticket);
extern bool ces_ledger_retire(CesLedger *ledger, CesGroupProgress *progress);
extern bool ces_ledger_fold(CesLedger *ledger);
extern void ces_ledger_void(CesLedger *ledger);
extern void ces_ledger_advance(CesLedger *ledger, CesPosition position);
extern void ces_ledger_restart(CesLedger *ledger, CesPosition position);
extern CesPosition ces_ledger_acknowledged(const CesLedger *ledger);

static inline bool
ces_ledger_is_empty(const CesLedger *ledger)
{
	return ledger->oldest == NULL;
}

#endif
