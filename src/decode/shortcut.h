/*
 * shortcut.h
 *		Replays a plain transaction in the reorder buffer's stead.
 */
#ifndef CES_DECODE_SHORTCUT_H
#define CES_DECODE_SHORTCUT_H

#include "replication/logical.h"

extern void ces_shortcut_commit(LogicalDecodingContext *context, TransactionId xid);

#endif
