"""ces.trace, and the newer names of the views that show the same scans and errors."""

import re

from harness import Cluster, Stream, wait_until
from harness.capture import Capture


def test_scans_batches_and_errors_are_logged_without_their_values(mock):
    with Cluster({"ces.trace": "on"}) as cluster:
        db = cluster.create_database()
        db.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
        capture = Capture.create(db, "t")
        stream = Stream.create(db, mock, group="g")
        stream.add("t", row_filter="v::int > 0")
        database, source, change_table = db.rows(
            "SELECT sys.db_id(), source_object_id, object_id FROM cdc.change_tables"
        )[0]

        def traced(feature, event, since=0):
            start = f"ces trace: database={database} feature={feature} event={event} "
            lines = re.findall(f"{start}(.*)", cluster.log(since))
            return [dict(field.split("=") for field in line.split()) for line in lines]

        db.execute("INSERT INTO t VALUES (1, '1'), (2, '2'), (3, '3')")
        stream.wait_for_delivery()
        capture.scan()
        for feature in "stream", "cdc":
            assert sum(int(scan["commands"]) for scan in traced(feature, "scan")) == 3
        assert sum(int(batch["records"]) for batch in traced("stream", "batch")) == 3
        assert {batch["group"] for batch in traced("stream", "batch")} == {'"g"'}
        assert {"rows": "3", "table": str(change_table)} in traced("cdc", "batch")

        db.execute("INSERT INTO t VALUES (4, 'private')")
        stream.wait_for_state("stopped")
        error = wait_until(lambda: traced("stream", "error"))[0]
        assert error["table"] == str(source)
        assert not re.search("ces trace.*private", cluster.log())

        db.execute("CREATE ROLE watcher IN ROLE pg_monitor; SET ROLE watcher")
        shown = db.dicts("TABLE sys.dm_change_event_stream_errors")[0]
        former = db.dicts("TABLE sys.dm_change_feed_errors")[0]
        assert list(shown.values()) == list(former.values())
        assert list(shown)[2] == "stream_group_id"
        assert (shown["session_id"], shown["error_number"]) == (
            int(error["session"]),
            int(error["number"]),
        )
        total = "SELECT command_count FROM sys.dm_change_event_stream_log_scan_sessions LIMIT 1"
        assert db.value(total) >= 3


def test_nothing_is_traced_by_default(db):
    db.execute("CREATE TABLE t (id int)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1)")
    assert capture.values() == [(1,)]
    assert "ces trace" not in db.cluster.log()
    assert db.rows("TABLE sys.dm_change_event_stream_errors") == []
