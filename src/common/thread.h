/*
 * thread.h
 *		Runs a blocking library call on a thread of its own.
 */
#ifndef CES_COMMON_THREAD_H
#define CES_COMMON_THREAD_H

#include <pthread.h>

#include "datatype/timestamp.h"
#include "port/atomics.h"

typedef struct CesThread CesThread;

/* It must not call PostgreSQL, not even palloc() or elog(). */
typedef void (*CesThreadFunction)(CesThread *thread);

/* The first field of a malloc'd struct that holds the thread's input and result. */
struct CesThread
{
	CesThreadFunction run;
	CesThreadFunction release;
	pg_atomic_uint32 state;
};

extern void ces_thread_start(CesThread *thread, CesThreadFunction run, CesThreadFunction release);
extern bool ces_thread_is_done(CesThread *thread);
extern bool ces_thread_is_abandoned(CesThread *thread);
extern bool ces_thread_await(CesThread *thread, TimestampTz deadline);
extern void ces_thread_release(CesThread *thread);

extern void *ces_thread_alloc(Size size);
extern char *ces_thread_copy(const char *string);
extern void ces_thread_free_secret(char *secret);
extern void ces_threads_prepare(void);
extern int ces_wakeup_fd(void); /* an eventfd */
extern void ces_wakeup_clear(void);
extern bool ces_threads_wait(TimestampTz deadline);

#endif
