"""The numbers that ces spells by itself, at the edges between its ways of doing so."""

import base64
import json
from decimal import Decimal

import pytest

from harness import Stream

POWERS = [base**n for base, count in ((2, 70), (10, 22)) for n in range(count)]
EDGES = sorted({sign * (n + step) for n in POWERS for step in (-1, 0, 1) for sign in (1, -1)})


def values(stream):
    return [json.loads(record.value) for record in stream.records()]


def test_integers_of_every_length(db, mock):
    numbers = [number for number in EDGES if -(2**63) <= number < 2**63]
    numbers += [int("1234567890987654321"[:length]) for length in range(1, 20)]
    db.execute("CREATE TABLE t (n bigint)")
    plain = Stream.create(db, mock, "t")
    debezium = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("INSERT INTO t SELECT unnest(%s::bigint[])", numbers)

    assert [event.current["n"] for event in plain.events()] == list(map(str, numbers))
    assert [value["after"]["n"] for value in values(debezium)] == numbers


def test_decimals_of_every_length_and_scale(db, mock):
    scales = [-5, -1, 0, 1, 2, 3, 4, 5, 17, 18, 19, 30]
    db.execute(
        f"CREATE TABLE t ({', '.join(f'c{i} numeric(30,{s})' for i, s in enumerate(scales))})"
    )
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    columns = ", ".join(f"n * {Decimal(1).scaleb(-scale)}" for scale in scales)
    db.execute(
        f"INSERT INTO t SELECT {columns} FROM unnest(%s::numeric[]) n", list(map(str, EDGES))
    )

    for number, value in zip(EDGES, values(stream), strict=True):
        length = (number if number >= 0 else ~number).bit_length() // 8 + 1
        expected = base64.b64encode(number.to_bytes(length, signed=True)).decode()
        assert list(value["after"].values()) == [expected] * len(scales), number


@pytest.mark.parametrize("microseconds", [0, 999, -1500])
def test_a_commit_time_at_the_start_of_1970(db, mock, microseconds):
    db.execute("CREATE TABLE t (n int)")
    stream = Stream.create(db, mock, "t", encoding="Debezium")
    db.execute("SELECT pg_replication_origin_create(current_database())")
    db.execute(f"""
        SELECT pg_replication_origin_session_setup(current_database());
        SELECT pg_replication_origin_xact_setup('0/1', timestamptz 'epoch' + '{microseconds} us');
        INSERT INTO t VALUES (1)""")
    db.execute("SELECT pg_replication_origin_session_reset()")
    db.execute("SELECT pg_replication_origin_drop(current_database())")

    (value,) = values(stream)
    times = [value["ts_ms"], value["ts_us"], value["ts_ns"]]
    assert times == [int(microseconds / 1000), microseconds, microseconds * 1000]
