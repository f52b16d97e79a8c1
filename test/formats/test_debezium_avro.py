"""The DebeziumAvro encoding, read with Apache Avro's library through a stand-in registry."""

import json

import pytest

from harness import Stream, wait_until
from harness.registry import schema_id


def row_fields(envelope):
    return {field["name"]: field for field in envelope["fields"][0]["type"][1]["fields"]}


def test_changes_have_typed_keys_and_values(db, mock, registry):
    db.execute("""CREATE TABLE t (id smallint PRIMARY KEY, price numeric(6,2), tags text[],
                                  note text DEFAULT 'none', ratio real, ok boolean NOT NULL,
                                  ssn text)""")
    mock.create_topic("shop.t")
    group = Stream.create(
        db,
        mock,
        topic="shop.{table}",
        group="g",
        ddl_events=1,
        partition_key_scheme="Table",
        **registry.options(),
    )
    group.add("t", column_masks="ssn=redact:3")
    db.execute("""INSERT INTO t VALUES (-1, -1.29, '{é,NULL}', NULL, 0.5, true, 'secret');
                  UPDATE t SET note = 'x'; DELETE FROM t; TRUNCATE t""")
    group.wait_for_delivery()

    row = {"id": -1, "price": b"\xff\x7f", "tags": ["é", None], "note": None}
    row |= {"ratio": 0.5, "ok": True, "ssn": "***"}
    pairs = registry.reader.pairs(mock.records("shop.t"))
    assert [
        (key, value and (value["op"], value["before"], value["after"])) for key, value in pairs
    ] == [
        ({"id": -1}, ("c", None, row)),
        ({"id": -1}, ("u", row, row | {"note": "x"})),
        ({"id": -1}, ("d", row | {"note": "x"}, None)),
        ({"id": -1}, None),
        (None, ("t", None, None)),
    ]
    assert pairs[0][1]["source"]["table"] == "t"
    assert registry.versions("shop.t-key") == [
        {
            "type": "record",
            "name": "Key",
            "namespace": "shop.public.t",
            "fields": [{"name": "id", "type": {"type": "int", "connect.type": "int16"}}],
            "connect.name": "shop.public.t.Key",
        }
    ]

    # The slot's own client has no registry.
    db.cluster.allow_plugins("ces")
    db.execute("SELECT pg_create_logical_replication_slot('own', 'ces', true)")
    db.execute("INSERT INTO t (id, ok) VALUES (2, false)")
    (line,) = db.column("SELECT data FROM pg_logical_slot_peek_changes('own', NULL, NULL)")
    db.execute("SELECT pg_drop_replication_slot('own')")
    assert json.loads(line)["after"]["id"] == 2


def test_a_backlog_registers_its_versions_in_order(db, mock, registry):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    group = Stream.create(db, mock, "t", ddl_events=1, **registry.options())
    db.call("ces.pause_stream_group", group.group)
    changes = [
        "SELECT",
        "ALTER TABLE t ADD a text",
        "ALTER TABLE t ADD b numeric(4,1) NOT NULL DEFAULT -1.5",
        # This is how Django adds a column.
        "ALTER TABLE t ADD c numeric NOT NULL DEFAULT 1; ALTER TABLE t ALTER c DROP DEFAULT",
    ]
    for number, change in enumerate(changes):
        db.execute(change)
        db.execute(f"INSERT INTO t VALUES ({number}{', NULL, 1, 1' * (number == 3)})")
    db.call("ces.resume_stream_group", group.group)

    rows = [value["after"] for _, value in registry.reader.pairs(group.records())]
    assert [list(row) for row in rows] == [["id", *"abc"[:count]] for count in range(4)]
    versions = [row_fields(version) for version in registry.versions(f"{group.topic}-value")]
    assert [list(fields) for fields in versions] == [list(row) for row in rows]
    assert "default" not in versions[2]["id"]
    assert [versions[3][name]["default"] for name in "abc"] == [
        None,
        "ñ",
        {"scale": 0, "value": ""},
    ]
    assert group.errors() == []


