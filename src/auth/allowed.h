/*
 * allowed.h
 *		The setting ces.allowed_destinations.
 */
#ifndef CES_AUTH_ALLOWED_H
#define CES_AUTH_ALLOWED_H

#define CES_NOT_ALLOWED "the address is not in ces.allowed_destinations"

extern void ces_allowed_init(void);

/* Any thread may call these.  "address" is host:port. */
extern bool ces_allows_address(const char *address);
extern bool ces_allows_broker(const char *address);

/* Changes whenever the list may have. */
extern uint32 ces_allowed_generation(void);

#endif
