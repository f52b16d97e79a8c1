/*
 * decoder.h
 *		Turns the reorder buffer's callbacks into a sink's.
 */
#ifndef CES_DECODE_DECODER_H
#define CES_DECODE_DECODER_H

#include "replication/logical.h"
#include "replication/origin.h"

#include "decode/ended_xids.h"
#include "decode/sink.h"
#include "shmem/scans.h"

/*
 * The workers' own writes carry this replication origin, so that no reader spends time on them.
 * Any other would need a session of its own, which an abort would try to advance.
 */
#define CES_OWN_ORIGIN DoNotReplicateId

extern void ces_decoder_set_callbacks(OutputPluginCallbacks *callbacks);
extern void ces_decoder_attach(LogicalDecodingContext *context, CesSink *sink, List *epochs);
extern void ces_decoder_allow_toast(LogicalDecodingContext *context, const CesEndedXids *ended);
extern CesScanCounts *ces_decoder_counts(LogicalDecodingContext *context);

#endif
