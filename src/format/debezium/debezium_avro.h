/*
 * debezium_avro.h
 *		The keys and values of Debezium's PostgreSQL connector, with an Avro converter.
 */
#ifndef CES_FORMAT_DEBEZIUM_DEBEZIUM_AVRO_H
#define CES_FORMAT_DEBEZIUM_DEBEZIUM_AVRO_H

#include "format/format.h"

extern const CesFormat ces_debezium_avro_format;

#endif
