"""Rebuilds tables from their events, as a consumer would, and compares them with the source."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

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


@dataclass
class _Kept:
    row: Row
    lsn: str  # the highest commitlsn that has written it
    partition: int


class Copy:
    """Keeps tables from a topic alone, by the manual's rules for snapshots and their markers.

    Partitions may be interleaved in any way. A subclass follows other DDL in alter().
    """

    def __init__(self, partitions: int, events: Iterable[Event] = ()) -> None:
        self.partitions = partitions
        self.tables: dict[str, dict[object, list[_Kept]]] = defaultdict(lambda: defaultdict(list))
        self._aside: dict[tuple[str, str], list[_Kept]] = defaultdict(list)
        self._markers: dict[tuple[str, str], set[tuple[int, str]]] = defaultdict(set)
        for event in events:
            self.apply(event)

    def rows(self, table: str) -> list[Row]:
        return [kept.row for rows in self.tables[table].values() for kept in rows]

    def apply(self, event: Event) -> None:
        if event.operation != "DDL":
            self._change(event)
        elif event.content["operation"].startswith("SNAPSHOT_"):
            self._mark(event)
        elif event.content["operation"] == "TRUNCATE":
            self._keep(event.table, lambda kept: kept.partition != event.partition)
        else:
            self.alter(event)

    def alter(self, event: Event) -> None:
        """Called for each partition's copy of any other DDL event."""

    def _keep(self, table: str, condition: Callable[[_Kept], bool]) -> None:
        for rows in self.tables[table].values():
            rows[:] = filter(condition, rows)

    def _change(self, event: Event) -> None:
        new = _Kept(event.current, event.position[0], event.partition)
        rows = self.tables[event.table][tuple(event.key.values())]
        if event.key:
            if not rows or rows[0].lsn <= new.lsn:
                rows[:] = [] if event.operation == "DEL" else [new]
        elif event.envelope["source"] == "/snapshot":
            self._aside[event.table, new.lsn].append(new)
        else:
            # A row may be missing: after a gap, or before a snapshot that had to start over.
            if old := next((kept for kept in rows if kept.row == event.old), None):
                rows.remove(old)
            if event.operation != "DEL":
                rows.append(new)

    def _mark(self, event: Event) -> None:
        start = event.content["startlsn"]
        seen = self._markers[event.table, start]
        seen.add((event.partition, event.content["operation"]))
        if len(seen) == 2 * self.partitions and event.content["whole"]:
            self._keep(event.table, lambda kept: kept.lsn >= start)
            self.tables[event.table][()] += self._aside.pop((event.table, start), [])
