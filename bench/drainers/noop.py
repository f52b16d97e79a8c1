"""The floor: decoding, with a plugin that does nothing (noop_plugin.c)."""

from harness import Database

from . import Backlog, Drainer, Stopwatch, create_slot


class Noop(Drainer):
    name = "no-op"
    description = "decoding alone: the floor"

    def prepare(self, db: Database, tables: list[str]) -> None:
        self._slot = create_slot(db, "noop_plugin")

    def drain(self, backlog: Backlog, stopwatch: Stopwatch) -> int:
        notices: list[str] = []
        with backlog.db.connect() as session:
            session.add_notice_handler(lambda notice: notices.append(notice.message_primary or ""))
            with stopwatch.running():
                session.execute(
                    "SELECT FROM pg_logical_slot_peek_changes(%s, %s, NULL)",
                    (self._slot, backlog.end_lsn),
                )
        return int(notices[-1].removeprefix("decoded ").removesuffix(" changes"))
