"""How a snapshot shares the worker with live changes."""

import threading
from datetime import datetime, timedelta
from itertools import pairwise

from harness import Stream

# This makes each row slow to read, and sends few enough for the mock to keep.
SLOW_FILTER = "md5(repeat(id::text, 2000)) < '1'"


def test_a_commit_ends_a_turn_early(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE live (n int)")
    db.execute("INSERT INTO t SELECT generate_series(1, 30000)")
    snapshot = Stream.create(db, mock, "t")
    Stream.create(db, mock, "live")
    done = threading.Event()

    def write():
        with db.connect() as session:
            for _ in range(30_000):
                session.execute("INSERT INTO live VALUES (1)")
                if done.wait(0.001):
                    return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        db.call("ces.snapshot", snapshot.group, "t", row_filter=SLOW_FILTER)
        events = snapshot.events()
    finally:
        done.set()
        writer.join()

    expected = db.rows(f"SELECT id::text FROM t WHERE {SLOW_FILTER} ORDER BY t.id")
    assert [(event.current["id"],) for event in events] == expected

    # Each turn sends one chunk, whose rows have the time at which it began. A whole turn is 50 ms.
    starts = sorted({datetime.fromisoformat(event.envelope["time"]) for event in events})
    lengths = sorted(later - earlier for earlier, later in pairwise(starts))
    assert lengths[2] < timedelta(milliseconds=40)
