/*
 * hasher.h
 *		Hashes many values with one secret.
 */
#ifndef CES_EVENT_HASHER_H
#define CES_EVENT_HASHER_H

#include "common/buffer.h"

#define CES_MAX_HASH_LENGTH 128

typedef struct CesHasher CesHasher;

extern CesHasher *ces_hasher_keyed(CesText key);
extern CesHasher *ces_hasher_salted(const char *algorithm, CesText salt);
extern char *ces_put_hash(char *out, CesHasher *hasher, CesText value);

#endif
