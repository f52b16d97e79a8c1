/*
 * spill.h
 *		Keeps the files in which the server holds large transactions from filling the disk.
 */
#ifndef CES_DECODE_SPILL_H
#define CES_DECODE_SPILL_H

#include "replication/reorderbuffer.h"

extern void ces_spill_require_room(const ReorderBuffer *buffer);
extern void ces_spill_remove_files(void);

#endif
