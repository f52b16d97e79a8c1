"""An application that keeps writing to the busy table, whatever else goes on."""

import threading
from hashlib import md5
from random import Random

import psycopg

from .catalog import BUSY
from .step import Violation

TABLE = f"CREATE TABLE app.{BUSY} (k1 integer PRIMARY KEY, c1 integer, c2 text, c3 integer)"

_LARGE = "(SELECT string_agg(md5(i || '{n}'), '') FROM generate_series(1, 90) AS i)"
_WRITES = [
    f"INSERT INTO app.{BUSY} VALUES ({{key}}, 0, {_LARGE}, {{n}}) ON CONFLICT DO NOTHING",
    f"UPDATE app.{BUSY} SET c2 = {_LARGE}, c3 = {{n}} WHERE k1 = {{key}}",
    f"INSERT INTO app.{BUSY} VALUES ({{key}}, 0, '') ON CONFLICT (k1) DO UPDATE SET c1 = {{n}}",
    f"UPDATE app.{BUSY} SET c1 = {{n}} WHERE k1 = {{key}}",
    f"DELETE FROM app.{BUSY} WHERE k1 = {{key}}",
]
_PAUSE = 0.03


def large_value(tag):
    """What column c2 holds when c3 is the tag."""
    return "".join(md5(f"{i}{tag}".encode()).hexdigest() for i in range(1, 91))


class Writer:
    def __init__(self, world):
        self._world = world
        self._stopping = threading.Event()
        self._thread = None
        self._error = None

    def start(self):
        self._stopping.clear()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread:
            self._thread.join()

    def check(self):
        if self._error:
            raise Violation("the application's write failed", self._error)

    def _work(self):
        rng = Random(0)
        while not self._stopping.wait(_PAUSE):
            session = None
            try:
                session = self._world.db.connect("app")
                while not self._stopping.wait(_PAUSE):
                    write = rng.choice(_WRITES)
                    session.execute(write.format(key=rng.randrange(12), n=rng.randrange(10**6)))
            except psycopg.Error as error:
                # The history takes the server away now and then.
                if session and not session.closed:
                    self._error = error
                    return
            finally:
                if session:
                    session.close()
