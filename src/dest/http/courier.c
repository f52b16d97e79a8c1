/*
 * courier.c
 *		The thread that posts a sender's batches.
 *
 * Each lane is a queue of batches with at most one request under way, and nothing in it is sent
 * until all before it is acknowledged.  So a request that we gave up on, and that reaches the
 * receiver late, can only repeat events.  Across lanes, no batch is sent while one of an earlier
 * phase is unacknowledged.
 *
 * Trouble that may pass is tried again a few times here, which saves reading the log again.  If it
 * lasts, it becomes the courier's failure, and delivery does the waiting.  A refused request is
 * halved until one event is refused alone.  That is a failure too, but it is reported only once all
 * earlier events are acknowledged, so that the group stops at exactly that event.
 *
 * The worker adds batches and removes the finished ones.  The thread alone touches a batch's bytes,
 * until it marks the last event as stored.
 */
#include "postgres.h"

#include <sys/eventfd.h>

#include "common/pg_prng.h"
#include "utils/timestamp.h"

#include "common/error_numbers.h"
#include "dest/http/courier.h"
#include "dest/http/verdict.h"

#define MAX_ATTEMPTS 4
#define FIRST_PAUSE_MS 100
#define MAX_SLEEP_MS 10000

/* A longer Retry-After is left to delivery, which both workers heed. */
#define MAX_OWN_WAIT_S 2
#define MAX_RETRY_AFTER_S 3600

typedef struct Lane
{
	/* The worker changes these under the mutex. */
	CesHttpBatch *first;
	CesHttpBatch *last;

	/* The rest is the thread's. */
	CesPost post;
	CesHttpBatch *sending; /* NULL unless a request is under way */
	int sent_count;
	Size sent_bytes;
	int max_count; /* less than usual while we search for a refused event */
	int attempts;  /* that have failed in a row */
	TimestampTz retry_time;
} Lane;

struct CesCourier
{
	CesThread thread;
	CURLM *multi;
	int wakeup_fd;
	int lane_count;
	Lane lanes[CES_MAX_LANES];

	/* These are the thread's. */
	Size max_bytes; /* lowered by each 413 */
	TimestampTz hold_time;
	pg_prng_state jitter;

	/* This guards the rest, target.header, the lanes' queues and each batch's "stored". */
	pthread_mutex_t mutex;
	CesTarget target;
	TimestampTz login_expiry;
	bool is_dismissed;
	CesFault warning;
	CesFault failure;
	CesHttpBatchEvent failed;

	CesFault reported_failure; /* the worker's copy */
};

/* The lane's first batch with an event that is not acknowledged, or NULL. */
static CesHttpBatch *
unfinished(const Lane *lane)
{
	CesHttpBatch *batch = lane->first;

	while (batch != NULL && batch->stored == batch->count)
		batch = batch->next;
	return batch;
}

static int64
current_phase(const CesCourier *courier)
{
	int64 phase = PG_INT64_MAX;

	for (int i = 0; i < courier->lane_count; i++)
	{
		const CesHttpBatch *batch = unfinished(&courier->lanes[i]);

		if (batch != NULL)
			phase = Min(phase, batch->phase);
	}
	return phase;
}

/* Whether the batch's next event is still to be sent, in spite of any failure. */
static bool
is_wanted(const CesCourier *courier, const CesHttpBatch *batch)
{
	return !ces_fault_is_set(&courier->failure) ||
		   (courier->failure.class == CES_FAULT_RECORD &&
			batch->events[batch->stored].number < courier->failed.number);
}

/* The earliest refused event is the one to stop at.  The mutex is held. */
static void
fail(CesCourier *courier, const CesHttpBatch *batch, const CesFault *fault)
{
	if (!is_wanted(courier, batch) && fault->not_before <= courier->failure.not_before)
		return;
	courier->failure = *fault;
	courier->failed = batch->events[batch->stored];
}

/* The mutex is held. */
static void
plan_retry(CesCourier *courier, Lane *lane, CesFault *fault)
{
	TimestampTz now = GetCurrentTimestamp();
	uint64 pause_ms = FIRST_PAUSE_MS << lane->attempts++;
	int64 asked_s = Min(lane->post.reply.retry_after_s, MAX_RETRY_AFTER_S);

	/* The receiver asks that of all our requests. */
	if (asked_s > 0)
		courier->hold_time = Max(courier->hold_time, now + asked_s * USECS_PER_SEC);
	fault->not_before = courier->hold_time;

	pause_ms = pg_prng_uint64_range(&courier->jitter, pause_ms / 2, pause_ms);
	lane->retry_time = TimestampTzPlusMilliseconds(now, pause_ms);
	if (lane->attempts >= MAX_ATTEMPTS || asked_s > MAX_OWN_WAIT_S)
		fail(courier, lane->sending, fault);
	else
		courier->warning = *fault;
}

