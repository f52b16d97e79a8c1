"""Writers that go on through crashes and failovers."""

import itertools
import threading
from random import Random

import psycopg

from harness import Database, wait_until

# The columns that no DDL touches, by table.
COLUMNS = {"item": ["id", "n", "note"], "part": ["id", "zone", "n"], "journal": ["n", "note"]}

# These never change, and are only for snapshots of their kind.
STILL_TABLES = ["converging", "exact"]
STILL_ROWS = 5000

SCHEMA = f"""
    CREATE TABLE item (id int PRIMARY KEY, n bigint, note text);
    CREATE TABLE part (id int, zone int, n bigint, PRIMARY KEY (id, zone)) PARTITION BY LIST (zone);
    CREATE TABLE part_0 PARTITION OF part FOR VALUES IN (0);
    CREATE TABLE part_rest PARTITION OF part DEFAULT;
    CREATE TABLE journal (n bigint, note text);
    CREATE TABLE bulk (id serial PRIMARY KEY, padding text);
    CREATE TABLE converging AS SELECT generate_series(1, {STILL_ROWS}) AS id;
    CREATE TABLE exact AS TABLE converging;
    ALTER TABLE converging ADD PRIMARY KEY (id);
    ALTER TABLE exact ADD PRIMARY KEY (id);
    CREATE SEQUENCE version"""

ROLLED_BACK = "rolled back"

_WRITES = [
    "INSERT INTO item VALUES (%(a)s, nextval('version'), 'new') ON CONFLICT DO NOTHING",
    "UPDATE item SET n = nextval('version') WHERE id BETWEEN %(a)s AND %(a)s + 3",
    "UPDATE item SET id = %(b)s, n = nextval('version') WHERE id = %(a)s",
    "DELETE FROM item WHERE id = %(a)s",
    "INSERT INTO part VALUES (%(a)s, mod(%(b)s, 3), nextval('version')) ON CONFLICT DO NOTHING",
    "UPDATE part SET zone = mod(%(b)s, 3), n = nextval('version') WHERE id = %(a)s",
    "DELETE FROM part WHERE id = %(a)s",
    "INSERT INTO journal VALUES (nextval('version'), 'entry')",
    "DELETE FROM journal WHERE mod(n, 200) = %(a)s",
    f"SAVEPOINT s; INSERT INTO journal VALUES (0, '{ROLLED_BACK}'); ROLLBACK TO s",
]

_RARE_WRITES = [
    # Stored out of line; later updates leave it unchanged.
    """UPDATE item
       SET note = (SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 99))
       WHERE id = %(a)s""",
    # Needs several segments.
    """UPDATE item SET note = repeat('"', 50000) WHERE id = %(a)s;
       DELETE FROM item WHERE id = %(a)s""",
    "ALTER TABLE item ADD COLUMN IF NOT EXISTS extra int DEFAULT 7",
    "ALTER TABLE item DROP COLUMN IF EXISTS extra",
    "ALTER TABLE part ADD COLUMN IF NOT EXISTS extra text",
    "ALTER TABLE part DROP COLUMN IF EXISTS extra",
    "CLUSTER item USING item_pkey",
    "CREATE TABLE scratch (v text); INSERT INTO scratch VALUES ('x'); DROP TABLE scratch",
]

WRITERS = 3
PAUSE = 0.01
LIGHT_PAUSE = 0.1
RARE_SHARE = 0.004
MAX_TRANSACTIONS = 10_000_000


class Load:
    """Set self.db to follow a failover."""

    def __init__(self, db: Database, seed: int, pause: float = PAUSE) -> None:
        self.db = db
        self.commits = 0
        self._pause = pause
        self._stop = threading.Event()
        self._budget = itertools.count()
        self._threads = [
            threading.Thread(target=self._write, args=(Random(seed * WRITERS + n),))
            for n in range(WRITERS)
        ]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def wait_for_commits(self, count):
        target = self.commits + count
        wait_until(lambda: self.commits >= target, 60, "the load to commit")

    def _write(self, rng):
        while self._may_go_on():
            try:
                with self.db.connect(autocommit=False) as session:
                    while self._may_go_on():
                        self._transact(session, rng)
            except psycopg.OperationalError:
                continue

    def _may_go_on(self):
        return not self._stop.wait(self._pause) and next(self._budget) < MAX_TRANSACTIONS

    def _transact(self, session, rng):
        try:
            session.execute("SET LOCAL lock_timeout = '200ms'")
            for _ in range(rng.randint(1, 5)):
                statement = rng.choice(_RARE_WRITES if rng.random() < RARE_SHARE else _WRITES)
                session.execute(statement, {"a": rng.randrange(200), "b": rng.randrange(200)})
            if rng.random() < 0.1:
                session.execute("INSERT INTO journal VALUES (0, %s)", [ROLLED_BACK])
                session.rollback()
            else:
                session.commit()
                self.commits += 1
        except (
            psycopg.errors.UniqueViolation,
            psycopg.errors.LockNotAvailable,
            psycopg.errors.SerializationFailure,
            psycopg.errors.DeadlockDetected,
        ):
            session.rollback()
