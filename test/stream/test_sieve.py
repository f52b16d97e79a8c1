"""A worker drops untracked rows early, and leaves a large transaction's rows in the log.

A slot's own client does neither, so the server's reorder buffer is the reference for both.
"""

import json
import random
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from psycopg.errors import ProgramLimitExceeded

from harness import Cluster, Stream, wait_until

COLUMNS = "id int PRIMARY KEY, n int, plain text, packed text"

# The first is stored out of line as it is, and the second compressed.
PLAIN = "repeat(md5({seed}::text), 150)"
PACKED = "(SELECT repeat(string_agg(md5(({seed} + j)::text), ''), 3) FROM generate_series(1, 90) j)"


@pytest.fixture(scope="module")
def _cluster():
    # A transaction counts as large from 1 kB on.
    with Cluster({"logical_decoding_work_mem": "64kB", "autovacuum": "off"}) as cluster:
        cluster.allow_plugins("ces")
        yield cluster
        cluster.check_no_crash()


@pytest.fixture
def db(_cluster):
    database = _cluster.create_database()
    yield database
    database.drop()
    _cluster.check_no_crash()


def create(db, table):
    db.execute(f"CREATE TABLE {table} ({COLUMNS})")
    db.execute(f"ALTER TABLE {table} ALTER plain SET STORAGE EXTERNAL")


@contextmanager
def compared_with_a_client(stream):
    """Yields a list, which has the worker's records afterwards."""
    db, records = stream.db, []
    db.call("pg_create_logical_replication_slot", "reference", "ces")
    try:
        yield records
        records += [record.value.decode() for record in stream.records()]
        reference = db.column(
            "SELECT data FROM pg_logical_slot_get_changes('reference', NULL, NULL)"
        )
    finally:
        db.call("pg_drop_replication_slot", "reference")
    assert stream.errors() == []
    assert len(records) == len(reference)
    for record, expected in zip(records, reference, strict=True):
        assert json.loads(record) == json.loads(expected)


def decoded(stream):
    """What the worker's reorder buffer has replayed and spilled so far."""
    stream.wait_for_delivery()
    query = "SELECT total_txns, spill_bytes FROM pg_stat_replication_slots WHERE slot_name = %s"
    return stream.db.dicts(query, stream.slot()["slot_name"])[0]


class Session:
    """Writes to tables of its own, so that it never waits for another session."""

    def __init__(self, stream, connection, name, choices):
        self.stream, self.connection, self.choices = stream, connection, choices
        self.tracked, self.untracked, self.switched = (f"{name}_{kind}" for kind in "tus")
        self.is_switched_on = False
        self.next_id = self.savepoints = 0
        for table in (self.tracked, self.untracked, self.switched):
            create(stream.db, table)
        stream.add(self.tracked, ddl_events=1)

    def step(self):
        table = self.choices.choice([self.tracked, self.untracked, self.switched])
        writes = [self.insert, self.copy, self.upsert, self.update, self.delete]
        others = [
            self.save,
            self.roll_back_to,
            self.fail_in_a_row,
            self.migrate,
            self.end,
            self.end,
        ]
        self.choices.choice(writes * 3 + others)(table)

    def rows(self):
        first, count = self.next_id + 1, self.choices.choice([1, 1, 3, 12])
        self.next_id += count
        plain, packed = (
            self.choices.choice(["'short'", "NULL", value.format(seed="i")])
            for value in (PLAIN, PACKED)
        )
        return f"SELECT i, 0, {plain}, {packed} FROM generate_series({first}, {self.next_id}) i"

    def insert(self, table):
        self.connection.execute(f"INSERT INTO {table} {self.rows()}")

    def copy(self, table):
        rows = self.connection.execute(self.rows()).fetchall()
        with self.connection.cursor().copy(f"COPY {table} (id, n, plain, packed) FROM STDIN") as to:
            for row in rows:
                to.write_row(row)

    def upsert(self, table):
        self.next_id -= min(self.next_id, 2)
        conflict = "ON CONFLICT (id) DO UPDATE SET plain = excluded.plain"
        self.connection.execute(f"INSERT INTO {table} {self.rows()} {conflict}")
        self.next_id += 2

    def recent(self):
        return f"id > {self.next_id - self.choices.randint(1, 30)}"

    def update(self, table):
        change = self.choices.choice(["n = n + 1", f"plain = {PLAIN.format(seed='(id + n + 1)')}"])
        self.connection.execute(f"UPDATE {table} SET {change} WHERE {self.recent()}")

    def delete(self, table):
        self.connection.execute(f"DELETE FROM {table} WHERE {self.recent()} AND id % 2 = 0")

    def save(self, table):
        self.savepoints += 1
        self.connection.execute(f"SAVEPOINT s{self.savepoints}")

    def roll_back_to(self, table):
        if self.savepoints:
            self.savepoints = self.choices.randint(1, self.savepoints)
            verb = self.choices.choice(["RELEASE", "ROLLBACK TO"])
            self.connection.execute(f"{verb} s{self.savepoints}")
            self.savepoints -= 1

    def fail_in_a_row(self, table):
        """The row is too wide, which shows only once its large values are in the log."""
        with pytest.raises(ProgramLimitExceeded), self.connection.transaction():
            self.connection.execute(f"INSERT INTO wide (plain) VALUES ({PLAIN.format(seed=0)})")

    def migrate(self, table):
        table = self.choices.choice([self.tracked, self.untracked])
        number = self.choices.getrandbits(30)
        statements = [
            f"ALTER TABLE {table} ADD c{number} int",
            f"TRUNCATE {table}",
            f"CREATE TABLE made{number} AS SELECT * FROM {table}",
        ]
        self.connection.execute(self.choices.choice(statements))

    def end(self, table):
        way = self.choices.choice(["commit", "commit", "prepare", "roll back", "switch"])
        self.savepoints = 0
        if way == "prepare":
            self.connection.execute("PREPARE TRANSACTION 'p'")
            self.stream.db.execute("CREATE TEMPORARY TABLE between_phases () ON COMMIT DROP")
            self.stream.db.execute("COMMIT PREPARED 'p'")
        (self.connection.rollback if way == "roll back" else self.connection.commit)()
        if way == "switch":
            self.is_switched_on = not self.is_switched_on
            (self.stream.add if self.is_switched_on else self.stream.remove)(self.switched)


