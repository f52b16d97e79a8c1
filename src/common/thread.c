/*
 * thread.c
 *		Runs a blocking library call on a thread of its own.
 *
 * Nothing ever waits for such a thread, since a name lookup can hang for minutes.  Whichever side
 * is last to finish with the struct frees it.  Threads, ours and librdkafka's, wake the process
 * through one eventfd.  A pipe would tell the scheduler that the waker is about to sleep, and have
 * us put on the core of a thread that is not.
 */
#include "postgres.h"

#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "compat.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#include "common/thread.h"

#define MAX_SLEEP_MS 100

enum
{
	THREAD_RUNNING,
	THREAD_DONE,
	THREAD_ABANDONED
};

static int wakeup_fd = -1;
static int exit_code;

static void
exit_at_once(void)
{
	fflush(NULL);
	_exit(exit_code);
}

/*
 * The libraries' exit handlers free what live threads still use.  A crash there would restart the
 * whole server, so we leave without running them.  The handler registered last runs first, once
 * PostgreSQL has finished its own cleanup.
 */
static void
forestall_exit_handlers(int code, Datum unused)
{
	exit_code = code;
	if (atexit(exit_at_once) != 0)
		exit_at_once();
}

/* Call this before anything starts a thread. */
void
ces_threads_prepare(void)
{
	if (wakeup_fd >= 0)
		return;

	if ((wakeup_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
		ereport(ERROR, (errcode_for_file_access(), errmsg("could not create eventfd: %m")));
	ReserveExternalFD();
	on_proc_exit(forestall_exit_handlers, 0);
}

int
ces_wakeup_fd(void)
{
	ces_threads_prepare();
	return wakeup_fd;
}

/* Call this after waking and before looking for work, or a wake-up may be lost. */
void
ces_wakeup_clear(void)
{
	eventfd_t unused;

	eventfd_read(wakeup_fd, &unused);
}

/* For a session: sleeps until a thread may have news.  Returns false once the time is up. */
bool
ces_threads_wait(TimestampTz deadline)
{
	long remaining_ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), deadline);

	WaitLatchOrSocket(MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					  ces_wakeup_fd(), Min(remaining_ms, MAX_SLEEP_MS),
					  ces_wait_event("CesDestination"));
	ResetLatch(MyLatch);
	ces_wakeup_clear();
	CHECK_FOR_INTERRUPTS();
	return remaining_ms > 0;
}

/* Zeroed memory that a thread may free(). */
void *
ces_thread_alloc(Size size)
{
	void *memory = calloc(1, size);

	if (memory == NULL)
		ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory")));
	return memory;
}

/* A copy that a thread may free(), or NULL for NULL. */
char *
ces_thread_copy(const char *string)
{
	return string ? memcpy(ces_thread_alloc(strlen(string) + 1), string, strlen(string)) : NULL;
}

/* Any thread may call this. */
void
ces_thread_free_secret(char *secret)
{
	if (secret != NULL)
		explicit_bzero(secret, strlen(secret));
	free(secret);
}

static void *
run_thread(void *argument)
{
	CesThread *thread = argument;

	thread->run(thread);
	if (pg_atomic_exchange_u32(&thread->state, THREAD_DONE) == THREAD_ABANDONED)
		thread->release(thread);
	else
		eventfd_write(wakeup_fd, 1);
	return NULL;
}

/* "release" frees the struct; it runs on either thread, so it too must not call PostgreSQL. */
void
ces_thread_start(CesThread *thread, CesThreadFunction run, CesThreadFunction release)
{
	sigset_t all_signals;
	sigset_t previous_signals;
	pthread_t id;
	int failure;

	ces_threads_prepare();
	thread->run = run;
	thread->release = release;
	pg_atomic_init_u32(&thread->state, THREAD_RUNNING);

	/* The thread inherits the mask, which keeps PostgreSQL's handlers off it. */
	sigfillset(&all_signals);
	pthread_sigmask(SIG_SETMASK, &all_signals, &previous_signals);
	failure = pthread_create(&id, NULL, run_thread, thread);
	pthread_sigmask(SIG_SETMASK, &previous_signals, NULL);

	if (failure != 0)
	{
		release(thread);
		errno = failure;
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not start a thread: %m")));
	}
	pthread_detach(id);
}

/* Once this is true, the result may be read. */
bool
ces_thread_is_done(CesThread *thread)
{
	bool is_done = pg_atomic_read_u32(&thread->state) == THREAD_DONE;

	pg_read_barrier();
	return is_done;
}

/* For a session: waits until the thread is done.  Returns false if the time runs out first. */
bool
ces_thread_await(CesThread *thread, TimestampTz deadline)
{
	while (!ces_thread_is_done(thread))
		if (!ces_threads_wait(deadline))
			return false;
	return true;
}

/* Lets a long-running thread see that nobody wants its result. */
bool
ces_thread_is_abandoned(CesThread *thread)
{
	return pg_atomic_read_u32(&thread->state) == THREAD_ABANDONED;
}

/* Frees the struct now if the thread is done, and otherwise when it is. */
void
ces_thread_release(CesThread *thread)
{
	if (pg_atomic_exchange_u32(&thread->state, THREAD_ABANDONED) == THREAD_DONE)
		thread->release(thread);
}
