"""The manual's consumer, fed real records in the orders that failures can give them."""

import json
import re
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from threading import Timer

import pytest
from confluent_kafka import Producer

LARGE = "é" * 300_000


@pytest.fixture
def consume(db, kafka):
    """Returns what the consumer prints for these values, when they lie in one partition."""
    page = (Path(__file__).parents[2] / "docs/consuming.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    end = {"type": "end", "source": "/", "operation": "END", "data": "{}"}
    end |= {"logicalid": f"{'f' * 36}:{'0' * 20}:{1:020}", "segmentindex": 1, "finalsegment": True}

    def run(values):
        topic = kafka.new_topic()
        producer = Producer(kafka.client_config())
        last = json.loads(values[0]) | end
        for value in [*values, json.dumps(last)]:
            producer.produce(topic, value, partition=0)
        assert producer.flush(30) == 0

        command = [sys.executable, "-c", script.replace('"example"', repr(topic))]
        with subprocess.Popen([*command, kafka.address, topic], stdout=subprocess.PIPE) as consumer:
            deadline = Timer(60, consumer.kill)
            deadline.start()
            try:
                return list(iter(lambda: json.loads(consumer.stdout.readline()), ["end", {}]))
            finally:
                deadline.cancel()
                consumer.kill()

    return run


def values_of(group):
    return [record.value for record in group.records()]


def altered(value, seconds, **attributes):
    """The record as another server would have sent it, that much later."""
    event = json.loads(value)
    time = datetime.fromisoformat(event["time"]) + timedelta(seconds=seconds)
    attributes["time"] = time.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return json.dumps(event | attributes)


def row(operation, key, value):
    return [operation, "t", {"id": str(key), "v": value}]


def test_repeats_and_late_segments(db, stream, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    group = stream("t")
    db.execute("INSERT INTO t VALUES (1, 'a'), (2, %s), (3, 'c')", LARGE)
    db.call("ces.emit", group.group, "com.example.done", '{"rows": 3}')
    one, first, second, third, three, done = values_of(group)

    # It starts inside the large event.  A crash follows inside it, a discarded producer's request
    # lands inside its repeat, and there is another crash at the end.
    values = [second, third, one, first, one, first, second, first, third, three, second, done]
    assert consume([*values, one, first, second, third, three, done]) == [
        row("INS", 1, "a"),
        row("INS", 2, LARGE),
        row("INS", 3, "c"),
        ["com.example.done", {"rows": 3}],
    ]


def test_a_late_snapshot_row(db, stream, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    db.execute("INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old')")
    group = stream("t", ddl_events=1)
    db.call("ces.snapshot", group.group)
    group.wait_for_delivery()
    db.execute("DELETE FROM t WHERE id = 1; UPDATE t SET v = 'new' WHERE id = 2")
    db.execute("TRUNCATE t")
    *chunk, delete, update, truncate = (v for v in values_of(group) if b"SNAPSHOT_" not in v)
    again = [
        value.replace(json.loads(value)["logicalid"][:8].encode(), b"0" * 8) for value in chunk
    ]

    # The last chunk is from a rewound server: it is earlier in the log, but was read later.
    rewound = altered(chunk[0], 600)
    *rows, ddl, last = consume([delete, update, *chunk, truncate, *again, rewound])
    assert rows == [row("DEL", 1, "old"), row("UPD", 2, "new"), row("INS", 3, "old")]
    assert ddl[1]["ddl"]["operation"] == "TRUNCATE"
    assert last == row("INS", 1, "old")


def test_a_second_server_hides_nothing(db, stream, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    group = stream("t")
    for key, value in enumerate(["a", LARGE, "c"]):
        db.execute("INSERT INTO t VALUES (%s, %s)", key, value)
    small, *large, last = values_of(group)

    # The copy is ahead in the log and in time, and it has used the same LSNs for other commits.
    def copied(value):
        return altered(value, 5, data=json.loads(value)["data"].replace("é", "è"))

    interleaved = [value for ours in large for value in (copied(ours), ours)]
    assert consume([copied(last), small, *interleaved, last, small]) == [
        row("INS", 2, "c"),
        row("INS", 0, "a"),
        row("INS", 1, LARGE.replace("é", "è")),
        row("INS", 1, LARGE),
        row("INS", 2, "c"),
    ]


def test_only_a_whole_snapshot_tells_of_rows_deleted_in_a_gap(db, stream, consume):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    group = stream("t", ddl_events=1)
    db.execute("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    group.remove("t")
    db.execute("DELETE FROM t WHERE id = 2")
    group.add("t")
    for row_filter in ("id = 1", None):
        db.call("ces.snapshot", group.group, "t", row_filter)
        group.wait_for_delivery()

    printed = consume(values_of(group))
    assert (
        [line for line in printed if line[0] == "GONE"] == [printed[-1]] == [["GONE", "t", ["2"]]]
    )
