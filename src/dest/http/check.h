/*
 * check.h
 *		Tries a webhook from a user's session.
 */
#ifndef CES_DEST_HTTP_CHECK_H
#define CES_DEST_HTTP_CHECK_H

#include "dest/destination.h"

extern List *ces_webhook_check(const CesGroupConfig *group, const CesConnection *connection,
							   const List *topics, TimestampTz deadline);

#endif
