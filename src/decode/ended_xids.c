/*
 * ended_xids.c
 *		Knows which transactions had ended at the place where a reader stands in the log.
 *
 * The order of transaction ids does not tell: an old transaction may still be open, and a young
 * one long over.  But each running-transactions record gives an id before which all had ended, and
 * for the later ones we keep a bit, which their commit record sets.
 *
 * We may take a transaction that had ended for one that had not, but never the other way round.
 */
#include "postgres.h"

#include "access/transam.h"

#include "decode/ended_xids.h"

#define FIRST_SIZE 1024

struct CesEndedXids
{
	TransactionId first; /* all before it had ended; bit 0 stands for it */
	uint8 *bits;
	Size size;

	/* Whether we know of the transactions that ended before the first record that we read. */
	bool knows_earlier;
};

/* The result lives in the current memory context. */
CesEndedXids *
ces_ended_xids_create(TransactionId oldest_running)
{
	CesEndedXids *ended = palloc(sizeof(CesEndedXids));

	Assert(TransactionIdIsNormal(oldest_running));
	*ended =
		(CesEndedXids){.first = oldest_running, .bits = palloc0(FIRST_SIZE), .size = FIRST_SIZE};
	return ended;
}

/* Negative for an id that comes before the first.  Ids wrap around. */
static inline int32
bit_of(const CesEndedXids *ended, TransactionId xid)
{
	return (int32) (xid - ended->first);
}

static inline void
mark(CesEndedXids *ended, TransactionId xid)
{
	int32 bit = bit_of(ended, xid);
	Size byte = bit / BITS_PER_BYTE;

	if (bit < 0)
		return;
	if (unlikely(byte >= ended->size))
	{
		ended->bits = repalloc(ended->bits, 2 * byte);
		memset(ended->bits + ended->size, 0, 2 * byte - ended->size);
		ended->size = 2 * byte;
	}
	ended->bits[byte] |= 1 << bit % BITS_PER_BYTE;
}

static bool
is_marked(const CesEndedXids *ended, TransactionId xid)
{
	int32 bit = bit_of(ended, xid);
	Size byte = bit / BITS_PER_BYTE;

	return bit < 0 || (byte < ended->size && ended->bits[byte] & 1 << bit % BITS_PER_BYTE);
}

/* Bits go a byte at a time, so the few that are left over are set. */
static void
forget_before(CesEndedXids *ended, TransactionId oldest_running)
{
	Size bytes = Max(bit_of(ended, oldest_running), 0) / BITS_PER_BYTE;
	Size dropped = Min(bytes, ended->size);

	memmove(ended->bits, ended->bits + dropped, ended->size - dropped);
	memset(ended->bits + ended->size - dropped, 0, dropped);
	ended->first += bytes * BITS_PER_BYTE;
	for (int32 bit = 0; bit < bit_of(ended, oldest_running); bit++)
		mark(ended, ended->first + bit);
}

static int
compare_bits(const void *a, const void *b)
{
	return (*(const int32 *) a > *(const int32 *) b) - (*(const int32 *) a < *(const int32 *) b);
}

/* Marks each id that had been given out and that the record does not list. */
static void
mark_unlisted(CesEndedXids *ended, const xl_running_xacts *running)
{
	int count = running->xcnt + running->subxcnt;
	int32 *listed = palloc(count * sizeof(int32));

	for (int i = 0; i < count; i++)
		listed[i] = bit_of(ended, running->xids[i]);
	qsort(listed, count, sizeof(int32), compare_bits);

	for (int32 bit = 0; bit < bit_of(ended, running->nextXid); bit++)
		if (bsearch(&bit, listed, count, sizeof(int32), compare_bits) == NULL)
			mark(ended, ended->first + bit);
	pfree(listed);
}

void
ces_ended_xids_note_running(CesEndedXids *ended, const xl_running_xacts *running)
{
	forget_before(ended, running->oldestRunningXid);

	/* A list that has overflowed leaves out subtransactions that are still open. */
	if (!ended->knows_earlier && !running->subxid_overflow)
	{
		mark_unlisted(ended, running);
		ended->knows_earlier = true;
	}
}

void
ces_ended_xids_note_commit(CesEndedXids *ended, TransactionId xid,
						   const xl_xact_parsed_commit *commit)
{
	mark(ended, xid);
	for (int i = 0; i < commit->nsubxacts; i++)
		mark(ended, commit->subxacts[i]);
}

/*
 * "xid" is the raw xmin of a row that the caller has just read.  A frozen row keeps its own for
 * ever, so one that has not been given out yet is from before a wraparound.  The rows of an
 * INSERT ... ON CONFLICT that lost its race have none, and may be of any age.
 */
bool
ces_xid_had_ended(const CesEndedXids *ended, TransactionId xid)
{
	return TransactionIdIsNormal(xid) &&
		   (is_marked(ended, xid) || bit_of(ended, xid) >= bit_of(ended, ReadNextTransactionId()));
}
