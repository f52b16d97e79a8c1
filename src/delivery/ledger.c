/*
 * ledger.c
 *		The records that a group has on their way, in the order of their events.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "delivery/ledger.h"

/* The ticket, and what a client library keeps for a record. */
#define OVERHEAD_PER_RECORD 400

#define TICKETS_PER_BLOCK 256

/* Never freed: the budgets bound how many there can be. */
static CesTicket *spare_tickets;

static void
free_ticket(CesTicket *ticket)
{
	ticket->next = spare_tickets;
	spare_tickets = ticket;
}

static CesTicket *
new_ticket(void)
{
	CesTicket *ticket = spare_tickets;

	if (ticket != NULL)
	{
		spare_tickets = ticket->next;
		if (spare_tickets != NULL)
			ces_receipt_prefetch(&spare_tickets->receipt);
		return ticket;
	}

	ticket = MemoryContextAlloc(TopMemoryContext, TICKETS_PER_BLOCK * sizeof(CesTicket));
	for (int i = TICKETS_PER_BLOCK - 1; i > 0; i--)
		free_ticket(&ticket[i]);
	return ticket;
}

/*
 * Fills in the record's ticket.  A snapshot's rows are not in the log: they stand just after what
 * has been sent of it.
 */
static pg_attribute_always_inline void
describe(const CesLedger *ledger, const CesRecord *record, CesTicket *ticket)
{
	const CesTransaction *transaction = record->transaction;
	bool is_snapshot = transaction->snapshot_id != NULL;

	*ticket =
		(CesTicket){.receipt.is_snapshot = is_snapshot,
					.position.lsn = is_snapshot ? ledger->sent.lsn : transaction->commit_lsn,
					.position.sequence = is_snapshot ? ledger->sent.sequence + 1 : record->sequence,
					.begin_lsn = transaction->begin_lsn,
					.commit_time = transaction->commit_time,
					.relid = record->relid,
					.bytes = Min(record->key.length + record->value.length, MaxAllocSize),
					.completes_event = record->completes_event};
}

CesTicket
ces_ledger_describe(const CesLedger *ledger, const CesRecord *record)
{
	CesTicket ticket;

	describe(ledger, record, &ticket);
	return ticket;
}

CesTicket *
ces_ledger_add(CesLedger *ledger, const CesRecord *record)
{
	CesTicket *ticket = new_ticket();

	describe(ledger, record, ticket);
	Assert(ces_position_precedes(ledger->sent, ticket->position));
	if (ledger->oldest == NULL)
		ledger->oldest = ticket;
	else
		ledger->newest->next = ticket;
	ledger->newest = ticket;
	ledger->memory += ticket->bytes + OVERHEAD_PER_RECORD;
	ledger->events += ticket->completes_event;
	ledger->issued++;

	/* The ledger may run empty between two records of an event, and must not step back then. */
	if (!ticket->receipt.is_snapshot)
		ledger->sent = (CesPosition){ticket->position.lsn,
									 ticket->position.sequence - (ticket->completes_event ? 0 : 1)};
	return ticket;
}

/* The record's bytes are freed now; its ticket may have to wait for those before it. */
void
ces_ledger_acknowledge(CesLedger *ledger, CesTicket *ticket)
{
	Assert(!ticket->is_acknowledged);
	ledger->memory -= ticket->bytes;
	ticket->is_acknowledged = true;
}

static void
remove_oldest(CesLedger *ledger)
{
	CesTicket *ticket = ledger->oldest;

	ledger->oldest = ticket->next;
	ledger->memory -= (ticket->is_acknowledged ? 0 : ticket->bytes) + OVERHEAD_PER_RECORD;
	ledger->events -= ticket->completes_event;
	ledger->closed++;
	free_ticket(ticket);
	Assert(ledger->oldest != NULL || (ledger->memory == 0 && ledger->closed == ledger->issued));
}

/*
 * Frees the acknowledged tickets that directly follow the oldest, which then stands for them.  So a
 * transaction of any size can wait for its commit.  Returns whether there were any.
 */
bool
ces_ledger_fold(CesLedger *ledger)
{
	CesTicket *oldest = ledger->oldest;
	bool any = false;

	for (; oldest && oldest->next && oldest->next->is_acknowledged; any = true)
	{
		CesTicket *ticket = oldest->next;

		oldest->next = ticket->next;
		if (ledger->newest == ticket)
			ledger->newest = oldest;
		ledger->memory -= OVERHEAD_PER_RECORD;
		ledger->folded_tickets++;
		ledger->folded_events += ticket->completes_event;
		ledger->folded_bytes += ticket->bytes;
		free_ticket(ticket);
	}
	return any;
}

static void
close_folded(CesLedger *ledger)
{
	ledger->closed += ledger->folded_tickets;
	ledger->events -= ledger->folded_events;
	ledger->folded_tickets = ledger->folded_events = ledger->folded_bytes = 0;
}

/* Removes and counts the acknowledged tickets at the front.  Returns whether there were any. */
bool
ces_ledger_retire(CesLedger *ledger, CesGroupProgress *progress)
{
	bool any = false;

	if (unlikely(ledger->folded_tickets > 0) && ledger->oldest->is_acknowledged)
	{
		progress->events_delivered += ledger->folded_events;
		progress->bytes_delivered += ledger->folded_bytes;
		close_folded(ledger);
	}
	for (; ledger->oldest && ledger->oldest->is_acknowledged; any = true)
	{
		progress->events_delivered += ledger->oldest->completes_event;
		progress->bytes_delivered += ledger->oldest->bytes;
		remove_oldest(ledger);
	}
	return any;
}

CesPosition
ces_ledger_acknowledged(const CesLedger *ledger)
{
	if (ledger->oldest == NULL)
		return ledger->sent;
	return (CesPosition){ledger->oldest->position.lsn, ledger->oldest->position.sequence - 1};
}

/* Forgets what is on its way, for it to be sent again.  No report on it may be read after this. */
void
ces_ledger_void(CesLedger *ledger)
{
	ledger->sent = ces_ledger_acknowledged(ledger);
	ledger->voids++;
	close_folded(ledger);
	while (ledger->oldest)
		remove_oldest(ledger);
}

/* Says that there is no event to send before "position".  An earlier position changes nothing. */
void
ces_ledger_advance(CesLedger *ledger, CesPosition position)
{
	ledger->sent = ces_position_max(ledger->sent, position);
}

/* Sets the position of an empty ledger, even to an earlier one. */
void
ces_ledger_restart(CesLedger *ledger, CesPosition position)
{
	Assert(ces_ledger_is_empty(ledger));
	ledger->sent = position;
}
