"""Reads Binary and Protobuf with the makers' own libraries, from the installed schemas alone."""

import io
import tempfile
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any

import avro.io
import avro.schema
from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import-untyped]

from . import programs
from .events import ABSENT, JSON, Codec, Event, Row, read_events
from .paths import postgres_program
from .stream import Stream

ENCODINGS = ("JSON", "Binary", "Protobuf")


def installed(name: str) -> Path:
    share = programs.run([postgres_program("pg_config"), "--sharedir"]).strip()
    return Path(share) / "extension" / name


class Avro(Codec):
    def __init__(self) -> None:
        self._envelope, self._data = (
            avro.io.DatumReader(avro.schema.parse(installed(name).read_text()))
            for name in ("ces.envelope.avsc", "ces.data.avsc")
        )

    def envelope(self, value: bytes) -> tuple[dict[str, Any], bytes]:
        envelope = self._read(self._envelope, value)
        return envelope, envelope.pop("data")

    def change(self, data: bytes) -> tuple[dict[str, Any], Row, Row]:
        return self.unpack(self._read(self._data, data))

    @staticmethod
    def _read(reader: avro.io.DatumReader, datum: bytes) -> Any:
        source = io.BytesIO(datum)
        result = reader.read(avro.io.BinaryDecoder(source))
        assert source.read() == b"", "bytes are left over"
        return result


def _time(microseconds: int) -> str:
    time = datetime(1970, 1, 1) + timedelta(microseconds=microseconds)
    return time.isoformat(timespec="milliseconds") + "Z"


class Protobuf(Codec):
    """Gives events the shape that JSON's have.

    A float, a date or a time is left as it came: a pair of the field's name and its number.
    """

    def __init__(self) -> None:
        proto = installed("ces.proto")
        with tempfile.NamedTemporaryFile() as output:
            programs.run(["protoc", f"-I{proto.parent}", f"-o{output.name}", proto])
            files = descriptor_pb2.FileDescriptorSet.FromString(output.read()).file
        self.messages = message_factory.GetMessages(files)

    def parse(self, name: str, data: bytes) -> Any:
        message = self.messages[f"ces.v1.{name}"].FromString(data)
        size = message.ByteSize()
        message.DiscardUnknownFields()
        assert message.ByteSize() == size, "there are fields that the schema lacks"
        return message

    def envelope(self, value: bytes) -> tuple[dict[str, Any], bytes]:
        event = self.parse("CloudEvent", value)
        envelope = {name: getattr(a, a.WhichOneof("attr")) for name, a in event.attributes.items()}
        envelope |= {
            "specversion": event.spec_version,
            "type": event.type,
            "source": event.source,
            "id": event.id,
            "time": _time(envelope["time"].seconds * 10**6 + envelope["time"].nanos // 1000),
        }
        return envelope, event.proto_data.value or event.binary_data or event.text_data.encode()

    def change(self, data: bytes) -> tuple[dict[str, Any], Row, Row]:
        change = self.parse("Change", data)
        old, current = self._row(change.old), self._row(change.current)
        # The first release's schema has no such field.
        current |= {ABSENT + name: "1" for name in getattr(change, "absent", ())}
        source = {
            "db": change.database,
            "schema": change.schema,
            "tbl": change.table,
            "cols": [{"name": c.name, "type": c.type, "index": c.index} for c in change.columns],
            "pkkey": [{"columnname": name, "value": (current or old)[name]} for name in change.key],
            "transaction": {
                "commitlsn": change.commit_lsn,
                "beginlsn": change.begin_lsn,
                "sequencenumber": change.sequence_number,
                "finalevent": change.final_event,
                "committime": _time(change.commit_time),
            },
        }
        return source, old, current

    @classmethod
    def _row(cls, values: Any) -> Row:
        cuts = {f"__$cut:{n}": str(v.whole_length) for n, v in values.items() if v.whole_length}
        return {name: cls._value(value) for name, value in values.items()} | cuts

    @staticmethod
    def _value(value: Any) -> Any:
        match kind := value.WhichOneof("kind"):
            case None:
                return None
            case "text":
                return value.text
            case "boolean" | "integer":
                return str(int(getattr(value, kind)))
            case "binary":
                return "\\x" + value.binary.hex()
        return kind, getattr(value, kind)


@cache
def codec(encoding: str) -> Codec:
    return JSON if encoding == "JSON" else {"Binary": Avro, "Protobuf": Protobuf}[encoding]()


def events_of(stream: Stream, first_segment: int = 1) -> list[Event]:
    """Like stream.events(), in whichever of ENCODINGS the group has."""
    encoding = stream.db.value(
        "SELECT encoding FROM ces.stream_groups WHERE stream_group_name = %s", stream.group
    )
    return list(read_events(stream.records(), first_segment, codec(encoding)))
