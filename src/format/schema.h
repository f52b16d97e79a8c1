/*
 * schema.h
 *		The schemas that records name by a registry's id.
 */
#ifndef CES_FORMAT_SCHEMA_H
#define CES_FORMAT_SCHEMA_H

#include "port/pg_bswap.h"

#include "common/buffer.h"

/* Confluent's framing: a zero byte, and the id in four bytes, the most significant first. */
#define CES_SCHEMA_FRAME_BYTES 5

typedef enum CesRecordPart
{
	CES_KEY_PART,
	CES_VALUE_PART,
	CES_PART_COUNT
} CesRecordPart;

/* How a registry's subject is named.  These are Confluent's; the first is the default. */
typedef enum CesSubjectStrategy
{
	CES_SUBJECT_BY_TOPIC,
	CES_SUBJECT_BY_RECORD,
	CES_SUBJECT_BY_BOTH
} CesSubjectStrategy;

/* Equal schemas are one object, which lasts as long as the process.  Its strings are UTF-8. */
typedef struct CesRecordSchema
{
	const char *text;
	const char *name; /* in full */

	/* Describes the same bytes, and can follow more of the earlier versions.  May be NULL. */
	const char *lenient_text;
} CesRecordSchema;

extern const CesRecordSchema *ces_record_schema(const CesRecordSchema *model);

/* A format leaves the id out, since only delivery knows the registry. */
static inline void
ces_append_schema_frame(CesBuffer *buffer)
{
	ces_append(buffer, "\0\0\0\0", CES_SCHEMA_FRAME_BYTES);
}

static inline void
ces_set_schema_id(char *framed, int32 id)
{
	uint32 bytes = pg_hton32(id);

	memcpy(framed + 1, &bytes, sizeof(bytes));
}

#endif
