"""The price of TLS and a login: one Kafka, in plain text and as an event hub."""

from harness import Database
from harness.secured_kafka import POLICY, USER, SecuredKafka

from ..comparison import measure
from ..drainers.ces import Ces
from ..rig import Rig
from ..shapes import HEADLINE
from ..warm_up import warm_broker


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


def run(rig: Rig) -> None:
    shapes = [shape for shape in rig.shapes if shape.name in HEADLINE]
    if not shapes or not rig.wants(Ces.name):
        return
    with SecuredKafka(java_options=["-Xms1g", "-Xmx1g"]) as kafka:
        variants = {
            "plain text": Ces(kafka),
            "TLS and SASL": SecuredCes(kafka),
            "as an event hub": SecuredCes(kafka, "AzureEventHubs"),
        }
        warm_broker(rig, kafka, SecuredCes)
        for shape in shapes:
            rig.report.table(f"Drain over TLS with SASL: {shape.name}")
            for name, drainer in variants.items():
                result = measure(rig, shape, [drainer], rig.scale, rig.runs, kafka)[Ces.name]
                rig.report.figure(name, result.rate, "k changes/s", None, result.spread())
