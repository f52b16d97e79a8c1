/*
 * starts.h
 *		Tells whether a checkpoint at a destination comes from this server's own past.
 */
#ifndef CES_DELIVERY_STARTS_H
#define CES_DELIVERY_STARTS_H

#include "access/xlogdefs.h"

typedef enum CesKinship
{
	CES_OWN_PAST,
	CES_LOST_FUTURE, /* we wrote it, but have since been set back to before it */
	CES_STRANGER
} CesKinship;

extern void ces_starts_reload(void);
extern bool ces_start_is_secure(void);
extern int64 ces_start_token(void);
extern CesKinship ces_starts_judge(int64 token, XLogRecPtr lsn);

#endif
