/*
 * truncation.h
 *		Records a gap for each group whose table was truncated while the DDL guards were absent.
 */
#ifndef CES_EVENT_TRUNCATION_H
#define CES_EVENT_TRUNCATION_H

#include "decode/sink.h"

extern void ces_truncation_note(CesSink *sink, void *prepared, Relation leaf);
extern void ces_truncation_note_loss(const CesControl *loss);
extern void ces_truncations_conclude(const CesTransaction *transaction);

#endif
