"""Under the key identity, seeded accidents give no wrong value, and a copy converges."""

import itertools
import random
from collections import Counter

import pytest

from harness import Stream, read_events
from harness.large_values import (
    absent_columns,
    copy_by_key,
    create_documents,
    is_repair,
    reuse_value_ids,
    toast_locked,
    value_ids,
    wrong_values,
)
from harness.replay import differences

ROWS = 200
ROUNDS = 60


class Life:
    """Two groups have the table, so that one can fall behind and be served by the other worker."""

    def __init__(self, db, broker, seed):
        self.db = db
        self.random = random.Random(seed)
        self.numbers = itertools.count(ROWS + 1)
        self.reused = 0
        create_documents(db)
        self.streams = [Stream.create(db, broker, partitions=3) for _ in range(2)]
        for stream in self.streams:
            stream.add("t", replica_identity="key")
        db.execute(f"INSERT INTO t SELECT i, 0, i, large(i) FROM generate_series(1, {ROWS}) AS i")
        self.first_id = min(value_ids(db, "t"))

    def some_rows(self):
        return f"id % 20 = {self.random.randrange(20)}"

    def touch(self):
        self.db.execute(f"UPDATE t SET n = n + 1 WHERE {self.some_rows()}")

    def write(self):
        for _ in range(self.random.randrange(1, 8)):
            new = next(self.numbers)
            one = f"id = (SELECT min(id) FROM t WHERE {self.some_rows()})"
            self.touch()
            self.db.execute(
                self.random.choice(
                    [
                        f"UPDATE t SET tag = id || '.{new}', doc = large(id || '.{new}')"
                        f" WHERE {self.some_rows()}",
                        f"UPDATE t SET id = {new} WHERE {one}",
                        f"DELETE FROM t WHERE {one}",
                        f"BEGIN; SAVEPOINT s; INSERT INTO t VALUES ({new}, 0, {new}, large({new}));"
                        f" RELEASE s; UPDATE t SET n = 1 WHERE id = {new}; COMMIT",
                    ]
                )
            )

    def vacuum(self):
        self.db.execute("VACUUM t")

    def rewrite(self):
        statements = ["VACUUM FULL t", "REINDEX TABLE t", "REINDEX TABLE CONCURRENTLY t"]
        self.db.execute(self.random.choice(statements))

    def lock(self):
        with toast_locked(self.db, "t"):
            self.touch()
            self.db.call("ces.wait_for_delivery", "100 ms")
            if self.random.random() < 0.3:
                self.crash()

    def reuse(self):
        rows = self.some_rows()
        self.db.execute(f"UPDATE t SET n = n + 1 WHERE {rows}")
        before = set(value_ids(self.db, "t"))
        replace = "UPDATE t SET tag = id || '.{0}', doc = large(id || '.{0}') WHERE " + rows
        self.db.execute(replace.format(next(self.numbers)))
        freed = before - set(value_ids(self.db, "t"))
        reuse_value_ids(self.db, "t", min(freed, default=self.first_id))
        self.db.execute(replace.format(next(self.numbers)))
        self.reused += len(freed & set(value_ids(self.db, "t")))

    def crash(self):
        self.db.cluster.kill()
        self.db.cluster.start()

    def end_workers(self):
        self.db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE backend_type LIKE 'ces%worker'"
        )

    def live_a_round(self):
        accidents = [self.vacuum, self.rewrite, self.lock, self.reuse, self.crash, self.end_workers]
        paused = self.random.sample(self.streams, self.random.randrange(3))
        for stream in paused:
            self.db.call("ces.pause_stream_group", stream.group)
        for accident in self.random.choices(accidents, [3, 2, 3, 4, 1, 1], k=2):
            self.write()
            accident()
        for stream in paused:
            self.db.call("ces.resume_stream_group", stream.group)

    def check(self):
        """Returns how many events there were of each kind."""
        kinds = Counter()
        for stream in self.streams:
            stream.wait_for_delivery(120)
            events = list(read_events(stream.records()))
            assert wrong_values(events) == []
            assert differences(self.db, "t", copy_by_key(events)) == []
            kinds.update(
                "repair" if is_repair(e) else "absent" if absent_columns(e) else e.operation
                for e in events
            )
        return kinds


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2])
def test_no_value_is_wrong_and_the_copy_converges(new_cluster, kafka, seed):
    life = Life(new_cluster().create_database(), kafka, seed)
    for number in range(1, ROUNDS + 1):
        life.live_a_round()
        # Later updates would hide a row that had stayed wrong.
        if number % 3 == 0:
            kinds = life.check()
    print(f"{dict(kinds)}; {life.reused} value ids were reused")
    assert min(kinds["UPD"], kinds["absent"], kinds["repair"], life.reused) > 20
