"""From any configuration, any document: the result is what the routines make of the document.

The model in this file says what a document means, and is held against ces's public views.
"""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch

import pytest

from harness import read_events

TABLES = ["public.a1", "public.a2", "public.b1", "other.a1"]
COLUMNS = ["id", "x", "y"]
PATTERNS = ["*.*", "public.*", "public.a*"]  # the most specific last
SCHEMA = "CREATE SCHEMA other;" + "".join(
    f"CREATE TABLE {table} (id int PRIMARY KEY, x text, y text);" for table in TABLES
)


def some(rng, chance, **choices):
    return {key: rng.choice(values) for key, values in choices.items() if rng.random() < chance}


def random_table(rng, name, group, may_keep_identity):
    entry = {"object_name": name} | some(
        rng,
        0.25,
        ddl_events=[True, False],
        allow_partition_switch=[True, False],
        snapshot=[True] if "*" in name else [True, False],
        row_filter=["(id > 0)", "((id % 2) = 0)"],
        column_masks=["x=hash", "x=null, y=truncate:2"],
        key_columns=["id"],
    )
    lists = rng.choice([{"included_columns": ["id", "id, x"]}, {"excluded_columns": ["y", "x, y"]}])
    entry |= some(rng, 0.4, **lists)
    if may_keep_identity and rng.random() < 0.3:
        return entry | {"replica_identity": "key"}
    entry |= some(rng, 0.2, include_old_values=[False, True])
    if group.get("encoding") != "Debezium":
        entry |= some(rng, 0.2, include_all_columns=[False], max_column_size_kb=[1, 2])
    return entry


def random_group(rng, name, address, may_keep_identity):
    group = {
        "stream_group_name": name,
        "destination_type": "Kafka",
        "destination_location": f"{address}/{name}{rng.randrange(2)}",
    } | some(
        rng,
        0.3,
        encoding=["JSON", "Binary", "Protobuf", "Debezium"],
        max_message_size_kb=[128, 256, 1024],
        partition_key_scheme=["Table", "StreamGroup", "Column"],
        first_segment_index=[0, 1],
        ddl_events=[True, False],
        client_options=["linger.ms=1", "batch.size=1000, linger.ms=2"],
        topic_options=["partitions=2"],
    )
    if group.get("partition_key_scheme") == "Column":
        group["partition_key_column_name"] = "id"
    if group.get("encoding") == "Debezium":
        group |= some(rng, 0.5, include_schemas=[True], format_options=["flatten=true"])
    else:
        group |= some(rng, 0.3, max_column_size_kb=[8, 16])
    names = [n for n in PATTERNS if rng.random() < 0.2] + [n for n in TABLES if rng.random() < 0.4]
    group["tables"] = [
        {"object_name": n, "exclude": True}
        if rng.random() < 0.15
        else random_table(rng, n, group, may_keep_identity)
        for n in rng.sample(names, len(names))
    ]
    return group


def random_document(rng, address):
    captures = rng.random() < 0.5
    instances = [
        {"source_schema": "public", "source_name": table, "capture_instance": f"i{number}"}
        | {"role_name": rng.choice([None, "postgres"])}
        | some(rng, 0.3, captured_column_list=["id, x"], supports_net_changes=[False])
        for number, table in enumerate(rng.sample(["a1", "a2", "b1"], 2))
        if captures and rng.random() < 0.7
    ]
    groups = [random_group(rng, n, address, not captures) for n in "gh" if rng.random() < 0.8]
    return {"stream_groups": groups, "capture_instances": instances}


def deciding_entries(group):
    entries = {entry["object_name"]: entry for entry in group["tables"]}
    for table in TABLES:
        matches = [name for name in [*PATTERNS, table] if name in entries and fnmatch(table, name)]
        if matches and not entries[matches[-1]].get("exclude"):
            yield table, entries[matches[-1]]


def build_with_routines(db, document):
    for group in document["stream_groups"]:
        db.call("sys.sp_create_event_stream_group", **(without(group, "tables")))
        for table, entry in deciding_entries(group):
            settings = without(entry, "object_name", "snapshot")
            name = group["stream_group_name"]
            db.call("sys.sp_add_object_to_event_stream_group", name, table, **settings)
    for instance in document["capture_instances"]:
        db.call("sys.sp_cdc_enable_table", **instance)


def without(entry, *keys):
    return {key: value for key, value in entry.items() if key not in keys}


def meaning(db):
    """What the public views and the catalog show, but for identifiers and history."""
    queries = {
        "TABLE ces.stream_groups": ["stream_group_id"],
        "SELECT name, client_options FROM ces.group_config": [],
        "TABLE ces.stream_tables": ["table_id", "enable_lsn", "mirrored", "pattern"],
        "SELECT * FROM sys.sp_cdc_help_change_data_capture()": [
            *("object_id", "source_object_id", "start_lsn", "create_date")
        ],
        "SELECT oid::regclass, relreplident FROM pg_class WHERE relname ~ '^[ab][12]$'": [],
    }
    has_cdc = db.value("SELECT ces_internal.is_enabled('cdc')")
    return [
        sorted((without(row, *ignored) for row in db.dicts(query)), key=str)
        for query, ignored in queries.items()
        if has_cdc or "cdc" not in query
    ]


