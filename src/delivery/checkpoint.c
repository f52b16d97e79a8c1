/*
 * checkpoint.c
 *		What an exactly-once group stores with each transaction at its destination.
 *
 * As text it is "ces1", the token, the LSN and then each bookmark, in hex and parted by blanks.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "delivery/checkpoint.h"

#define PREFIX "ces1"
#define HEX_DIGITS "0123456789abcdef"
#define NUMBER_DIGITS 16
#define HEADER_LENGTH (sizeof(PREFIX) - 1 + 2 * (Size) (1 + NUMBER_DIGITS))

void
ces_checkpoint_clear(CesCheckpoint *checkpoint)
{
	list_free_deep(checkpoint->bookmarks);
	*checkpoint = (CesCheckpoint){0};
}

/* Returns NULL if the snapshot has no bookmark. */
CesBookmark *
ces_checkpoint_find(const CesCheckpoint *checkpoint, const pg_uuid_t *id)
{
	ListCell *cell;

	foreach(cell, checkpoint->bookmarks)
		if (memcmp(&((CesBookmark *) lfirst(cell))->snapshot_id, id, UUID_LEN) == 0)
			return lfirst(cell);
	return NULL;
}

/* Replaces the snapshot's bookmark with one whose bytes the caller fills in. */
CesBookmark *
ces_checkpoint_put(CesCheckpoint *checkpoint, const pg_uuid_t *id, Size size)
{
	MemoryContext previous = MemoryContextSwitchTo(TopMemoryContext);
	CesBookmark *former = ces_checkpoint_find(checkpoint, id);
	CesBookmark *bookmark = palloc0(offsetof(CesBookmark, bytes) + size);

	bookmark->snapshot_id = *id;
	bookmark->size = size;
	checkpoint->bookmarks = lappend(list_delete_ptr(checkpoint->bookmarks, former), bookmark);
	if (former != NULL)
		pfree(former);
	MemoryContextSwitchTo(previous);
	return bookmark;
}

/* The length of the word after the blank at "text", or 0 if there is none. */
static Size
word_length(const char *text)
{
	return *text == ' ' ? strspn(text + 1, HEX_DIGITS) : 0;
}

static bool
parse_number(const char **text, uint64 *number)
{
	if (word_length(*text) != NUMBER_DIGITS)
		return false;
	*number = strtou64(*text, NULL, 16);
	*text += 1 + NUMBER_DIGITS;
	return true;
}

/* Returns false if ces has not written the text. */
bool
ces_checkpoint_parse(CesCheckpoint *checkpoint, const char *text)
{
	ces_checkpoint_clear(checkpoint);
	if (strncmp(text, PREFIX, strlen(PREFIX)) != 0)
		return false;
	text += strlen(PREFIX);
	if (!parse_number(&text, (uint64 *) &checkpoint->token) ||
		!parse_number(&text, &checkpoint->lsn))
		return false;

	while (*text != '\0')
	{
		Size length = word_length(text);
		Size id_length = 2 * (Size) UUID_LEN;
		pg_uuid_t id;

		if (length < id_length || length % 2 != 0)
			return false;
		hex_decode(text + 1, id_length, (char *) id.data);
		hex_decode(text + 1 + id_length, length - id_length,
				   ces_checkpoint_put(checkpoint, &id, (length - id_length) / 2)->bytes);
		text += 1 + length;
	}
	return true;
}

/* Of its text, with the terminator. */
Size
ces_checkpoint_size(const CesCheckpoint *checkpoint)
{
	Size size = HEADER_LENGTH + 1;
	ListCell *cell;

	foreach(cell, checkpoint->bookmarks)
		size += 1 + 2 * (UUID_LEN + ((CesBookmark *) lfirst(cell))->size);
	return size;
}

void
ces_checkpoint_spell(const CesCheckpoint *checkpoint, char *text)
{
	ListCell *cell;

	text += sprintf(text, PREFIX " %016llx %016llx", (unsigned long long) checkpoint->token,
					(unsigned long long) checkpoint->lsn);
	foreach(cell, checkpoint->bookmarks)
	{
		const CesBookmark *bookmark = lfirst(cell);

		*text++ = ' ';
		text += hex_encode((const char *) bookmark->snapshot_id.data, UUID_LEN, text);
		text += hex_encode(bookmark->bytes, bookmark->size, text);
	}
	*text = '\0';
}
