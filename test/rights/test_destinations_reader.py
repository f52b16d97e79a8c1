"""Rows reach a destination, or ces.set_aside_events, only for a role that may read their table."""

import pytest
from confluent_kafka import KafkaError
from psycopg import errors

from harness import Stream, wait_until
from harness.events import read_events
from harness.mock import Api
from harness.roles import new_owner, new_role

long = pytest.mark.long


@pytest.fixture
def owner(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    return new_owner(db)


def sent(stream):
    return [int(event.current["id"]) for event in read_events(stream.broker.records(stream.topic))]


def outcome(stream):
    """Waits until the group has either stopped or sent everything, and returns its error."""
    wait_until(
        lambda: (
            stream.status()["state"] == "stopped" or stream.db.call("ces.wait_for_delivery", "0.1s")
        )
    )
    return stream.status()["last_error"] or ""


def redirect(stream):
    stream.topic = stream.broker.new_topic()
    location = f"{stream.broker.address}/{stream.topic}"
    stream.db.call("ces.alter_stream_group", stream.group, destination_location=location)


def as_role(db, role, action):
    db.execute(f"SET ROLE {role}")
    try:
        return action()
    finally:
        db.execute("RESET ROLE")


@pytest.mark.parametrize(
    "loss",
    [
        "ALTER TABLE t OWNER TO {other}",
        pytest.param("REASSIGN OWNED BY {team} TO {other}", marks=long),
        "REVOKE {team} FROM {owner}",
    ],
)
def test_a_table_that_is_given_away_stops_its_group(db, owner, mock, loss):
    team, other = new_role(db, "team"), new_role(db, "other")
    db.execute(f"GRANT {team} TO {owner}; ALTER TABLE t OWNER TO {team}")
    stream = as_role(db, owner, lambda: Stream.create(db, mock, "t"))
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()

    # Roles belong to the cluster, so they can be changed from another database.
    session = db.cluster.admin if loss.startswith("REVOKE") else db
    session.execute(loss.format(team=team, other=other, owner=owner))
    db.execute("INSERT INTO t VALUES (2)")
    assert f'role "{owner}"' in outcome(stream)
    assert sent(stream) == [1]

    db.execute(f"GRANT SELECT ON t TO {owner}; INSERT INTO t VALUES (3)")
    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_delivery()
    assert sent(stream) == [1, 2, 3]


@pytest.mark.parametrize(
    "loss",
    [
        pytest.param("REVOKE SELECT ON t FROM {owner}", marks=long),
        "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        pytest.param("REVOKE USAGE ON SCHEMA public FROM PUBLIC, pg_database_owner", marks=long),
    ],
)
def test_a_reader_that_loses_its_right_gets_no_more_rows(db, owner, mock, loss):
    db.execute(f"GRANT SELECT ON t TO {owner}")
    stream = Stream.create(db, mock, "t")
    as_role(db, owner, lambda: redirect(stream))
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_delivery()
    db.execute(f"{loss.format(owner=owner)}; INSERT INTO t VALUES (2)")
    assert "may not read" in outcome(stream)
    assert sent(stream) == [1]

    redirect(stream)
    db.call("ces.resume_stream_group", stream.group)
    stream.wait_for_delivery()
    assert sent(stream) == [2]


@pytest.mark.parametrize("is_dropped", [pytest.param(False, marks=long), True])
def test_redirecting_gives_no_backlog_of_a_table_that_has_left(db, owner, mock, is_dropped):
    db.execute(f"CREATE TABLE own (id int); ALTER TABLE own OWNER TO {owner}")
    stream = Stream.create(db, mock, "t", "own")
    db.call("ces.pause_stream_group", stream.group)
    db.execute("INSERT INTO own VALUES (1); INSERT INTO t VALUES (2)")
    for table in "t", "own":
        stream.remove(table)
    name = str(db.value("SELECT 't'::regclass::oid")) if is_dropped else "t"
    if is_dropped:
        db.execute("DROP TABLE t, own")
    as_role(db, owner, lambda: redirect(stream))
    db.call("ces.resume_stream_group", stream.group)
    assert "may not read" in outcome(stream)

    db.call("ces.set_aside_event", stream.group, name)
    stream.wait_for_delivery()
    assert sent(stream) == [1]


@long
def test_a_snapshot_stops_with_the_right_to_read(db, owner, mock):
    db.execute(f"INSERT INTO t VALUES (1); ALTER TABLE t OWNER TO {owner}")
    stream = as_role(db, owner, lambda: Stream.create(db, mock, "t"))
    db.call("ces.pause_stream_group", stream.group)
    as_role(db, owner, lambda: db.call("ces.snapshot", stream.group))
    db.execute("ALTER TABLE t OWNER TO CURRENT_USER")
    db.call("ces.resume_stream_group", stream.group)
    assert "may not read" in outcome(stream)
    assert sent(stream) == []


def test_what_was_meant_to_be_sent_goes_on(db, owner, mock):
    """A table's owner may share it, and the role that set a group up may be dropped."""
    passer_by = new_role(db, "passer_by", f"IN ROLE {owner}")
    db.execute(f"CREATE TABLE own (id int); ALTER TABLE own OWNER TO {owner}")
    stream = as_role(db, passer_by, lambda: Stream.create(db, mock, "own"))
    stream.add("t")
    db.execute("INSERT INTO own VALUES (1); INSERT INTO t VALUES (2)")
    stream.wait_for_delivery()
    db.execute(f"DROP ROLE {passer_by}; INSERT INTO own VALUES (3); INSERT INTO t VALUES (4)")
    assert outcome(stream) == ""
    assert sent(stream) == [1, 2, 3, 4]


def test_an_event_that_was_set_aside_is_for_its_tables_readers(db, new_db, owner, mock, tmp_path):
    stream = Stream.create(db, mock, "t")
    mock.push_errors(Api.PRODUCE, *[KafkaError.MSG_SIZE_TOO_LARGE] * 20)
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_state("stopped")
    db.call("ces.set_aside_event", stream.group)
    wait_until(lambda: db.value("SELECT count(value) FROM ces.set_aside_events"))

    def check(database, may_read):
        database.execute(f"SET ROLE {owner}")
        shown = "SELECT object_name, key IS NOT NULL, value IS NOT NULL FROM ces.set_aside_events"
        assert database.rows(shown) == [("public.t", may_read, may_read)]
        if may_read:
            assert database.rows("TABLE ces.set_aside_record")
        else:
            with pytest.raises(errors.InsufficientPrivilege):
                database.execute("TABLE ces.set_aside_record")
        database.execute("RESET ROLE")

    check(db, may_read=False)
    db.execute(f"GRANT SELECT ON t TO {owner}; ANALYZE ces.set_aside_record")
    check(db, may_read=True)
    statistics = "SELECT attname FROM pg_stats WHERE tablename = 'set_aside_record'"
    assert not {"key", "value"} & set(db.column(statistics))

    copy = new_db(extension=False)
    db.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    copy.run("pg_restore", "--exit-on-error", "--dbname", copy.name, tmp_path / "dump")
    copy.execute(f"ALTER DATABASE {copy.name} OWNER TO {owner}")
    check(copy, may_read=True)

    stream.remove("t")
    db.execute(f"DROP TABLE t; CREATE TABLE t (); ALTER TABLE t OWNER TO {owner}")
    check(db, may_read=False)
