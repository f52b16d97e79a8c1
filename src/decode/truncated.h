/*
 * truncated.h
 *		Makes the DDL events for a truncation that the guards did not announce.
 */
#ifndef CES_DECODE_TRUNCATED_H
#define CES_DECODE_TRUNCATED_H

#include "decode/missed.h"

extern void ces_missed_note_truncation(CesMissed *missed, int count, Relation relations[]);
extern void ces_missed_note_sent(CesMissed *missed);
extern bool ces_missed_take_repeat(CesMissed *missed, const CesControl *control);

#endif
