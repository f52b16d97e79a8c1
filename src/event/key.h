/*
 * key.h
 *		The record key of an event, which decides its partition.
 */
#ifndef CES_EVENT_KEY_H
#define CES_EVENT_KEY_H

#include "format/format.h"

/* What is the same for the keys of one table in one group. */
typedef struct CesKeyPlan
{
	CesText prefix;
	int partition_column; /* index into table->columns, or -1 */
} CesKeyPlan;

extern void ces_key_prepare(CesKeyPlan *plan, const CesTableView *view, const CesMember *member);
extern void ces_key_encode(const CesKeyPlan *plan, const CesEvent *event, CesMessage *message);

extern void ces_key_for_truncation(const CesKeyPlan *plan, const CesEvent *event,
								   CesMessage *message);
extern void ces_key_for_table(CesMessage *message, const CesTable *table);
extern void ces_key_for_outbox(CesMessage *message, const CesGroupConfig *group, const char *key);

#endif