@pytest.mark.parametrize(
    ("seed", "rounds"),
    [(1, 4), *(pytest.param(seed, 100, marks=pytest.mark.long) for seed in (2, 3))],
)
def test_any_document_from_any_configuration(db, new_db, mock, apply, seed, rounds):
    rng = random.Random(seed)
    model = new_db()
    # Under topic_options, ces asks the mock to create what is missing, which it cannot.
    for name in ("g", "g0", "g1", "h", "h0", "h1"):
        for side in ("", "ces-ddl.", "ces-outbox."):
            mock.create_topic(side + name)
    for database in (db, model):
        database.execute(SCHEMA)
        database.call("sys.sp_enable_event_stream")
        database.call("sys.sp_cdc_enable_db")

    for number in range(rounds):
        document = random_document(rng, mock.address)
        print(number, json.dumps(document))
        foretold = apply(document, dry_run=1)
        assert apply(document) == foretold
        assert db.call("ces.wait_for_delivery", "30 s")
        assert apply(document) == []
        exported = db.call("ces.export")
        assert apply(exported) == []

        for source in (document, exported):
            with model.connection.transaction(force_rollback=True):
                build_with_routines(model, source)
                assert meaning(db) == meaning(model)
        mirrors = "SELECT stream_group_name, schema_name || '.' || table_name, mirrored"
        mirrored = {(g, t): m for g, t, m in db.rows(f"{mirrors} FROM ces.stream_tables")}
        for group in document["stream_groups"]:
            for table, entry in deciding_entries(group):
                actual = mirrored[group["stream_group_name"], table]
                assert actual == entry.get("snapshot", actual)
    assert db.rows("TABLE ces.gap") == []


def write_until(db, stop):
    """Returns each row's id, with the number of the document that was in force at its commit."""
    written = {}
    with db.connect() as session:
        while not stop.is_set() and len(written) < 5000:
            with session.transaction():
                session.execute("INSERT INTO a1 VALUES (%s, 'x', 'y')", [len(written)])
                written[len(written)] = session.execute("TABLE in_force").fetchone()[0]
            stop.wait(0.002)
    return written


def sent_rows(mock, topic):
    """Yields each row that the topic has, with its encoding."""
    for record in mock.records(topic):
        value = json.loads(record.value)
        if "after" in value:
            yield "Debezium", value["after"]
        else:
            yield from (("JSON", event.current) for event in read_events([record]))


@pytest.mark.parametrize(("seed", "rounds"), [(1, 8), pytest.param(2, 100, marks=pytest.mark.long)])
def test_each_row_is_sent_by_the_settings_in_force(db, mock, apply, seed, rounds):
    rng = random.Random(seed)
    db.execute(SCHEMA + "CREATE TABLE in_force AS SELECT 0 AS number")

    def choose():
        return {
            "group": rng.choice("gggh"),
            "encoding": rng.choice(["JSON", "JSON", "Debezium"]),
            "name": rng.choice(["public.a1", "public.a*"]),
            "hidden": rng.choice("xy"),
            "modulus": rng.choice([1, 1, 2]),
        }

    def document(choice):
        table = {
            "object_name": choice["name"],
            "excluded_columns": choice["hidden"],
            "row_filter": f"id % {choice['modulus']} = 0",
        }
        group = {
            "stream_group_name": choice["group"],
            "destination_type": "Kafka",
            "destination_location": f"{mock.address}/{choice['group']}{choice['encoding']}",
            "encoding": choice["encoding"],
        }
        return {"stream_groups": [group | {"tables": [table]}]}

    topics = [group + encoding for group in "gh" for encoding in ("JSON", "Debezium")]
    for topic in topics:
        mock.create_topic(topic, 8)
    choices = [choose()]
    apply(document(choices[0]))
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until, db, stop)
        try:
            while len(choices) <= rounds:
                choice = choose()
                with db.connection.transaction():
                    db.execute("UPDATE in_force SET number = %s", len(choices))
                    apply(document(choice))
                choices.append(choice)
                assert db.call("ces.wait_for_delivery", "30 s")
        finally:
            stop.set()
    written = writer.result()
    assert len(set(written.values())) > rounds / 2
    assert db.call("ces.wait_for_delivery", "30 s")

    expected = {
        (
            c["group"] + c["encoding"],
            c["encoding"],
            row,
            ",".join(sorted({*COLUMNS} - {c["hidden"]})),
        )
        for row, c in ((row, choices[number]) for row, number in written.items())
        if row % c["modulus"] == 0
    }
    assert expected == {
        (topic, encoding, int(row["id"]), ",".join(sorted(row)))
        for topic in topics
        for encoding, row in sent_rows(mock, topic)
    }
    assert db.rows("TABLE ces.gap") == []
