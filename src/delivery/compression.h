/*
 * compression.h
 *		Notices when a group's records are not worth compressing.
 */
#ifndef CES_DELIVERY_COMPRESSION_H
#define CES_DELIVERY_COMPRESSION_H

#include "datatype/timestamp.h"

#include "common/buffer.h"

#define CES_BYTES_PER_SAMPLE (1024 * 1024)

/* Zeroed, it chooses compression. */
typedef struct CesCodecChoice
{
	bool skips_compression;

	/* Private to compression.c. */
	Size bytes_since_sample;
	int evidence;		 /* for skipping */
	TimestampTz resumed; /* when it last stopped skipping */
} CesCodecChoice;

extern void ces_codec_sample(CesCodecChoice *choice, CesText value);

/* Call this with each record's value. */
static inline void
ces_codec_observe(CesCodecChoice *choice, CesText value)
{
	choice->bytes_since_sample += value.length;
	if (unlikely(choice->bytes_since_sample >= CES_BYTES_PER_SAMPLE))
		ces_codec_sample(choice, value);
}

#endif
