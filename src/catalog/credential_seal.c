/*
 * credential_seal.c
 *		Encrypts secrets for storage.
 *
 * A secret must reach a physical standby, so its table is logged, and any publication or output
 * plugin can read that.  The database's key is therefore kept in two sequences, which are
 * replicated physically but neither decoded nor dumped.
 *
 * The server offers HMAC and no cipher, so this is encrypt-then-MAC with HMAC-SHA-256 in counter
 * mode.  A sealed secret is a random nonce, the ciphertext, and a tag over both.
 */
#include "postgres.h"

#include "common/hmac.h"
#include "common/sha2.h"
#include "compat.h"
#include "port/pg_bswap.h"

#include "catalog/config.h"
#include "catalog/credential.h"

#define NONCE_BYTES 16
#define DIGEST_BYTES PG_SHA256_DIGEST_LENGTH

/* Block 0 is the tag, and the key stream starts at block 1. */
#define TAG_BLOCK 0

typedef struct Key
{
	uint64 halves[2];
} Key;

static uint64
read_key_half(const char *sequence)
{
	CesConfigScan scan;
	uint64 half;

	ces_config_begin(&scan, sequence);
	if (!ces_config_next(&scan))
		elog(ERROR, "could not read sequence \"%s\"", sequence);
	half = DatumGetInt64(ces_config_value(&scan, "last_value"));
	ces_config_end(&scan);
	return pg_hton64(half);
}

static Key
read_key(void)
{
	return (Key){{read_key_half("credential_key_1"), read_key_half("credential_key_2")}};
}

static void
compute_block(const Key *key, uint32 block, const uint8 *data, Size length, uint8 *digest)
{
	pg_hmac_ctx *hmac = pg_hmac_create(PG_SHA256);
	uint32 prefix = pg_hton32(block);

	if (hmac == NULL || pg_hmac_init(hmac, (const uint8 *) key, sizeof(Key)) < 0 ||
		pg_hmac_update(hmac, (const uint8 *) &prefix, sizeof(prefix)) < 0 ||
		pg_hmac_update(hmac, data, length) < 0 || pg_hmac_final(hmac, digest, DIGEST_BYTES) < 0)
		elog(ERROR, "could not compute HMAC: %s", pg_hmac_error(hmac));
	pg_hmac_free(hmac);
}

static void
apply_key_stream(const Key *key, const uint8 *nonce, const uint8 *from, uint8 *to, Size length)
{
	uint8 stream[DIGEST_BYTES];

	for (Size i = 0; i < length; i++)
	{
		if (i % DIGEST_BYTES == 0)
			compute_block(key, 1 + i / DIGEST_BYTES, nonce, NONCE_BYTES, stream);
		to[i] = from[i] ^ stream[i % DIGEST_BYTES];
	}
}

bytea *
ces_secret_seal(const char *secret)
{
	Key key = read_key();
	Size length = strlen(secret);
	Size size = VARHDRSZ + NONCE_BYTES + length + DIGEST_BYTES;
	bytea *sealed = palloc(size);
	uint8 *nonce = (uint8 *) VARDATA(sealed);

	SET_VARSIZE(sealed, size);
	if (!pg_strong_random(nonce, NONCE_BYTES))
		elog(ERROR, "could not generate a random nonce");
	apply_key_stream(&key, nonce, (const uint8 *) secret, nonce + NONCE_BYTES, length);
	compute_block(&key, TAG_BLOCK, nonce, NONCE_BYTES + length, nonce + NONCE_BYTES + length);
	return sealed;
}

/* Returns NULL if it was not sealed with this database's key. */
char *
ces_secret_unseal(const bytea *sealed)
{
	Key key = read_key();
	const uint8 *nonce = (const uint8 *) VARDATA(sealed);
	int length = (int) VARSIZE(sealed) - VARHDRSZ - NONCE_BYTES - DIGEST_BYTES;
	uint8 tag[DIGEST_BYTES];
	char *secret;

	if (length < 0)
		return NULL;
	compute_block(&key, TAG_BLOCK, nonce, NONCE_BYTES + length, tag);
	if (memcmp(tag, nonce + NONCE_BYTES + length, DIGEST_BYTES) != 0)
		return NULL;

	secret = palloc0(length + 1);
	apply_key_stream(&key, nonce, nonce + NONCE_BYTES, (uint8 *) secret, length);
	return secret;
}
