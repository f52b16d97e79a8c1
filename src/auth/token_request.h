/*
 * token_request.h
 *		One HTTP exchange with a token service, on a thread of its own.
 */
#ifndef CES_AUTH_TOKEN_REQUEST_H
#define CES_AUTH_TOKEN_REQUEST_H

#include "auth/http.h"

#define CES_TOKEN_URL_SIZE 4096
#define CES_TOKEN_BODY_SIZE 65536

/* Made with ces_thread_alloc(); ces_thread_release() frees it. */
typedef struct CesTokenRequest
{
	CesThread thread;

	char url[CES_TOKEN_URL_SIZE];
	char form[CES_TOKEN_BODY_SIZE];	   /* if it is empty, this is a GET of local metadata */
	char assertion_file[MAXPGPATH];	   /* if it is given, its content ends the form */
	char arc_key_directory[MAXPGPATH]; /* if it is given, we answer Azure Arc's challenge */
	char login[CES_TOKEN_BODY_SIZE];   /* if it is given, user:password for HTTP's Basic scheme */
	char *ca_certificate;			   /* malloc'd, or NULL for the system's authorities */

	/* These may be read once the thread is done. */
	char failure[MAXPGPATH]; /* empty if the service answered */
	long status;
	char reply[CES_TOKEN_BODY_SIZE];
	Size reply_length;

	/* Private to token_request.c. */
	char challenge[MAXPGPATH];
} CesTokenRequest;

extern void ces_token_request_start(CesTokenRequest *request);

#endif
