/*
 * reply.h
 *		Reads a field of a server's JSON reply.
 */
#ifndef CES_AUTH_REPLY_H
#define CES_AUTH_REPLY_H

extern char *ces_reply_field(char *body, Size length, const char *name);

#endif
