"""ces, posting to a loopback receiver that discards the events (discard_receiver.c)."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from harness import Database, paths
from harness.ports import HOST
from harness.receiver import Webhook

from . import TIMEOUT, Backlog, Drainer, Stopwatch

SIGNING_SECRET = "whsec_" + "A" * 32


class DiscardReceiver:
    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process = process
        self.url = f"http://{HOST}:{self._read_number()}/events"

    def bytes_taken(self) -> int:
        assert self._process.stdin
        self._process.stdin.write(b"\n")
        return self._read_number()

    def _read_number(self) -> int:
        assert self._process.stdout
        return int(self._process.stdout.readline())


@contextmanager
def discard_receiver() -> Iterator[DiscardReceiver]:
    program, pipe = paths.built("bench/discard_receiver"), subprocess.PIPE
    with subprocess.Popen([program], stdin=pipe, stdout=pipe, bufsize=0) as process:
        yield DiscardReceiver(process)


class CesWebhook(Drainer):
    name = "ces"
    description = "in-process"

    def __init__(self, receiver: DiscardReceiver, *, signs: bool) -> None:
        self._receiver = receiver
        self._signs = signs

    def prepare(self, db: Database, tables: list[str]) -> None:
        db.execute("CREATE EXTENSION ces")
        self._group = Webhook(db, self._receiver.url, *(f"public.{table}" for table in tables))
        if self._signs:
            db.call("ces.create_credential", "c", "Signing Secret", SIGNING_SECRET, tls=0)
            db.call("ces.alter_stream_group", self._group.group, destination_credential="c")

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        cluster, before = backlog.db.cluster, self._receiver.bytes_taken()
        with stopwatch.running():
            cluster.configure({"ces.workers_enabled": "on"})
            stopwatch.watch(self._group.worker_pid())
            self._group.wait_for_delivery(TIMEOUT)
        status = self._group.status()
        cluster.configure({"ces.workers_enabled": "off"})

        # The receiver does not parse, so it can vouch only for the bytes: no event is this short.
        if self._receiver.bytes_taken() - before < 300 * backlog.changes:
            raise SystemExit("the receiver has not had all the events")
        return int(status["events_delivered"])
