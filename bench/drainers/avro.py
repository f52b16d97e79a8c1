"""Debezium's records in Avro, from ces and from Debezium, with a real schema registry."""

from harness import Broker, Database, Kafka
from harness.apicurio import Apicurio
from harness.debezium import Connect

from .ces import Ces
from .debezium import Debezium

# The drainer sends several tables to one topic.
BY_RECORD = ",".join(
    f"{part}.subject.name.strategy=RecordNameStrategy" for part in ("key", "value")
)

# As long as the name that a group has otherwise.
SAME_NAMES = "topic.prefix=topic-000000000000"


class CesAvro(Ces):
    """Its time includes asking for the schemas' ids, which are new only in the first run."""

    def __init__(self, broker: Broker, registry: Apicurio) -> None:
        super().__init__(broker, format_options=f"{BY_RECORD},{SAME_NAMES}", **registry.options())
        self.description = "in-process, DebeziumAvro"


class DebeziumAvro(Debezium):
    description = "warm JVM, Apicurio's Avro converter"

    def __init__(self, kafka: Kafka, connect: Connect, registry: Apicurio) -> None:
        super().__init__(kafka, connect)
        self._converters = registry.converters()

    def prepare(self, db: Database, tables: list[str]) -> None:
        super().prepare(db, tables)
        self._properties |= self._converters
