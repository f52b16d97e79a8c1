"""ces over TLS with a login, to a Kafka as such or as an event hub."""

from harness import Database
from harness.secured_kafka import POLICY, USER, SecuredKafka

from .ces import Ces


class SecuredCes(Ces):
    def __init__(
        self, kafka: SecuredKafka, destination_type: str = "Kafka", **options: object
    ) -> None:
        super().__init__(kafka, **options)
        self._kafka = kafka
        self._destination_type = destination_type

    def prepare(self, db: Database, tables: list[str]) -> None:
        super().prepare(db, tables)
        kafka = self._kafka
        if self._destination_type == "Kafka":
            listener, login = "SASL", (USER, kafka.password)
        else:
            listener, login = "HUB", (POLICY, kafka.key)
        db.call("ces.create_credential", "c", *login, ca_certificate=kafka.authority.certificate)
        for stream in self._streams:
            location = f"{kafka.addresses[listener]}/{stream.topic}"
            db.call("ces.alter_stream_group", stream.group, self._destination_type, location, "c")
