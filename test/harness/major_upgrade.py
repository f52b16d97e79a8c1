"""pg_upgrade, between clusters of one major version or of two."""

import re
import shutil
from pathlib import Path

import psycopg
import pytest

from .cluster import Cluster
from .database import Database
from .installation import CHECKOUT, make, pg_config
from .waiting import wait_until

NEWEST_MAJOR = 18


def newest_stage() -> Path | None:
    """Builds ces for the newest PostgreSQL, from conda-forge; None if the tests run on that one."""
    if pg_config("version").startswith(f"PostgreSQL {NEWEST_MAJOR}"):
        return None
    if not shutil.which("micromamba"):
        pytest.skip(f"PostgreSQL {NEWEST_MAJOR} comes from conda-forge, which takes micromamba")
    return Path(make(CHECKOUT, "stage-newest", f"MAJORS={NEWEST_MAJOR}").split()[-1])


def forget_attribute_versions(db: Database, new: Cluster) -> None:
    """Makes up for a new server whose minor release is older than the old server's.

    From 15.20 on, PostgreSQL keeps a version of each column in the option pg_attver, to guard
    composite values. A release from before that fix, such as 18.6, fails on the option. Taking it
    out is sound only because the tests store no composite value.
    """
    try:
        new.admin.execute("CREATE TEMP TABLE t (n int); ALTER TABLE t ALTER n SET (pg_attver = 1)")
    except psycopg.errors.InvalidParameterValue:
        db.execute("""
            UPDATE pg_attribute SET attoptions = (
                SELECT array_agg(o) FROM unnest(attoptions) AS o WHERE o !~ '^pg_attver=')
            WHERE attoptions IS NOT NULL""")


def run_pg_upgrade(old: Cluster, new: Cluster) -> None:
    """As without ces.prepare_upgrade(). Both are running; afterwards only the new one is."""
    old.configure({"ces.workers_enabled": "off"})
    slots = "FROM pg_replication_slots WHERE plugin = 'ces'"
    wait_until(lambda: not old.admin.value(f"SELECT bool_or(active) {slots}"))
    old.admin.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots}")
    old.stop()
    new.stop()
    pg_upgrade(old, new)
    new.start()


def pg_upgrade(old: Cluster, new: Cluster, *options: str) -> None:
    old_binaries, binaries = (c.run_as_server("pg_config", "--bindir").strip() for c in (old, new))
    places = ["-b", old_binaries, "-B", binaries, "-d", str(old.data), "-D", str(new.data)]
    try:
        new.run_as_server(
            "pg_upgrade", *places, f"-p{old.port}", f"-P{new.port}", "--no-sync", *options
        )
    except RuntimeError as error:
        for log in new.data.glob("pg_upgrade_output.d/*/log/pg_upgrade_dump_*.log"):
            error.add_note("".join(re.findall(r"pg_\w+: error: .*\n", log.read_text())))
        raise
