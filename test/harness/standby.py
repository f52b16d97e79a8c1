"""Bringing a standby up to date, as a failover manager does."""

import shutil
from pathlib import Path

from .cluster import Cluster
from .waiting import wait_until


def wait_for_replay(primary: Cluster, standby: Cluster) -> None:
    end = primary.admin.value("SELECT pg_current_wal_flush_lsn()")
    wait_until(lambda: standby.admin.value("SELECT pg_last_wal_replay_lsn() >= %s", end))


def save_slot(primary: Cluster, standby: Cluster, name: str) -> Path:
    """Copies the slot's file as it is now, for install_slot()."""
    primary.admin.execute("CHECKPOINT")
    return Path(shutil.copytree(primary.data / "pg_replslot" / name, standby.directory / name))


def install_slot(primary: Cluster, standby: Cluster, saved: Path) -> None:
    """As Patroni does, this restarts the standby."""
    wait_for_replay(primary, standby)
    standby.stop()
    owner = standby.data.stat()
    for path in (saved, saved / "state"):
        shutil.chown(path, owner.st_uid, owner.st_gid)
    saved.rename(standby.data / "pg_replslot" / saved.name)
    standby.start()
