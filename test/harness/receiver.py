"""A webhook's receiver on loopback, which a test can make fail, dawdle or hang."""

import json
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from .broker import Record
from .database import Database
from .events import Event, read_events
from .http_handler import LoopbackServer, QuietHandler
from .stream import Stream

PATIENCE = 120


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    headers: dict[str, str]  # by names in lower case
    body: bytes
    port: int  # the client's, which tells connections apart
    time: float

    def envelopes(self) -> list[dict[str, Any]]:
        """The events of a request in JSON."""
        content = json.loads(self.body or "[]")
        return content if "-batch" in self.headers["content-type"] else [content]


@dataclass(frozen=True)
class Reply:
    """Without a status, the receiver hangs up instead."""

    status: int | None = 204
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    # The receiver takes the events although it does not say so, as when its reply is lost.
    stores_anyway: bool = False


class Receiver(LoopbackServer):
    """self.answer decides on each request, on that connection's own thread, so it may wait."""

    request_queue_size = 128

    def __init__(self, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(_Handler, tls)
        self.url = f"{self.origin}/events"
        self.answer: Callable[[Request], Reply] = lambda request: Reply()
        self.requests: list[Request] = []
        self.stored: list[Request] = []
        # While this is clear, requests hang. They are all served once it is set, however late.
        self.may_answer = threading.Event()
        self.may_answer.set()

    def __exit__(self, *exception: object) -> None:
        self.may_answer.set()
        super().__exit__(*exception)

    def heal(self) -> None:
        self.answer = lambda request: Reply()
        self.may_answer.set()

    def events(self) -> list[Event]:
        """In the order in which they first arrived, as a consumer that drops repeats sees them."""
        return list(read_events(self._first_arrivals()))

    def _first_arrivals(self) -> Iterator[Record]:
        seen: dict[str, int] = {}
        for request in list(self.stored):
            for envelope in request.envelopes():
                name, data = envelope["id"], hash(envelope["data"])
                if name not in seen:
                    yield Record(0, len(seen), None, json.dumps(envelope).encode(), {})
                assert seen.setdefault(name, data) == data, f"{name} came again with other data"


class _Handler(QuietHandler):
    server: Receiver

    def do_POST(self) -> None:
        receiver = self.server
        length = int(self.headers["Content-Length"] or 0)
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        port = self.client_address[1]
        request = Request(self.command, self.path, headers, body, port, time.monotonic())
        receiver.requests.append(request)
        receiver.may_answer.wait(PATIENCE)

        reply = receiver.answer(request)
        if self.command == "POST" and (reply.stores_anyway or (reply.status or 0) // 100 == 2):
            receiver.stored.append(request)
        if reply.status is None:
            raise ConnectionError
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Content-Length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_OPTIONS = do_GET = do_POST


class Webhook(Stream):
    """A stream group that posts to a URL. Its events are read from the receiver."""

    def __init__(
        self, db: Database, url: str, *tables: str, group: str = "hook", **options: object
    ) -> None:
        self.db, self.group = db, group
        db.call("sys.sp_enable_event_stream", if_not_exists=1)
        db.call("sys.sp_create_event_stream_group", group, "Webhook", url, **options)
        for table in tables:
            self.add(table)

    def check(self, timeout: float = 10) -> dict[str, dict[str, Any]]:
        """The rows of ces.check_destination(), by step."""
        query = "SELECT * FROM ces.check_destination(%s, %s)"
        return {row["step"]: row for row in self.db.dicts(query, self.group, f"{timeout} s")}
