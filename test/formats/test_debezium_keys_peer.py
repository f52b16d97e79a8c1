"""Keys and masks in the Debezium encoding, held against the real Debezium."""

import json
from random import Random

import pytest

from harness import Stream, wait_until
from harness.debezium import Connect, Debezium, converters, routing

pytestmark = pytest.mark.long

ROW = "a int NOT NULL DEFAULT 5, b text NOT NULL, c int, v int"

# Each table has those columns, and then these statements and options.
TABLES = {
    "by_name": ("CREATE UNIQUE INDEX y ON {0} (a); CREATE UNIQUE INDEX x ON {0} (c, b)", {}),
    "only_identity": (
        "CREATE UNIQUE INDEX only_i ON {0} (b);ALTER TABLE {0} REPLICA IDENTITY USING INDEX only_i",
        {},
    ),
    "later_identity": (
        "ALTER TABLE {0} ADD CONSTRAINT i1 UNIQUE (a), ADD CONSTRAINT i2 UNIQUE (b);"
        "ALTER TABLE {0} REPLICA IDENTITY USING INDEX i2",
        {},
    ),
    "clustered": (
        "ALTER TABLE {0} ADD CONSTRAINT c1 UNIQUE (a), ADD CONSTRAINT c2 UNIQUE (b);"
        "ALTER TABLE {0} CLUSTER ON c2",
        {},
    ),
    "computed": (
        "CREATE UNIQUE INDEX e1 ON {0} (a, lower(b)); CREATE UNIQUE INDEX e2 ON {0} (b)",
        {},
    ),
    "partial": ("CREATE UNIQUE INDEX ON {0} (a) WHERE a > 0", {}),
    "covering": ("CREATE UNIQUE INDEX ON {0} (b) INCLUDE (a)", {}),
    "covering_key": ("ALTER TABLE {0} ADD PRIMARY KEY (b) INCLUDE (a)", {}),
    "deferred": ("ALTER TABLE {0} ADD PRIMARY KEY (a) DEFERRABLE", {}),
    "excluding": ("ALTER TABLE {0} ADD PRIMARY KEY (b, a)", {"excluded_columns": "a"}),
    "given": ("ALTER TABLE {0} ADD PRIMARY KEY (a)", {"key_columns": "c, b"}),
}

MASKED = """id int PRIMARY KEY, stars text, short text, fits varchar(3), bytes bytea, digest text,
            narrow varchar(10), padded char(40)"""
MASKS = """stars=redact:4, short=truncate:3, fits=truncate:3, bytes=truncate:3,
           digest=digest:SHA-256:salt, narrow=digest:SHA-256:salt, padded=digest:MD5:salt"""
PROPERTIES = {
    "column.exclude.list": "public.excluding.a",
    "message.key.columns": "public.given:c,b",
    "column.mask.with.4.chars": "public.masked.stars",
    "column.truncate.to.3.chars": "public.masked.(short|fits|bytes)",
    "column.mask.hash.v2.SHA-256.with.salt.CzQMA0cB5K": "public.masked.(digest|narrow)",
    "column.mask.hash.v2.MD5.with.salt.CzQMA0cB5K": "public.masked.padded",
}
NAMES = [*TABLES, "masked", "doubles", "singles"]


def floats(limit):
    """Below the limit, from which on Java 17 writes more digits than later releases do."""
    random = Random(1)
    edges = ["0", "1", "-1.5", "0.001", "0.00099", "9999999", "1e7", "1e10", "3.4e38", "1e-37"]
    edges += ["NaN", "Infinity", "-Infinity"]
    written = [f"{random.randrange(10**7)}e{random.randint(-20, 0)}" for _ in range(500)]
    drawn = [repr(random.uniform(-limit, limit) / 10 ** random.randrange(30)) for _ in range(500)]
    return [*edges, *written, *drawn]


def write_rows(db):
    for name in TABLES:
        db.execute(f"""
            INSERT INTO {name} VALUES (1, 'x', 3, 0), (2, 'y', NULL, 0); UPDATE {name} SET v = 1;
            UPDATE {name} SET a = 7 WHERE a = 1; UPDATE {name} SET b = 'z' WHERE a = 2;
            DELETE FROM {name}""")
    db.execute("""
        INSERT INTO masked VALUES (1, 'sécret', 'sécret', 'ab', 'secret', 'sécret', 'secret', 'x');
        INSERT INTO masked VALUES (2); UPDATE masked SET digest = ''; DELETE FROM masked""")
    for table, kind, values in [
        ("doubles", "float8", floats(2**53)),
        ("singles", "float4", floats(2**24)),
    ]:
        db.execute(
            f"INSERT INTO {table} SELECT unnest(%s::text[])::{kind} ON CONFLICT DO NOTHING", values
        )


def comparable(record):
    """The key's bytes, and what the value says of the row."""
    if record.value is None:
        return record.key, None
    value = json.loads(record.value)
    return (
        record.key,
        value["schema"]["fields"][0],
        [value["payload"][name] for name in ("op", "before", "after")],
    )


def test_keys_and_masks_equal_debeziums(db, kafka):
    db.execute(f"CREATE TABLE masked ({MASKED})")
    db.execute(
        "CREATE TABLE doubles (k float8 PRIMARY KEY); CREATE TABLE singles (k real PRIMARY KEY)"
    )
    db.call("ces.create_credential", "salt", "Mask Secret", "CzQMA0cB5K")
    for name in NAMES:
        kafka.create_topic(f"keys.public.{name}", 1)
        kafka.create_topic(f"real.keys.public.{name}", 1)

    stream = Stream.create(
        db,
        kafka,
        "doubles",
        "singles",
        topic="keys.{schema}.{table}",
        group="g",
        encoding="Debezium",
        include_schemas=1,
    )
    stream.add("masked", column_masks=MASKS)
    for name, (statements, options) in TABLES.items():
        db.execute(f"CREATE TABLE {name} ({ROW}); {statements.format(name)}")
        stream.add(name, **options)

    with Connect(kafka) as connect, Debezium.prepare(connect, db, NAMES) as debezium:
        debezium.start("keys", {**converters(schemas=True), **routing("real.$0"), **PROPERTIES})
        debezium.wait_until_streaming()
        write_rows(db)
        stream.wait_for_delivery()

        def has_caught_up():
            debezium.check()
            return kafka.count("real.keys.public.singles") >= kafka.count("keys.public.singles")

        wait_until(has_caught_up, 120, "Debezium to catch up")

    for name in NAMES:
        ours, real = (kafka.records(f"{prefix}keys.public.{name}") for prefix in ("", "real."))
        assert ours
        for our_record, real_record in zip(ours, real, strict=True):
            assert comparable(our_record) == comparable(real_record), name
