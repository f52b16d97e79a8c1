"""Stands before a broker's listener, and holds a request back as a slow network or proxy might."""

import socket
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol, Self

from .ports import HOST

_LENGTH_AND_TYPE = struct.Struct(">ih")
_LONGEST_HOLD = 300


def _shut(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        connection.shutdown(how)


class Relay:
    def __init__(self, target: str) -> None:
        self.traps: list[Trap] = []
        self._target = (HOST, int(target.rsplit(":", 1)[1]))
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        _shut(self._listener)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection(self._target) as broker:
            for connection in client, broker:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            answers = threading.Thread(target=self._answer, args=(broker, client), daemon=True)
            answers.start()
            with suppress(OSError):
                self._forward(client, broker)
            _shut(broker, socket.SHUT_WR)
            answers.join()

    def _forward(self, client: socket.socket, broker: socket.socket) -> None:
        with client.makefile("rb") as requests:
            while len(head := requests.read(_LENGTH_AND_TYPE.size)) == _LENGTH_AND_TYPE.size:
                length, api = _LENGTH_AND_TYPE.unpack(head)
                request = head + requests.read(length - 2)
                trap = next((trap for trap in list(self.traps) if trap.catches(api)), None)
                if trap:
                    trap.hold(client)
                try:
                    broker.sendall(request)
                finally:
                    if trap:
                        trap.forwarded.set()

    @staticmethod
    def _answer(broker: socket.socket, client: socket.socket) -> None:
        with suppress(OSError):
            while data := broker.recv(1 << 16):
                with suppress(OSError):
                    client.sendall(data)
        _shut(client)


class _Relayed(Protocol):
    relay: Relay


class Trap:
    """Holds the next request of a type, and all behind it on its connection, until release().

    The broker gets it then, even if its sender has gone.
    """

    def __init__(
        self, nodes: Iterable[_Relayed], api: int, *, breaks_connection: bool = False, skip: int = 0
    ) -> None:
        self.forwarded = threading.Event()
        self._api = api
        self._breaks_connection = breaks_connection
        self._to_skip = skip
        self._lock = threading.Lock()
        self._caught = threading.Event()
        self._released = threading.Event()
        self._relays = [node.relay for node in nodes]
        for relay in self._relays:
            relay.traps.append(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def has_caught(self, timeout: float = 30) -> bool:
        return self._caught.wait(timeout)

    def release(self) -> None:
        while self._relays:
            self._relays.pop().traps.remove(self)
        self._released.set()
        if self._caught.is_set():
            self.forwarded.wait(30)

    def catches(self, api: int) -> bool:
        with self._lock:
            self._to_skip -= api == self._api
            return api == self._api and self._to_skip == -1

    def hold(self, client: socket.socket) -> None:
        if self._breaks_connection:
            _shut(client)
        self._caught.set()
        self._released.wait(_LONGEST_HOLD)
