"""Rebuilds tables from their events, as a consumer would, and compares them with the source."""

import json
from collections import defaultdict
from collections.abc import Iterable

from psycopg import sql

from .database import Database
from .events import Event, Row


def replay(events: Iterable[Event]) -> dict[str, list[Row]]:
    """The rows of each table, all of which began empty.

    Raises if a partition is out of commit order, or if a change does not follow from the last.
    """
    positions: dict[int, tuple[str, int]] = {}
    tables: dict[str, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for event in events:
        previous = positions.get(event.partition, ("", 0))
        assert event.position > previous, f"{event.position} came after {previous}"
        positions[event.partition] = event.position

        # A table without a key has all its rows under the empty key.
        rows = tables[event.table][tuple(event.key.values())]
        if event.operation != "INS":
            assert event.old in rows, f"{event.table}: {event.change} does not follow from {rows}"
            rows.remove(event.old)
        if event.operation != "DEL":
            assert not (event.key and rows), f"{event.table}: {event.change} finds {rows} present"
            rows.append(event.current)
    return {name: [row for rows in keys.values() for row in rows] for name, keys in tables.items()}


def differences(db: Database, table: str, rows: list[Row]) -> list[tuple[str, ...]]:
    """The rows that only the table has, and those that only the list has."""
    query = sql.SQL("""
        WITH source AS (SELECT t::text AS row FROM {table} AS t),
             copy AS (SELECT t::text AS row FROM json_populate_recordset(NULL::{table}, %s) AS t)
        SELECT 'lost', * FROM (TABLE source EXCEPT ALL TABLE copy) AS lost
        UNION ALL
        SELECT 'invented', * FROM (TABLE copy EXCEPT ALL TABLE source) AS invented""")
    return db.rows(query.format(table=sql.Identifier(table)), json.dumps(rows))
