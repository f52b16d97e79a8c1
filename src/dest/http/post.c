/*
 * post.c
 *		Makes up a request to a webhook: its headers, its login and its signature.
 *
 * The signature is that of the Standard Webhooks specification.  A message's id is a digest of its
 * body, so it stays the same however often, and by whichever process, that body is sent.
 */
#include "postgres.h"

#include <openssl/evp.h>
#include <time.h>

#include "common/base64.h"

#include "common/digits.h"
#include "dest/http/post.h"

#define KEY_PREFIX "whsec_"
#define DIGEST_BYTES 32
#define ID_BYTES 16
#define LINE_SIZE 128

static char *
join_for_thread(const char *first, const char *second, const char *third)
{
	Size size = strlen(first) + strlen(second) + strlen(third) + 1;
	char *result = ces_thread_alloc(size);

	snprintf(result, size, "%s%s%s", first, second, third);
	return result;
}

char *
ces_bearer_header(const char *token)
{
	return join_for_thread("Authorization: ", "Bearer ", token);
}

static const char *
content_type_of(const CesEndpoint *endpoint)
{
	if (endpoint->is_json)
		return endpoint->is_batched
				   ? "Content-Type: application/cloudevents-batch+json; charset=utf-8"
				   : "Content-Type: application/cloudevents+json; charset=utf-8";
	return endpoint->is_batched ? "Content-Type: application/cloudevents-batch+protobuf"
								: "Content-Type: application/cloudevents+protobuf";
}

/* The secret was checked when it was stored: it is the prefix, and then base64. */
static void
set_signing_key(CesTarget *target, const char *secret)
{
	const char *encoded = secret + strlen(KEY_PREFIX);
	int length = strlen(encoded);

	Assert(strncmp(secret, KEY_PREFIX, strlen(KEY_PREFIX)) == 0);
	target->signing_key = ces_thread_alloc(length);
	target->signing_key_length =
		pg_b64_decode(encoded, length, (void *) target->signing_key, length);
	Assert(target->signing_key_length > 0);
}

/* "target" is zeroed.  An access token is left to the caller, who sets "header". */
void
ces_target_init(CesTarget *target, const CesEndpoint *endpoint, CesThread *thread)
{
	const CesCredential *credential = &endpoint->credential;

	ces_http_prepare();
	target->settings = ces_http_settings_for_thread(credential, endpoint->timeout_ms, thread);
	target->content_type = content_type_of(endpoint);
	target->shown_url = ces_thread_copy(endpoint->url);
	target->url = credential->kind == CES_CREDENTIAL_QUERY_STRING
					  ? join_for_thread(endpoint->url, "?", credential->secret)
					  : ces_thread_copy(endpoint->url);

	if (credential->kind == CES_CREDENTIAL_PASSWORD)
	{
		target->user_name = ces_thread_copy(credential->user_name);
		target->password = ces_thread_copy(credential->secret);
	}
	else if (credential->kind == CES_CREDENTIAL_BEARER_TOKEN)
		target->header = ces_bearer_header(credential->secret);
	else if (credential->kind == CES_CREDENTIAL_HTTP_HEADER)
		target->header = ces_thread_copy(credential->secret);
	else if (credential->kind == CES_CREDENTIAL_SIGNING_SECRET)
		set_signing_key(target, credential->secret);
}

/* From here on, nothing may call PostgreSQL. */

void
ces_target_free(CesTarget *target)
{
	ces_http_settings_free(&target->settings);
	free(target->shown_url);
	ces_thread_free_secret(target->url);
	free(target->user_name);
	ces_thread_free_secret(target->password);
	ces_thread_free_secret(target->header);
	if (target->signing_key != NULL)
		explicit_bzero(target->signing_key, target->signing_key_length);
	free(target->signing_key);
}

static bool
add_header(CesPost *post, const char *line)
{
	struct curl_slist *headers = curl_slist_append(post->headers, line);

	if (headers != NULL)
		post->headers = headers;
	return headers != NULL;
}

