/*
 * hypertable.h
 *		Keeps TimescaleDB from making a hypertable of a tracked table.
 */
#ifndef CES_DDL_HYPERTABLE_H
#define CES_DDL_HYPERTABLE_H

extern void ces_hypertable_note_call(Oid function);
extern void ces_hypertable_init(void);

#endif
