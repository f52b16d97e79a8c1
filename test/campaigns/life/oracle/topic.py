"""Reads a group's records, in any encoding, as one ordered list of changes."""

import heapq
import json
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from harness import Record, read_events
from harness.codecs import codec
from harness.events import DDL_TYPE, ROW_TYPE

from ..catalog import stem
from ..step import Violation
from .rows import Cut

_CUT = "__$cut:"
_UNAVAILABLE = "__debezium_unavailable_value"
_DEBEZIUM = {"c": "INS", "r": "INS", "u": "UPD", "d": "DEL"}


@dataclass
class Change:
    lsn: int
    partition: int
    table: str
    operation: str  # INS, UPD or DEL; EVT for the outbox; or a DDL event's
    key: dict = field(default_factory=dict)
    old: dict = field(default_factory=dict)
    current: dict = field(default_factory=dict)
    content: dict = field(default_factory=dict)
    is_snapshot: bool = False


def _text(value):
    """Protobuf has numbers where the others have text."""
    if not isinstance(value, tuple):
        return value
    kind, number = value
    epoch = datetime(1970, 1, 1)
    if kind == "date":
        return str((epoch + timedelta(days=number)).date())
    if kind.startswith("timestamp"):
        time = str(epoch + timedelta(microseconds=number))
        return (time.rstrip("0") if "." in time else time) + ("+00" if kind[-1] == "z" else "")
    return f"{number:.15g}"


def _row(values):
    return {
        stem(name): Cut(value) if _CUT + name in values else _text(value)
        for name, value in values.items()
        if not name.startswith("__$")
    }


def _lsn(event):
    """Without the epoch: the log's own positions go on rising in all that a history does."""
    return int(event.envelope["logicalid"].split(":")[1][4:], 16)


def _from_event(event):
    where = _lsn(event), event.partition
    if event.envelope["type"] == DDL_TYPE:
        return Change(*where, stem(event.table), event.content["operation"], content=event.content)
    if event.envelope["type"] != ROW_TYPE:
        return Change(*where, "", "EVT", content=event.content)
    rows = map(_row, (event.key, event.old, event.current))
    is_snapshot = event.envelope["source"] == "/snapshot"
    return Change(*where, stem(event.table), event.operation, *rows, is_snapshot=is_snapshot)


def _cloud_events(records, encoding, first_segment):
    latest, seen = {}, set()
    try:
        for event in read_events(records, first_segment, codec(encoding)):
            sender, position = event.envelope["logicalid"].split(":", 1)

            # The harness lets through the repeats of an event that lacks a value.
            if event.envelope["type"] == ROW_TYPE and (sender, position) in seen:
                continue
            seen.add((sender, position))

            # A repeat of a record without a key may land in another partition.
            if event.records[0].key and position < latest.get((event.partition, sender), ""):
                raise Violation("an event is out of order", event.envelope)
            latest[event.partition, sender] = position
            yield position, _from_event(event)
    except AssertionError as error:
        culprits = [r for r in records if str(error)[:57].strip("('").encode() in (r.value or b"")]
        detail = "\n".join([str(error), *(str(record)[:3000] for record in culprits[:6])])
        raise Violation("the records cannot be read", detail) from error


def _payload(data):
    value = json.loads(data or "null") or {}
    return value["payload"] if set(value) == {"schema", "payload"} else value


def _debezium_row(values):
    def text(value):
        if value is None or isinstance(value, str):
            return value
        return json.dumps(int(value) if isinstance(value, bool) else value, default=repr)

    return {stem(n): text(value) for n, value in (values or {}).items() if value != _UNAVAILABLE}


def _debezium_events(records, decode):
    for record in records:
        value = decode(record.value) or {}
        if "op" not in value:
            continue
        source = value["source"]
        change = Change(source["lsn"], record.partition, stem(source["table"]), "TRUNCATE")
        if value["op"] != "t":
            change.operation, change.is_snapshot = _DEBEZIUM[value["op"]], value["op"] == "r"
            change.key = _debezium_row(decode(record.key))
            change.old, change.current = map(_debezium_row, (value["before"], value["after"]))
        yield change.lsn, change


def _merged(events):
    """Each partition keeps its own order."""
    partitions = defaultdict(list)
    for position, change in events:
        partitions[change.partition].append((position, change))
    return [change for _, change in heapq.merge(*partitions.values(), key=lambda pair: pair[0])]


def received_records(receiver):
    """Requests overlap, so the consumer sorts. The chaos campaign checks each key's order."""
    arrived = [event for request in receiver.stored for event in request.envelopes()]
    events = {event["id"]: event for event in reversed(arrived)}

    def order(event):
        _, lsn, number = event["logicalid"].split(":")
        is_marker = event["source"] == "/snapshot" and event["operation"] == "DDL"
        stage = 0 if not is_marker else 1 if "SNAPSHOT_END" in event["data"] else -1
        return lsn, stage, number, event["segmentindex"]

    ordered = sorted(events.values(), key=order)
    return [Record(0, 0, None, json.dumps(event).encode(), {}) for event in ordered]


def changes(group, avro, records, *side_topics):
    encoding = group.options["encoding"]
    first_segment = group.options.get("first_segment_index", 1)
    if not encoding.startswith("Debezium"):
        return _merged(_cloud_events(records, encoding, first_segment))

    # Its DDL events have no order among its rows, so they can only cast doubt on them.
    among_rows = [record for record in records if "content-type" in record.headers]
    notices = [
        change
        for others in side_topics or [among_rows]
        for change in _merged(_cloud_events(others, "JSON", first_segment))
    ]
    if side_topics:
        # The rows of a truncation have had deletes of their own.
        notices = [notice for notice in notices if not notice.operation.startswith("TRUNCATE")]
    if side_topics and among_rows:
        raise Violation("a data topic has a record that is not Debezium's", among_rows[0])
    decode = avro.decode if encoding == "DebeziumAvro" else _payload
    return _merged(_debezium_events(records, decode)) + notices
