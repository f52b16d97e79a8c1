/*
 * subscription.h
 *		Guards tracked tables against a TRUNCATE that logical replication applies.
 */
#ifndef CES_DDL_SUBSCRIPTION_H
#define CES_DDL_SUBSCRIPTION_H

extern void ces_subscription_init(void);

#endif
