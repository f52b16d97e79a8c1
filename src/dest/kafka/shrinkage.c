/*
 * shrinkage.c
 *		Estimates how far zstd will shrink some records.
 *
 * A broker limits a batch's size after compression, which librdkafka neither heeds nor tells.  What
 * earlier batches came to would be a poor guide anyway, as the next may be of another table.  So we
 * count what zstd would: a few bytes for each repetition, and the entropy of the bytes between.
 * pglz is no stand-in.  Its result is from one to four times zstd's, depending on the records.
 */
#include "postgres.h"

#include <limits.h>
#include <math.h>

#include "dest/kafka/shrinkage.h"

#define HASH_BITS 12
#define BYTES_PER_REPETITION 2

StaticAssertDecl(CES_SHRINKAGE_SAMPLE_BYTES <= PG_UINT16_MAX, "positions must fit in 16 bits");

static inline uint64
word_at(const char *bytes)
{
	uint64 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* How many bytes at "at" repeat those at "earlier", if that is at least a word; or else 0. */
static inline Size
repeated_length(CesText text, Size earlier, Size at)
{
	Size length = 0;

	while (at + length + sizeof(uint64) <= text.length &&
		   word_at(text.data + earlier + length) == word_at(text.data + at + length))
		length += sizeof(uint64);
	while (length > 0 && at + length < text.length &&
		   text.data[earlier + length] == text.data[at + length])
		length++;
	return length;
}

static double
entropy_in_bytes(const int *counts)
{
	double total = 0;
	double bits = 0;

	for (int byte = 0; byte <= UCHAR_MAX; byte++)
		total += counts[byte];
	for (int byte = 0; byte <= UCHAR_MAX; byte++)
		if (counts[byte] > 0)
			bits += counts[byte] * Max(log2(total / counts[byte]), 1);
	return bits / BITS_PER_BYTE;
}

/*
 * The share of their size that bytes like these keep in a large batch.  The sample's first quarter
 * only stands for what such a batch has had before.  A short sample says nothing, and gives 1.
 */
double
ces_share_after_shrinking(CesText sample)
{
	uint16 latest[1 << HASH_BITS] = {0};
	int counts[UCHAR_MAX + 1] = {0};
	Size start = sample.length / 4;
	int repetitions = 0;

	Assert(sample.length <= CES_SHRINKAGE_SAMPLE_BYTES);
	if (sample.length < CES_SHRINKAGE_SAMPLE_BYTES / 8)
		return 1;

	for (Size at = 1; at + sizeof(uint64) <= sample.length;)
	{
		uint64 hash = word_at(sample.data + at) * UINT64CONST(0x9E3779B97F4A7C15);
		uint16 *slot = &latest[hash >> (64 - HASH_BITS)];
		Size length = repeated_length(sample, *slot, at);

		*slot = (uint16) at;
		if (at >= start && length > 0)
			repetitions++;
		else if (at >= start)
			counts[(unsigned char) sample.data[at]]++;
		at += Max(length, 1);
	}
	return (entropy_in_bytes(counts) + repetitions * BYTES_PER_REPETITION) /
		   (double) (sample.length - start);
}
