"""A table that 1.0 took a snapshot of is mirrored after the update."""

import pytest
from test_upgrade import released, running

from harness import Stream
from harness.paths import built


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_snapshot_under_the_old_release_counts(mock):
    with running(released("1.0")) as (installation, cluster):
        db = cluster.create_database()
        db.execute("CREATE TABLE t AS SELECT 1 AS id; CREATE TABLE other AS TABLE t")
        stream = Stream.create(db, mock, "t", "other")
        db.call("ces.snapshot", stream.group, "t")
        stream.wait_for_delivery()

        # The DDL comes while the old library is still running.
        installation.install(built(""))
        db.execute("ALTER EXTENSION ces UPDATE")
        db.execute("ALTER TABLE t ADD v int DEFAULT 2; ALTER TABLE other ADD v int DEFAULT 2")
        cluster.restart()

        assert db.column("SELECT table_name FROM ces.stream_tables WHERE mirrored") == ["t"]
        assert [(event.table, event.current) for event in stream.events()] == [
            ("t", {"id": "1"}),
            ("t", {"id": "1", "v": "2"}),
        ]
