/*
 * deferred.h
 *		Statements that a sink wants to run, and cannot while it decodes.
 */
#ifndef CES_DECODE_DEFERRED_H
#define CES_DECODE_DEFERRED_H

extern void ces_defer_sql(const char *statement, int nargs, const Oid *types, const Datum *values);
extern void ces_defer_range_sql(const char *statement, int nargs, const Oid *types,
								const Datum *values);
extern void ces_run_deferred_sql(void);

#endif
