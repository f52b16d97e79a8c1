"""The lightest outside pipeline: pg_recvlogical with wal2json, piped into kcat."""

import subprocess

from harness import Broker, Database, programs

from . import PARTITIONS, TIMEOUT, Backlog, Drainer, Stopwatch, create_slot, transport


class Wal2json(Drainer):
    name = "wal2json"

    def __init__(self, broker: Broker, *, tcp: bool) -> None:
        self.description = f"pg_recvlogical piped into kcat, {transport(tcp)}"
        self._broker = broker
        self._tcp = tcp

    def prepare(self, db: Database, tables: list[str]) -> None:
        self._slot = create_slot(db, "wal2json")
        self._topic = self._broker.new_topic(PARTITIONS)

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        receive = [
            *("--start", "--no-loop", "--file=-", "--fsync-interval=0"),
            *(f"--dbname={backlog.db.name}", f"--slot={self._slot}", f"--endpos={backlog.end_lsn}"),
            *("--option=format-version=2", "--option=include-transaction=false"),
        ]
        # Idempotence gives the acknowledgements and the order that ces has.
        produce = ["kcat", "-P", "-b", self._broker.address, "-t", self._topic]
        produce += ["-X", "enable.idempotence=true", "-X", "socket.nagle.disable=true"]
        if self.shape.value_bytes:
            produce += ["-X", f"message.max.bytes={self.shape.value_bytes + 1_000_000}"]
        with (
            stopwatch.running(),
            backlog.db.spawn(
                "pg_recvlogical", *receive, tcp=self._tcp, stdout=subprocess.PIPE
            ) as receiver,
        ):
            programs.run(produce, TIMEOUT, stdin=receiver.stdout)
        return self._broker.count(self._topic)
