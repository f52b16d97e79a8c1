/*
 * library.h
 *		The releases of librdkafka that matter to us.
 *
 * Include this in the place of librdkafka's header, so that a release that is too old is the first
 * thing that the compiler reports.
 */
#ifndef CES_DEST_KAFKA_LIBRARY_H
#define CES_DEST_KAFKA_LIBRARY_H

#include <librdkafka/rdkafka.h>

/* rd_kafka_sasl_set_credentials() and rd_kafka_ListConsumerGroupOffsets() came with 2.0. */
#define CES_LOWEST_RDKAFKA 0x02000000
#define CES_RDKAFKA_WITH_METRICS 0x02050000

#if RD_KAFKA_VERSION < CES_LOWEST_RDKAFKA
#error "ces needs librdkafka 2.0 or later"
#endif

#endif
