"""A stand-in for a schema registry with Confluent's API, on loopback, and a reader of records.

Like Confluent's, it gives equal schemas one id, and holds a subject's new version to BACKWARD
compatibility with the one before. Apache Avro's own library parses, compares and decodes.
"""

import io
import json
import ssl
import threading
import urllib.request
from collections.abc import Callable
from functools import cache
from typing import Any, Self

import avro.errors
import avro.io
import avro.schema
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType

from .broker import TIMEOUT, Record
from .http_handler import LoopbackServer, QuietHandler

Reply = tuple[int, Any]


def schema_id(data: bytes) -> int:
    assert data[0] == 0
    return int.from_bytes(data[1:5], "big")


def _without_logical_type(properties: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in properties.items() if name != "logicalType"}


@cache
def _datum_reader(text: str) -> avro.io.DatumReader:
    """Python's dates have too small a range, so values stay as they are stored."""
    return avro.io.DatumReader(
        avro.schema.make_avsc_object(json.loads(text, object_hook=_without_logical_type))
    )


class Reader:
    """Decodes keys and values, given the text of the schema for an id."""

    def __init__(self, text_of: Callable[[int], str]) -> None:
        self.text_of = text_of

    @classmethod
    def of_url(cls, url: str) -> Self:
        @cache
        def fetch(number: int) -> str:
            with urllib.request.urlopen(f"{url}/schemas/ids/{number}", timeout=TIMEOUT) as reply:
                return str(json.load(reply)["schema"])

        return cls(fetch)

    def schema(self, data: bytes) -> Any:
        return json.loads(self.text_of(schema_id(data)))

    def decode(self, data: bytes | None) -> Any:
        if data is None:
            return None
        body = io.BytesIO(data[5:])
        value = _datum_reader(self.text_of(schema_id(data))).read(avro.io.BinaryDecoder(body))
        assert not body.read(), "the record is longer than its schema says"
        return value

    def pairs(self, records: list[Record]) -> list[tuple[Any, Any]]:
        return [(self.decode(record.key), self.decode(record.value)) for record in records]


def _error(code: int, message: str) -> Reply:
    return int(str(code)[:3]), {"error_code": code, "message": message}


class Registry(LoopbackServer):
    """A test changes its fields to make it misbehave."""

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(_Handler, tls)
        self.url = self.origin
        self.reader = Reader(lambda number: self.schemas[number])
        self.schemas: dict[int, str] = {}
        self.subjects: dict[str, list[int]] = {}
        self.requests: list[str] = []

        self.next_id = 1
        self.checks_compatibility = True
        # The header that a request must have.
        self.authorization: str | None = None
        self.canned_reply: Reply | None = None
        # While this is set, it hangs up on each request.
        self.is_down = False
        # While this is clear, requests hang.
        self.may_answer = threading.Event()
        self.may_answer.set()
        self._lock = threading.Lock()

    def __exit__(self, *exception: object) -> None:
        self.may_answer.set()
        super().__exit__(*exception)

    def options(self) -> dict[str, Any]:
        """Those of Stream.create for a group that uses this registry."""
        return {"encoding": "DebeziumAvro", "schema_registry": self.url}

    def empty(self) -> None:
        with self._lock:
            self.schemas.clear()
            self.subjects.clear()
            self.next_id = 1

    def versions(self, subject: str) -> list[Any]:
        return [json.loads(self.schemas[number]) for number in self.subjects[subject]]

    def answer(self, method: str, path: str, body: bytes) -> Reply:
        with self._lock:
            match method, path.split("/")[1:]:
                case "GET", ["subjects"]:
                    return 200, list(self.subjects)
                case "POST", ["subjects", subject]:
                    return self._look_up(subject, json.loads(body)["schema"])
                case "POST", ["subjects", subject, "versions"]:
                    return self._register(subject, json.loads(body)["schema"])
            return _error(404, "HTTP 404 Not Found")

    def _look_up(self, subject: str, text: str) -> Reply:
        for version, number in enumerate(self.subjects.get(subject, []), 1):
            if self.schemas[number] == text:
                return 200, {"subject": subject, "version": version, "id": number, "schema": text}
        return _error(40403, "Schema not found")

    def _register(self, subject: str, text: str) -> Reply:
        if (known := self._look_up(subject, text))[0] == 200:
            return 200, {"id": known[1]["id"]}
        try:
            schema = avro.schema.parse(text)
        except avro.errors.AvroException as error:
            return _error(42201, f"Invalid schema: {error}")

        if subject in self.subjects and self.checks_compatibility:
            latest = avro.schema.parse(self.schemas[self.subjects[subject][-1]])
            verdict = ReaderWriterCompatibilityChecker().get_compatibility(schema, latest)
            if verdict.compatibility != SchemaCompatibilityType.compatible:
                return _error(409, f"Schema is incompatible: {sorted(verdict.messages)}")

        number = next((n for n, other in self.schemas.items() if other == text), self.next_id)
        self.next_id += number == self.next_id
        self.schemas[number] = text
        self.subjects.setdefault(subject, []).append(number)
        return 200, {"id": number}


class _Handler(QuietHandler):
    server: Registry

    def do_POST(self) -> None:
        registry = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        registry.requests.append(f"{self.command} {self.path}")
        registry.may_answer.wait(120)
        if registry.is_down:
            self.close_connection = True
        elif self.headers["Authorization"] != registry.authorization:
            self._send(_error(401, "Unauthorized"))
        else:
            self._send(registry.canned_reply or registry.answer(self.command, self.path, body))

    do_GET = do_POST

    def _send(self, reply: Reply) -> None:
        status, content = reply
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        self.send_header("Location", f"{self.server.url}/moved")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
