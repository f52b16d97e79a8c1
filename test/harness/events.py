"""Reads CES events as a consumer must: joining segments and dropping repeats."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .broker import Record

Row = dict[str, str | None]

ROW_TYPE = "com.microsoft.SQL.CES.DML.V1"
DDL_TYPE = "ces.DDL.V1"

# With a column's name, this stands in a row in the place of a value that could not be read.
ABSENT = "__$absent:"


@dataclass(frozen=True, slots=True)
class Event:
    envelope: dict[str, Any]  # of the last segment, without "data"
    source: dict[str, Any]  # data.eventsource
    old: Row
    current: Row
    records: tuple[Record, ...]  # one for each segment
    content: Any = None  # data.ddl of a DDL event, or the data of an outbox event

    @property
    def operation(self) -> str:
        return str(self.envelope["operation"])

    @property
    def table(self) -> str:
        return str(self.source["tbl"])

    @property
    def key(self) -> Row:
        return {column["columnname"]: column["value"] for column in self.source["pkkey"]}

    @property
    def transaction(self) -> dict[str, Any]:
        return dict(self.source["transaction"])

    @property
    def position(self) -> tuple[str, int]:
        """Sorts in commit order."""
        transaction = self.source["transaction"]
        return transaction["commitlsn"], transaction["sequencenumber"]

    @property
    def partition(self) -> int:
        return self.records[0].partition

    @property
    def change(self) -> tuple[str, Row, Row]:
        return self.operation, self.old, self.current


class Codec:
    """Reads the JSON encoding; harness.codecs has the others."""

    def envelope(self, value: bytes) -> tuple[dict[str, Any], bytes]:
        """The attributes and the data."""
        # Decoding first is strict; json.loads would let encoded surrogates through.
        envelope = json.loads(value.decode())
        return envelope, envelope.pop("data").encode()

    def change(self, data: bytes) -> tuple[dict[str, Any], Row, Row]:
        """The event source, the old row and the current one."""
        return self.unpack(json.loads(data))

    @staticmethod
    def unpack(data: Any) -> tuple[dict[str, Any], Row, Row]:
        rows = data["eventrow"]
        return data["eventsource"], json.loads(rows["old"]), json.loads(rows["current"])


JSON = Codec()


def _event(codec: Codec, envelope: dict[str, Any], data: bytes, records: Iterable[Record]) -> Event:
    if envelope["type"] == ROW_TYPE:
        return Event(envelope, *codec.change(data), tuple(records))
    content = json.loads(data.decode())
    if envelope["type"] == DDL_TYPE:
        return Event(envelope, content["eventsource"], {}, {}, tuple(records), content["ddl"])
    return Event(envelope, {}, {}, {}, tuple(records), content)


def read_events(
    records: Iterable[Record], first_segment: int = 1, codec: Codec = JSON
) -> Iterator[Event]:
    """Yields each event once, when it first arrives whole; a DDL event once for each partition.

    Raises if a segment is out of place, or if a repeat differs from the original.  Only an
    event with an absent value may.
    """
    partial: dict[object, list[tuple[Record, bytes]]] = {}
    seen: dict[object, int | None] = {}
    for record in records:
        assert record.value is not None, f"{record} has no value"
        envelope, piece = codec.envelope(record.value)
        identity, index = envelope["logicalid"], envelope["segmentindex"]
        if envelope["type"] == DDL_TYPE:
            identity = (identity, record.partition)

        if index == first_segment:
            partial[identity] = []
        segments = partial.get(identity, [])
        assert index == first_segment + len(segments), f"{identity}: segment {index} out of place"
        segments.append((record, piece))
        if not envelope["finalsegment"]:
            continue

        del partial[identity]
        data = b"".join(piece for _, piece in segments)
        if seen.get(identity) == hash(data):
            continue
        event = _event(codec, envelope, data, (record for record, _ in segments))
        is_whole = not any(name.startswith(ABSENT) for name in event.current)
        if identity in seen:
            assert not is_whole or seen[identity] is None, (
                f"{identity} was sent again with other data"
            )
            continue
        seen[identity] = hash(data) if is_whole else None
        yield event
