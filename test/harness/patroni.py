"""The real Patroni: three nodes and an etcd, all on loopback."""

import contextlib
import json
import os
import signal
from collections.abc import Iterator
from typing import Any

import psycopg

from . import processes, programs
from .cluster import DEFAULT_SETTINGS, Cluster, server_identity
from .database import SUPERUSER, Connection, Database
from .paths import postgres_program, unpacked
from .ports import HOST, free_port
from .server import Server
from .waiting import wait_until

_PYTHON = "/usr/bin/python3"

# About the shortest times that Patroni accepts. A leader that dies is replaced after "ttl" seconds.
_TIMES = {"ttl": 20, "loop_wait": 1, "retry_timeout": 5}


class Etcd(Server):
    def __init__(self) -> None:
        super().__init__("etcd")
        self.address = f"{HOST}:{free_port()}"

    def start(self) -> None:
        clients, peers = f"http://{self.address}", f"http://{HOST}:{free_port()}"
        options = [f"--listen-client-urls={clients}", f"--advertise-client-urls={clients}"]
        options += [f"--listen-peer-urls={peers}", f"--initial-advertise-peer-urls={peers}"]
        options += [f"--initial-cluster=default={peers}", "--data-dir=data"]
        self._launch(["etcd", *options], lambda: "ready to serve client requests" in self.log())

    def close(self) -> None:
        self._end(signal.SIGKILL)
        super().close()


class Node(Cluster):
    """A Patroni, and the server that it runs. They share a log."""

    def __init__(self, name: str, etcd: Etcd, password: str) -> None:
        super().__init__()
        self.name, self.password = name, password
        self._file = self.directory / "patroni.yml"
        self._file.write_text(json.dumps(self._configuration(etcd)))
        self._file.chmod(0o644)

    def start(self) -> None:
        """Returns once Patroni runs; its server may still be starting."""
        command = [_PYTHON, "-m", "patroni", str(self._file)]
        self._launch(command, lambda: True, **self._process_options())

    def kill(self) -> None:
        """As when the machine loses power."""
        self._end(signal.SIGKILL)
        with contextlib.suppress(FileNotFoundError):
            postmaster = int((self.data / "postmaster.pid").read_text().partition("\n")[0])
            if processes.working_directory(postmaster) == self.data:
                processes.kill_with_children(postmaster)
        self.admin.close()

    def close(self) -> None:
        self.kill()
        super().close()

    def patronictl(self, *arguments: str, text: str = "") -> str:
        command = [_PYTHON, str(unpacked("patroni/bin/patronictl")), "-c", str(self._file)]
        options = self._process_options() | {"cwd": self.directory, "input": text.encode()}
        return programs.run([*command, *arguments], 120, **options)

    def ask(self, query: str) -> Any:
        """None while the server is down."""
        try:
            return self.admin.value(query)
        except psycopg.OperationalError:
            return None

    def _process_options(self) -> dict[str, Any]:
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PG", "PYTHON"))}
        own = {"PYTHONPATH": str(unpacked("patroni")), "HOME": str(self.directory)}
        return {"env": inherited | own, **server_identity()}

    def _configuration(self, etcd: Etcd) -> dict[str, Any]:
        """What any Patroni needs. Whatever is for the sake of ces comes from the manual."""
        api, server = f"{HOST}:{free_port()}", f"{HOST}:{self.port}"
        unrelated = {name: DEFAULT_SETTINGS[name] for name in ("fsync", "log_line_prefix")}
        return {
            "scope": "ces",
            "name": self.name,
            "restapi": {"listen": api, "connect_address": api},
            "etcd3": {"hosts": etcd.address},
            "watchdog": {"mode": "off"},
            "log": {"deduplicate_heartbeat_logs": True},
            "bootstrap": {
                "dcs": {**_TIMES, "postgresql": {"use_pg_rewind": True}},
                "initdb": [{"encoding": "UTF8"}, {"locale": "C"}, "no-sync"],
            },
            "postgresql": {
                "listen": server,
                "connect_address": server,
                "data_dir": str(self.data),
                "bin_dir": str(postgres_program("postgres").parent),
                "pgpass": str(self.directory / "pgpass"),
                "basebackup": [{"checkpoint": "fast"}, "no-sync"],
                "authentication": {
                    "superuser": {"username": SUPERUSER, "password": self.password},
                    "replication": {"username": "replicator", "password": self.password},
                },
                "pg_hba": [
                    "local all all trust",
                    f"host all,replication all {HOST}/32 scram-sha-256",
                ],
                "parameters": {"unix_socket_directories": str(self.directory), **unrelated},
            },
        }


class Patroni:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes

    def leader(self) -> Node:
        def writable() -> Node | None:
            return next((n for n in self.nodes if n.ask("SELECT NOT pg_is_in_recovery()")), None)

        return wait_until(writable, 90, "a leader")

    def standbys(self) -> list[Node]:
        leader = self.leader()
        return [node for node in self.nodes if node is not leader]

    def wait_for_standbys(self) -> None:
        streams = "SELECT status = 'streaming' FROM pg_stat_wal_receiver"
        wait_until(lambda: all(n.ask(streams) for n in self.standbys()), 120, "both to stream")

    def synchronous_standby(self) -> Node:
        """The one that Patroni would promote."""

        def named() -> Node | None:
            members = json.loads(self.leader().patronictl("list", "--format=json"))
            names = [member["Member"] for member in members if member["Role"] == "Sync Standby"]
            return next((node for node in self.nodes if node.name in names), None)

        return wait_until(named, 60, "a synchronous standby")

    def edit_config(self, yaml: str) -> None:
        self.leader().patronictl("edit-config", "--force", "--apply", "-", text=yaml)

    def switch_over(self) -> None:
        leader, heir = self.leader(), self.synchronous_standby()
        leader.patronictl("switchover", "--force", f"--candidate={heir.name}")
        wait_until(lambda: self.leader() is heir, 60, "the switchover")


class LeadersDatabase(Database):
    """Each new session goes to the node that leads then, as it would through a proxy."""

    def __init__(self, patroni: Patroni, name: str) -> None:
        super().__init__(patroni.leader(), name)
        self._nodes = patroni.nodes

    def connect(self, user: str = SUPERUSER, *, autocommit: bool = True) -> Connection:
        return psycopg.connect(
            host=",".join(str(node.directory) for node in self._nodes),
            port=",".join(str(node.port) for node in self._nodes),
            target_session_attrs="primary",
            dbname=self.name,
            user=user,
            autocommit=autocommit,
            cursor_factory=psycopg.ClientCursor,
        )


@contextlib.contextmanager
def three_nodes() -> Iterator[Patroni]:
    with Etcd() as etcd, contextlib.ExitStack() as stack:
        password = os.urandom(16).hex()
        patroni = Patroni([stack.enter_context(Node(name, etcd, password)) for name in "abc"])
        try:
            patroni.wait_for_standbys()

            # A node that is still bootstrapping would miss a change of the configuration.
            settled = "no action. I am"
            wait_until(lambda: all(settled in n.log() for n in patroni.nodes), 60, "the nodes")
            yield patroni
        finally:
            for node in patroni.nodes:
                print(f"----- node {node.name}\n{node.log()[-20_000:]}")
                node.check_no_crash()
