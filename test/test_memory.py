"""The worker's memory is bounded, however large the transaction, and small for each table."""

import re

import pytest

from harness import Stream, wait_until
from harness.processes import private_memory

MB = 1024 * 1024
ALLOWANCE = 128 * MB
TIMEOUT = 600


@pytest.mark.parametrize("broker", ["up", "down"])
@pytest.mark.parametrize(
    "rows",
    [
        1_000_000,
        pytest.param(10_000_000, marks=[pytest.mark.long, pytest.mark.timeout(3 * TIMEOUT)]),
    ],
)
def test_one_huge_transaction(new_cluster, mock, rows, broker):
    db = new_cluster({"max_wal_size": "4GB"}).create_database()
    db.execute("CREATE TABLE big (id int PRIMARY KEY, v text)")
    stream = Stream.create(db, mock, "public.big", partitions=4)
    worker = stream.worker_pid()
    peak = 0

    def watch_until(condition, what):
        def sample():
            nonlocal peak
            peak = max(peak, private_memory(worker))
            return condition()

        wait_until(sample, TIMEOUT, what)

    if broker == "down":
        mock.stop()
    insert = f"INSERT INTO big SELECT i, md5(i::text) FROM generate_series(1, {rows}) AS i"
    with db.spawn("psql", "--no-psqlrc", "--quiet", "--command", insert) as writer:
        watch_until(lambda: writer.poll() is not None, "the commit")
    assert writer.returncode == 0
    if broker == "down":
        watch_until(lambda: stream.status()["state"] == "retrying", "the outage to show")
        watch_until(lambda: stream.status()["waiting_for"] == "stream groups", "the worker to rest")
        mock.start()
    watch_until(lambda: db.call("ces.wait_for_delivery", "20 ms"), "delivery")

    decoding = db.value("SELECT pg_size_bytes(current_setting('logical_decoding_work_mem'))")
    print(f"peak private memory: {peak / MB:.0f} MB")
    assert peak < decoding + ALLOWANCE
    assert mock.count(stream.topic) >= rows


def test_a_table_takes_a_few_kilobytes(db, stream):
    db.execute("""CREATE TABLE t (id bigint PRIMARY KEY, a int, b varchar(20), c numeric(12, 2),
                                  d timestamptz, e boolean, f uuid, g text)""")
    group = stream("t")
    since = db.cluster.log_position()
    db.execute("INSERT INTO t VALUES (1)")

    def logged_size():
        # Any other transaction may make the worker forget the table.
        db.execute("UPDATE t SET a = 1")
        group.wait_for_delivery()
        db.execute("SELECT pg_log_backend_memory_contexts(%s)", group.worker_pid())
        return re.search(r"ces relation: (\d+) total", db.cluster.log(since))

    assert int(wait_until(logged_size, what="the table's memory context")[1]) < 7000
