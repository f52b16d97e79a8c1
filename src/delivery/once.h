/*
 * once.h
 *		Exactly-once delivery: claims a group's destination, and decides when to commit there.
 */
#ifndef CES_DELIVERY_ONCE_H
#define CES_DELIVERY_ONCE_H

#include "delivery/checkpoint.h"
#include "delivery/delivery.h"

/* The calls that take a group are only for one whose "once" is set, unless they say otherwise. */
extern void ces_once_configure(CesGroup *group);
extern void ces_once_reset(CesGroup *group);
extern void ces_once_free(CesGroup *group);
extern bool ces_once_admit(CesGroup *group, const CesRecord *record);
extern bool ces_once_serve(CesGroup *group, const CesReader *reader, TimestampTz now);
extern bool ces_once_awaits_round(const CesGroup *group);
extern bool ces_once_bars_reopening(CesGroup *group);
extern bool ces_once_is_second_try(const CesGroup *group);

extern void ces_once_commit_all(CesDelivery *delivery);
extern bool ces_once_has_new_claims(void);
extern void ces_once_record_claims(CesDelivery *delivery);

/* For snapshots. */
extern CesCheckpoint *ces_once_checkpoint(const CesGroup *group);
extern bool ces_once_has_news(const CesGroup *group);
extern void ces_once_note_news_taken(CesGroup *group);
extern void ces_once_end_chunk(CesGroup *group, bool is_whole);

#endif
