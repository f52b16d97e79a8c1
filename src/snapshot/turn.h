/*
 * turn.h
 *		How long snapshots may keep the worker from reading the log.
 */
#ifndef CES_SNAPSHOT_TURN_H
#define CES_SNAPSHOT_TURN_H

#include "delivery/group.h"

#define CES_GAPS_KEPT 3

/* Only turn.c writes the fields, but for the first. */
typedef struct CesTurn
{
	CesDelivery *delivery;
	TimestampTz deadline;
	TimestampTz may_yield_at; /* 0 until the turn has come to its first rows */
	TimestampTz previous_end;
	int64 gaps_us[CES_GAPS_KEPT]; /* the latest first */
	bool is_watched;			  /* some group could be sent a commit at once */
	bool is_over;
} CesTurn;

extern void ces_turn_begin(CesTurn *turn, TimestampTz now);
extern void ces_turn_end(CesTurn *turn);
extern bool ces_turn_is_over(CesTurn *turn);
extern bool ces_turn_await_room(CesTurn *turn, CesGroup *group, Size memory);

#endif
