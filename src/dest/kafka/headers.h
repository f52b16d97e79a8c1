/*
 * headers.h
 *		Keeps records' header lists for reuse.
 */
#ifndef CES_DEST_KAFKA_HEADERS_H
#define CES_DEST_KAFKA_HEADERS_H

#include "dest/kafka/library.h"

/* The spare lists for one content type. */
typedef struct CesHeaderPool CesHeaderPool;

extern CesHeaderPool *ces_header_pool(const char *content_type);
extern rd_kafka_headers_t *ces_headers_take(CesHeaderPool *pool);
extern void ces_headers_return(CesHeaderPool *pool, rd_kafka_headers_t *headers);

#endif
