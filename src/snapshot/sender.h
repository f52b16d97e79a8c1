/*
 * sender.h
 *		Sends a job's chunks and markers to its group.
 */
#ifndef CES_SNAPSHOT_SENDER_H
#define CES_SNAPSHOT_SENDER_H

#include "snapshot/job.h"

typedef struct CesChunkSender CesChunkSender;

extern CesChunkSender *ces_chunk_sender_create(CesDelivery *delivery);
extern bool ces_chunks_send(CesChunkSender *sender, CesSnapshotJob *job, Snapshot view,
							TimestampTz turn_end);

#endif
