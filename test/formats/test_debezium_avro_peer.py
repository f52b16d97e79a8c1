"""DebeziumAvro beside Debezium's own Avro, and Confluent's deserializer, on a real registry."""

import json
from contextlib import ExitStack
from datetime import date
from decimal import Decimal

import pytest
from test_debezium_options_peer import (
    HEARTBEAT_TOPICS,
    Variant,
    create_tables,
    differences,
    variants,
    write,
)

from harness import Stream, wait_until
from harness.apicurio import Apicurio
from harness.debezium import Connect, Debezium, connector_properties
from harness.registry import Reader

pytestmark = pytest.mark.long

NOT_DECIMALS = {"NaN", "Infinity", "-Infinity"}
ARRAYS_OF_RECORDS = {
    f"{name}[]" for name in ("numeric", "geometry", "date", "time", "timestamp(3)", "timestamptz")
}


@pytest.fixture(scope="module")
def apicurio():
    with Apicurio() as server:
        yield server


def create_avro_tables(db):
    """Without the values that stop a group, and with names that Avro forbids."""
    tables = create_tables(db)
    tables["everything"] = {
        name: ["1" if name.startswith("numeric") and v in NOT_DECIMALS else v for v in values]
        for name, values in tables["everything"].items()
    }

    # Apicurio's converter fails on an array of records if an earlier column is such a record.
    arrays = {}
    for table, columns in tables.items():
        for name in ARRAYS_OF_RECORDS & set(columns):
            db.execute(f'ALTER TABLE {table} DROP "{name}"')
            arrays[name] = columns.pop(name)
    tables["arrays"] = dict(sorted(arrays.items()))
    definitions = ", ".join(f'"{name}" {name}' for name in tables["arrays"])
    db.execute(f"CREATE TABLE arrays (id int PRIMARY KEY, {definitions})")

    # The columns are named after their types, and Debezium fails if two come out the same.
    for table, columns in tables.items():
        for number, name in enumerate(columns):
            db.execute(f'ALTER TABLE {table} RENAME "{name}" TO "{number} {name}"')
    db.execute(
        """ALTER TABLE everything RENAME "{} integer" TO integer""".format(
            list(tables["everything"]).index("integer")
        )
    )
    db.execute("""ALTER TABLE defaults ADD "é😀" smallint NOT NULL DEFAULT 3,
                  ADD n timestamp DEFAULT '2020-01-02', ADD o text DEFAULT 'é"'""")
    return tables


