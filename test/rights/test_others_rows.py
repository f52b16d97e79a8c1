"""Owning the database gives no way to the rows of a table that one may not read."""

import pytest
from confluent_kafka import KafkaError
from psycopg import errors

from harness import Stream, wait_until
from harness.capture import Capture
from harness.mock import Api
from harness.roles import new_owner, new_role


@pytest.fixture
def owner(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    return new_owner(db)


def test_redirecting_a_group_takes_the_right_to_read_its_tables(db, owner, mock):
    stream = Stream.create(db, mock, "t")
    elsewhere = f"{mock.address}/{mock.new_topic()}"

    def check_refused():
        db.execute(f"SET ROLE {owner}")
        with pytest.raises(errors.InsufficientPrivilege, match=r"public\.t"):
            db.call("ces.alter_stream_group", stream.group, destination_location=elsewhere)
        # Its backlog would go to wherever the group is sent next.
        with pytest.raises(errors.InsufficientPrivilege, match=r"public\.t"):
            stream.remove("t")
        db.call("ces.alter_stream_group", stream.group, max_message_size_kb=512)
        db.execute("RESET ROLE")

    check_refused()
    db.execute(f"GRANT SELECT ON t TO {owner}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    check_refused()
    db.execute(f"ALTER TABLE t DISABLE ROW LEVEL SECURITY; SET ROLE {owner}")
    db.call("ces.alter_stream_group", stream.group, destination_location=elsewhere)
    stream.remove("t")


def test_setting_an_event_aside_takes_the_right_to_read_it(db, owner, mock):
    stream = Stream.create(db, mock, "t")
    mock.push_errors(Api.PRODUCE, *[KafkaError.MSG_SIZE_TOO_LARGE] * 20)
    db.execute("INSERT INTO t VALUES (1)")
    stream.wait_for_state("stopped")
    db.execute(f"SET ROLE {owner}")
    with pytest.raises(errors.InsufficientPrivilege, match=r"public\.t"):
        db.call("ces.set_aside_event", stream.group)


def test_a_restart_takes_no_snapshot_of_anothers_table(db, owner, mock):
    stream = Stream.create(db, mock, "t")
    db.cluster.configure({"ces.workers_enabled": "off"})
    try:
        wait_until(lambda: not stream.slot()["active"])
        db.call("pg_drop_replication_slot", stream.slot()["slot_name"])
    finally:
        db.cluster.configure({"ces.workers_enabled": None})
    db.execute(f"SET ROLE {owner}")
    place = (stream.group, f"{mock.address}/{stream.topic}")
    with pytest.raises(errors.InsufficientPrivilege, match=r"public\.t"):
        db.call("ces.restart_stream", *place)

    db.execute(f"RESET ROLE; GRANT SELECT ON t TO {owner}; SET ROLE {owner}")
    with pytest.raises(errors.InsufficientPrivilege, match="must be owner"):
        db.call("ces.restart_stream", *place, snapshot=1)
    db.call("ces.restart_stream", *place)


@pytest.mark.parametrize(
    "loss",
    [
        "ALTER TABLE t OWNER TO {other}",
        "ALTER TABLE t OWNER TO {other}; DROP TABLE t",
        "REVOKE {team} FROM {owner}",
        "REASSIGN OWNED BY {team} TO {other}",
        "REASSIGN OWNED BY {team} TO {other}; DROP TABLE t",
    ],
)
def test_a_change_table_is_closed_to_whoever_lost_its_source(db, owner, loss):
    team, other, friend = (new_role(db, name) for name in ("team", "other", "friend"))
    db.execute(f"GRANT {team} TO {owner}; ALTER TABLE t OWNER TO {team}; SET ROLE {owner}")
    table = Capture.create(db, "t").table
    db.execute(f"GRANT SELECT ON {table} TO {friend}; TABLE {table}")
    db.execute(f"SET ROLE {friend}; TABLE {table}")
    db.execute(f"RESET ROLE; GRANT SELECT ON {table} TO {other}")

    db.execute(loss.format(team=team, other=other, owner=owner))
    for role in (owner, friend):
        db.execute(f"SET ROLE {role}")
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute(f"TABLE {table}")
    db.execute(f"SET ROLE {other}; TABLE {table}")


def test_a_new_owner_of_the_database_gets_no_change_table(db, owner):
    db.execute(f"ALTER TABLE t OWNER TO {owner}")
    table = Capture.create(db, "t").table
    heir = new_role(db, "heir")
    db.execute(f"ALTER DATABASE {db.name} OWNER TO {heir}; SET ROLE {heir}")
    with (
        pytest.raises(errors.InsufficientPrivilege),
        db.connection.cursor().copy(f"COPY {table} TO STDOUT") as rows,
    ):
        list(rows)


def test_statistics_show_no_values_to_whoever_lost_the_source(db, owner):
    db.execute(f"ALTER TABLE t OWNER TO {owner}")
    capture = Capture.create(db, "t")
    db.execute(f"ALTER DATABASE {db.name} OWNER TO {new_role(db, 'heir')}")
    db.execute("INSERT INTO t SELECT generate_series(1, 10)")
    capture.scan()
    db.execute(f"ANALYZE {capture.table}; SET ROLE {db.name}_heir")
    columns = db.column("SELECT attname FROM pg_stats WHERE schemaname = 'cdc'")
    assert "__$start_lsn" in columns
    assert "id" not in columns
