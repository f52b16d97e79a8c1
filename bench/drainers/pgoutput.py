"""The ceiling of outside tools: pgoutput, through a walsender, to a client that discards it."""

from harness import Database, paths, programs

from . import TIMEOUT, Backlog, Drainer, Stopwatch, create_slot, transport


class Pgoutput(Drainer):
    name = "pgoutput"

    def __init__(self, *, tcp: bool) -> None:
        self.description = f"walsender to a client that discards, {transport(tcp)}"
        self._tcp = tcp
        self._publication = "over_tcp" if tcp else "over_socket"

    def prepare(self, db: Database, tables: list[str]) -> None:
        db.execute(f"CREATE PUBLICATION {self._publication} FOR TABLE {', '.join(tables)}")
        self._slot = create_slot(db, "pgoutput")

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        db = backlog.db
        command = (
            f"START_REPLICATION SLOT {self._slot} LOGICAL 0/0"
            f" (proto_version '1', publication_names '{self._publication}')"
        )
        with stopwatch.running():
            output = programs.run(
                [paths.built("bench/discard_client"), command, str(backlog.changes)],
                TIMEOUT,
                env=db.cluster.environment(db.name, tcp=self._tcp),
            )
        return int(output)
