"""Compares topics and change tables with the source, knowing only the documented formats."""

import dataclasses
from collections import Counter

from harness import read_events
from harness.replay import replay
from harness.transactions import read_exactly_once

from .load import COLUMNS, ROLLED_BACK, STILL_ROWS, STILL_TABLES


def _stable(event):
    def project(row):
        return {name: row[name] for name in COLUMNS.get(event.table, ["id"]) if name in row}

    return dataclasses.replace(event, old=project(event.old), current=project(event.current))


def _source_rows(db, table):
    columns = COLUMNS.get(table, ["id"])
    return Counter(db.rows(f"SELECT {', '.join(f'{name}::text' for name in columns)} FROM {table}"))


def _as_counter(rows, table):
    return Counter(tuple(row[name] for name in COLUMNS.get(table, ["id"])) for row in rows)


def check_topic(db, kafka, topic, tables):
    """Each change must follow from the one before, so one that is lost or misplaced shows."""
    return check_events(db, read_events(kafka.scan(topic)), tables)


def check_exactly_once(db, kafka, topic, tables, snapshots):
    """The same with no repeat and no torn transaction. snapshots counts those of each table."""
    rows = {table: Counter() for table in STILL_TABLES}

    def changes():
        for event in read_exactly_once(kafka, topic):
            if event.table not in STILL_TABLES:
                yield event
            else:
                # An exact snapshot that has lost its moment starts over at another.
                moment = event.position[0] if event.table == "exact" else None
                rows[event.table][moment, event.key["id"]] += 1

    count = check_events(db, changes(), tables)
    ids = range(1, STILL_ROWS + 1)
    assert rows["converging"] == Counter({(None, str(n)): snapshots["converging"] for n in ids})
    assert set(rows["exact"].values()) <= {1}
    sizes = Counter(moment for moment, _ in rows["exact"])
    assert list(sizes.values()).count(STILL_ROWS) >= snapshots["exact"], sizes
    return count


def check_events(db, arrived, tables):
    count = 0

    def events():
        nonlocal count
        for event in arrived:
            assert ROLLED_BACK not in event.current.values()
            count += 1
            yield _stable(event)

    copies = replay(events())
    for table in tables:
        assert _as_counter(copies.get(table, []), table) == _source_rows(db, table), table
    return count


def check_change_table(db, table):
    """Exactly once: no row may be taken away that is not there, and none be left over."""
    columns = ", ".join(f"{name}::text" for name in COLUMNS[table])
    changes = db.rows(f"""
        SELECT __$operation, {columns} FROM cdc.fn_cdc_get_all_changes_public_{table}(
            sys.fn_cdc_get_min_lsn('public_{table}'), sys.fn_cdc_get_max_lsn(),
            'all update old')""")
    rows = Counter()
    for operation, *values in changes:
        row = tuple(values)
        rows[row] += 1 if operation in (2, 4) else -1
        assert rows[row] in (0, 1), f"{table}: operation {operation} on {row}"
    assert +rows == _source_rows(db, table), table
    return len(changes)
