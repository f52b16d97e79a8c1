/*
 * mask.h
 *		Replaces the values of masked columns.
 */
#ifndef CES_EVENT_MASK_H
#define CES_EVENT_MASK_H

#include "decode/table.h"

typedef struct CesMasker CesMasker;

extern const char *ces_mask_of(const CesColumn *column, const List *members, Relation leaf);
extern bool ces_mask_keeps_values_apart(const char *mask);

extern CesMasker *ces_masker_create(CesTable *table, const List *members, Relation leaf);
extern const CesRow *ces_mask_row(CesMasker *masker, const CesRow *row);

#endif
