/*
 * http.c
 *		The HTTP client that all of ces shares.
 *
 * Every libcurl handle is made by ces_http_open(), so what must hold for all requests is said there
 * once.  The caller adds its own method, headers and body.  A handle keeps its connection from one
 * exchange to the next.
 *
 * An exchange waits for the network, and even closing a handle can wait for a name lookup.  So
 * handles live on threads of common/thread.c, for which nobody waits.
 */
#include "postgres.h"

#include "auth/allowed.h"
#include "auth/http.h"

#if !CURL_AT_LEAST_VERSION(7, 77, 0)
#error "ces needs libcurl 7.77 or later, which takes certificates from memory"
#endif

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_HEADER_BYTES 65536
#define CHALLENGE_PREFIX "WWW-Authenticate: Basic realm="

void
ces_http_prepare(void)
{
	static bool is_initialized = false;

	/* This is not safe on a thread, where libcurl would otherwise do it. */
	if (!is_initialized && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_RESOURCES), errmsg("could not initialize libcurl")));
	is_initialized = true;
}

/* The credential may be NULL.  ces_http_settings_free() frees the result's strings. */
CesHttpSettings
ces_http_settings_for_thread(const CesCredential *credential, long timeout_ms, CesThread *thread)
{
	CesHttpSettings settings = {.timeout_ms = timeout_ms, .thread = thread};

	if (credential != NULL)
		settings.ca_certificate = ces_thread_copy(credential->ca_certificate);
	if (credential != NULL && credential->kind == CES_CREDENTIAL_CLIENT_CERTIFICATE)
	{
		settings.certificate = ces_thread_copy(credential->certificate);
		settings.private_key = ces_thread_copy(credential->secret);
	}
	return settings;
}

/* Says why what ces_credential_load() made of "name" cannot be sent to "url", or returns NULL. */
const char *
ces_http_credential_flaw(const CesCredential *credential, const char *name, const char *url)
{
	if (credential == NULL)
		return psprintf("credential \"%s\" does not exist", name);
	if (credential->secret == NULL)
		return psprintf("the secret of credential \"%s\" is lost", name);
	if (credential->tls && !ces_url_has_tls(url))
		return psprintf("credential \"%s\" is only for connections with TLS", name);
	return NULL;
}

/* Whether ces.allowed_destinations has the host and port that libcurl itself reads in the URL. */
bool
ces_allows_url(const char *url)
{
	CURLU *parts = curl_url();
	char *host = NULL;
	char *port = NULL;
	char address[MAXPGPATH];
	bool result = parts != NULL && curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
				  curl_url_get(parts, CURLUPART_HOST, &host, 0) == CURLUE_OK &&
				  curl_url_get(parts, CURLUPART_PORT, &port, CURLU_DEFAULT_PORT) == CURLUE_OK &&
				  snprintf(address, sizeof(address), "%s:%s", host, port) < MAXPGPATH &&
				  ces_allows_address(address);

	curl_free(host);
	curl_free(port);
	curl_url_cleanup(parts);
	return result;
}

void
ces_http_settings_free(CesHttpSettings *settings)
{
	free(unconstify(char *, settings->ca_certificate));
	free(unconstify(char *, settings->certificate));
	ces_thread_free_secret(unconstify(char *, settings->private_key));
}

/* libcurl keeps every header, and before 8.3 it takes any number of them. */
static size_t
take_header(char *data, size_t one, size_t length, void *argument)
{
	CesHttpReply *reply = argument;
	Size prefix = strlen(CHALLENGE_PREFIX);

	if (reply->realm && length > prefix && pg_strncasecmp(data, CHALLENGE_PREFIX, prefix) == 0)
	{
		snprintf(reply->realm, MAXPGPATH, "%.*s", (int) (length - prefix), data + prefix);
		reply->realm[strcspn(reply->realm, "\r\n")] = '\0';
	}
	reply->header_length += length;
	return reply->header_length <= MAX_HEADER_BYTES ? length : 0;
}

