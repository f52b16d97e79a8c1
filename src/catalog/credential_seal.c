/*
 * credential_seal.c
 *		Encrypts secrets for storage, with AES-256-GCM.
 *
 * A sealed secret is a version byte, a random nonce, the ciphertext, and a tag that also covers the
 * version.  The database's key is in ces.credential_key; see auth/tables.sql.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "compat.h"
#include "fmgr.h"

#include "catalog/config.h"
#include "catalog/credential.h"

/* The update from 1.0 puts the first before each secret; ces_internal.reseal_secrets() follows. */
#define VERSION_LEGACY 0
#define VERSION_GCM 1

#define KEY_BYTES 32
#define NONCE_BYTES 12
#define TAG_BYTES 16
#define HEADER_BYTES (1 + NONCE_BYTES)

/* In a database that 1.0 made, the key of that version follows ours. */
typedef struct Keys
{
	uint8 current[KEY_BYTES];
	uint8 legacy[CES_LEGACY_KEY_BYTES];
	bool has_legacy;
} Keys;

/* Returns false if there is no key.  A subscriber also has an empty copy of its publisher's row. */
static bool
read_keys(Keys *keys)
{
	CesConfigScan scan;
	bool found = false;

	ces_config_begin(&scan, "credential_key");
	while (!found && ces_config_next(&scan))
	{
		bytea *stored = DatumGetByteaPP(ces_config_value(&scan, "key"));

		found = VARSIZE_ANY_EXHDR(stored) >= KEY_BYTES;
		keys->has_legacy = VARSIZE_ANY_EXHDR(stored) == KEY_BYTES + CES_LEGACY_KEY_BYTES;
		if (found)
			memcpy(keys->current, VARDATA_ANY(stored), KEY_BYTES);
		if (keys->has_legacy)
			memcpy(keys->legacy, VARDATA_ANY(stored) + KEY_BYTES, CES_LEGACY_KEY_BYTES);
	}
	ces_config_end(&scan);
	return found;
}

static void
require_keys(Keys *keys)
{
	if (!read_keys(keys))
		ereport(ERROR,
				(errcode(ERRCODE_DATA_CORRUPTED),
				 errmsg("the key that encrypts secrets is missing from \"ces.credential_key\"")));
}

/* Writes the tag if it encrypts, and checks it if it decrypts.  Returns whether all went well. */
static bool
apply_cipher(bool encrypts, const uint8 *key, const uint8 *header, const uint8 *from, uint8 *to,
			 int length, uint8 *tag)
{
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	int written;
	bool ok =
		cipher != NULL &&
		EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, header + 1, encrypts) == 1 &&
		EVP_CipherUpdate(cipher, NULL, &written, header, 1) == 1 &&
		EVP_CipherUpdate(cipher, to, &written, from, length) == 1 &&
		(encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_BYTES, tag) == 1) &&
		EVP_CipherFinal_ex(cipher, to + length, &written) == 1 &&
		(!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_BYTES, tag) == 1);

	EVP_CIPHER_CTX_free(cipher);

	/* The session's own TLS reads the same queue of errors. */
	ERR_clear_error();
	return ok;
}

bytea *
ces_secret_seal(const char *secret)
{
	int length = strlen(secret);
	Size size = VARHDRSZ + HEADER_BYTES + length + TAG_BYTES;
	bytea *sealed = palloc(size);
	uint8 *header = (uint8 *) VARDATA(sealed);
	uint8 *text = header + HEADER_BYTES;
	Keys keys;

	require_keys(&keys);
	SET_VARSIZE(sealed, size);
	header[0] = VERSION_GCM;
	if (!pg_strong_random(header + 1, NONCE_BYTES) ||
		!apply_cipher(true, keys.current, header, (const uint8 *) secret, text, length,
					  text + length))
		elog(ERROR, "could not encrypt a secret");
	return sealed;
}

/* Returns NULL if it was not sealed with this database's key. */
char *
ces_secret_unseal(const bytea *sealed)
{
	uint8 *header = (uint8 *) VARDATA(sealed);
	int size = (int) VARSIZE(sealed) - VARHDRSZ;
	int length = size - HEADER_BYTES - TAG_BYTES;
	char *secret;
	Keys keys;

	if (length < 0 || !read_keys(&keys))
		return NULL;
	if (header[0] == VERSION_LEGACY)
		return keys.has_legacy ? ces_legacy_unseal(keys.legacy, header + 1, size - 1) : NULL;
	if (header[0] != VERSION_GCM)
		return NULL;

	secret = palloc0(length + 1);
	return apply_cipher(false, keys.current, header, header + HEADER_BYTES, (uint8 *) secret,
						length, header + HEADER_BYTES + length)
			   ? secret
			   : NULL;
}

/* Returns a secret of the database's for another purpose.  It tells nothing of the key itself. */
char *
ces_derive_secret(const char *purpose)
{
	uint8 *secret = palloc(CES_DERIVED_SECRET_BYTES);
	Keys keys;

	require_keys(&keys);
	if (HMAC(EVP_sha256(), keys.current, KEY_BYTES, (const uint8 *) purpose, strlen(purpose),
			 secret, NULL) == NULL)
		elog(ERROR, "could not derive a secret");
	return (char *) secret;
}
