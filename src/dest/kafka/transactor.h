/*
 * transactor.h
 *		The Kafka driver, with transactions.
 */
#ifndef CES_DEST_KAFKA_TRANSACTOR_H
#define CES_DEST_KAFKA_TRANSACTOR_H

#include "dest/destination.h"

extern const CesDriver *ces_kafka_transactional_driver(void);

#endif
