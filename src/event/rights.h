/*
 * rights.h
 *		Keeps a table's rows from a destination whose chooser may not read them.
 */
#ifndef CES_EVENT_RIGHTS_H
#define CES_EVENT_RIGHTS_H

#include "access/xlogdefs.h"

#include "catalog/groups.h"

extern void ces_rights_reload(List *groups, XLogRecPtr now);
extern XLogRecPtr ces_rights_check(const CesMember *member, XLogRecPtr lsn);

#endif
