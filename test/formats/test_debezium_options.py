"""format_options, and what a Debezium group sends beside its rows."""

import json

import psycopg
import pytest

from harness import Stream, read_events, wait_until

TABLE = "CREATE TABLE t (id int PRIMARY KEY, v text)"


def debezium(db, mock, *tables, options=None, **others):
    return Stream.create(db, mock, *tables, encoding="Debezium", format_options=options, **others)


def values(records):
    return [record.value and json.loads(record.value) for record in records]


def side_topic(mock, name):
    mock.create_topic(name)
    return lambda: mock.records(name)


def test_options_are_read_as_people_type_them(db, mock):
    def stored(options):
        group = debezium(db, mock, options=options).group
        query = "SELECT format_options FROM ces.stream_groups WHERE stream_group_name = %s"
        return db.value(query, group)

    clean = (
        'decimal.handling.mode=string, unavailable.value.placeholder="a, ""b""", flatten=true,'
        ' add.fields="op,table:t"'
    )
    for options in [
        clean,
        "Flatten = ON ; add.fields=op, table:t, DECIMAL.handling.mode='String',"
        " unavailable.value.placeholder='a, \"b\"', tombstones.on.delete=true,",
        '\r\n "flatten"="true"\r\nunavailable.value.placeholder="a, ""b"""\r\n'
        "add.fields=op,table:t\r\ndecimal.handling.mode=string\r\n",
    ]:
        assert stored(options) == clean
    assert stored(" ") is None


REFUSED = {
    "decimal.mode=string": 'nearest is "decimal.handling.mode"',
    "transforms.unwrap.add.fields=op": 'nearest is "add.fields"',
    "time.precision.mode=iso": 'nearest is "isostring"',
    "flatten=ture": 'nearest is "true"',
    "flatten=true, add.fields=tabel": 'nearest is "table"',
    "flatten=true, add.fields=op:x,lsn:x": 'two fields named "__x"',
    "add.fields=op": "only for flattened",
    "flatten=true, flatten=false": "given twice",
    "flatten": "malformed",
    "topic.prefix='a": "malformed",
    "topic.prefix=a b": "letters, digits",
    "heartbeat.interval.ms=5s": "whole number",
    "heartbeat.interval.ms=1": "at least 100",
    "unavailable.value.placeholder=hex:abc": "two hexadecimal digits",
}


def test_a_wrong_option_is_refused_with_advice(db, mock):
    for options, advice in REFUSED.items():
        with pytest.raises(psycopg.Error, match=advice):
            debezium(db, mock, options=options)
    with pytest.raises(psycopg.Error, match='Protobuf encoding has no format option "flatten"'):
        Stream.create(db, mock, encoding="Protobuf", format_options="flatten=true")
    with pytest.raises(psycopg.Error, match="would be only a key"):
        debezium(db, mock, options="flatten=true", partition_key_scheme="None")

    db.execute('CREATE TABLE "transaction" (id int PRIMARY KEY)')
    options = "provide.transaction.metadata=true"
    with pytest.raises(psycopg.Error, match=r'collide with topic "shop\.transaction"'):
        debezium(db, mock, '"transaction"', options=options, topic="shop.{table}", group="g")


MODES = {
    "decimal.handling.mode=string": [("numeric(5,2)", "1.5", "1.50"), ("numeric", "NaN", "NAN")],
    "decimal.handling.mode=double": [
        ("money", "1.5", 1.5),
        ("numeric", "1e309", {"literal": "1" + "0" * 309}),
    ],
    "time.precision.mode=connect": [("timestamp", "1969-12-31 23:59:59.9995", -1)],
    "time.precision.mode=nanoseconds": [
        ("time", "00:00:01", 10**9),
        ("timestamp", "2263-01-01", {"literal": "2263-01-01 00:00:00"}),
    ],
    "time.precision.mode=isostring": [
        ("timestamp", "2020-01-02 03:04:05.10", "2020-01-02T03:04:05.1Z"),
        ("time", "24:00", "24:00:00Z"),
    ],
    "time.precision.mode=structured": [
        ("date", "2020-01-02", {"year": 2020, "month": 1, "day": 2, "specialValue": None}),
        ("interval", "2147483647 hours 60 min", {"literal": "2147483648:00:00"}),
    ],
    "interval.handling.mode=string, binary.handling.mode=hex, hstore.handling.mode=map": [
        ("interval", "14 mons -0.5 sec", "P1Y2M0DT0H0M-0.5S"),
        ("bytea", r"\xfbff", "fbff"),
        ("hstore", r'"N\""=>NULL, b=>NULL2', {'N"': None, "b": "NULL2"}),
    ],
}