@pytest.mark.parametrize(
    ("mode", "namespace", "names"),
    [
        ("avro", "a_b.public._1_x_y", ["_1st", "a_b", "a_u0020b", "_", "_u00e8", "__"]),
        pytest.param(
            "avro_unicode",
            "a_u002db.public._u0031_u005fx_u002dy",
            ["_u0031st", "a_u002db", "a_u0020b", "_u00e9", "_u00e8", "_ud83d_ude00"],
            marks=pytest.mark.long,
        ),
    ],
)
def test_names_are_adjusted_and_kept_apart(db, mock, registry, mode, namespace, names):
    db.execute("""CREATE TABLE "1 x-y" ("1st" int, "a-b" int, "a b" int PRIMARY KEY,
                                        é int, è int, "😀" int)""")
    strategies = (
        "key.subject.name.strategy=io.confluent.kafka.serializers.subject.RecordNameStrategy,"
        "value.subject.name.strategy=topicrecordnamestrategy"
    )
    modes = f"schema.name.adjustment.mode={mode}, field.name.adjustment.mode={mode}"
    options = f"topic.prefix=a-b, flatten=true, {modes}, {strategies}"
    group = Stream.create(db, mock, '"1 x-y"', format_options=options, **registry.options())
    db.execute('INSERT INTO "1 x-y" VALUES (0, 1, 2, 3, 4, 5); DELETE FROM "1 x-y"')

    key = {names[2]: 2}
    row = {name: number for number, name in enumerate(names)}
    assert registry.reader.pairs(group.records()) == [(key, row), (key, None)]
    assert list(registry.subjects) == [f"{namespace}.Key", f"{group.topic}-{namespace}.Value"]


@pytest.mark.long
def test_transactions_heartbeats_and_ddl(db, mock, registry):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    mock.create_topic("p.transaction")
    options = "provide.transaction.metadata=true, heartbeat.interval.ms=100, topic.prefix=p"
    group = Stream.create(db, mock, "t", ddl_events=1, format_options=options, **registry.options())
    db.execute("INSERT INTO t VALUES (1), (2); ALTER TABLE t ADD a int")
    group.wait_for_delivery()

    (_, begin), (key, end) = registry.reader.pairs(mock.records("p.transaction"))
    assert (begin["status"], end["status"], key["id"]) == ("BEGIN", "END", end["id"])
    assert end["data_collections"] == [{"data_collection": "public.t", "event_count": 2}]
    values = [value for _, value in registry.reader.pairs(group.records())]
    assert [value["transaction"]["total_order"] for value in values] == [1, 2]
    assert "ADD_COLUMN" in json.loads(mock.records("ces-ddl.p")[0].value)["data"]
    beats = wait_until(lambda: mock.records("__debezium-heartbeat.p"))
    assert registry.reader.decode(beats[0].key) == {"serverName": "p"}


@pytest.mark.long
@pytest.mark.parametrize("value", ["'NaN', NULL", "1, '{{1},{2}}'"])
def test_a_value_that_avro_cannot_hold_stops_the_group(db, mock, registry, value):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2), a int[])")
    group = Stream.create(db, mock, "t", **registry.options())
    db.execute(f"INSERT INTO t VALUES (1, {value}); INSERT INTO t VALUES (2)")

    assert "cannot hold its value" in group.wait_for_state("stopped")["last_error"]
    db.call("ces.set_aside_event", group.group)
    assert [key for key, _ in registry.reader.pairs(group.records())] == [{"id": 2}]


@pytest.mark.long
def test_schemas_that_avro_could_refuse(db, mock, registry):
    db.execute("""CREATE TABLE t (id int PRIMARY KEY, a numeric(2,5), b numeric(2,-3),
                                  c float8 DEFAULT 'NaN', d point, e circle,
                                  f numeric, g numeric)""")
    group = Stream.create(db, mock, "t", **registry.options())
    db.execute("INSERT INTO t VALUES (1, 0.00012, 12000, 2, '(1,2)', '<(3,4),5>', 1.5, NULL)")

    (record,) = group.records()
    row = registry.reader.decode(record.value)["after"]
    assert (row["a"], row["b"], row["c"], row["e"]["radius"]) == (b"\x0c", b"\x0c", 2, 5)
    fields = row_fields(registry.reader.schema(record.value))
    assert not any("logicalType" in fields[name]["type"][1] for name in "ab")
    assert fields["c"] == {"name": "c", "type": ["null", "double"], "default": None}
    assert schema_id(record.key) != schema_id(record.value)