static size_t
take_body(char *data, size_t one, size_t length, void *argument)
{
	CesHttpReply *reply = argument;

	if (reply->body == NULL)
		return length;
	if (length >= reply->size - reply->length)
		return 0;
	memcpy(reply->body + reply->length, data, length);
	reply->length += length;
	reply->body[reply->length] = '\0';
	return length;
}

static int
should_abort(void *thread, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
	return ces_thread_is_abandoned(thread);
}

static bool
set_pem(CURL *curl, CURLoption option, const char *pem)
{
	struct curl_blob blob = {unconstify(char *, pem), pem ? strlen(pem) : 0, CURL_BLOB_COPY};

	return pem == NULL || curl_easy_setopt(curl, option, &blob) == CURLE_OK;
}

/*
 * Returns a handle for curl_easy_cleanup() to free, or NULL if libcurl lacks the memory or cannot
 * take the certificates.  It verifies the server's certificate and name, and follows no
 * redirection: those are libcurl's defaults.
 */
CURL *
ces_http_open(const CesHttpSettings *settings)
{
	CURL *curl = curl_easy_init();

	if (curl == NULL || !set_pem(curl, CURLOPT_CAINFO_BLOB, settings->ca_certificate) ||
		!set_pem(curl, CURLOPT_SSLCERT_BLOB, settings->certificate) ||
		!set_pem(curl, CURLOPT_SSLKEY_BLOB, settings->private_key))
	{
		curl_easy_cleanup(curl);
		return NULL;
	}
	if (settings->ca_certificate != NULL)
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);

#if CURL_AT_LEAST_VERSION(7, 85, 0)
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long) (CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "ces/" CES_VERSION);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, settings->timeout_ms);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_body);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_header);
	if (settings->bypasses_proxy)
		curl_easy_setopt(curl, CURLOPT_NOPROXY, "*");
	if (settings->thread != NULL)
	{
		curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, should_abort);
		curl_easy_setopt(curl, CURLOPT_XFERINFODATA, settings->thread);
		curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
	}
	return curl;
}

/* For a caller that runs several handles at once, through libcurl's multi interface. */
void
ces_http_begin(CURL *curl, const char *url, CesHttpReply *reply)
{
	*reply = (CesHttpReply){.body = reply->body, .size = reply->size, .realm = reply->realm};
	if (reply->body != NULL)
		reply->body[0] = '\0';
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reply->failure);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, reply);
}

void
ces_http_end(CURL *curl, CURLcode result, CesHttpReply *reply)
{
	curl_off_t retry_after_s = 0;

	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
	curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after_s);
	reply->retry_after_s = retry_after_s;
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply->status);
	reply->result = result;
	if (result == CURLE_OK)
		reply->failure[0] = '\0';
	else if (reply->header_length > MAX_HEADER_BYTES)
		strlcpy(reply->failure, "the reply has too many headers", sizeof(reply->failure));
	else if (result == CURLE_WRITE_ERROR)
		snprintf(reply->failure, sizeof(reply->failure), "the reply is larger than %zu bytes",
				 reply->size - 1);
	else if (reply->failure[0] == '\0')
		strlcpy(reply->failure, curl_easy_strerror(result), sizeof(reply->failure));
}

/* Makes one request, and waits for its reply.  "curl" may be the NULL of ces_http_open(). */
void
ces_http_exchange(CURL *curl, const char *url, CesHttpReply *reply)
{
	ces_http_begin(curl, url, reply);
	ces_http_end(curl, curl ? curl_easy_perform(curl) : CURLE_FAILED_INIT, reply);
}

bool
ces_http_is_tls_failure(CURLcode result)
{
	return result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CONNECT_ERROR ||
		   result == CURLE_SSL_CERTPROBLEM || result == CURLE_SSL_CACERT_BADFILE;
}

/* Appends as much as fits. */
void
ces_append_url_encoded(char *buffer, Size size, const char *text)
{
	char *encoded = curl_easy_escape(NULL, text, 0);

	if (encoded != NULL)
		strlcat(buffer, encoded, size);
	curl_free(encoded);
}
