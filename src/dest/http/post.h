/*
 * post.h
 *		One request to a webhook after another, on one libcurl handle.
 */
#ifndef CES_DEST_HTTP_POST_H
#define CES_DEST_HTTP_POST_H

#include "dest/http/endpoint.h"

#define CES_MAX_REPLY_BYTES 65536

/* What a thread needs of an endpoint.  All that it points to is malloc'd. */
typedef struct CesTarget
{
	CesHttpSettings settings;
	char *shown_url;
	char *url; /* may end in a secret */
	const char *content_type;

	/* Those that do not apply are NULL. */
	char *user_name;
	char *password;
	char *header; /* a whole line that logs us in */
	char *signing_key;
	int signing_key_length;
} CesTarget;

/* Zeroed, it is ready for its first request. */
typedef struct CesPost
{
	CURL *curl;
	struct curl_slist *headers;
	CesHttpReply reply;
} CesPost;

/* These two may raise an error, so they are for the process's own thread. */
extern void ces_target_init(CesTarget *target, const CesEndpoint *endpoint, CesThread *thread);
extern char *ces_bearer_header(const char *token);

extern void ces_target_free(CesTarget *target);
extern bool ces_post_log_in(CesPost *post, const CesTarget *target);
extern bool ces_post_begin(CesPost *post, const CesTarget *target, CesText body);
extern void ces_post_free(CesPost *post);

#endif
