"""Each format option of the Debezium encoding, held against the real Debezium."""

import itertools
import json
from contextlib import ExitStack
from dataclasses import dataclass, field

import pytest

from harness import Stream, wait_until
from harness.debezium import Connect, Debezium, connector_properties
from harness.debezium_samples import DEFINITIONS, EXTENSION_SAMPLES, samples
from harness.large_values import toast_locked

pytestmark = pytest.mark.long

SAMPLES = samples(seed=2, random_count=20)
SAMPLES["interval"] += ["-0.5 sec", "-1 year -2 mons +3 days -04:05:06.5", "100 hours"]
SAMPLES["timestamp"] += ["1969-12-31 23:59:59.9995", "2020-01-02 03:04:05.12"]
SAMPLES["bytea"] += [r"\xfbffbf"]
SAMPLES |= {
    "numeric(5,2)": ["NaN"],
    "numeric": [*SAMPLES["numeric"], "NaN", "Infinity", "-Infinity"],
    "interval(2)": ["1.25 sec"],
    "timetz(1)": ["01:02:03.4+02"],
    "time[]": ["{01:02:03}"],
    "hstore[]": ['{"a=>1"}'],
}

DEFAULTS = """
    id numeric(6,2) PRIMARY KEY DEFAULT 1.5, a numeric DEFAULT 2.50, b numeric DEFAULT random(),
    c numeric(5,2) DEFAULT random(), d date DEFAULT '2020-01-02', e time DEFAULT '01:02:03',
    f timestamp DEFAULT now(), g timestamp(3) DEFAULT '2020-01-02 03:04:05',
    h interval DEFAULT '1 day', i timestamptz DEFAULT now(),
    j circle NOT NULL DEFAULT '<(1,2),3>'"""

HEARTBEAT_TOPICS = ["__debezium-heartbeat.v0", "pulse"]
ADDED = "op,table,lsn:position,source.ts_ms,snapshot,transaction.id,total_order,txId,xmin"


@dataclass
class Variant:
    options: dict[str, str]
    flatten: dict[str, str] | None = None
    schemas: bool = True
    topics: list[str] = field(default_factory=list)

    def format_options(self):
        flat = {} if self.flatten is None else {"flatten": "true", **self.flatten}
        return ", ".join(f"{name}={value}" for name, value in (self.options | flat).items())


def variants():
    def modes(time, **others):
        return {"time.precision.mode": time} | {f"{k}.handling.mode": v for k, v in others.items()}

    def deletes(mode):
        return {"delete.tombstone.handling.mode": mode}

    transactions = {"provide.transaction.metadata": "true"}
    no_tombstones = {"tombstones.on.delete": "false"}
    return [
        Variant(
            modes("adaptive_time_microseconds", decimal="double", binary="base64")
            | transactions
            | {"heartbeat.interval.ms": "2000"}
        ),
        Variant(
            modes("connect", decimal="string", binary="hex", interval="string", hstore="map")
            | no_tombstones
        ),
        Variant(modes("isostring", binary="base64-url-safe"), flatten={}),
        Variant(
            modes("microseconds") | transactions | {"topic.transaction": "tx"},
            flatten=deletes("rewrite") | {"add.fields": ADDED},
        ),
        Variant(
            modes("nanoseconds"),
            flatten=deletes("rewrite-with-tombstone")
            | {"add.fields": "op,id", "add.fields.prefix": "cdc_"},
        ),
        Variant(modes("structured"), flatten=deletes("drop")),
        Variant(no_tombstones, flatten=deletes("delete-to-tombstone"), schemas=False),
        Variant(modes("adaptive", hstore="map"), flatten={}, schemas=False),
        Variant(
            transactions
            | {"skipped.operations": "t", "heartbeat.interval.ms": "2000"}
            | {"topic.heartbeat.name": "pulse", "topic.prefix": "v8"},
            schemas=False,
        ),
    ]


