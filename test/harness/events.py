"""Reads CES events in JSON as a consumer must: joining segments and dropping repeats."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from .broker import Record

Row = dict[str, str | None]


@dataclass(frozen=True, slots=True)
class Event:
    envelope: dict[str, Any]  # of the last segment, without "data"
    source: dict[str, Any]  # data.eventsource
    old: Row
    current: Row
    records: tuple[Record, ...]  # one for each segment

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


def read_events(records: Iterable[Record], first_segment: int = 1) -> Iterator[Event]:
    """Yields each event once, when it first arrives whole.

    Raises if a segment is out of place, or if a repeat differs from the original.
    """
    partial: dict[str, list[tuple[Record, str]]] = {}
    seen: dict[str, int] = {}
    for record in records:
        assert record.value is not None, f"{record} has no value"
        # Decoding first is strict; json.loads would let encoded surrogates through.
        envelope = json.loads(record.value.decode())
        identity, index = envelope["logicalid"], envelope["segmentindex"]

        if index == first_segment:
            partial[identity] = []
        segments = partial.get(identity, [])
        assert index == first_segment + len(segments), f"{identity}: segment {index} out of place"
        segments.append((record, envelope.pop("data")))
        if not envelope["finalsegment"]:
            continue

        del partial[identity]
        text = "".join(data for _, data in segments)
        if identity in seen:
            assert seen[identity] == hash(text), f"{identity} was sent again with other data"
            continue
        seen[identity] = hash(text)
        data = json.loads(text)
        yield Event(
            envelope,
            data["eventsource"],
            json.loads(data["eventrow"]["old"]),
            json.loads(data["eventrow"]["current"]),
            tuple(record for record, _ in segments),
        )
