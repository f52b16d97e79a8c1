"""ces.from_debezium(), and the real connector whose JSON it takes."""

import json

import psycopg
import pytest

from harness import wait_until
from harness.debezium import Connect, Debezium, converters, routing

SCHEMA = """
    CREATE TABLE orders (id int PRIMARY KEY, total numeric(6,2), note text, placed date);
    CREATE TABLE "Users" (id int PRIMARY KEY, email text, phone text, password text);
    CREATE TABLE readings (sensor int, taken int, value float8);
    CREATE TABLE orders_old (id int PRIMARY KEY);
    ALTER TABLE "Users" REPLICA IDENTITY FULL; ALTER TABLE readings REPLICA IDENTITY FULL;
    CREATE SCHEMA sales CREATE TABLE leads (id int PRIMARY KEY)"""
SALT = "CzQMA0cB5K"
BASE = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "database.password": "hunter2",
    "tasks.max": 1,
    "topic.prefix": "shop",
    **converters(schemas=False),
}
LOGICAL = {
    "transforms": "one",
    "transforms.one.type": "io.debezium.transforms.ByLogicalTableRouter",
    "transforms.one.topic.regex": "(.*)orders(.*)",
    "transforms.one.topic.replacement": "$1all_orders",
    "table.include.list": "public.orders.*",
}
FLATTEN = {"transforms": "f", "transforms.f.type": "io.debezium.transforms.ExtractNewRecordState"}


def avro(name, **settings):
    return {
        f"{part}.converter{key}": value
        for part in ("key", "value")
        for key, value in {"": name, **{f".{k}": v for k, v in settings.items()}}.items()
    }


@pytest.fixture
def translate(db, mock):
    db.execute(SCHEMA)
    return lambda connector: db.call("ces.from_debezium", json.dumps(connector), mock.address)


@pytest.fixture
def group_of(translate, apply):
    """Returns the group for BASE with these properties, once ces.apply() has accepted it."""

    def run(properties):
        document = translate(BASE | properties)
        assert apply(document, dry_run=1)
        assert "hunter2" not in str(document)
        return document["stream_groups"][0]

    return run


def test_wrappings(translate):
    bare = translate({"name": "n", **BASE})
    assert bare["stream_groups"][0]["stream_group_name"] == "n"
    assert translate({"name": "n", "config": BASE, "tasks": []}) == bare
    assert translate({"metadata": {"name": "n"}, "spec": {"config": BASE}}) == bare


def test_lists_are_anchored_and_blind_to_case(db, translate, apply):
    def tables(properties):
        rows = apply(translate(BASE | properties), dry_run=1)
        names = [row["object_name"] for row in rows if row["kind"] == "table"]
        return sorted(name.split(".")[1].strip('"') for name in names)

    db.execute("""CREATE TABLE sales.parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
                  CREATE TABLE sales.part PARTITION OF sales.parts DEFAULT""")
    public = ["Users", "orders", "orders_old", "readings"]
    assert tables({"table.include.list": r"PUBLIC\.users, ^public.orders$"}) == ["Users", "orders"]
    assert tables({"table.whitelist": r"\Qpublic.\Eo{1\,2}rders_.*"}) == ["orders_old"]
    assert tables({"table.exclude.list": r"public\..*s"}) == ["leads", "orders_old", "part"]
    assert tables({"schema.exclude.list": "sales"}) == public
    assert tables({"schema.include.list": "s.*", "table.include.list": ".*ds"}) == ["leads"]
    by_root = {"schema.include.list": "sales", "publish.via.partition.root": True}
    assert tables(by_root) == ["leads", "parts"]

    db.execute("CREATE PUBLICATION dbz_publication FOR TABLE orders (id, total) WHERE (id > 5)")
    (entry,) = translate(BASE)["stream_groups"][0]["tables"]
    assert (entry["included_columns"], entry["row_filter"]) == (["id", "total"], "(id > 5)")


def test_later_tables_and_columns_follow_the_rules(db, mock, translate, apply):
    connector = BASE | {
        "schema.include.list": "public",
        "table.exclude.list": ".*_old",
        "column.exclude.list": r".*\.password",
        f"column.mask.hash.v2.SHA-256.with.salt.{SALT}": r".*\.email",
        "snapshot.mode": "no_data",
        **routing("all"),
    }
    db.call("ces.create_credential", "another", "Mask Secret", "something else")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="has its salt") as caught:
        translate(connector)
    assert SALT not in str(caught.value)
    db.call("ces.create_credential", "salt", "Mask Secret", SALT)
    document = translate(connector)
    assert SALT not in str(document)

    mock.create_topic("all")
    apply(document)
    assert apply(translate(connector)) == []
    db.execute("""
        CREATE TABLE later (id int PRIMARY KEY, password text, email text);
        CREATE TABLE later_old (id int PRIMARY KEY); CREATE TABLE sales.later (id int PRIMARY KEY);
        ALTER TABLE orders ADD password text""")
    db.execute("""INSERT INTO later VALUES (1, 'p', 'e'); INSERT INTO later_old VALUES (1);
                  INSERT INTO sales.later VALUES (1); INSERT INTO orders VALUES (1)""")
    assert db.call("ces.wait_for_delivery", "30 s")
    later, order = (json.loads(record.value)["after"] for record in mock.records("all"))
    assert (list(later), len(later["email"])) == (["id", "email"], 64)
    assert list(order) == ["id", "total", "note", "placed"]