def create_tables(db):
    """Returns each table's samples."""
    db.execute(DEFINITIONS)
    extras = {}
    for extension, types in EXTENSION_SAMPLES.items():
        if db.value("SELECT true FROM pg_available_extensions WHERE name = %s", extension):
            db.execute(f"CREATE EXTENSION {extension}")
            extras |= {t: types[t] for t in types if db.value("SELECT to_regtype(%s)", t)}
    print("types of extensions:", *extras)

    tables = {"everything": SAMPLES, "extras": extras}
    for table, columns in tables.items():
        definitions = ["id int PRIMARY KEY", *(f'"{name}" {name}' for name in columns)]
        db.execute(f"CREATE TABLE {table} ({', '.join(definitions)})")
    db.execute(f"CREATE TABLE defaults ({DEFAULTS})")
    return tables


def write(db, tables):
    with db.connection.transaction():
        for table, columns in tables.items():
            count = max(map(len, columns.values()), default=1)
            for row in itertools.zip_longest(range(count), *columns.values()):
                db.execute(f"INSERT INTO {table} VALUES ({', '.join(['%s'] * len(row))})", *row)
    db.execute("INSERT INTO defaults DEFAULT VALUES")
    db.execute("""UPDATE everything SET "integer" = 5 WHERE id = 0; UPDATE defaults SET id = 2;
                  DELETE FROM everything WHERE id = 1""")
    # Debezium names a BEGIN after the first change that it reads, and ces after the first it sends.
    # The tables are empty by the TRUNCATE, since ces sends deletes where Debezium would skip it.
    db.execute("""DELETE FROM defaults; DELETE FROM extras; TRUNCATE defaults, extras;
                  INSERT INTO extras VALUES (0)""")
    for table in [*tables, "defaults"]:
        db.execute(f"INSERT INTO {table} VALUES (999)")


def parse(text):
    # Floats are tagged, so that 1.0 differs from 1.
    return text and json.loads(text, parse_float=lambda number: ("float", float(number)))


def comparable(record):
    """Without what names the producer or tells when it read, and with Java's maps in order."""
    value = parse(record.value)
    payload = value.get("payload", value) if value else None
    if payload and "source" in payload:
        del payload["source"]["version"], payload["source"]["sequence"]
        del payload["ts_ms"], payload["ts_us"], payload["ts_ns"]
    if payload and payload.get("data_collections"):
        payload["data_collections"].sort(key=str)
    return {"key": record.key, "has_value": record.value is not None, "value": value}


def is_documented_departure(path, ours, real):
    is_literal = isinstance(ours, dict) and list(ours) == ["literal"]
    is_end_of_day = path[-1] == "time" and ("24:00" in str(ours) or "'hour': 24" in str(ours))
    return (is_literal and real is None) or (is_end_of_day and real in (None, "00:00:00Z"))


def differences(path, ours, real):
    if is_documented_departure(path, ours, real):
        return
    if isinstance(ours, dict) and isinstance(real, dict) and set(ours) == set(real):
        for name in ours:
            yield from differences((*path, name), ours[name], real[name])
    elif isinstance(ours, list) and isinstance(real, list) and len(ours) == len(real):
        if path[-2:] == ("sparsevec", "vector"):
            ours, real = sorted(ours), sorted(real)
        for mine, theirs in zip(ours, real, strict=True):
            label = mine.get("field", "[]") if isinstance(mine, dict) else "[]"
            yield from differences((*path, label), mine, theirs)
    elif ours != real:
        yield f"{'/'.join(path)}: ces has {ours!s:.300}, Debezium {real!s:.300}"


def start(db, kafka, debezium, prefix, variant, tables, **table_options):
    variant.topics = [f"{prefix}.public.{table}" for table in tables]
    if "provide.transaction.metadata" in variant.options:
        variant.topics.append(f"{prefix}.{variant.options.get('topic.transaction', 'transaction')}")
    for topic in variant.topics:
        kafka.create_topic(topic)
        kafka.create_topic(f"real.{topic}")
    kafka.create_topic(f"ces-ddl.{prefix}")

    properties = connector_properties("real.$0", schemas=variant.schemas, flatten=variant.flatten)
    skipped = "none" if variant.flatten is None else "t"
    debezium.start(prefix, {**properties, "skipped.operations": skipped, **variant.options})
    stream = Stream.create(
        db,
        kafka,
        topic=prefix + ".{schema}.{table}",
        group=f"group {prefix}",
        encoding="Debezium",
        include_schemas=variant.schemas,
        ddl_events=1,
        partition_key_scheme="Table",
        format_options=variant.format_options(),
    )
    for table in tables:
        stream.add(table, **table_options)
    return stream


