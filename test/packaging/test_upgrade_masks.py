"""The key that an update makes can be read by a slot that is older than it."""

import re

import pytest
from test_upgrade import released, running

from harness import Stream
from harness.paths import built


@pytest.mark.long
@pytest.mark.timeout(900)
def test_a_group_of_the_last_release_can_hash(mock):
    with running(released("1.0")) as (installation, cluster):
        db = cluster.create_database()
        db.execute("CREATE TABLE t (id int UNIQUE); CREATE TABLE masked (v text)")
        stream = Stream.create(db, mock, "t", encoding="Debezium")

        installation.install(built(""))
        cluster.restart()
        db.execute("ALTER EXTENSION ces UPDATE")
        stream.add("masked", column_masks="v=hash")
        db.execute("INSERT INTO t VALUES (1); INSERT INTO masked VALUES ('x')")

        keyless, masked = stream.records()
        assert keyless.key is None
        assert re.search(b'"after":{"v":"[0-9a-f]{64}"}', masked.value)
