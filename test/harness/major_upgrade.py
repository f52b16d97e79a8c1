"""pg_upgrade, by the steps of docs/upgrading.md."""

from .cluster import Cluster
from .waiting import wait_until


def run_pg_upgrade(old: Cluster, new: Cluster) -> None:
    """Both clusters are running; afterwards only the new one is."""
    old.configure({"ces.workers_enabled": "off"})
    slots = "FROM pg_replication_slots WHERE plugin = 'ces'"
    wait_until(lambda: not old.admin.value(f"SELECT bool_or(active) {slots}"))
    old.admin.execute(f"SELECT pg_drop_replication_slot(slot_name) {slots}")
    old.stop()
    new.stop()
    pg_upgrade(old, new)
    new.start()


def pg_upgrade(old: Cluster, new: Cluster, *options: str) -> None:
    binaries = old.run_as_server("pg_config", "--bindir").strip()
    places = ["-b", binaries, "-B", binaries, "-d", str(old.data), "-D", str(new.data)]
    new.run_as_server(
        "pg_upgrade", *places, f"-p{old.port}", f"-P{new.port}", "--no-sync", *options
    )
