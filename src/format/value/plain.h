/*
 * plain.h
 *		Direct formatters for the common types whose text is short ASCII with nothing to escape.
 */
#ifndef CES_FORMAT_VALUE_PLAIN_H
#define CES_FORMAT_VALUE_PLAIN_H

#include "utils/uuid.h"

/* The most that a CesPlainWriter writes. */
#define CES_PLAIN_VALUE_SIZE 64

/* Returns the text's end, or NULL to leave an uncommon value to the type's output function. */
typedef char *(*CesPlainWriter)(char *out, Datum value);

extern CesPlainWriter ces_plain_writer(Oid type);
extern bool ces_numeric_unscale(Datum value, int scale, int64 *result);
extern char *ces_put_timestamp(char *out, Datum value);
extern char *ces_put_uuid(char *out, const pg_uuid_t *uuid);
extern char *ces_put_uuid_halves(char *out, uint64 high, uint64 low);

#endif
