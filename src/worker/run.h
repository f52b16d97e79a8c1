/*
 * run.h
 *		Decides whether a worker may read its feature's slot, and records why it cannot go on.
 */
#ifndef CES_WORKER_RUN_H
#define CES_WORKER_RUN_H

#include "worker/process.h"

extern bool ces_run_open(CesWorker *worker);
extern void ces_run_record_error(CesWorker *worker);

#endif
