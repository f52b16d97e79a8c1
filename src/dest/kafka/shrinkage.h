/*
 * shrinkage.h
 *		Estimates how far zstd will shrink some records.
 */
#ifndef CES_DEST_KAFKA_SHRINKAGE_H
#define CES_DEST_KAFKA_SHRINKAGE_H

#include "common/buffer.h"

#define CES_SHRINKAGE_SAMPLE_BYTES 32768

extern double ces_share_after_shrinking(CesText sample);

#endif
