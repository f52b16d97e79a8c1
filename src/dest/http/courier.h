/*
 * courier.h
 *		The thread that posts a sender's batches.
 */
#ifndef CES_DEST_HTTP_COURIER_H
#define CES_DEST_HTTP_COURIER_H

#include "dest/http/batch.h"
#include "dest/http/post.h"

typedef struct CesCourier CesCourier;

/* Only the process's own thread calls these, and none of them waits for the network. */
extern CesCourier *ces_courier_start(const CesEndpoint *endpoint);
extern void ces_courier_set_token(CesCourier *courier, const char *token, TimestampTz expiry);
extern void ces_courier_hand_over(CesCourier *courier, int lane, CesHttpBatch *batch);
extern bool ces_courier_is_idle(const CesCourier *courier, int lane);
extern bool ces_courier_collect(CesCourier *courier, CesNews *news, bool holds_batches,
								CesFault *warning);
extern void ces_courier_dismiss(CesCourier *courier);

#endif
