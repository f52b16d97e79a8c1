/*
 * spill.c
 *		Runs of bytes in a temporary file.
 */
#include "postgres.h"

#include "cdc/spill.h"

static void
report_unreadable(void)
{
	ereport(ERROR, (errcode_for_file_access(), errmsg("could not read back a temporary file")));
}

void
ces_spill_write(BufFile *file, char *bytes, int length)
{
	BufFileWrite(file, &length, sizeof(length));
	BufFileWrite(file, bytes, length);
}

void
ces_spill_rewind(BufFile *file)
{
	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		report_unreadable();
}

/* Appends the next run to "buffer".  Returns false at the end of the file. */
bool
ces_spill_read(BufFile *file, StringInfo buffer)
{
	int length;
	size_t found = BufFileRead(file, &length, sizeof(length));

	if (found == 0)
		return false;
	if (found != sizeof(length))
		report_unreadable();

	enlargeStringInfo(buffer, length);
	if (BufFileRead(file, buffer->data + buffer->len, length) != (size_t) length)
		report_unreadable();
	buffer->len += length;
	return true;
}