def plain(value):
    """Floats are compared by their text, which tells -0 from 0 and makes NaN equal to itself."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        items = [plain(item) for item in value]
        is_java_map = value and isinstance(value[0], dict) and set(value[0]) == {"key", "value"}
        return sorted(items, key=str) if is_java_map else items
    return repr(value) if isinstance(value, float) else value


def comparable(reader, record):
    """Without what names the producer or tells when it read."""
    value = plain(reader.decode(record.value))
    if value and "source" in value:
        del value["source"]["version"], value["source"]["sequence"]
        del value["ts_ms"], value["ts_us"], value["ts_ns"]
    if value and value.get("data_collections"):
        value["data_collections"].sort(key=str)
    for row in filter(None, [value, value and value.get("before"), value and value.get("after")]):
        # The end of the day is a documented departure.
        for name in [name for name in row if name.endswith("_time")]:
            if "24:00" in str(row[name]) or "'hour': 24" in str(row[name]):
                row[name] = "end of day"
    return {
        "key": record.key,
        "key schema": record.key and reader.schema(record.key),
        "value": value,
        "value schema": record.value and reader.schema(record.value),
    }


def create_paused_group(db, kafka, apicurio, prefix, variant, tables):
    variant.topics = [f"{prefix}.public.{table}" for table in tables]
    if "provide.transaction.metadata" in variant.options:
        variant.topics.append(f"{prefix}.{variant.options.get('topic.transaction', 'transaction')}")
    for topic in [*variant.topics, *(f"real.{t}" for t in variant.topics), f"ces-ddl.{prefix}"]:
        kafka.create_topic(topic)

    options = {
        "ddl_events": 1,
        "partition_key_scheme": "Table",
        "format_options": variant.format_options(),
        **apicurio.options(),
    }
    location = prefix + ".{schema}.{table}"
    Stream.create(db, kafka, *tables, topic=location, group=prefix, **options)
    db.call("ces.pause_stream_group", prefix)


def start_both(db, apicurio, debezium, prefix, variant):
    db.call("ces.resume_stream_group", prefix)
    assert db.call("ces.wait_for_delivery", "60 s", prefix), db.dicts("SELECT * FROM ces.status")

    properties = connector_properties("real.$0", schemas=True, flatten=variant.flatten)
    properties |= {"skipped.operations": "none" if variant.flatten is None else "t"}
    debezium.start(prefix, {**properties, **apicurio.converters(), **variant.options})
    debezium.wait_until_streaming()


def compare_topic(kafka, reader, debezium, topic):
    def has_caught_up():
        debezium.check()
        return kafka.count(f"real.{topic}") >= kafka.count(topic)

    try:
        wait_until(has_caught_up, 60, f"Debezium to fill real.{topic}")
    except RuntimeError as failure:
        yield f"{topic}: {str(failure).partition('Caused by')[2]:.600}"
        return
    ours, real = (kafka.records(name) for name in (topic, f"real.{topic}"))
    assert len(ours) == len(real) > 0
    for mine, theirs in zip(ours, real, strict=True):
        for difference in differences(
            (topic,), comparable(reader, mine), comparable(reader, theirs)
        ):
            if "ces has end of day" not in difference:
                yield difference


@pytest.mark.timeout(1200)
def test_schemas_and_records_are_debeziums(db, kafka, apicurio):
    tables = create_avro_tables(db)
    reader = Reader.of_url(apicurio.url)
    unicode_names = {f"{kind}.name.adjustment.mode": "avro_unicode" for kind in ("schema", "field")}
    for topic in HEARTBEAT_TOPICS:
        kafka.create_topic(topic)
        kafka.create_topic(f"real.{topic}")

    found = []
    with Connect(kafka, with_avro=True) as connect, ExitStack() as connectors:
        running = []
        for number, variant in enumerate([*variants(), Variant(unicode_names)]):
            # Most of the samples' years do not fit into 64 bits of nanoseconds.
            is_narrow = variant.options.get("time.precision.mode") == "nanoseconds"
            names = [*list(tables)[is_narrow:], "defaults"]
            prefix = "9-v_9" if variant.options is unicode_names else f"v{number}"
            debezium = connectors.enter_context(Debezium.prepare(connect, db, names))
            create_paused_group(db, kafka, apicurio, prefix, variant, names)
            running.append((debezium, prefix, variant))

        # They take turns, as the registry stops answering if twenty clients register at once.
        write(db, tables)
        for debezium, prefix, variant in running:
            start_both(db, apicurio, debezium, prefix, variant)
            for topic in variant.topics:
                found += compare_topic(kafka, reader, debezium, topic)
        for topic in HEARTBEAT_TOPICS:
            ours, real = (
                comparable(reader, wait_until(lambda name=name: kafka.records(name))[0])
                for name in (topic, f"real.{topic}")
            )
            del ours["value"]["ts_ms"], real["value"]["ts_ms"]
            found += differences((topic,), ours, real)

    assert not found, "\n".join(dict.fromkeys(found))


def confluents_values(apicurio, records):
    # Only the long tests have what these need.
    from confluent_kafka.schema_registry import SchemaRegistryClient
    from confluent_kafka.schema_registry.avro import AvroDeserializer

    deserialize = AvroDeserializer(SchemaRegistryClient({"url": apicurio.url}))
    return [(deserialize(record.key), deserialize(record.value)) for record in records]


@pytest.mark.timeout(900)
def test_confluents_deserializer_across_changes_and_outages(db, kafka, apicurio):
    tables = create_avro_tables(db)
    table_names = [*tables, "defaults"]
    for name in table_names:
        kafka.create_topic(f"c.{name}")
    kafka.create_topic("ces-ddl.c")
    options = {"topic": "c.{table}", "group": "c", "ddl_events": 1, **apicurio.options()}
    group = Stream.create(db, kafka, *table_names, **options)

    def rows(table, start=0):
        group.wait_for_delivery(120)
        pairs = confluents_values(apicurio, kafka.records(f"c.{table}")[start:])
        return [value["after"] for _, value in pairs if value and value["after"]]

    write(db, tables)
    for table, columns in tables.items():
        inserted = rows(table)[: max(map(len, columns.values()), default=1)]
        assert all(value is not None for value in inserted[0].values())
        assert len(inserted[0]) == len(columns) + 1
    by_type = {
        n.split("_", 2)[-1]: [row[n] for row in rows("everything")] for n in rows("everything")[0]
    }
    for type_name, field, convert in [
        ("numeric(12,2)", "numeric_12_2_", Decimal),
        ("bigint", "bigint", int),
        ("text", "text", str),
        ("uuid", "uuid", str),
    ]:
        expected = [convert(value) for value in tables["everything"][type_name]]
        assert by_type[field][: len(expected)] == expected
    assert rows("defaults")[0]["d"] == (date(2020, 1, 2) - date(1970, 1, 1)).days

    # A column is added while the registry hangs, and it has no default that Debezium would show.
    apicurio.request("PUT", "/config/c.extras-value", {"compatibility": "BACKWARD"})
    apicurio.freeze()
    db.execute("ALTER TABLE extras ADD added int[] NOT NULL DEFAULT '{7}'")
    db.execute("INSERT INTO extras VALUES (1000)")
    assert "schema registry" in group.wait_for_state("retrying")["last_error"]
    apicurio.thaw()
    assert rows("extras")[-1]["added"] == [7]
    assert apicurio.request("GET", "/subjects/c.extras-value/versions") == [1, 2]
    assert not any("has lost" in json.dumps(error, default=str) for error in group.errors())

    db.execute("ALTER TABLE extras ALTER added DROP DEFAULT, ALTER added TYPE text")
    db.execute("INSERT INTO extras (id, added) VALUES (1001, 'x')")
    assert "incompatible" in group.wait_for_state("stopped")["last_error"]
    apicurio.request("PUT", "/config/c.extras-value", {"compatibility": "NONE"})
    assert rows("extras")[-1]["added"] == "x"

    # It comes back empty.
    start = kafka.count("c.extras")
    apicurio.kill()
    db.execute("ALTER TABLE extras ADD more int DEFAULT 5")
    db.execute("INSERT INTO extras (id, added) VALUES (1002, 'y')")
    group.wait_for_state("retrying")
    apicurio.start()
    assert [(row["id"], row["more"]) for row in rows("extras", start)] == [(1002, 5)]
