"""Debezium's JDBC sink and Flink stay equal to the tables, with the manual's settings."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import Stream, wait_until
from harness.database import SUPERUSER
from harness.debezium import Connect
from harness.flink import Flink
from harness.ports import HOST

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

MANUAL = (Path(__file__).parents[2] / "docs" / "sinks.md").read_text()
PARTITIONS = 4
TABLES = ["orders", "codes"]
DEFINITIONS = """
    CREATE TABLE orders (id bigint PRIMARY KEY, total numeric(12,2) NOT NULL, rate numeric,
                         note text DEFAULT 'none', placed timestamptz, body text);
    CREATE TABLE codes (code text NOT NULL UNIQUE, uses int)"""
FILL = """
    INSERT INTO orders (id, total, rate, note, placed)
    SELECT n, n * 1.25 - 100, n / 7.0, CASE WHEN n %% 3 > 0 THEN 'é' || n END, now()
    FROM generate_series(%(first)s, %(last)s) AS n ON CONFLICT DO NOTHING;
    INSERT INTO codes SELECT 'c' || n, n FROM generate_series(%(first)s, %(last)s) AS n
    ON CONFLICT DO NOTHING"""
# No write touches this row, so that it lasts until the truncation.
LARGE = """INSERT INTO orders (id, total, body)
           SELECT -1, 0, string_agg(md5(n::text), '') FROM generate_series(1, 20000) AS n"""
WRITES = [
    FILL,
    "UPDATE orders SET total = total + 0.01, note = NULL WHERE id BETWEEN %(first)s AND %(last)s",
    "DELETE FROM orders WHERE id = %(first)s",
    "UPDATE orders SET id = nextval('ids') WHERE id = %(first)s",
    "UPDATE codes SET uses = uses + 1 WHERE code = 'c' || %(first)s",
    "UPDATE codes SET code = 'c' || nextval('ids') WHERE code = 'c' || %(first)s",
    "DELETE FROM codes WHERE code = 'c' || %(first)s",
]
STEPS = {
    "the snapshot": "UPDATE orders SET total = 1 WHERE id = -1",
    "added columns": """ALTER TABLE orders ADD plain int, ADD state text NOT NULL DEFAULT 'new',
                                           ADD token uuid DEFAULT gen_random_uuid();
                        ALTER TABLE codes ADD weight numeric(6,2) DEFAULT 1.5""",
    "a truncation": f"TRUNCATE orders, codes; {FILL % {'first': 1500, 'last': 2500}}",
}


def from_manual(language, word):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
    (block,) = [block for block in blocks if word in block]
    return block


@contextmanager
def live_writes(db):
    """Writes go on from before the block until after it."""
    is_over = threading.Event()
    done = []

    def write():
        rng = random.Random(1)
        with db.connect() as session:
            while not is_over.is_set() and len(done) < 20_000:
                first = rng.randrange(3000)
                session.execute(rng.choice(WRITES), {"first": first, "last": first + 2})
                done.append(first)

    def wait_for_more():
        enough = min(len(done) + 100, 20_000)
        wait_until(lambda: len(done) >= enough or writer.done(), what="the writer")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            wait_for_more()
            yield
            wait_for_more()
        finally:
            is_over.set()
        writer.result()


def create_group(db, kafka, prefix, **options):
    for table in TABLES:
        kafka.create_topic(f"{prefix}.public.{table}", PARTITIONS, {"max.message.bytes": "4000000"})
    kafka.create_topic(f"ces-ddl.{prefix}")
    topic = prefix + ".{schema}.{table}"
    options |= {"encoding": "Debezium", "ddl_events": 1}
    return Stream.create(db, kafka, topic=topic, group=prefix, **options)


def live_through(db, stream, check):
    """Calls check() after each step, when all has been delivered."""
    db.execute("CREATE SEQUENCE ids START 10000")
    db.execute(FILL % {"first": 1, "last": 2000})
    db.execute(LARGE)
    for step, statement in STEPS.items():
        with live_writes(db):
            for table in TABLES if step == "the snapshot" else []:
                stream.add(table, snapshot=1)
            db.execute(statement)
        stream.wait_for_delivery(120)
        check(step)
    assert db.rows("SELECT * FROM ces.gap") == []


@pytest.fixture(scope="module")
def connect(_shared_kafka):
    with Connect(_shared_kafka, jars="jdbc-sink") as worker:
        yield worker


def start_sink(connect, prefix, target):
    lines = from_manual("properties", "JdbcSinkConnector").replace("shop", prefix).splitlines()
    config = dict(line.split("=", 1) for line in lines) | {
        "name": prefix,
        "connection.url": f"jdbc:postgresql://{HOST}:{target.cluster.port}/{target.name}",
        "connection.username": SUPERUSER,
        "connection.password": target.cluster.password,
    }
    connect.request("PUT", f"/connectors/{prefix}/config", config)


def contents(db, table):
    """Numbers compare by value, since Debezium drops an unconstrained numeric's trailing zeros."""
    return {tuple(sorted(row.items())) for row in db.dicts(f"TABLE {table}")}


@pytest.mark.parametrize("scheme", ["PrimaryKey", "Table"])
def test_the_jdbc_sink_keeps_a_second_server_equal(db, new_cluster, kafka, connect, scheme):
    target = new_cluster().create_database()
    for database in (db, target):
        database.execute(DEFINITIONS)
        if database.value("SELECT true FROM pg_available_extensions WHERE name = 'postgis'"):
            print("with PostGIS")
            database.execute("""CREATE EXTENSION postgis; ALTER TABLE codes ADD place geometry""")
    if db.value("SELECT to_regtype('geometry')"):
        db.execute("""ALTER TABLE codes ALTER place SET DEFAULT
                      ST_SetSRID(ST_MakePoint(floor(random() * 90), 2.5), 4326)""")
    prefix = kafka.unused_topic_name()
    options = {"partition_key_scheme": scheme, "include_schemas": 1}
    if scheme != "Table":
        options["format_options"] = "skipped.operations=t"
    stream = create_group(db, kafka, prefix, **options)
    start_sink(connect, prefix, target)

    def differences():
        connect.check(prefix)
        return [str(row)[:400] for t in TABLES for row in contents(db, t) ^ contents(target, t)]

    def check(step):
        try:
            wait_until(lambda: not differences(), 60)
        except TimeoutError:
            pytest.fail("\n".join([f"after {step}:", *sorted(differences())[:10]]))
        assert min(len(contents(target, table)) for table in TABLES) > 500

    try:
        live_through(db, stream, check)
    finally:
        connect.request("DELETE", f"/connectors/{prefix}")


def test_flinks_count_is_the_tables(db, kafka):
    db.execute(DEFINITIONS)
    prefix = kafka.unused_topic_name()
    options = "decimal.handling.mode=string, skipped.operations=t"
    stream = create_group(db, kafka, prefix, format_options=options)
    script = from_manual("flinksql", "debezium-json")
    script = script.replace("shop", prefix).replace("kafka:9092", kafka.address)
    *statements, query = (part.strip() for part in script.split(";")[:-1])
    statements += [
        "CREATE TABLE answer (n BIGINT, total DECIMAL(38,2)) WITH ('connector' = 'print')",
        f"INSERT INTO answer {query}",
    ]

    def check(step):
        expected = [str(value) for value in db.rows(query)[0]]
        try:
            wait_until(lambda: flink.result() == expected, 180)
        except TimeoutError:
            assert flink.result() == expected, f"after {step}"

    with Flink(statements) as flink:
        live_through(db, stream, check)
