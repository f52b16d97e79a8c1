/*
 * batch.c
 *		Events of one lane, laid out so that any run of them is the body of a request.
 *
 * A refused request is thus made smaller without a copy.  In Protobuf, each event is a field of
 * CloudEventBatch.  In JSON, each follows a comma, and the commas around a run turn into brackets
 * for as long as it is being sent.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "common/varint.h"
#include "dest/http/batch.h"

#define FIRST_COUNT 16

/* Field 1, of the kind that has a length. */
#define PROTOBUF_EVENT_TAG 0x0A

static void *
resize(void *memory, Size size)
{
	void *result = realloc(memory, size);

	if (result == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	return result;
}

CesHttpBatch *
ces_http_batch_create(const CesEndpoint *endpoint, int64 phase)
{
	CesHttpBatch *batch = ces_thread_alloc(sizeof(CesHttpBatch));

	if (endpoint->is_batched)
		batch->framing = endpoint->is_json ? CES_FRAME_JSON : CES_FRAME_PROTOBUF;
	batch->phase = phase;
	batch->start_time = GetCurrentTimestamp();
	return batch;
}

void
ces_http_batch_add(CesHttpBatch *batch, CesReceipt *receipt, int64 number, CesText event)
{
	Size needed = batch->length + event.length + CES_MAX_FRAME_BYTES;
	char *out;

	if (unlikely(needed > batch->capacity))
	{
		batch->data = resize(batch->data, 2 * needed);
		batch->capacity = 2 * needed;
	}
	if (unlikely(batch->count == batch->max_count))
	{
		int max_count = Max(2 * batch->max_count, FIRST_COUNT);

		batch->events = resize(batch->events, max_count * sizeof(CesHttpBatchEvent));
		batch->max_count = max_count;
	}

	out = batch->data + batch->length;
	if (batch->framing == CES_FRAME_JSON)
		*out++ = ',';
	else if (batch->framing == CES_FRAME_PROTOBUF)
	{
		*out++ = PROTOBUF_EVENT_TAG;
		out = ces_put_varint(out, event.length);
	}
	batch->length = ces_put(out, event.data, event.length) - batch->data;
	batch->events[batch->count++] = (CesHttpBatchEvent){receipt, number, batch->length};
}

/* From here on, nothing may call PostgreSQL. */

static Size
start_of_rest(const CesHttpBatch *batch)
{
	return batch->stored > 0 ? batch->events[batch->stored - 1].end : 0;
}

/* How many of the unacknowledged events go into the next request.  That is at least one. */
int
ces_http_batch_fit(const CesHttpBatch *batch, int max_count, Size max_bytes)
{
	const CesHttpBatchEvent *rest = batch->events + batch->stored;
	int count = batch->framing == CES_FRAME_NONE ? 1 : Min(batch->count - batch->stored, max_count);

	Assert(count > 0);
	while (count > 1 && rest[count - 1].end - start_of_rest(batch) >= max_bytes)
		count--;
	return count;
}

/* The body for so many of the unacknowledged events.  It lasts until ces_http_batch_close_body().
 */
CesText
ces_http_batch_open_body(CesHttpBatch *batch, int count)
{
	char *start = batch->data + start_of_rest(batch);
	char *end = batch->data + batch->events[batch->stored + count - 1].end;

	if (batch->framing == CES_FRAME_JSON)
	{
		*start = '[';
		*end++ = ']';
	}
	return (CesText){start, end - start};
}

void
ces_http_batch_close_body(CesHttpBatch *batch, int count)
{
	if (batch->framing == CES_FRAME_JSON)
		batch->data[batch->events[batch->stored + count - 1].end] = ',';
}

void
ces_http_batch_free(CesHttpBatch *batch)
{
	free(batch->data);
	free(batch->events);
	free(batch);
}
