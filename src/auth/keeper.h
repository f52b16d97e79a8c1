/*
 * keeper.h
 *		Keeps a current access token at hand.
 */
#ifndef CES_AUTH_KEEPER_H
#define CES_AUTH_KEEPER_H

#include "auth/token.h"

#define CES_TOKEN_FAILURE_SIZE 512

/* Zeroed, it has no token and asks for one at once. */
typedef struct CesTokenKeeper
{
	char *token; /* the latest, which may have expired */
	TimestampTz expiry;
	int failures;						  /* in a row */
	char failure[CES_TOKEN_FAILURE_SIZE]; /* why there is no newer token */

	CesTokenRequest *request; /* the one under way */
	TimestampTz next_request;
} CesTokenKeeper;

typedef enum CesTokenNews
{
	CES_TOKEN_NO_NEWS,
	CES_TOKEN_REQUESTED,
	CES_TOKEN_ARRIVED,
	CES_TOKEN_FAILED
} CesTokenNews;

extern CesTokenNews ces_keeper_serve(CesTokenKeeper *keeper, const CesTokenSource *source);
extern bool ces_keeper_await(CesTokenKeeper *keeper, const CesTokenSource *source,
							 TimestampTz deadline);
extern bool ces_keeper_has_token(const CesTokenKeeper *keeper);
extern void ces_keeper_reject(CesTokenKeeper *keeper, const char *reason);
extern void ces_keeper_hasten(CesTokenKeeper *keeper);
extern void ces_keeper_reset(CesTokenKeeper *keeper);

#endif
