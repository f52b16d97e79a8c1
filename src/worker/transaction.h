/*
 * transaction.h
 *		Ties slots and wake-ups, which are not transactional, to the end of a session's transaction.
 */
#ifndef CES_WORKER_TRANSACTION_H
#define CES_WORKER_TRANSACTION_H

#include "catalog/feature.h"

extern void ces_transaction_init(void);

extern XLogRecPtr ces_transaction_create_slot(CesFeature feature);
extern bool ces_transaction_has_created_slot(CesFeature feature);
extern void ces_transaction_drop_slot(CesFeature feature);
extern void ces_transaction_changes_configuration(void);

#endif