@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 21))]
)
def test_interleaved_transactions_read_as_the_server_reads_them(db, mock, seed):
    choices = random.Random(seed)
    fillers = ", ".join(f"filler{number} name DEFAULT ''" for number in range(130))
    db.execute(f"CREATE TABLE wide (plain text, {fillers})")
    db.execute("ALTER TABLE wide ALTER plain SET STORAGE EXTERNAL")
    stream = Stream.create(db, mock, "wide")
    with ExitStack() as stack:
        connections = [stack.enter_context(db.connect(autocommit=False)) for _ in range(3)]
        sessions = [Session(stream, c, f"w{i}", choices) for i, c in enumerate(connections)]
        with compared_with_a_client(stream) as records:
            for _ in range(600):
                choices.choice(sessions).step()
            for connection in connections:
                connection.commit()
    assert len(records) > 100


def test_each_row_of_a_large_transaction_has_the_columns_of_its_moment(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 1)")
    stream = Stream.create(db, mock)
    stream.add("t", ddl_events=1)
    db.execute("""INSERT INTO t SELECT generate_series(1, 100); ALTER TABLE t RENAME a TO b;
                  INSERT INTO t SELECT generate_series(101, 200); TRUNCATE t;
                  INSERT INTO t SELECT generate_series(201, 300)""")
    columns = [",".join(event.current) for event in stream.events()]
    assert columns == ["id,a"] * 100 + [""] + ["id,b"] * 100 + [""] + ["id,b"] * 100


