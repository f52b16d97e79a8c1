/*
 * debezium.h
 *		The keys and values of Debezium's PostgreSQL connector, with Kafka Connect's JSON converter.
 */
#ifndef CES_ENCODE_DEBEZIUM_H
#define CES_ENCODE_DEBEZIUM_H

#include "encode/format.h"

extern const CesFormat ces_debezium_format;

#endif