def compare_topic(kafka, debezium, topic):
    def has_caught_up():
        debezium.check()
        return kafka.count(f"real.{topic}") >= kafka.count(topic)

    wait_until(has_caught_up, 120, f"Debezium to fill real.{topic}")
    ours, real = ([comparable(r) for r in kafka.records(t)] for t in (topic, f"real.{topic}"))
    assert ours
    return differences((topic,), ours, real)


def compare_heartbeats(kafka, topic):
    beats = []
    for name in (topic, f"real.{topic}"):
        wait_until(lambda name=name: kafka.count(name), 60, f"a heartbeat on {name}")
        beats.append(comparable(kafka.records(name)[0]))
        value = beats[-1]["value"]
        assert isinstance(value.get("payload", value).pop("ts_ms"), int)
    return differences((topic,), *beats)


@pytest.fixture(scope="module")
def connect(_shared_kafka):
    with Connect(_shared_kafka) as worker:
        yield worker


@pytest.mark.timeout(900)
def test_every_option(db, kafka, connect):
    tables = create_tables(db)
    names = [*tables, "defaults"]
    for topic in HEARTBEAT_TOPICS:
        kafka.create_topic(topic)
        kafka.create_topic(f"real.{topic}")

    found = []
    with ExitStack() as connectors:
        running = []
        for number, variant in enumerate(variants()):
            debezium = connectors.enter_context(Debezium.prepare(connect, db, names))
            stream = start(db, kafka, debezium, f"v{number}", variant, names)
            running.append((debezium, variant))
        for debezium, _ in running:
            debezium.wait_until_streaming()

        write(db, tables)
        stream.wait_for_delivery(120)
        for debezium, variant in running:
            for topic in variant.topics:
                found += compare_topic(kafka, debezium, topic)
        for topic in HEARTBEAT_TOPICS:
            found += compare_heartbeats(kafka, topic)

    assert not found, "\n".join(dict.fromkeys(found))


LARGE = {
    "text": "repeat('a', 9000)",
    "bytea": "repeat('a', 9000)::bytea",
    "jsonb": "to_jsonb(repeat('a', 9000))",
    "hstore": "hstore('a', repeat('a', 9000))",
    "text[]": "ARRAY[repeat('a', 9000)]",
    "integer[]": "array_fill(1, '{3000}')",
    "bigint[]": "array_fill(1, '{3000}')",
    "uuid[]": "array_fill(gen_random_uuid(), '{600}')",
}
REQUIRED = {"int": "1", "int DEFAULT 7": "1", "text": "'a'", "boolean": "true", "float8": "1"}


def test_values_that_the_log_lacks(db, kafka, connect):
    columns = [*LARGE, *(f"{name} NOT NULL" for name in REQUIRED)]
    definitions = ", ".join(f"c{i} {column}" for i, column in enumerate(columns))
    db.execute(
        f"CREATE EXTENSION hstore; CREATE TABLE t (id int PRIMARY KEY, n int, {definitions})"
    )
    for i in range(len(LARGE)):
        db.execute(f"ALTER TABLE t ALTER c{i} SET STORAGE EXTERNAL")
    values = ", ".join([*LARGE.values(), *REQUIRED.values()])
    db.execute(f"INSERT INTO t SELECT generate_series(1, 2), 0, {values}")

    variant = Variant({"unavailable.value.placeholder": "gone", "hstore.handling.mode": "map"})
    with Debezium.prepare(connect, db, ["t"]) as debezium:
        start(db, kafka, debezium, "lacking", variant, ["t"], replica_identity="key")
        debezium.wait_until_streaming()
        db.execute("DELETE FROM t WHERE id = 2")

        # Otherwise ces would read the values from the table.
        with toast_locked(db, "t"):
            db.execute("UPDATE t SET n = 1")
            wait_until(lambda: kafka.count("lacking.public.t") == 3, what="the update")
            found = list(compare_topic(kafka, debezium, "lacking.public.t"))
            assert b'"gone"' in kafka.records("lacking.public.t")[-1].value

    assert not found, "\n".join(found)
