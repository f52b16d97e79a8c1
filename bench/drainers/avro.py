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


class CesAvro(Ces):
    """Its time includes registering the schemas."""

    def __init__(self, broker: Broker, registry: Apicurio) -> None:
        super().__init__(broker, format_options=BY_RECORD, **registry.options())
        self.description = "in-process, DebeziumAvro"


class DebeziumAvro(Debezium):
    description = "warm JVM, Apicurio's Avro converter"

    def __init__(self, kafka: Kafka, connect: Connect, registry: Apicurio) -> None:
        super().__init__(kafka, connect)
        self._converters = registry.converters()

    def prepare(self, db: Database, tables: list[str]) -> None:
        super().prepare(db, tables)
        self._properties |= self._converters
