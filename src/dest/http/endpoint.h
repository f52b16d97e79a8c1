/*
 * endpoint.h
 *		How to reach a group's webhook.
 */
#ifndef CES_DEST_HTTP_ENDPOINT_H
#define CES_DEST_HTTP_ENDPOINT_H

#include "auth/token.h"
#include "dest/destination.h"

#define CES_MAX_LANES 16

/* Plain data, in the memory of whoever made or copied it. */
typedef struct CesEndpoint
{
	CesConnection base;
	pg_uuid_t
		group_id;	 /* no two groups share a sender, so neither waits for the other's requests */
	const char *url; /* holds no secret */
	bool is_restricted; /* to ces.allowed_destinations */

	bool is_json; /* or else Protobuf */
	bool is_batched;
	int max_batch_bytes;
	int max_batch_events;
	int lane_count;
	int timeout_ms;

	CesCredential credential; /* Anonymous if the group has none */
	CesTokenSource token_source;

	/* Unless this is NULL, it says why the group's settings cannot be used. */
	const char *problem;
} CesEndpoint;

extern List *ces_endpoint_parse_options(const char *input, CesService service);
extern CesConnection *ces_endpoint_resolve(const CesGroupConfig *group, CesService service);
extern bool ces_endpoint_is_same(const CesConnection *one, const CesConnection *other);
extern CesEndpoint *ces_endpoint_copy(const CesEndpoint *endpoint);
extern bool ces_endpoint_is_usable(const CesEndpoint *endpoint, CesFault *fault);

#endif
