"""A real schema registry, Apicurio's, on loopback. It keeps its schemas in memory."""

import json
import signal
import tarfile
import urllib.request
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .broker import TIMEOUT
from .kafka import QUICK_START
from .paths import classpath
from .ports import HOST, free_port
from .server import Server


class Apicurio(Server):
    def __init__(self) -> None:
        super().__init__("apicurio")
        self._port = free_port()
        self._apis = f"http://{HOST}:{self._port}/apis"
        self.url = f"{self._apis}/ccompat/v6"
        (archive,) = Path(classpath("avro")).parent.glob("apicurio-registry-app-*.tar.gz")
        with tarfile.open(archive) as files:
            files.extractall(self.directory)

    def start(self) -> None:
        (jar,) = self.directory.glob("*-runner.jar")
        settings = {"http.host": HOST, "http.port": self._port, "oidc.tenant-enabled": "false"}
        options = [f"-Dquarkus.{name}={value}" for name, value in settings.items()]
        position = self.log_position()
        self._launch(
            ["java", *QUICK_START, "-XX:-UsePerfData", *options, "-jar", jar],
            lambda: "Listening on" in self.log(position),
        )

    def close(self) -> None:
        self.kill()
        super().close()

    def kill(self) -> None:
        """It is empty when it starts again."""
        self._end(signal.SIGKILL)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)

    def request(self, method: str, path: str, body: object = None) -> Any:
        """The path is one of Confluent's API."""
        content = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, content, headers, method=method)
        with urllib.request.urlopen(request, timeout=TIMEOUT) as reply:
            return json.load(reply)

    def options(self) -> dict[str, Any]:
        """Those of Stream.create for a group that uses this registry."""
        return {"encoding": "DebeziumAvro", "schema_registry": self.url}

    def converters(self) -> Mapping[str, str]:
        """A Debezium connector's properties for Avro with Confluent's framing."""
        settings = {
            "": "io.apicurio.registry.utils.converter.AvroConverter",
            ".apicurio.registry.url": f"{self._apis}/registry/v2",
            ".apicurio.registry.as-confluent": "true",
            ".apicurio.registry.headers.enabled": "false",
            ".apicurio.registry.use-id": "contentId",
            ".apicurio.registry.auto-register": "true",
        }
        return {
            f"{part}.converter{name}": value
            for part in ("key", "value")
            for name, value in settings.items()
        } | {f"{kind}.name.adjustment.mode": "avro" for kind in ("schema", "field")}
