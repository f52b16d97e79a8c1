/*
 * hasher.c
 *		Hashes many values with one secret.
 *
 * OpenSSL takes longer to set a hash up than to hash a short value.  So we set it up once, with the
 * secret, and copy that state for each value.  A hasher lasts as long as its memory context.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "common/digits.h"
#include "event/hasher.h"

StaticAssertDecl(CES_MAX_HASH_LENGTH == 2 * EVP_MAX_MD_SIZE, "a hash has two digits for each byte");

struct CesHasher
{
	EVP_MD_CTX *start;
	EVP_MD_CTX *work;
	EVP_PKEY *key; /* NULL if the secret is a salt */
	MemoryContextCallback on_reset;
};

static void
release(void *argument)
{
	CesHasher *hasher = argument;

	EVP_MD_CTX_free(hasher->start);
	EVP_MD_CTX_free(hasher->work);
	EVP_PKEY_free(hasher->key);
}

static void
check(bool has_succeeded)
{
	const char *reason;

	if (likely(has_succeeded))
		return;

	/* The session's own TLS reads the same queue of errors. */
	reason = ERR_reason_error_string(ERR_get_error());
	ERR_clear_error();
	ereport(ERROR, (errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
					errmsg("could not hash a masked column: %s",
						   reason ? reason : "OpenSSL lacks the algorithm")));
}

static CesHasher *
make_hasher(void)
{
	CesHasher *hasher = palloc0(sizeof(CesHasher));

	hasher->on_reset = (MemoryContextCallback){.func = release, .arg = hasher};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &hasher->on_reset);
	hasher->start = EVP_MD_CTX_new();
	hasher->work = EVP_MD_CTX_new();
	check(hasher->start != NULL && hasher->work != NULL);
	return hasher;
}

/* Computes HMAC-SHA-256. */
CesHasher *
ces_hasher_keyed(CesText key)
{
	CesHasher *hasher = make_hasher();

	hasher->key =
		EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, NULL, (const uint8 *) key.data, key.length);
	check(hasher->key != NULL &&
		  EVP_DigestSignInit(hasher->start, NULL, EVP_sha256(), NULL, hasher->key) == 1);

	/* Finishing would otherwise make another copy of the state. */
	EVP_MD_CTX_set_flags(hasher->start, EVP_MD_CTX_FLAG_FINALISE);
	return hasher;
}

/* Computes the digest of the salt followed by the value.  "algorithm" is named as in Java. */
CesHasher *
ces_hasher_salted(const char *algorithm, CesText salt)
{
	CesHasher *hasher = make_hasher();
	const EVP_MD *digest = EVP_get_digestbyname(
		strncmp(algorithm, "SHA-", 4) == 0 ? psprintf("SHA%s", algorithm + 4) : algorithm);

	check(digest != NULL && EVP_DigestInit_ex(hasher->start, digest, NULL) == 1 &&
		  EVP_DigestUpdate(hasher->start, salt.data, salt.length) == 1);
	return hasher;
}

/* Writes the hash in hex, and returns its end. */
char *
ces_put_hash(char *out, CesHasher *hasher, CesText value)
{
	uint8 hash[EVP_MAX_MD_SIZE];
	size_t length = sizeof(hash);

	check(EVP_MD_CTX_copy_ex(hasher->work, hasher->start) == 1);
	if (hasher->key != NULL)
		check(EVP_DigestSignUpdate(hasher->work, value.data, value.length) == 1 &&
			  EVP_DigestSignFinal(hasher->work, hash, &length) == 1);
	else
	{
		length = EVP_MD_CTX_size(hasher->work);
		check(EVP_DigestUpdate(hasher->work, value.data, value.length) == 1 &&
			  EVP_DigestFinal_ex(hasher->work, hash, NULL) == 1);
	}
	return ces_put_hex(out, hash, length);
}
