/*
 * request.h
 *		Calls to a schema registry, made in order on a thread of their own.
 */
#ifndef CES_REGISTRY_REQUEST_H
#define CES_REGISTRY_REQUEST_H

#include "auth/keeper.h"
#include "catalog/groups.h"
#include "dest/fault.h"
#include "format/schema.h"

#define CES_MAX_REGISTRY_CALLS 64

/* How to reach a group's registry. */
typedef struct CesRegistryAccess
{
	const char *url;
	bool is_restricted; /* to ces.allowed_destinations */
	CesTokenSource token_source;
	const CesCredential *credential; /* NULL for none */
	const char *flaw;				 /* why no call may be made; or NULL */
} CesRegistryAccess;

typedef enum CesRegistryVerb
{
	CES_REGISTER, /* gives the schema's id, and adds it to the subject if it is new there */
	CES_LOOK_UP,  /* gives the id only if the subject has the schema */
	CES_RECHECK,  /* the same, but later calls go on whatever the answer is */
	CES_LIST_SUBJECTS
} CesRegistryVerb;

typedef struct CesRegistryCall
{
	CesRegistryVerb verb;
	char *url;
	char *body;
	char *lenient_body; /* tried if the registry will not have the first; may be NULL */

	/* These may be read once the thread is done. */
	CesHttpReply reply;
} CesRegistryCall;

/* All that it points to is malloc'd.  ces_thread_release() frees it. */
typedef struct CesRegistryRequest
{
	CesThread thread;
	CesHttpSettings settings;
	char *user_name;
	char *secret;		  /* that user's password, or else a bearer token; may be NULL */
	char *cluster_header; /* these two are whole lines, or NULL */
	char *pool_header;

	int count;
	int made_count; /* it ends early after a call that fails, or if it has taken long */
	CesRegistryCall calls[CES_MAX_REGISTRY_CALLS];
} CesRegistryRequest;

extern CesRegistryAccess *ces_registry_access(const CesGroupConfig *group);
extern bool ces_registry_is_usable(const CesRegistryAccess *access, CesFault *fault);

extern CesRegistryRequest *ces_registry_request(const CesRegistryAccess *access, const char *token);
extern void ces_registry_add_call(CesRegistryRequest *request, const CesRegistryAccess *access,
								  CesRegistryVerb verb, const char *subject,
								  const CesRecordSchema *schema);
extern void ces_registry_start(CesRegistryRequest *request);

#endif
