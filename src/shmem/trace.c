/*
 * trace.c
 *		The setting ces.trace, under which workers log each scan, batch and error.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "shmem/trace.h"

#define LINE_SIZE 512

bool ces_is_tracing = false;

void
ces_trace(Oid database, CesFeature feature, const char *format, ...)
{
	char line[LINE_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	ereport(LOG_SERVER_ONLY, (errmsg_internal("ces trace: database=%u feature=%s %s", database,
											  feature == CES_STREAM ? "stream" : "cdc", line),
							  errhidestmt(true), errhidecontext(true)));
}

void
ces_trace_init(void)
{
	DefineCustomBoolVariable("ces.trace", "Logs each scan, batch and error of the workers.", NULL,
							 &ces_is_tracing, false, PGC_SIGHUP, 0, NULL, NULL, NULL);
}