def test_each_group_has_its_own_modes(db, mock):
    db.execute("CREATE EXTENSION hstore")
    streams = []
    for number, (options, cases) in enumerate(MODES.items()):
        types, inputs, _ = zip(*cases, strict=True)
        db.execute(
            f"CREATE TABLE t{number} ({', '.join(f'c{i} {t}' for i, t in enumerate(types))})"
        )
        streams.append(debezium(db, mock, f"t{number}", options=options))
        db.execute(f"INSERT INTO t{number} VALUES ({', '.join(['%s'] * len(inputs))})", *inputs)

    for stream, cases in zip(streams, MODES.values(), strict=True):
        (value,) = values(stream.records())
        assert list(value["after"].values()) == [case[2] for case in cases]


POINT_1_2 = "AQEAACDmEAAAAAAAAAAA8D8AAAAAAAAAQA=="


@pytest.mark.parametrize(
    ("extension", "column", "text", "expected"),
    [
        ("postgis", "geography", "POINT(1 2)", {"wkb": POINT_1_2, "srid": 4326}),
        ("vector", "vector", "[0.1,-2]", [0.1, -2]),
        ("vector", "sparsevec", "{2:0.5}/3", {"dimensions": 3, "vector": [[2, 0.5]]}),
        ("vector", "sparsevec", "{2:0.5}/40000", {"literal": "{2:0.5}/40000"}),
    ],
)
def test_types_of_extensions(db, mock, extension, column, text, expected):
    if db.value("SELECT true FROM pg_available_extensions WHERE name = %s", extension):
        db.execute(f"CREATE EXTENSION {extension}")
    if not db.value("SELECT to_regtype(%s)", column):
        pytest.skip(f"set-up has no {column} for this server")
    db.execute(f"CREATE TABLE t (v {column})")
    stream = debezium(db, mock, "t")
    db.execute("INSERT INTO t VALUES (%s)", text)

    assert [value["after"]["v"] for value in values(stream.records())] == [expected]


def test_what_a_delete_becomes(db, mock):
    flat = "flatten=true, delete.tombstone.handling.mode="
    rewritten = b'{"id":1,"v":"a","__deleted":"true"}'
    expected = {
        "flatten=true": [b"null"],
        flat + "drop": [],
        flat + "delete-to-tombstone": [None],
        flat + "rewrite-with-tombstone": [rewritten, None],
        flat + "rewrite-with-tombstone, tombstones.on.delete=false": [rewritten],
        flat + "rewrite, add.fields=op": [rewritten[:-1] + b',"__op":"d"}'],
    }
    db.execute(f"{TABLE}; INSERT INTO t VALUES (1, 'a')")
    streams = {options: debezium(db, mock, "t", options=options) for options in expected}
    whole = debezium(db, mock, "t", options="tombstones.on.delete=false")
    db.execute("DELETE FROM t")

    assert {o: [r.value for r in stream.records()] for o, stream in streams.items()} == expected
    assert [value["op"] for value in values(whole.records())] == ["d"]


def test_a_truncation_is_a_record_before_the_rows_that_follow_it(db, mock):
    db.execute(f"""{TABLE} PARTITION BY LIST (id); CREATE TABLE part PARTITION OF t DEFAULT;
        CREATE TABLE other PARTITION OF t FOR VALUES IN (9);
        CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.t VALUES (2); RETURN NULL; END';
        CREATE TRIGGER refill AFTER TRUNCATE ON t EXECUTE FUNCTION refill()""")
    stream = debezium(db, mock, "t", ddl_events=1, partition_key_scheme="Table")
    ddl = side_topic(mock, f"ces-ddl.{stream.group}")
    db.execute("SET LOCAL ces.allow_untracked_ddl = on; INSERT INTO t VALUES (1); TRUNCATE t")
    db.execute("TRUNCATE part")

    records = stream.records()
    assert [value and value["op"] for value in values(records)] == ["c", "t", "c", "d", None]
    truncation = json.loads(records[1].value)
    assert (records[1].key, truncation["before"], truncation["after"]) == (None, None, None)
    assert truncation["source"]["table"] == "t"
    assert [event.content["operation"] for event in read_events(ddl())] == ["TRUNCATE_PARTITION"]


@pytest.mark.parametrize("options", ["skipped.operations=t", "flatten=true"])
def test_a_truncation_without_a_record_is_a_ddl_event(db, mock, options):
    db.execute(TABLE)
    stream = debezium(db, mock, "t", ddl_events=1, options=options, partition_key_scheme="Table")
    ddl = side_topic(mock, f"ces-ddl.{stream.group}")
    db.execute("TRUNCATE t")

    assert stream.records() == []
    assert [event.content["operation"] for event in read_events(ddl())] == ["TRUNCATE"]


def test_a_truncation_shares_the_one_partition_of_its_tables_rows(db, mock):
    db.execute(TABLE)
    stream = debezium(db, mock, "t", ddl_events=1, partition_key_scheme="Table", partitions=50)
    db.execute("INSERT INTO t VALUES (1); TRUNCATE t; INSERT INTO t VALUES (2)")

    assert len({record.partition for record in stream.records()}) == 1
    assert [value["op"] for value in values(stream.records())] == ["c", "t", "c"]


