"""ces, into a topic of so many partitions, through one of the broker's addresses."""

from harness import Database, Kafka

from .ces import Ces


class DistantCes(Ces):
    def __init__(self, kafka: Kafka, address: str, partitions: int, **options: object) -> None:
        super().__init__(kafka, **options)
        self.partitions = partitions
        self._address = address

    def prepare(self, db: Database, tables: list[str]) -> None:
        super().prepare(db, tables)
        for stream in self._streams:
            location = f"{self._address}/{stream.topic}"
            db.call("ces.alter_stream_group", stream.group, destination_location=location)
