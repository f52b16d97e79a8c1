"""Each group's topic must replay to its tables, and hold nothing private."""

import re

from harness import Kafka, wait_until

from ..catalog import BUSY, listed, stem
from ..step import Violation
from ..values import LEVEL, SECRET
from ..writer import large_value
from . import topic
from .copy import Copy
from .rows import Comparison, fetch

# Debezium spells the other types in ways of its own, which test_debezium_peer.py covers.
_SPELLED_PLAINLY = re.compile(r"(smallint|integer|bigint|text|character varying.*|boolean|uuid)$")


def is_debezium(group):
    return group.options["encoding"].startswith("Debezium")


def announces_ddl(group):
    return bool(group.options.get("ddl_events"))


def selected_rows(session, table, options):
    level = table.column(LEVEL)
    condition = f"WHERE {level.name}::text < '2'" if level and "row_filter" in options else ""
    return fetch(session, f"SELECT * FROM {table.name} {condition}")


def _sent_columns(world, group, table, member):
    included, excluded = (listed(member.options, f"{n}_columns") for n in ("included", "excluded"))
    masked = listed(member.options, "column_masks")
    for column in table.having("kcgfl"):
        if column.stem in excluded | masked or (included and column.stem not in included):
            continue
        if column.generated == "v" or (column.generated and excluded | masked):
            continue
        is_enum = column.type_oid in [type_.oid for type_ in world.catalog.of_kind("e")]
        is_plain = is_enum or _SPELLED_PLAINLY.match(column.type)
        is_retyped = (table.stem, column.stem) in world.catalog.retyped
        if not is_debezium(group) or (is_plain and not is_retyped):
            yield column.stem


def _records(world, name):
    receiver = world.receivers.get(name)
    if isinstance(world.broker, Kafka) and not receiver:
        wait_until(lambda: not world.broker.has_open_transaction(name), what="a commit")
    records = topic.received_records(receiver) if receiver else world.broker.records(name)
    for record in records:
        if SECRET.encode() in (record.key or b"") + (record.value or b""):
            raise Violation("a private value was sent", f"{record.key} {record.value[:1500]}")
    return records


def _has_gap(world, group_name, table):
    gaps = world.db.column(
        "SELECT object_name FROM ces.gap WHERE feature = 'stream' AND name = %s", group_name
    )
    return any(name is None or name.isdigit() or stem(name) == table for name in gaps)


def _check_large_value(change):
    """A value that is wrong only for a while would not show in the final copy."""
    tag, value = change.current.get("c3"), change.current.get("c2")
    if value and tag and not large_value(tag).startswith(value):
        raise Violation("an event has a value that its row never had", change.key)


def _check_member(world, name, table, changes):
    """Returns false if the consumer has been told that it needs a snapshot, and does."""
    group = world.groups[name]
    member = group.members[table.stem]
    if "row_filter" in member.options and not table.column(LEVEL):
        # It was dropped while ces was not loaded, so no row can be judged or sent.
        return True
    comparison = Comparison(world.catalog, table.stem, _sent_columns(world, group, table, member))
    is_new = not world.site.is_first_release
    has_markers = announces_ddl(group) and not is_debezium(group) and is_new
    copy = Copy(comparison, member.first_rows, group.partitions, has_markers)
    for change in changes:
        if change.table == table.stem and change.lsn >= member.since:
            if any((table.stem, column) in world.catalog.ambiguous for column in change.key):
                return True
            if table.stem == BUSY and {"c2", "c3"} <= set(comparison.columns):
                _check_large_value(change)
            copy.apply(change)

    # Without a snapshot or an event, nothing says what a new column holds.
    knows_all = member.is_mirrored and is_new
    due = comparison.columns if knows_all else member.columns.intersection(comparison.columns)
    rows = [dict.fromkeys(due) | row for row in copy.rows]
    truth = selected_rows(world.db.connection, table, member.options)
    lost, invented = comparison.differences(truth, rows)

    has_gap = _has_gap(world, name, table.stem)
    is_in_doubt = has_gap or copy.may_have_extra_rows or bool(copy.doubts)
    # A snapshot brings rows, but only its markers say which to let go. And in Debezium's records
    # nothing but a key tells a repeat.
    has_repeats = is_debezium(group) or (member.is_mirrored and not is_new)
    if (is_in_doubt and not has_markers) or (member.was_keyless and has_repeats):
        invented = []
    if not lost and not invented:
        world.counts["rows compared with a topic"] += len(truth)
        return True
    needs_asking = has_gap or copy.may_have_extra_rows or (copy.doubts and not knows_all)
    if needs_asking and not member.is_reloaded:
        return False
    if member.is_reloaded and not copy.was_sent_whole:
        world.counts["tables with a row that is set aside each time"] += 1
        return True
    raise Violation(
        "a copy from the topic differs",
        f"group {name}, table {table.name}, {copy.doubts}: {comparison.describe(lost, invented)}",
    )


def _check_outbox(world, name, changes):
    arrived = [change.content["n"] for change in changes if change.operation == "EVT"]
    emitted = world.groups[name].emitted
    if set(arrived) - set(emitted) or (set(emitted) - set(arrived) and not world.may_have_gaps):
        raise Violation("the outbox's events differ", f"{arrived} came for {emitted}")


def check(world):
    """Returns the groups and tables that need a snapshot."""
    records = {name: _records(world, name) for name in [*world.topics, *world.receivers]}
    needs = []
    for name, group in world.groups.items():
        changes = topic.changes(
            group, world.registry.reader, *(records[each] for each in group.topics)
        )
        _check_outbox(world, name, changes)
        for member in group.members:
            table = world.catalog.tables[member]
            if not _check_member(world, name, table, changes):
                needs.append((name, table))
    return needs