def test_settings(group_of):
    def topic(properties):
        return group_of(properties)["destination_location"].split("/")[1]

    last_part = {**routing("cdc-$3"), "transforms.route.regex": r"([^.]+)\.([^.]+)\.([^.]+)"}
    of_public = {**routing("$1"), "transforms.route.regex": r"shop\.public\.(.*)"}
    assert topic({}) == "shop.{schema}.{table}"
    assert topic(last_part) == "cdc-{table}"
    assert topic(of_public | {"schema.include.list": "public"}) == "{table}"
    uniqueness = {"transforms.one.key.enforce.uniqueness": "false"}
    assert topic(LOGICAL | uniqueness) == "shop.{schema}.all_orders"

    group = group_of(
        FLATTEN
        | routing("x.$0")
        | {
            "transforms": "f, route",
            "transforms.f.drop.tombstones": False,
            "transforms.f.delete.handling.mode": "rewrite",
            "transforms.f.add.fields": "op,source.ts_ms",
            "decimal.handling.mode": "String",
            "heartbeat.interval.ms": 5000,
            "topic.creation.default.partitions": "3",
            "topic.creation.default.cleanup.policy": "compact,delete",
        }
    )
    assert group["topic_options"] == 'partitions=3, cleanup.policy="compact,delete"'
    assert group["format_options"] == (
        "decimal.handling.mode=string, skipped.operations=t, heartbeat.interval.ms=5000, "
        "topic.prefix=shop, topic.heartbeat.name=x.__debezium-heartbeat.shop, flatten=true, "
        'delete.tombstone.handling.mode=rewrite-with-tombstone, add.fields="op,source.ts_ms"'
    )
    assert group["tables"][-1] == {
        "object_name": "sales.leads",
        "replica_identity": "key",
        "snapshot": True,
    }

    assert group_of({"key.converter": None, "value.converter": ""})["include_schemas"]
    url = {"schema.registry.url": "http://127.0.0.1:1", "auto.register.schemas": False}
    group = group_of(avro("io.confluent.connect.avro.AvroConverter", **url))
    assert (group["encoding"], group["schema_registry"]) == ("DebeziumAvro", "http://127.0.0.1:1")
    assert "auto.register.schemas=false" in group["format_options"]
    apicurio = {
        "apicurio.registry.url": "http://127.0.0.1:1/apis/registry/v2",
        "apicurio.registry.as-confluent": "true",
        "apicurio.registry.headers.enabled": "false",
        "apicurio.registry.use-id": "contentId",
    }
    group = group_of(avro("io.apicurio.registry.utils.converter.AvroConverter", **apicurio))
    assert group["schema_registry"] == "http://127.0.0.1:1/apis/ccompat/v6"


def test_what_has_no_equal_is_refused_by_name(translate):
    for name, value, others in [
        ("connector.class", "io.debezium.connector.mysql.MySqlConnector", {}),
        ("skipped.operations", "d", {}),
        ("snapshot.mode", "initial_only", {}),
        ("snapshot.select.statement.overrides", "public.orders", {}),
        ("column.propagate.source.type", ".*", {}),
        ("field.name.adjustment.mode", "avro", {}),
        ("decimal.handling.mode", "exact", {}),
        ("column.exclude.lists", "public.Users.password", {}),
        ("column.include.list", "public.orders.id", {}),
        ("table.include.list", r"\p{Lu}+", {}),
        ("table.include.list", "${env:TABLES}", {}),
        ("table.exclude.list", "a", {"table.include.list": "b"}),
        ("topic.prefix", None, {}),
        ("key.converter", "org.apache.kafka.connect.storage.StringConverter", {}),
        ("key.converter", BASE["key.converter"], {"key.converter.schemas.enable": "true"}),
        ("value.converter.decimal.format", "NUMERIC", {}),
        ("transforms.f.type", "io.debezium.transforms.outbox.EventRouter", FLATTEN),
        ("transforms.f.add.headers", "op", FLATTEN),
        ("transforms.f.predicate", "p", FLATTEN),
        ("transforms.one.key.enforce.uniqueness", None, LOGICAL),
        ("transforms.route.regex", ".*orders", routing("mine")),
    ]:
        with pytest.raises(psycopg.DatabaseError, match=f'"{name}"'):
            translate(BASE | others | {name: value})
    with pytest.raises(psycopg.DatabaseError, match=r"salt\.\.\.\.\": ces has only the hash with"):
        translate(BASE | {f"column.mask.hash.SHA-256.with.salt.{SALT}": ".*"})


