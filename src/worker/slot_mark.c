/*
 * slot_mark.c
 *		Tells a copy of the data directory from the one whose slot we have been reading.
 *
 * A copy has the same system identifier, timeline and slot.  But no program that copies files can
 * keep a file's time of birth or its inode, whereas a rename, a reboot and a change of owner do.
 * So a file in the slot's directory holds its own, and goes when the slot is dropped.
 *
 * A standby may have begun as such a copy.  Its promotion starts a new timeline, so each timeline
 * has a mark of its own.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/fd.h"

#include "worker/slot_mark.h"

typedef struct Mark
{
	uint64 inode;
	uint64 birth_ns; /* 0 on a file system that does not keep it */
} Mark;

static char *
mark_path(CesFeature feature)
{
	char slot_name[NAMEDATALEN];

	ces_feature_slot_name(feature, MyDatabaseId, slot_name);
	return psprintf("pg_replslot/%s/ces_mark_%u", slot_name, GetWALInsertionTimeLine());
}

static void
fail(const char *action, const char *path)
{
	ereport(ERROR,
			(errcode_for_file_access(), errmsg("could not %s file \"%s\": %m", action, path)));
}

/* What this very file would hold if it were written now. */
static Mark
true_mark(int file, const char *path)
{
	struct statx status;

	if (statx(file, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0)
		fail("stat", path);
	return (Mark){.inode = status.stx_ino,
				  .birth_ns = status.stx_mask & STATX_BTIME
								  ? status.stx_btime.tv_sec * UINT64CONST(1000000000) +
										status.stx_btime.tv_nsec
								  : 0};
}

/* Returns false if there is no mark for this timeline. */
static bool
read_mark(const char *path, Mark *stored, Mark *actual)
{
	int file = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	ssize_t length;

	if (file < 0 && errno == ENOENT)
		return false;
	if (file < 0)
		fail("open", path);
	if ((length = read(file, stored, sizeof(Mark))) < 0)
		fail("read", path);
	*actual = true_mark(file, path);
	CloseTransientFile(file);

	/* A crash while it was being written leaves it empty. */
	return length == sizeof(Mark);
}

/* Marks the feature's slot, unless it has a mark.  The caller has acquired the slot. */
void
ces_slot_mark_set(CesFeature feature)
{
	char *path = mark_path(feature);
	Mark stored;
	Mark mark;
	int file;

	if (read_mark(path, &stored, &mark))
		return;
	if ((file = OpenTransientFile(path, O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY)) < 0)
		fail("create", path);
	mark = true_mark(file, path);

	/* A short write sets no errno. */
	errno = ENOSPC;
	if (write(file, &mark, sizeof(mark)) != sizeof(mark))
		fail("write", path);
	if (pg_fsync(file) != 0)
		fail("fsync", path);
	CloseTransientFile(file);
}

/* Inodes are the weaker test: a restore in place may reuse one, and a network may renumber them. */
bool
ces_slot_mark_is_copied(CesFeature feature)
{
	Mark stored;
	Mark actual;

	if (RecoveryInProgress() || !read_mark(mark_path(feature), &stored, &actual))
		return false;
	if (stored.birth_ns != 0 && actual.birth_ns != 0)
		return stored.birth_ns != actual.birth_ns;
	return stored.inode != actual.inode;
}

/* The next worker takes the slot for its own. */
void
ces_slot_mark_remove(CesFeature feature)
{
	durable_unlink(mark_path(feature), ERROR);
}
