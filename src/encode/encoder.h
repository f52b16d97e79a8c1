/*
 * encoder.h
 *		The sink that turns row changes into each group's numbered events.
 */
#ifndef CES_ENCODE_ENCODER_H
#define CES_ENCODE_ENCODER_H

#include "encode/outlet.h"

extern CesSink *ces_encoder_create(CesOutlet *outlet);

#endif
