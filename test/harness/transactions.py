"""Exactly-once groups, and a consumer that puts up with no repeat and no torn transaction."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from .broker import Record
from .database import Database
from .events import DDL_TYPE, ROW_TYPE, Event, read_events
from .kafka import Kafka
from .stream import Stream
from .waiting import wait_until


def exactly_once_stream(db: Database, kafka: Kafka, *tables: str, **options: Any) -> Stream:
    """Like Stream.create(), through the brokers' relays."""
    topic = options.pop("topic", None) or kafka.new_topic(options.pop("partitions", 1))
    stream = Stream(db, kafka, topic, options.pop("group", topic))
    db.call("sys.sp_enable_event_stream", if_not_exists=1)
    location = ",".join(node.relay.address for node in kafka.nodes) + f"/{topic}"
    options = {"delivery": "exactly_once", **options}
    db.call("sys.sp_create_event_stream_group", stream.group, "Kafka", location, **options)
    for table in tables:
        stream.add(table)
    return stream


def _without_repeats(records: Iterable[Record]) -> Iterator[Record]:
    seen = set()
    for record in records:
        envelope = json.loads(record.value or b"")
        copy = record.partition if envelope["type"] == DDL_TYPE else None
        identity = (envelope["logicalid"], envelope["segmentindex"], copy)
        assert identity not in seen, f"{identity} is repeated"
        seen.add(identity)
        yield record


def read_exactly_once(kafka: Kafka, topic: str) -> Iterator[Event]:
    """Raises if an event is repeated, or if a transaction lacks one or was committed in parts.

    The end of a Kafka transaction takes an offset. So in each partition, the records of a source
    transaction that was committed as one have no gap between them.
    """
    wait_until(lambda: not kafka.has_open_transaction(topic), what="the last transaction to end")
    numbers: dict[str, set[int]] = defaultdict(set)
    finals: dict[str, int] = {}
    offsets: dict[tuple[str, int], int] = {}
    for event in read_events(_without_repeats(kafka.scan(topic))):
        if event.envelope["type"] in (ROW_TYPE, DDL_TYPE) and event.envelope["source"] == "/":
            lsn, number = event.position
            numbers[lsn].add(number)
            if event.transaction["finalevent"]:
                finals[lsn] = number
            for record in event.records:
                expected = offsets.get((lsn, record.partition), record.offset)
                assert record.offset == expected, f"the commit at {lsn} is torn"
                offsets[lsn, record.partition] = record.offset + 1
        yield event
    for lsn, found in numbers.items():
        assert len(found) == finals.get(lsn), f"the commit at {lsn} lacks events"
