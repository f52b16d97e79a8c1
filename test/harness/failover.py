"""Promotes a standby in the place of a primary that dies."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path

from .cluster import Cluster

_SEGMENTS = "0" * 4 + "?" * 20


def _copy_missing(source: Path, target: Path) -> None:
    owner = target.stat()
    for path in source.rglob("*"):
        copy = target / path.relative_to(source)
        if not copy.exists():
            copy.mkdir() if path.is_dir() else shutil.copy(path, copy)
            os.chown(copy, owner.st_uid, owner.st_gid)


def fail_over(primary: Cluster, commit: Callable[[], object]) -> Cluster:
    """The standby is synchronous, and gets the slots as a failover manager would carry them.

    commit() returns once a transaction that began after the call has committed.
    """
    standby = Cluster(standby_of=primary)
    try:
        standby.start()
        primary.configure({"synchronous_standby_names": "*"})
        commit()
        primary.kill()
        standby.stop()

        # Its backup began after the WAL that the slots still need.
        oldest = min(path.name[8:] for path in (standby.data / "pg_wal").glob(_SEGMENTS))
        for segment in (primary.data / "pg_wal").glob(_SEGMENTS):
            if segment.name[8:] >= oldest:
                segment.unlink()
        _copy_missing(primary.data / "pg_wal", standby.data / "pg_wal")
        for slot in (primary.data / "pg_replslot").glob("*_catch_up"):
            shutil.rmtree(slot)
        _copy_missing(primary.data / "pg_replslot", standby.data / "pg_replslot")
        standby.start()
        standby.promote()
    except BaseException:
        standby.close()
        raise
    return standby
