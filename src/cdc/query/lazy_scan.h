/*
 * lazy_scan.h
 *		Gives a query that wants only the first of all changes no more than those.
 */
#ifndef CES_CDC_QUERY_LAZY_SCAN_H
#define CES_CDC_QUERY_LAZY_SCAN_H

extern void ces_lazy_scan_init(void);

#endif
