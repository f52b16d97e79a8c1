/*
 * segment.h
 *		Puts a message into as many envelopes as its size needs.
 */
#ifndef CES_ENCODE_SEGMENT_H
#define CES_ENCODE_SEGMENT_H

#include "encode/outlet.h"

extern void ces_send_message(CesOutlet *outlet, CesChannel *channel, CesMessage *message,
							 CesBuffer *scratch);

#endif
