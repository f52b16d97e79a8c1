"""PostgreSQL's own logical replication between two databases of one cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from .database import Database


@contextmanager
def subscribed(db: Database, source: Database) -> Iterator[None]:
    """Replicates the source's later changes to table t into db, until the block ends."""
    cluster = source.cluster
    source.execute("CREATE PUBLICATION p FOR TABLE t")
    # Within one cluster, CREATE SUBSCRIPTION would wait for itself if it made the slot.
    source.call("pg_create_logical_replication_slot", source.name, "pgoutput")
    db.execute(
        f"CREATE SUBSCRIPTION {source.name} CONNECTION %s PUBLICATION p"
        " WITH (create_slot = false, copy_data = false)",
        f"host={cluster.directory} port={cluster.port} dbname={source.name} user=postgres",
    )
    try:
        yield
    finally:
        db.execute(f"DROP SUBSCRIPTION {source.name}")