/* HMAC-SHA256 of the two texts, one after the other. */
static bool
authenticate(const CesTarget *target, const char *prefix, CesText body, uint8 *code)
{
	EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, NULL, (uint8 *) target->signing_key,
												 target->signing_key_length);
	EVP_MD_CTX *context = EVP_MD_CTX_new();
	size_t length = DIGEST_BYTES;
	bool is_done = key != NULL && context != NULL &&
				   EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
				   EVP_DigestSignUpdate(context, prefix, strlen(prefix)) == 1 &&
				   EVP_DigestSignUpdate(context, body.data, body.length) == 1 &&
				   EVP_DigestSignFinal(context, code, &length) == 1;

	EVP_MD_CTX_free(context);
	EVP_PKEY_free(key);
	return is_done;
}

static bool
sign(CesPost *post, const CesTarget *target, CesText body)
{
	int64 now = time(NULL);
	uint8 digest[DIGEST_BYTES];
	char id[2 * ID_BYTES + 1] = "";
	char signature[2 * DIGEST_BYTES];
	char prefix[LINE_SIZE];
	char lines[3][LINE_SIZE];

	if (EVP_Digest(body.data, body.length, digest, NULL, EVP_sha256(), NULL) != 1)
		return false;
	ces_put_hex(id, digest, ID_BYTES);
	snprintf(prefix, LINE_SIZE, "msg_%s." INT64_FORMAT ".", id, now);
	if (!authenticate(target, prefix, body, digest))
		return false;
	EVP_EncodeBlock((uint8 *) signature, digest, DIGEST_BYTES);

	snprintf(lines[0], LINE_SIZE, "webhook-id: msg_%s", id);
	snprintf(lines[1], LINE_SIZE, "webhook-timestamp: " INT64_FORMAT, now);
	snprintf(lines[2], LINE_SIZE, "webhook-signature: v1,%s", signature);
	return add_header(post, lines[0]) && add_header(post, lines[1]) && add_header(post, lines[2]);
}

/*
 * The first half of making up a request, and the only one that reads target->header.  Both return
 * false for lack of memory.
 */
bool
ces_post_log_in(CesPost *post, const CesTarget *target)
{
	curl_slist_free_all(post->headers);
	post->headers = NULL;
	return target->header == NULL || add_header(post, target->header);
}

static bool
open_handle(CesPost *post, const CesTarget *target)
{
	post->reply.size = CES_MAX_REPLY_BYTES;
	if ((post->reply.body == NULL && (post->reply.body = malloc(post->reply.size)) == NULL) ||
		(post->curl = ces_http_open(&target->settings)) == NULL)
		return false;
	curl_easy_setopt(post->curl, CURLOPT_TCP_KEEPALIVE, 1L);
	if (target->user_name != NULL)
	{
		curl_easy_setopt(post->curl, CURLOPT_USERNAME, target->user_name);
		curl_easy_setopt(post->curl, CURLOPT_PASSWORD, target->password);
	}
	return true;
}

/* The caller then runs post->curl, and calls ces_http_end().  The body must last until then. */
bool
ces_post_begin(CesPost *post, const CesTarget *target, CesText body)
{
	/* "Expect:" keeps libcurl from spending a round trip on asking whether it may send. */
	if ((post->curl == NULL && !open_handle(post, target)) ||
		!add_header(post, target->content_type) || !add_header(post, "Expect:") ||
		(target->signing_key != NULL && !sign(post, target, body)))
		return false;

	curl_easy_setopt(post->curl, CURLOPT_HTTPHEADER, post->headers);
	curl_easy_setopt(post->curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) body.length);
	curl_easy_setopt(post->curl, CURLOPT_POSTFIELDS, body.data);
	ces_http_begin(post->curl, target->url, &post->reply);
	return true;
}

void
ces_post_free(CesPost *post)
{
	curl_easy_cleanup(post->curl);
	curl_slist_free_all(post->headers);
	free(post->reply.body);
}
