/*
 * hooks.h
 *		Where ces hears of DDL.
 */
#ifndef CES_DDL_HOOKS_H
#define CES_DDL_HOOKS_H

extern void ces_hooks_init(void);

#endif
