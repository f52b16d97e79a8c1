/*
 * launcher.h
 *		Starts a worker for each slot of ours, and lets sessions stop one.
 */
#ifndef CES_WORKER_LAUNCHER_H
#define CES_WORKER_LAUNCHER_H

#include "catalog/feature.h"

extern void ces_launcher_init(void);
extern void ces_await_worker(CesFeature feature);
extern void ces_stop_workers(Oid database, CesFeature feature);

#endif
