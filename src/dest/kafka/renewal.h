/*
 * renewal.h
 *		Keeps a client supplied with access tokens.
 */
#ifndef CES_DEST_KAFKA_RENEWAL_H
#define CES_DEST_KAFKA_RENEWAL_H

#include "auth/keeper.h"
#include "dest/destination.h"
#include "dest/kafka/library.h"

typedef struct CesRenewal
{
	const CesTokenSource *source; /* NULL if the login needs no token */
	CesSender *sender;			  /* where failures are shown */
	rd_kafka_t *handle;
	CesTokenKeeper keeper;
} CesRenewal;

extern void ces_renewal_serve(CesRenewal *renewal);
extern bool ces_renewal_lacks_token(const CesRenewal *renewal);

#endif
