/*
 * lazy_scan.h
 *		Gives a query the rows of a query function one by one, as it takes them.
 */
#ifndef CES_CDC_QUERY_LAZY_SCAN_H
#define CES_CDC_QUERY_LAZY_SCAN_H

extern void ces_lazy_scan_init(void);

#endif