def test_a_call_that_is_mistyped_logs_no_password(db, cluster):
    position = cluster.log_position()
    with pytest.raises(psycopg.errors.UndefinedFunction):
        db.call("ces.from_debezium", json.dumps(BASE))
    assert "from_debezium" in cluster.log(position)
    assert "hunter2" not in cluster.log(position)


CONNECTORS = {
    "plain": converters(schemas=True) | {"table.exclude.list": r".*_OLD"},
    "tuned": converters(schemas=False)
    | {
        "table.include.list": r"public\.(orders|users), public.readings",
        "column.exclude.list": r".*\.password",
        "column.truncate.to.3.chars": "public.orders.note",
        "column.mask.with.5.chars": "public.users.phone",
        f"column.mask.hash.v2.SHA-256.with.salt.{SALT}": "public.users.email",
        "message.key.columns": "public.readings:taken,sensor",
        "decimal.handling.mode": "string",
        "time.precision.mode": "connect",
        "topic.creation.default.partitions": "1",
        "topic.creation.default.replication.factor": "1",
        **FLATTEN,
        **routing("cdc.$1"),
        "transforms": "f,route",
        "transforms.f.delete.tombstone.handling.mode": "rewrite",
        "transforms.f.add.fields": "op,table,lsn",
        "transforms.route.regex": r"tuned\.public\.(.*)",
    },
}
WRITES = """
    INSERT INTO orders VALUES (1, 1.5, 'a long note', '2020-01-02'), (2, NULL, NULL, NULL);
    INSERT INTO "Users" VALUES (1, 'a@example.com', '555', 'secret');
    INSERT INTO readings VALUES (1, 2, 0.5); INSERT INTO orders_old VALUES (1);
    UPDATE orders SET total = 2; UPDATE orders SET id = 3 WHERE id = 2;
    UPDATE "Users" SET phone = '556'; UPDATE readings SET value = 1;
    DELETE FROM orders; DELETE FROM "Users"; DELETE FROM readings"""


def comparable(record):
    """Without what names the producer or tells when it read."""
    value = record.value and json.loads(record.value)
    payload = value and value.get("payload", value)
    if payload and "source" in payload:
        del payload["source"]["version"], payload["source"]["sequence"]
        del payload["ts_ms"], payload["ts_us"], payload["ts_ns"]
    return record.key, value


@pytest.fixture(scope="module")
def connect(_shared_kafka):
    with Connect(_shared_kafka) as worker:
        yield worker


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize("prefix", CONNECTORS)
def test_a_real_connector_is_taken_over_by_one_statement(db, kafka, connect, prefix):
    db.execute(SCHEMA)
    db.call("ces.create_credential", "salt", "Mask Secret", SALT)
    tables = ["orders", "Users", "readings"]
    topics = [f"{'cdc' if prefix == 'tuned' else 'plain.public'}.{table}" for table in tables]
    for topic in topics if prefix == "plain" else []:
        kafka.create_topic(topic)

    with Debezium.prepare(connect, db, [f'"{t}"' for t in [*tables, "orders_old"]]) as debezium:
        debezium.start(prefix, CONNECTORS[prefix])
        debezium.wait_until_streaming()
        connector = json.dumps(connect.request("GET", f"/connectors/{debezium.name}"))
        db.execute("SELECT ces.apply(ces.from_debezium(%s, %s))", connector, kafka.address)
        assert db.column("SELECT state FROM ces.status") == ["paused"]

        db.execute(WRITES)
        for table in tables:
            db.execute(f'INSERT INTO "{table}" VALUES (987654321)')

        def has_all(topic):
            debezium.check()
            records = kafka.records(topic) if topic in kafka.topics() else []
            return records and b"987654321" in (records[-1].value or b"") and len(records)

        counts = [wait_until(lambda t=t: has_all(t), 60, f"Debezium to fill {t}") for t in topics]

    db.call("ces.resume_stream_group", debezium.name)
    assert db.call("ces.wait_for_delivery", "60 s")
    for topic, count in zip(topics, counts, strict=True):
        records = [comparable(record) for record in kafka.records(topic)]
        assert count > 3
        assert records[count:] == records[:count]
