"""An application that keeps writing to whatever tables it finds, while they are migrated."""

import itertools
import random
import threading
from collections import Counter
from contextlib import contextmanager

from projects import BOOKKEEPING
from psycopg import errors

from harness.waiting import wait_until

MAX_ROUNDS = 100_000
ROWS_WANTED = 60

# For each table, its columns that have no default, each with an expression for a new value.
COLUMNS = """
    SELECT c.oid::regclass::text, array_agg(ARRAY[quote_ident(attname), format('(%%s)::%%s',
        CASE WHEN k.oid IS NOT NULL
             THEN (SELECT format('SELECT %%I FROM %%s ORDER BY random() LIMIT 1',
                                 r.attname, r.attrelid::regclass)
                   FROM pg_attribute AS r WHERE (r.attrelid, r.attnum) = (confrelid, confkey[1]))
             WHEN typtype = 'e'
             THEN format('SELECT unnest(enum_range(NULL::%%I)) ORDER BY random() LIMIT 1', typname)
             WHEN typcategory = 'B' THEN 'random() < 0.5'
             WHEN typcategory = 'D' THEN 'now() - random() * interval ''99 days'''
             WHEN typcategory = 'N' THEN 'random() * 99999'
             WHEN typcategory = 'S' THEN '(random() * 999999)::int'
             ELSE $$format('{"n":%%s, "é":"\\""}', random())$$ END,
        format_type(atttypid, atttypmod))])
    FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid JOIN pg_type AS t ON t.oid = atttypid
    LEFT JOIN pg_constraint AS k ON (conrelid, contype, conkey[1]) = (c.oid, 'f', attnum)
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r' AND relname <> ALL (%s)
      AND attnum > 0 AND NOT atthasdef AND attidentity = ''
    GROUP BY c.oid"""

# A write may meet a constraint, a migration's lock, or a table that has just changed.
EXPECTED = (
    errors.IntegrityError,
    errors.DataError,
    errors.LockNotAvailable,
    errors.UndefinedTable,
    errors.UndefinedColumn,
    errors.UndefinedObject,
    errors.DatatypeMismatch,
)


def statements(table, columns):
    names, values = (", ".join(parts) for parts in zip(*columns, strict=True))
    one_row = f"ctid = (SELECT ctid FROM {table} ORDER BY random() LIMIT 1)"
    is_full = f"(SELECT count(*) FROM {table}) > {ROWS_WANTED}"
    yield f"INSERT INTO {table} ({names}) VALUES ({values})"
    yield f"UPDATE {table} SET {' = '.join(random.choice(columns))} WHERE {one_row}"
    yield f"DELETE FROM {table} WHERE {one_row} AND (random() < 0.2 OR {is_full})"


class Writer:
    def __init__(self, db):
        self.written = Counter()
        self._connection = db.connect()
        self._rounds = 0
        self._failure = None
        self._turn = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        # Giving up at once keeps the writer out of deadlocks with a migration.
        self._connection.execute("SET lock_timeout = '50ms'; SET jit = off")
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join()
        self._connection.close()

    @contextmanager
    def paused(self):
        with self._turn:
            yield

    def wait_for_rounds(self, count=10):
        """A round writes to each table."""
        goal = self._rounds + count
        wait_until(lambda: self._failure or self._rounds >= goal, what="the writer")
        if self._failure:
            raise self._failure

    def _run(self):
        try:
            while self._rounds < MAX_ROUNDS and not self._stopping.wait(0.02):
                with self._turn:
                    self._write_round()
                self._rounds += 1
        except Exception as failure:
            self._failure = failure

    def _write_round(self):
        tables = self._connection.execute(COLUMNS, [BOOKKEEPING]).fetchall()
        for statement in itertools.chain.from_iterable(itertools.starmap(statements, tables)):
            try:
                self.written[statement.split()[0]] += self._connection.execute(statement).rowcount
            except EXPECTED:
                continue