@pytest.mark.parametrize("table", ["tracked", "untracked"])
@pytest.mark.parametrize("loses_race", [False, True])
def test_a_catalog_change_in_the_middle_of_a_row(db, mock, table, loses_race):
    """An index's expression holds the upsert between its proposal and its confirmation."""
    db.execute("""CREATE FUNCTION gate(id int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
                  BEGIN
                      IF id = 0 AND current_setting('application_name') = 'held' THEN
                          PERFORM pg_advisory_xact_lock(1);
                      END IF;
                      RETURN id;
                  END $$""")
    for name in ("tracked", "untracked"):
        db.execute(f"CREATE TABLE {name} (id int, plain text)")
        db.execute(f"ALTER TABLE {name} ALTER plain SET STORAGE EXTERNAL")
        db.execute(f"CREATE INDEX ON {name} (gate(id))")
        db.execute(f"ALTER TABLE {name} ADD PRIMARY KEY (id)")
    stream = Stream.create(db, mock)
    stream.add("tracked")
    db.execute("CREATE TABLE later (id int PRIMARY KEY)")
    upsert = f"INSERT INTO {table} VALUES (0, {PLAIN.format(seed=0)}) ON CONFLICT (id) DO NOTHING"

    with compared_with_a_client(stream), db.connect(autocommit=False) as writer:
        db.execute("INSERT INTO untracked VALUES (1); INSERT INTO later VALUES (1)")
        db.execute("SELECT pg_advisory_lock(1)")
        writer.execute("SET application_name = held")
        writer.execute("INSERT INTO tracked SELECT generate_series(1, 50)")
        with ThreadPoolExecutor() as pool:
            held = pool.submit(writer.execute, upsert)
            try:
                wait_until(lambda: db.value("SELECT count(*) FROM pg_locks WHERE NOT granted"))
                stream.add("later")
                if loses_race:
                    db.execute(f"INSERT INTO {table} (id) VALUES (0)")
            finally:
                db.execute("SELECT pg_advisory_unlock(1)")
            assert held.result().rowcount == (not loses_race)
        writer.execute("INSERT INTO later VALUES (51)")
        writer.commit()

    ids = [int(event.key["id"]) for event in stream.events()]
    assert sorted(ids) == list(range(table == "untracked", 52))


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO tracked SELECT generate_series(1, 20000)",
        "INSERT INTO untracked SELECT generate_series(1, 20000)",
        "INSERT INTO untracked SELECT i, 0, repeat('x', 5000) FROM generate_series(1, 500) i",
        "INSERT INTO untracked SELECT generate_series(1, 20000) ON CONFLICT DO NOTHING",
        "CREATE TABLE made AS SELECT generate_series(1, 20000)",
        """DO $$ BEGIN FOR i IN 1..3000 LOOP
               BEGIN INSERT INTO tracked VALUES (i); PERFORM 1 / mod(i, 3);
               EXCEPTION WHEN division_by_zero THEN END;
           END LOOP; END $$""",
    ],
)
def test_a_large_transaction_spills_nothing(db, mock, statement):
    create(db, "tracked")
    create(db, "untracked")
    stream = Stream.create(db, mock, "tracked")
    before = decoded(stream)
    db.execute(f"{statement}; INSERT INTO tracked VALUES (0)")
    after = decoded(stream)
    assert after["total_txns"] > before["total_txns"]
    assert after["spill_bytes"] == before["spill_bytes"]
    assert stream.status()["events_delivered"] == db.value("SELECT count(*) FROM tracked")


def test_transactions_of_an_untracked_table_are_not_replayed(db, mock):
    create(db, "untracked")
    stream = Stream.create(db, mock)
    db.execute("INSERT INTO untracked VALUES (0)")
    before = decoded(stream)
    for number in range(1, 31):
        value = PLAIN.format(seed=number) if number % 2 else "NULL"
        db.execute(f"INSERT INTO untracked VALUES ({number}, 0, {value}) ON CONFLICT DO NOTHING")
    assert decoded(stream) == before


@pytest.mark.parametrize(
    "joining",
    [
        "SELECT sys.sp_add_object_to_event_stream_group('g', 'public.t')",
        "ALTER TABLE parent ATTACH PARTITION t DEFAULT",
    ],
)
@pytest.mark.parametrize("separator", [";", "; COMMIT; BEGIN;"])
def test_a_table_that_was_untracked_can_join(db, mock, joining, separator):
    db.execute("CREATE TABLE parent (id int PRIMARY KEY) PARTITION BY LIST (id)")
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, group="g")
    stream.add("parent", ddl_events=1)
    db.execute("INSERT INTO t VALUES (1)")
    db.execute("DELETE FROM t")
    db.execute(f"BEGIN; {joining} {separator} INSERT INTO t VALUES (2); COMMIT")
    db.execute("INSERT INTO t VALUES (3)")
    assert [event.current["id"] for event in stream.events() if event.current] == ["2", "3"]


def test_a_users_message_does_not_pass_for_rows(db, mock):
    """The message names, in the sieve's own layout, a row that the transaction wrote once."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    position = "SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint"
    file = db.value("SELECT 1663::bigint << 32 | pg_relation_filenode('t')::bigint")
    with db.connection.transaction():
        start = db.value(position)
        db.execute("INSERT INTO t VALUES (1)")
        run = struct.pack("@iiiQQQ", 1, 1, 1, start, db.value(position), file)
        db.execute("SELECT pg_logical_emit_message(true, '', %s::bytea)", run)
    assert [event.current["id"] for event in stream.events()] == ["1"]
