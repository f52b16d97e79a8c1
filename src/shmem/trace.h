/*
 * trace.h
 *		The setting ces.trace, under which workers log each scan, batch and error.
 */
#ifndef CES_SHMEM_TRACE_H
#define CES_SHMEM_TRACE_H

#include "catalog/feature.h"

extern bool ces_is_tracing;

/* The arguments are evaluated only if the setting is on.  They must hold no value or secret. */
#define CES_TRACE(database, feature, ...)                                                          \
	do                                                                                             \
	{                                                                                              \
		if (unlikely(ces_is_tracing))                                                              \
			ces_trace(database, feature, __VA_ARGS__);                                             \
	} while (0)

extern void ces_trace(Oid database, CesFeature feature, const char *format, ...)
	pg_attribute_printf(3, 4);
extern void ces_trace_init(void);

#endif
