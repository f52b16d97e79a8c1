/*
 * http.h
 *		The HTTP client that all of ces shares.
 */
#ifndef CES_AUTH_HTTP_H
#define CES_AUTH_HTTP_H

#include <curl/curl.h>

#include "catalog/credential.h"
#include "common/thread.h"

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

/* The caller sets the first two fields.  The struct must stay in place during an exchange. */
typedef struct CesHttpReply
{
	char *body; /* ends in a zero byte; NULL to throw the body away */
	Size size;	/* of that buffer; a body that does not fit fails the exchange */

	Size length;
	long status;
	CURLcode result;
	char failure[CURL_ERROR_SIZE]; /* empty if the server answered, whatever its status */
} CesHttpReply;

/* Only the process's own thread may call this, and must before any thread uses the rest. */
extern void ces_http_prepare(void);

/* None of these calls PostgreSQL. */
extern CesHttpSettings ces_http_settings(const CesCredential *credential);
extern CURL *ces_http_open(const CesHttpSettings *settings);
extern void ces_http_begin(CURL *curl, const char *url, CesHttpReply *reply);
extern void ces_http_end(CURL *curl, CURLcode result, CesHttpReply *reply);
extern void ces_http_exchange(CURL *curl, const char *url, CesHttpReply *reply);
extern void ces_append_url_encoded(char *buffer, Size size, const char *text);

#endif
