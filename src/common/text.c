/*
 * text.c
 *		UTF-8, and JSON strings inside JSON strings.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "common/text.h"

/* The compiler maps this to SSE2, NEON or plain words, whichever the target has. */
typedef uint8 ByteVector __attribute__((vector_size(16)));

/* Backslashes, then at most "u00XX". */
#define MAX_ESCAPE_LENGTH ((1 << CES_MAX_ESCAPE_DEPTH) + 5)

#define CONVERSION_CHUNK 65536
#define ESCAPING_CHUNK 1024

/* Appends the longest start of the text that has a UTF-8 form, and returns its length. */
static int
convert_prefix(CesBuffer *buffer, const char *data, int length)
{
	static Oid conversion = InvalidOid;
	int room = length * MAX_CONVERSION_GROWTH + 1;
	char *out;

	if (!OidIsValid(conversion) && GetDatabaseEncoding() != PG_SQL_ASCII)
		conversion = FindDefaultConversionProc(GetDatabaseEncoding(), PG_UTF8);

	/* With no encoding to convert from, whatever is UTF-8 already passes. */
	if (!OidIsValid(conversion))
	{
		length = pg_encoding_verifymbstr(PG_UTF8, data, length);
		ces_append(buffer, data, length);
		return length;
	}

	out = ces_buffer_reserve(buffer, room);
	length = pg_do_encoding_conversion_buf(conversion, GetDatabaseEncoding(), PG_UTF8,
										   (unsigned char *) data, length, (unsigned char *) out,
										   room, true);
	buffer->length += strlen(out);
	return length;
}

static CesText
convert(CesText text, const char *byte_prefix)
{
	CesBuffer result;

	ces_buffer_init(&result);
	for (Size done = 0; done < text.length;)
	{
		const char *rest = text.data + done;
		int converted = convert_prefix(&result, rest, Min(text.length - done, CONVERSION_CHUNK));

		if (converted == 0)
		{
			ces_append_text(&result, ces_text(byte_prefix));
			ces_buffer_advance(&result, ces_put_hex(ces_buffer_reserve(&result, 2),
													(const uint8 *) rest, 1));
			converted = 1;
		}
		done += converted;
		CHECK_FOR_INTERRUPTS();
	}
	return ces_buffer_text(&result);
}

/* Converts from the database's encoding.  A byte with no meaning there is spelled \xNN. */
CesText
ces_to_utf8(CesText text)
{
	return GetDatabaseEncoding() == PG_UTF8 ? text : convert(text, "\\x");
}

/* The same for JSON, where such a byte can only be inside a string. */
CesText
ces_json_to_utf8(CesText json)
{
	return GetDatabaseEncoding() == PG_UTF8 ? json : convert(json, "\\\\x");
}

CesText
ces_name_text(const char *name)
{
	return ces_to_utf8(ces_text(name));
}

/* Returns a C string in the current memory context. */
const char *
ces_utf8_name(const char *name)
{
	CesText text = ces_name_text(name);

	return pnstrdup(text.data, text.length);
}

/* Shortens "length" so that it cuts no character.  data[length] must be readable. */
Size
ces_utf8_boundary(const char *data, Size length)
{
	for (int i = 1; i < MAX_MULTIBYTE_CHAR_LEN && length > 0 && (data[length] & 0xC0) == 0x80; i++)
		length--;
	return length;
}

static inline bool
needs_escape(uint8 byte)
{
	return byte < 0x20 || byte == '"' || byte == '\\';
}

/* In the order of memory. */
static inline Size
first_set_byte(uint64 word)
{
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return pg_rightmost_one_pos64(word) / BITS_PER_BYTE;
}

/* How many bytes at the start of a vector's worth need no escape. */
static inline Size
count_harmless(const char *text)
{
	ByteVector bytes;
	uint64 found[2];

	memcpy(&bytes, text, sizeof(bytes));
	bytes = (ByteVector) ((bytes < 0x20) | (bytes == '"') | (bytes == '\\'));
	memcpy(found, &bytes, sizeof(found));

	if (found[0] != 0)
		return first_set_byte(found[0]);
	return found[1] != 0 ? sizeof(found[0]) + first_set_byte(found[1]) : sizeof(bytes);
}

/* Each level of nesting doubles the backslashes of the one inside it. */
static inline char *
put_escape(char *out, uint8 byte, int depth)
{
	static const char letters[0x20] =
		{['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};

	memset(out, '\\', 1 << CES_MAX_ESCAPE_DEPTH);
	if (byte >= 0x20)
	{
		out += (1 << depth) - 1;
		*out++ = byte;
		return out;
	}

	out += 1 << (depth - 1);
	if (letters[byte])
	{
		*out++ = letters[byte];
		return out;
	}
	return ces_put_hex(ces_put_literal(out, "u00"), &byte, 1);
}

static inline char *
put_escaped(char *out, const char *in, Size length, int depth)
{
	const Size width = sizeof(ByteVector);
	const char *end = in + length;

	while ((Size) (end - in) >= width)
	{
		Size harmless = count_harmless(in);

		memcpy(out, in, width);
		out += harmless;
		in += harmless;
		if (harmless < width)
			out = put_escape(out, *in++, depth);
	}

	/* The last vector overlaps what has been copied. */
	if (length >= width && count_harmless(end - width) == width)
		return ces_put(out + (end - in) - width, end - width, width);

	for (; in < end; in++)
	{
		if (needs_escape(*in))
			out = put_escape(out, *in, depth);
		else
			*out++ = *in;
	}
	return out;
}

/* Appends UTF-8 text as it reads inside "depth" JSON strings, one within the other. */
void
ces_append_escaped(CesBuffer *buffer, CesText text, int depth)
{
	Assert(depth >= 0 && depth <= CES_MAX_ESCAPE_DEPTH);
	if (depth == 0)
	{
		ces_append_text(buffer, text);
		return;
	}

	for (Size done = 0; done < text.length; done += ESCAPING_CHUNK)
	{
		Size rest = text.length - done;
		Size length = Min(rest, ESCAPING_CHUNK);

		/* Room for all the rest unescaped, and for a chunk of nothing but escapes. */
		char *out = ces_buffer_reserve(buffer, rest + length * MAX_ESCAPE_LENGTH);

		ces_buffer_advance(buffer, put_escaped(out, text.data + done, length, depth));
		if (rest > ESCAPING_CHUNK)
			CHECK_FOR_INTERRUPTS();
	}
}

/* The same for a string in the database's encoding. */
void
ces_append_name(CesBuffer *buffer, const char *name, int depth)
{
	ces_append_escaped(buffer, ces_name_text(name), depth);
}

char *
ces_copy_string(const char *string)
{
	return string ? pstrdup(string) : NULL;
}

List *
ces_copy_strings(const List *strings)
{
	List *copy = NIL;
	ListCell *cell;

	foreach(cell, strings)
		copy = lappend(copy, pstrdup(lfirst(cell)));
	return copy;
}

bool
ces_same_string(const char *a, const char *b)
{
	return a == b || (a != NULL && b != NULL && strcmp(a, b) == 0);
}

bool
ces_same_strings(const List *a, const List *b)
{
	if (list_length(a) != list_length(b))
		return false;
	for (int i = list_length(a) - 1; i >= 0; i--)
		if (!ces_same_string(list_nth(a, i), list_nth(b, i)))
			return false;
	return true;
}
