/*
 * access.h
 *		Who may read or write a change table directly.
 */
#ifndef CES_CDC_ACCESS_H
#define CES_CDC_ACCESS_H

#include "utils/acl.h"

extern bool ces_writes_without_grant(Oid relid, Oid role, AclMode right);
extern Oid ces_change_table_source(Oid relid);
extern bool ces_change_table_grant_has_lapsed(Oid relid, Oid role);
extern bool ces_overflow_is_forbidden(Oid relid, Oid role);

#endif
