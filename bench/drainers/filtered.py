"""ces with a row filter on the Bulk shape. Every row passes, so its whole cost shows."""

from harness import Broker, Database

from .ces import Ces

ROW_FILTER = "status <> 'cancelled' AND customer >= 0"


class Filtered(Ces):
    def __init__(self, broker: Broker) -> None:
        super().__init__(broker)
        self.description = ROW_FILTER

    def prepare(self, db: Database, tables: list[str]) -> None:
        super().prepare(db, tables)
        (stream,) = self._streams
        for table in tables:
            stream.remove(table)
            stream.add(table, row_filter=ROW_FILTER)
