/*
 * sender.h
 *		Sends a job's chunks and markers to its group.
 */
#ifndef CES_SNAPSHOT_SENDER_H
#define CES_SNAPSHOT_SENDER_H

#include "snapshot/job.h"
#include "snapshot/turn.h"

typedef struct CesChunkSender CesChunkSender;

extern CesChunkSender *ces_chunk_sender_create(CesDelivery *delivery, CesTurn *turn);
extern bool ces_chunks_send(CesChunkSender *sender, CesSnapshotJob *job, Snapshot view);

#endif
