"""Arguments as scripts for SQL Server write them, and those that could never work."""

import pytest
from psycopg import errors

from harness import Stream
from harness.ports import HOST


def create_group(db, location, destination_type="Kafka", **options):
    """The group is rolled back, so nothing is contacted.  Returns its brokers and topic."""
    db.call("sys.sp_enable_event_stream", if_not_exists=1)
    with db.connection.transaction(force_rollback=True):
        db.call("sys.sp_create_event_stream_group", "g", destination_type, location, **options)
        return db.rows("SELECT brokers, topic FROM ces.group_config")[0]


def test_a_debezium_group_cannot_cut_values(db, mock):
    with pytest.raises(errors.InvalidParameterValue, match="only whole rows"):
        Stream.create(db, mock, encoding="Debezium", max_column_size_kb=64)


def test_any_encoding_can_do_without_schemas(db, mock):
    db.execute("CREATE TABLE t (id int)")
    stream = Stream.create(db, mock, "t", include_schemas=0)
    db.execute("INSERT INTO t VALUES (1)")
    assert [event.current for event in stream.events()] == [{"id": "1"}]
    with pytest.raises(errors.InvalidParameterValue, match="only for the Debezium"):
        Stream.create(db, mock, include_schemas=1)


def test_a_port_may_follow_a_comma(db):
    assert create_group(db, f"{HOST},1/t") == (f"{HOST}:1", "t")
    assert create_group(db, f"{HOST}, 1,{HOST},2/t") == (f"{HOST}:1,{HOST}:2", "t")
    assert create_group(db, f"{HOST}:1,{HOST}:2/t") == (f"{HOST}:1,{HOST}:2", "t")


def test_a_hub_keeps_its_name_as_typed(db):
    """test_hubs.py shows that it is asked for in lower case."""
    db.call("ces.create_credential", "c", identity="policy", secret="key")
    location = f"{HOST}:1/Orders"
    assert create_group(db, location, "AzureEventHubs", destination_credential="c")[1] == "Orders"
    assert create_group(db, location)[1] == "Orders"


@pytest.mark.parametrize("flag", ["N'1'", "'1'::text", "'true'::varchar"])
def test_a_flag_may_be_a_string(db, flag):
    db.call("sys.sp_enable_event_stream")
    assert db.value(f"SELECT sys.sp_enable_event_stream(if_not_exists => {flag})") == 0
    with pytest.raises(errors.DuplicateObject):
        db.execute("SELECT sys.sp_enable_event_stream(if_not_exists => N'0')")