def test_a_compacted_topic_is_a_risk_for_truncations(db, mock):
    db.execute(TABLE)
    for name, options in {"sends": None, "skips": "skipped.operations=t"}.items():
        compact = {"topic_options": "cleanup.policy=compact", "ddl_events": 1}
        debezium(
            db, mock, "t", options=options, group=name, partition_key_scheme="Table", **compact
        )

    (warning,) = [row for row in db.rows("SELECT * FROM ces.check_setup()") if "TRUNC" in str(row)]
    assert "sends" in str(warning)


def test_a_parent_is_truncated_only_with_its_childrens_rows(db, mock):
    db.execute(f"{TABLE}; CREATE TABLE kid () INHERITS (t); INSERT INTO kid VALUES (1)")
    stream = debezium(db, mock, "t", ddl_events=1, partition_key_scheme="Table")
    db.execute("TRUNCATE ONLY t")
    assert stream.records() == []
    db.execute("TRUNCATE t")
    assert [value["op"] for value in values(stream.records())] == ["t"]


def test_transactions_are_counted_for_each_group(db, mock):
    db.execute(f"{TABLE}; CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (0)")
    stream = debezium(db, mock, "t", options="provide.transaction.metadata=true, topic.prefix=p")
    boundaries = side_topic(mock, "p.transaction")
    stream.add("u", row_filter="id < 5", snapshot=1)
    (snapshot_row,) = values(wait_until(stream.records))
    db.execute("INSERT INTO u VALUES (7)")
    db.execute("INSERT INTO t VALUES (1); INSERT INTO u VALUES (1), (8); UPDATE t SET id = 2")

    assert (snapshot_row["transaction"], snapshot_row["source"]["name"]) == (None, "p")
    blocks = [value["transaction"] for value in values(stream.records())[1:] if value]
    assert [(b["total_order"], b["data_collection_order"]) for b in blocks] == [
        (1, 1),
        (2, 1),
        (3, 2),
        (4, 3),
    ]
    begin, end = values(boundaries())
    assert len({part["id"].split(":")[0] for part in (begin, *blocks, end)}) == 1
    assert (begin["status"], end["status"], end["event_count"]) == ("BEGIN", "END", 4)
    assert end["data_collections"] == [
        {"data_collection": "public.t", "event_count": 3},
        {"data_collection": "public.u", "event_count": 1},
    ]


def test_heartbeats_come_only_while_a_group_sends(db, mock):
    def beating(name):
        read = side_topic(mock, f"__debezium-heartbeat.{name}")
        debezium(db, mock, options="heartbeat.interval.ms=100", group=name)
        return lambda: [value["ts_ms"] for value in values(read())]

    def now():
        return db.value("SELECT extract(epoch FROM clock_timestamp()) * 1000")

    def wait_for_beats(read):
        start = now()
        wait_until(lambda: sum(time > start for time in read()) >= 3, what="heartbeats")

    paused, running = beating("paused"), beating("running")
    wait_for_beats(paused)
    db.call("ces.pause_stream_group", "paused")
    wait_for_beats(running)
    pause = now()
    wait_for_beats(running)
    end_of_pause = now()
    db.call("ces.resume_stream_group", "paused")
    wait_for_beats(paused)

    assert [time for time in paused() if pause < time < end_of_pause - 1] == []
    assert len(running()) <= (running()[-1] - running()[0]) / 100 + 3


def test_the_check_of_a_destination_covers_the_side_topics(db, mock):
    db.execute(TABLE)
    stream = debezium(db, mock, "t", ddl_events=1, options="topic.ddl.name=changes")
    mock.set_topic_error("changes", 29)  # TOPIC_AUTHORIZATION_FAILED
    steps = db.dicts("SELECT * FROM ces.check_destination(%s)", stream.group)
    assert any("changes" in step["detail"] for step in steps if step["result"] == "failed"), steps


@pytest.mark.long
def test_a_resent_transaction_has_the_same_records(db, kafka):
    db.execute(TABLE)
    kafka.create_topic("p.transaction")
    stream = debezium(db, kafka, "t", options="provide.transaction.metadata=true, topic.prefix=p")
    db.execute("INSERT INTO t SELECT generate_series(1, 100000)")
    wait_until(lambda: kafka.count(stream.topic))
    db.call("pg_terminate_backend", stream.worker_pid())
    stream.wait_for_delivery(120)

    rows = {record.value for record in kafka.scan(stream.topic)}
    assert sorted(json.loads(row)["transaction"]["total_order"] for row in rows) == list(
        range(1, 100001)
    )
    boundaries = dict.fromkeys(record.value for record in kafka.records("p.transaction"))
    assert [json.loads(value)["event_count"] for value in boundaries] == [None, 100000]
