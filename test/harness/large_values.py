"""Tables with toasted values, the accidents that befall those, and a consumer that copes."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from .database import Database
from .events import ABSENT, Event, Row
from .waiting import wait_until

# Two chunks.  All values are of one size, so that only its content tells a wrong one.
SIZE = 3000


def large(tag: object) -> str:
    """What the SQL function large() returns."""
    return (hashlib.md5(str(tag).encode()).hexdigest() * SIZE)[:SIZE]


def create_documents(db: Database, table: str = "t", rows: int = 0) -> None:
    """Each row's "doc" is large(tag), so that any event shows whether its value is right."""
    db.execute(f"""
        CREATE OR REPLACE FUNCTION large(tag anyelement) RETURNS text LANGUAGE sql IMMUTABLE
        AS $$SELECT rpad('', {SIZE}, md5(tag::text))$$;
        CREATE TABLE {table} (id int PRIMARY KEY, n int NOT NULL DEFAULT 0, tag text, doc text)
        WITH (autovacuum_enabled = off);
        ALTER TABLE {table} ALTER doc SET STORAGE EXTERNAL;
        INSERT INTO {table} SELECT i, 0, i, large(i) FROM generate_series(1, {rows}) AS i""")


def toast_table(db: Database, table: str) -> str:
    query = "SELECT reltoastrelid::regclass::text FROM pg_class WHERE oid = %s::regclass"
    return str(db.value(query, table))


def value_ids(db: Database, table: str) -> list[int]:
    """The ids of the table's live toasted values.

    An index scan would mark dead values' entries, which frees their ids early.  A crash forgets the
    marks, and PostgreSQL itself then finds two values under one id.
    """
    query = f"SELECT chunk_id, ctid FROM {toast_table(db, table)}"
    return sorted(set(db.column(query)))


def vacuum_dead_values(db: Database, table: str) -> None:
    """Waits out the snapshots that still see them, such as that of a worker's own transaction."""
    now = db.value("SELECT pg_current_xact_id()::xid::text")
    older = """
        SELECT count(*) FROM pg_stat_activity
        WHERE greatest(age(backend_xmin), age(backend_xid)) >= age(%s::xid)"""
    wait_until(lambda: db.value(older, now) == 0, what="older snapshots to end")
    db.execute(f"VACUUM (INDEX_CLEANUP ON) {table}")


def reuse_value_ids(db: Database, table: str, first_id: int) -> None:
    """Has the table's next values take the ids, from first_id on, that its dead ones had.

    value_ids() tells them while they live.  This sets the whole cluster's OID counter back, as
    a wraparound does, so it is not for the shared cluster.
    """
    db.execute(f"VACUUM (INDEX_CLEANUP ON) {table}")
    db.execute("CREATE OR REPLACE FUNCTION set_next_oid(oid) RETURNS void LANGUAGE c AS 'next_oid'")
    db.call("set_next_oid", first_id)


@contextmanager
def toast_locked(db: Database, table: str) -> Iterator[None]:
    """Keeps readers from the table's large values, but lets its other columns be updated."""
    index = db.value(
        "SELECT indexrelid::regclass::text FROM pg_index WHERE indrelid = %s::regclass",
        toast_table(db, table),
    )
    session = db.connect(autocommit=False)
    try:
        session.execute(f"REINDEX INDEX {index}")
        yield
    finally:
        session.close()


def absent_columns(event: Event) -> list[str]:
    return [name.removeprefix(ABSENT) for name in event.current if name.startswith(ABSENT)]


def is_repair(event: Event) -> bool:
    return bool(event.envelope["source"] == "/snapshot")


def wrong_values(events: Iterable[Event]) -> list[Row]:
    """The rows of create_documents() that came with a value which they never had."""
    rows = (event.current for event in events if event.current and not absent_columns(event))
    return [row for row in rows if row["doc"] != large(row["tag"])]


def copy_by_key(events: Iterable[Event]) -> list[Row]:
    """One table's rows.  Each event is taken as it is, so only a repair mends an absence."""
    rows: dict[object, Row] = {}
    for event in events:
        if event.operation == "DEL":
            rows.pop(tuple(event.key.values()), None)
        elif event.operation != "DDL":
            rows[tuple(event.key.values())] = event.current
    return list(rows.values())
