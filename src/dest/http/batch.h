/*
 * batch.h
 *		Events of one lane, laid out so that any run of them is the body of a request.
 */
#ifndef CES_DEST_HTTP_BATCH_H
#define CES_DEST_HTTP_BATCH_H

#include "dest/http/endpoint.h"

typedef enum CesFraming
{
	CES_FRAME_NONE, /* one event to a request */
	CES_FRAME_JSON,
	CES_FRAME_PROTOBUF
} CesFraming;

typedef struct CesHttpBatchEvent
{
	CesReceipt *receipt;
	int64 number; /* counts the sender's events, across its lanes */
	Size end;	  /* in the batch's data */
} CesHttpBatchEvent;

/* It is malloc'd, as a thread may outlive the sender. */
typedef struct CesHttpBatch
{
	struct CesHttpBatch *next;
	CesFraming framing;
	int64 phase;
	TimestampTz start_time;

	char *data;
	Size length;
	Size capacity;
	CesHttpBatchEvent *events;
	int count;
	int max_count;

	/* How many of the first events are acknowledged, and how many of those delivery knows of. */
	int stored;
	int reported;
} CesHttpBatch;

/* These two may raise an error. */
extern CesHttpBatch *ces_http_batch_create(const CesEndpoint *endpoint, int64 phase);
extern void ces_http_batch_add(CesHttpBatch *batch, CesReceipt *receipt, int64 number,
							   CesText event);

extern int ces_http_batch_fit(const CesHttpBatch *batch, int max_count, Size max_bytes);
extern CesText ces_http_batch_open_body(CesHttpBatch *batch, int count);
extern void ces_http_batch_close_body(CesHttpBatch *batch, int count);
extern void ces_http_batch_free(CesHttpBatch *batch);

/* The most that a body has beside each of its events. */
#define CES_MAX_FRAME_BYTES 8

#endif
