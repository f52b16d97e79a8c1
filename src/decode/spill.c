/*
 * spill.c
 *		Keeps the files in which the server holds large transactions from filling the disk.
 *
 * They lie in the directory of the slot that this process holds.
 */
#include "postgres.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include "replication/slot.h"
#include "storage/fd.h"

#include "decode/spill.h"

/* We leave the database a twentieth of its disk, or this much if that is less. */
#define MAX_RESERVE_BYTES (1024 * 1024 * 1024)
#define RESERVE_FRACTION 20

static void
slot_directory(char path[MAXPGPATH])
{
	snprintf(path, MAXPGPATH, "pg_replslot/%s", NameStr(MyReplicationSlot->data.name));
}

/* Our failure costs a delay.  The application's writes, or a checkpoint, must not fail instead. */
void
ces_spill_require_room(const ReorderBuffer *buffer)
{
	uint64 bytes = (uint64) logical_decoding_work_mem * 1024;
	char path[MAXPGPATH];
	struct statvfs disk;
	uint64 reserve;

	slot_directory(path);
	if (statvfs(path, &disk) != 0)
		ereport(ERROR,
				(errcode_for_file_access(), errmsg("could not stat directory \"%s\": %m", path)));

	/* Each subtransaction has a file of its own, and more may begin before the spill. */
	bytes += Min(2 * (uint64) hash_get_num_entries(buffer->by_txn),
				 bytes / sizeof(ReorderBufferChange)) *
			 disk.f_frsize;

	/* Some file systems do not tell their size. */
	reserve = Min((uint64) disk.f_blocks * disk.f_frsize / RESERVE_FRACTION, MAX_RESERVE_BYTES);
	if (disk.f_blocks > 0 && (uint64) disk.f_bavail * disk.f_frsize < bytes + reserve)
		ereport(
			ERROR,
			(errcode(ERRCODE_DISK_FULL),
			 errmsg("could not hold a large transaction in \"%s\", because the disk is nearly full",
					path),
			 errhint("Free some space, or raise logical_decoding_work_mem.")));
}

/* The server would remove them only when the slot is next read.  This raises no error. */
void
ces_spill_remove_files(void)
{
	char path[MAXPGPATH];
	DIR *directory;
	struct dirent *entry;

	slot_directory(path);
	if ((directory = opendir(path)) == NULL)
		return;
	while ((entry = readdir(directory)) != NULL)
		if (strncmp(entry->d_name, "xid", strlen("xid")) == 0)
			unlinkat(dirfd(directory), entry->d_name, 0);
	closedir(directory);
}
