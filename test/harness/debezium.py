"""The real Debezium: its PostgreSQL connector on a standalone Kafka Connect worker, on loopback."""

import http.client
import json
import signal
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from .broker import TIMEOUT
from .database import SUPERUSER, Database
from .kafka import QUICK_START, Kafka
from .paths import classpath
from .ports import HOST, free_port
from .server import Server
from .waiting import wait_until

Properties = Mapping[str, str | int]

_JSON_CONVERTER = "org.apache.kafka.connect.json.JsonConverter"


def converters(*, schemas: bool) -> Properties:
    """A connector's properties for JSON with or without schemas."""
    return {
        f"{part}.converter{name}": value
        for part in ("key", "value")
        for name, value in {"": _JSON_CONVERTER, ".schemas.enable": str(schemas).lower()}.items()
    }


def routing(topic: str) -> Properties:
    """A connector's properties to send elsewhere; $0 in the topic stands for the usual name."""
    return {
        "transforms": "route",
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.route.regex": ".*",
        "transforms.route.replacement": topic,
    }


def connector_properties(
    topic: str, *, schemas: bool, flatten: Properties | None = None
) -> Properties:
    """converters() and routing(), after ExtractNewRecordState with these options if given."""
    properties = {**converters(schemas=schemas), **routing(topic)}
    if flatten is not None:
        properties["transforms"] = "flatten,route"
        properties["transforms.flatten.type"] = "io.debezium.transforms.ExtractNewRecordState"
        properties |= {f"transforms.flatten.{name}": value for name, value in flatten.items()}
    return properties


class Connect(Server):
    """Its connectors share one JVM, which stays warm from one to the next."""

    def __init__(
        self,
        kafka: Kafka,
        properties: Properties | None = None,
        *,
        java_options: Sequence[str] = QUICK_START,
        with_avro: bool = False,
        jars: str = "debezium",
    ) -> None:
        super().__init__("connect")
        self._port = free_port()
        self._classpath = ":".join(map(classpath, [jars, *["avro"] * with_avro]))
        self._java = ["java", *java_options, "-XX:-UsePerfData", "-Duser.timezone=UTC"]
        self._properties = {
            "bootstrap.servers": kafka.address,
            "listeners": f"http://{HOST}:{self._port}",
            "rest.advertised.host.name": HOST,
            "offset.storage.file.filename": self.directory / "offsets",
            # The default also scans every class of every jar.
            "plugin.discovery": "service_load",
            **converters(schemas=False),
            **(properties or {}),
        }

    def start(self) -> None:
        config = self.directory / "connect.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self._properties.items()))
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        position = self.log_position()
        self._launch(
            [*self._java, "-cp", self._classpath, main, config],
            lambda: "Kafka Connect started" in self.log(position),
        )

    def close(self) -> None:
        self._end(signal.SIGKILL)
        super().close()

    def request(self, method: str, path: str, body: object = None) -> Any:
        connection = http.client.HTTPConnection(HOST, self._port, timeout=4 * TIMEOUT)
        try:
            content = None if body is None else json.dumps(body)
            connection.request(method, path, content, {"Content-Type": "application/json"})
            response = connection.getresponse()
            reply = response.read().decode()
        finally:
            connection.close()
        if response.status >= http.HTTPStatus.BAD_REQUEST:
            raise RuntimeError(f"Kafka Connect refused {method} {path}: {reply}")
        return json.loads(reply or "null")

    def check(self, connector: str) -> None:
        """Raises if the connector has failed."""
        status = self.request("GET", f"/connectors/{connector}/status")
        for part in (status["connector"], *status["tasks"]):
            if part["state"] == "FAILED":
                raise RuntimeError(f"{connector} failed:\n{part['trace'][:8000]}")


@dataclass(frozen=True)
class Debezium:
    """One connector. Its name is also that of its slot and of its publication."""

    connect: Connect
    db: Database
    name: str

    @classmethod
    def prepare(cls, connect: Connect, db: Database, tables: Sequence[str]) -> Self:
        """From now on the tables' changes are kept for the connector, which is not yet started."""
        name = f"debezium_{uuid.uuid4().hex[:12]}"
        db.execute(
            f"CREATE PUBLICATION {name} FOR TABLE {', '.join(tables)}"
            " WITH (publish_via_partition_root)"
        )
        db.call("pg_create_logical_replication_slot", name, "pgoutput")
        return cls(connect, db, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def start(self, topic_prefix: str, properties: Properties | None = None) -> None:
        """Takes no snapshot unless told to. The topics, PREFIX.SCHEMA.TABLE, must exist."""
        config = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": HOST,
            "database.port": self.db.cluster.port,
            "database.user": SUPERUSER,
            "database.password": self.db.cluster.password,
            "database.dbname": self.db.name,
            "plugin.name": "pgoutput",
            "slot.name": self.name,
            "publication.name": self.name,
            "publication.autocreate.mode": "disabled",
            "topic.prefix": topic_prefix,
            "schema.include.list": "public",
            "snapshot.mode": "no_data",
            **(properties or {}),
        }
        self.connect.request("PUT", f"/connectors/{self.name}/config", config)

    def check(self) -> None:
        """Raises if the connector has failed."""
        self.connect.check(self.name)

    def walsender_pid(self) -> int | None:
        query = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = %s"
        pid: int | None = self.db.value(query, self.name)
        return pid

    def wait_until_streaming(self, timeout: float = 4 * TIMEOUT) -> int:
        """Returns its walsender's process id."""
        try:
            return wait_until(self.walsender_pid, timeout, "Debezium to start streaming")
        except TimeoutError:
            self.check()
            raise

    def remove(self) -> None:
        """Stops the connector, and drops its slot and its publication."""
        self.connect.request("DELETE", f"/connectors/{self.name}")
        wait_until(lambda: self.walsender_pid() is None, what="Debezium to let go of its slot")
        self.db.call("pg_drop_replication_slot", self.name)
        self.db.execute(f"DROP PUBLICATION {self.name}")