static void
finish_request(CesCourier *courier, Lane *lane, CURLcode result)
{
	CesHttpBatch *batch = lane->sending;
	CesFault fault;
	bool is_stored;

	Assert(batch != NULL);
	ces_http_end(lane->post.curl, result, &lane->post.reply);
	ces_http_batch_close_body(batch, lane->sent_count);
	is_stored = ces_webhook_judge(&lane->post.reply, courier->target.shown_url, &fault);

	pthread_mutex_lock(&courier->mutex);
	if (is_stored)
	{
		batch->stored += lane->sent_count;
		lane->attempts = 0;
		if (batch->stored == batch->count)
			lane->max_count = PG_INT32_MAX;
	}
	else if (fault.class == CES_FAULT_TRY_AGAIN)
		plan_retry(courier, lane, &fault);
	else if (lane->sent_count == 1)
	{
		fault.was_alone = true;
		fail(courier, batch, &fault);
	}
	else if (fault.number == CES_ERROR_TOO_LARGE)
		courier->max_bytes = Min(courier->max_bytes, lane->sent_bytes / 2);
	else
		lane->max_count = lane->sent_count / 2;
	pthread_mutex_unlock(&courier->mutex);

	lane->sending = NULL;
	eventfd_write(courier->wakeup_fd, 1);
}

/* Starts the lane's next request if it may go now.  Returns when to look again, or DT_NOEND. */
static TimestampTz
start_request(CesCourier *courier, Lane *lane, TimestampTz now)
{
	TimestampTz due = Max(lane->retry_time, courier->hold_time);
	CesHttpBatch *batch;
	CesText body;
	bool is_ready = false;

	if (lane->sending != NULL)
		return DT_NOEND;
	if (now < due)
		return due;

	pthread_mutex_lock(&courier->mutex);
	batch = unfinished(lane);
	if (batch != NULL && batch->phase == current_phase(courier) && is_wanted(courier, batch) &&
		now < courier->login_expiry && !courier->is_dismissed)
	{
		lane->sending = batch;
		is_ready = ces_post_log_in(&lane->post, &courier->target);
	}
	pthread_mutex_unlock(&courier->mutex);
	if (lane->sending == NULL)
		return DT_NOEND;

	lane->sent_count = ces_http_batch_fit(batch, lane->max_count, courier->max_bytes);
	body = ces_http_batch_open_body(batch, lane->sent_count);
	lane->sent_bytes = body.length;
	if (is_ready && ces_post_begin(&lane->post, &courier->target, body) &&
		curl_multi_add_handle(courier->multi, lane->post.curl) == CURLM_OK)
		return DT_NOEND;

	lane->post.reply = (CesHttpReply){.body = lane->post.reply.body, .size = lane->post.reply.size};
	finish_request(courier, lane, CURLE_OUT_OF_MEMORY);
	return lane->retry_time;
}

/* Returns whether any request has ended. */
static bool
finish_requests(CesCourier *courier)
{
	bool has_any = false;
	CURLMsg *message;
	int rest;

	while ((message = curl_multi_info_read(courier->multi, &rest)) != NULL)
	{
		CURLcode result = message->data.result;
		Lane *lane = courier->lanes;

		while (lane->post.curl != message->easy_handle)
			lane++;
		curl_multi_remove_handle(courier->multi, lane->post.curl);
		finish_request(courier, lane, result);
		has_any = true;
	}
	return has_any;
}

static bool
is_dismissed(CesCourier *courier)
{
	bool result;

	pthread_mutex_lock(&courier->mutex);
	result = courier->is_dismissed;
	pthread_mutex_unlock(&courier->mutex);
	return result;
}

/* Of PostgreSQL, this uses only the clock and the random numbers, which have no shared state. */
static void
run_courier(CesThread *thread)
{
	CesCourier *courier = (CesCourier *) thread;

	while (!is_dismissed(courier))
	{
		TimestampTz now = GetCurrentTimestamp();
		TimestampTz due = TimestampTzPlusMilliseconds(now, MAX_SLEEP_MS);
		int running;

		for (int i = 0; i < courier->lane_count; i++)
		{
			TimestampTz next = start_request(courier, &courier->lanes[i], now);

			due = Min(due, next);
		}
		curl_multi_perform(courier->multi, &running);
		if (!finish_requests(courier))
			curl_multi_poll(courier->multi, NULL, 0, Max(due - now, 0) / 1000 + 1, NULL);
	}

	/* This can wait for a name lookup, so it is not left to whoever frees the courier. */
	for (int i = 0; i < courier->lane_count; i++)
	{
		if (courier->lanes[i].sending != NULL)
			curl_multi_remove_handle(courier->multi, courier->lanes[i].post.curl);
		ces_post_free(&courier->lanes[i].post);
	}
	curl_multi_cleanup(courier->multi);
}

