"""Random histories: changes, applied to the table as it was, give the table as it became."""

import contextlib
from random import Random

import psycopg
import pytest

from harness import wait_until
from harness.capture import Capture
from harness.threads import in_threads

KEYS = 40
WRITERS = 3

# The key is (id, part).  The partitions differ in the order of their columns.
SCHEMA = """
    CREATE TABLE t (id int, part text, n int, body text, PRIMARY KEY (id, part))
        PARTITION BY LIST (part);
    CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a');
    CREATE TABLE t_b (gone int, body text, n int, part text NOT NULL, id int NOT NULL);
    ALTER TABLE t_b DROP COLUMN gone, ALTER body SET STORAGE external;
    ALTER TABLE t ATTACH PARTITION t_b FOR VALUES IN ('b')"""


def statement(rng):
    key, other, part = rng.randrange(KEYS), rng.randrange(KEYS), rng.choice("ab")
    body = rng.choice(["NULL", "'short'", f"repeat('{other}', 3000)"])
    return rng.choice(
        [
            *[f"INSERT INTO t VALUES ({key}, '{part}', {other}, {body})"] * 3,
            f"INSERT INTO t SELECT i, '{part}', 0 FROM generate_series({key}, {key + 3}) AS i"
            " ON CONFLICT (id, part) DO UPDATE SET n = t.n + 1",
            f"UPDATE t SET n = n + 1 WHERE id BETWEEN {key} AND {key + 2}",
            f"UPDATE t SET body = {body} WHERE id = {key}",
            f"UPDATE t SET n = n WHERE id = {key}",
            f"UPDATE t SET id = {other} WHERE id = {key}",
            f"UPDATE t SET part = '{part}' WHERE id = {key}",
            f"DELETE FROM t WHERE id BETWEEN {key} AND {key + 1}",
        ]
    )


def write_until(stop, db, rng):
    """Ends quietly if the server is killed."""
    with contextlib.suppress(psycopg.OperationalError), db.connect() as session:
        session.execute("SET lock_timeout = '20ms'")
        for _ in range(5000):
            if stop.is_set():
                return
            with session.transaction(force_rollback=rng.random() < 0.1):
                for _ in range(rng.randint(1, 6)):
                    refusals = psycopg.IntegrityError, psycopg.OperationalError
                    with contextlib.suppress(*refusals):  # noqa: SIM117
                        with session.transaction(force_rollback=rng.random() < 0.2):
                            session.execute(statement(rng))


def writers(db, rng):
    generators = [Random(rng.random()) for _ in range(WRITERS)]
    return in_threads(lambda stop, generator: write_until(stop, db, generator), generators)


def first_load(capture):
    """The documented way: the table, and the LSN to go on from."""

    def attempt():
        with contextlib.suppress(psycopg.errors.SerializationFailure), db.connection.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            lsn = db.call("ces.first_load_lsn", capture.name)
            return lsn, {row[:2]: row for row in db.rows("TABLE t")}

    db = capture.db
    return wait_until(attempt, what="a first load")


def wait_for_transactions(db, count):
    captured = "SELECT count(*) FROM cdc.lsn_time_mapping"
    enough = db.value(captured) + count
    wait_until(lambda: db.value(captured) >= enough, what="more transactions")


def expected_mask(old, new):
    return bytes([sum(1 << i for i in range(4) if old is None or new is None or old[i] != new[i])])


def apply_all(table, changes):
    """Fails on a change that is repeated, or follows one that is missing."""
    table = dict(table)
    for operation, mask, *values in changes:
        row, key = tuple(values), tuple(values[:2])
        if operation in (1, 3):
            assert table[key] == row
        if operation == 1:
            assert mask == expected_mask(table.pop(key), None)
        elif operation in (2, 4):
            assert (key in table) == (operation == 4)
            assert mask == expected_mask(table.get(key), row) != b"\0"
            table[key] = row
    return table


def apply_net(table, changes, option, masks):
    table = dict(table)
    assert len({tuple(change[2:4]) for change in changes}) == len(changes)
    for operation, mask, *values in changes:
        key = tuple(values[:2])
        assert operation in ((1, 5) if option == "all with merge" else (1, 2, 4))
        assert operation == 5 or (key in table) == (operation != 2)
        assert mask == (masks[key] if (operation, option) == (4, "all with mask") else None)
        if operation == 1:
            del table[key]
        else:
            table[key] = tuple(values)
    return table


def check_range(capture, start, end):
    (after, before), (to, expected) = start, end
    changes = capture.changes("all update old", after=after, to=to)
    assert apply_all(before, changes) == expected
    assert capture.changes(after=after, to=to) == [c for c in changes if c[0] != 3]

    masks = {}
    for _, mask, *values in changes:
        masks[tuple(values[:2])] = bytes([mask[0] | masks.get(tuple(values[:2]), b"\0")[0]])
    for option in "all", "all with mask", "all with merge":
        net = capture.net_changes(option, after=after, to=to)
        assert apply_net(before, net, option, masks) == expected


def check_random_ranges(capture, loads, rng):
    assert len({lsn for lsn, _ in loads}) > len(loads) / 2
    check_range(capture, loads[0], loads[-1])
    for _ in range(15):
        start, end = sorted(rng.choices(range(len(loads)), k=2))
        check_range(capture, loads[start], loads[end])


@pytest.mark.parametrize("seed", [1, 2, *(pytest.param(n, marks=pytest.mark.long) for n in (3, 4))])
def test_any_range_leads_from_one_state_to_the_next(db, seed):
    rng = Random(seed)
    db.execute(SCHEMA)
    db.execute("INSERT INTO t VALUES (1, 'a', 0, 'older than the instance')")
    capture = Capture.create(db, "t")
    loads = [first_load(capture)]
    with writers(db, rng):
        for _ in range(20):
            wait_for_transactions(db, rng.randint(1, 15))
            loads.append(first_load(capture))
    loads.append(first_load(capture))
    check_random_ranges(capture, loads, rng)


@pytest.mark.parametrize("faults", [4, pytest.param(40, marks=pytest.mark.long)])
def test_no_row_is_missing_or_repeated_after_crashes(new_cluster, faults):
    rng = Random(faults)
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute(SCHEMA)
    capture = Capture.create(db, "t")
    loads = [first_load(capture)]
    for _ in range(faults):
        with writers(db, rng):
            wait_for_transactions(db, rng.randint(5, 30))
            db.call("pg_terminate_backend", capture.status()["worker_pid"])
            wait_for_transactions(db, rng.randint(5, 30))
            cluster.kill()
        cluster.start()
        loads.append(first_load(capture))
    check_random_ranges(capture, loads, rng)


def test_a_crash_while_a_large_transaction_is_stored(new_cluster):
    cluster = new_cluster()
    db = cluster.create_database()
    db.execute("CREATE TABLE t (id int PRIMARY KEY, pad text)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t SELECT i, repeat('x', 100) FROM generate_series(1, 150000) AS i")
    wait_until(lambda: db.call("pg_relation_size", capture.table) > 0)
    cluster.kill()
    cluster.start()

    capture.scan()
    in_order = "count(*) FILTER (WHERE id = __$command_id)"
    assert db.rows(f"SELECT count(*), {in_order} FROM {capture.table}") == [(150000, 150000)]
