/*
 * text.h
 *		UTF-8, and JSON strings inside JSON strings.
 */
#ifndef CES_COMMON_TEXT_H
#define CES_COMMON_TEXT_H

#include "nodes/pg_list.h"

#include "common/buffer.h"
#include "common/digits.h"

#define CES_MAX_ESCAPE_DEPTH 3

extern CesText ces_to_utf8(CesText text);
extern CesText ces_json_to_utf8(CesText json);
extern CesText ces_name_text(const char *name);
extern const char *ces_utf8_name(const char *name);
extern Size ces_utf8_boundary(const char *data, Size length);

extern void ces_append_escaped(CesBuffer *buffer, CesText text, int depth);
extern void ces_append_name(CesBuffer *buffer, const char *name, int depth);

/* For C strings that may be NULL, and lists of C strings. */
extern char *ces_copy_string(const char *string);
extern List *ces_copy_strings(const List *strings);
extern bool ces_same_string(const char *a, const char *b);
extern bool ces_same_strings(const List *a, const List *b);

#endif
