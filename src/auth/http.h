/*
 * http.h
 *		The HTTP client that all of ces shares.
 */
#ifndef CES_AUTH_HTTP_H
#define CES_AUTH_HTTP_H

#include <curl/curl.h>

#include "catalog/credential.h"
#include "common/thread.h"

#define CES_HTTP_OK 200
#define CES_HTTP_BAD_REQUEST 400
#define CES_HTTP_UNAUTHORIZED 401
#define CES_HTTP_FORBIDDEN 403
#define CES_HTTP_NOT_FOUND 404
#define CES_HTTP_TIMEOUT 408
#define CES_HTTP_CONFLICT 409
#define CES_HTTP_GONE 410
#define CES_HTTP_TOO_LARGE 413
#define CES_HTTP_UNPROCESSABLE 422
#define CES_HTTP_TOO_MANY 429

/* How to reach a server.  A handle keeps copies of the strings. */
typedef struct CesHttpSettings
{
	/* These three are PEM, or NULL. */
	const char *ca_certificate; /* trusted in the place of the system's authorities */
	const char *certificate;
	const char *private_key;

	long timeout_ms; /* for the whole of one exchange */
	bool bypasses_proxy;
	CesThread *thread; /* an exchange ends soon after this is abandoned; may be NULL */
} CesHttpSettings;

/* The caller sets the first three fields.  The struct must stay in place during an exchange. */
typedef struct CesHttpReply
{
	char *body;	 /* ends in a zero byte; NULL to throw the body away */
	Size size;	 /* of that buffer; a body that does not fit fails the exchange */
	char *realm; /* NULL, or MAXPGPATH bytes for the realm of a Basic challenge */

	Size length;
	Size header_length;
	int64 retry_after_s; /* 0 if the server did not say */
	long status;
	CURLcode result;
	char failure[CURL_ERROR_SIZE]; /* empty if the server answered, whatever its status */
} CesHttpReply;

/* Only the process's own thread may call these, and the first before any thread uses the rest. */
extern void ces_http_prepare(void);
extern CesHttpSettings ces_http_settings_for_thread(const CesCredential *credential,
													long timeout_ms, CesThread *thread);
extern const char *ces_http_credential_flaw(const CesCredential *credential, const char *name,
											const char *url);
extern bool ces_allows_url(const char *url);

/* None of these calls PostgreSQL. */
extern void ces_http_settings_free(CesHttpSettings *settings);
extern CURL *ces_http_open(const CesHttpSettings *settings);
extern void ces_http_begin(CURL *curl, const char *url, CesHttpReply *reply);
extern void ces_http_end(CURL *curl, CURLcode result, CesHttpReply *reply);
extern void ces_http_exchange(CURL *curl, const char *url, CesHttpReply *reply);
extern bool ces_http_is_tls_failure(CURLcode result);
extern void ces_append_url_encoded(char *buffer, Size size, const char *text);

static inline bool
ces_url_has_tls(const char *url)
{
	return strncmp(url, "https:", strlen("https:")) == 0;
}

#endif
