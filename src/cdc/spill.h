/*
 * spill.h
 *		Runs of bytes in a temporary file.
 */
#ifndef CES_CDC_SPILL_H
#define CES_CDC_SPILL_H

#include "lib/stringinfo.h"
#include "storage/buffile.h"

extern void ces_spill_write(BufFile *file, char *bytes, int length);
extern void ces_spill_rewind(BufFile *file);
extern bool ces_spill_read(BufFile *file, StringInfo buffer);

#endif