static void
drop_first(Lane *lane)
{
	CesHttpBatch *batch = lane->first;

	lane->first = batch->next;
	ces_http_batch_free(batch);
}

static void
free_courier(CesThread *thread)
{
	CesCourier *courier = (CesCourier *) thread;

	for (int i = 0; i < courier->lane_count; i++)
		while (courier->lanes[i].first != NULL)
			drop_first(&courier->lanes[i]);
	ces_target_free(&courier->target);
	pthread_mutex_destroy(&courier->mutex);
	free(courier);
}

/* The rest runs in the worker. */

CesCourier *
ces_courier_start(const CesEndpoint *endpoint)
{
	CesCourier *courier = ces_thread_alloc(sizeof(CesCourier));

	ces_target_init(&courier->target, endpoint, &courier->thread);
	if ((courier->multi = curl_multi_init()) == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	curl_multi_setopt(courier->multi, CURLMOPT_MAXCONNECTS, (long) endpoint->lane_count);
	courier->wakeup_fd = ces_wakeup_fd();
	courier->lane_count = endpoint->lane_count;
	for (int i = 0; i < courier->lane_count; i++)
		courier->lanes[i].max_count = PG_INT32_MAX;
	courier->max_bytes = endpoint->max_batch_bytes;
	courier->login_expiry = endpoint->token_source.resource ? DT_NOBEGIN : DT_NOEND;
	pg_prng_seed(&courier->jitter, pg_prng_uint64(&pg_global_prng_state));
	pthread_mutex_init(&courier->mutex, NULL);
	ces_thread_start(&courier->thread, run_courier, free_courier);
	return courier;
}

/* Where the login needs a token, nothing is sent without a current one. */
void
ces_courier_set_token(CesCourier *courier, const char *token, TimestampTz expiry)
{
	char *header = ces_bearer_header(token);

	pthread_mutex_lock(&courier->mutex);
	ces_thread_free_secret(courier->target.header);
	courier->target.header = header;
	courier->login_expiry = expiry;
	pthread_mutex_unlock(&courier->mutex);
	curl_multi_wakeup(courier->multi);
}

/* The batch is the courier's from now on.  All those of earlier phases must have come before. */
void
ces_courier_hand_over(CesCourier *courier, int lane_number, CesHttpBatch *batch)
{
	Lane *lane = &courier->lanes[lane_number];

	pthread_mutex_lock(&courier->mutex);
	if (lane->first == NULL)
		lane->first = batch;
	else
		lane->last->next = batch;
	lane->last = batch;
	pthread_mutex_unlock(&courier->mutex);
	curl_multi_wakeup(courier->multi);
}

/* Only our own thread changes this, so it needs no lock. */
bool
ces_courier_is_idle(const CesCourier *courier, int lane)
{
	return courier->lanes[lane].first == NULL;
}

/* The mutex is held.  Returns whether the lane has an event that must come before the failure. */
static bool
collect_lane(CesCourier *courier, Lane *lane, CesNews *news)
{
	while (lane->first != NULL)
	{
		CesHttpBatch *batch = lane->first;

		while (batch->reported < batch->stored && news->stored_count < CES_MAX_NEWS)
			news->stored[news->stored_count++] = batch->events[batch->reported++].receipt;
		if (batch->reported < batch->count)
			return batch->reported < batch->stored || is_wanted(courier, batch);
		drop_first(lane);
	}
	return false;
}

/*
 * Adds to "news" what has been acknowledged, and sets "warning" if a request is being tried again.
 * Returns true if a failure is coming.  That is put in "news" only if the caller holds no batch
 * back, since any might have an earlier event.
 */
bool
ces_courier_collect(CesCourier *courier, CesNews *news, bool holds_batches, CesFault *warning)
{
	bool must_wait = holds_batches;
	bool has_failed;

	pthread_mutex_lock(&courier->mutex);
	for (int i = 0; i < courier->lane_count; i++)
		must_wait |= collect_lane(courier, &courier->lanes[i], news);

	if (ces_fault_is_set(&courier->warning))
		*warning = courier->warning;
	ces_fault_clear(&courier->warning);

	has_failed = ces_fault_is_set(&courier->failure);
	if (has_failed && !must_wait)
	{
		courier->reported_failure = courier->failure;
		news->failure = &courier->reported_failure;
		news->refused = courier->failed.receipt;
	}
	pthread_mutex_unlock(&courier->mutex);
	return has_failed;
}

/* No request starts after this, and those under way are cut off. */
void
ces_courier_dismiss(CesCourier *courier)
{
	/* Once we let go of the mutex, the thread may free the multi handle. */
	pthread_mutex_lock(&courier->mutex);
	courier->is_dismissed = true;
	curl_multi_wakeup(courier->multi);
	pthread_mutex_unlock(&courier->mutex);
	ces_thread_release(&courier->thread);
}
