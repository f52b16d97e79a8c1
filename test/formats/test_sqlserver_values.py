"""values=sqlserver names types and spells values as SQL Server does."""

import json

import pytest
from psycopg import errors

from harness import Stream
from harness.codecs import events_of

OPTION = {"format_options": "values=sqlserver"}
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

# The column's type, a value, and how the two are sent.
SAMPLES = [
    ("uuid", UUID, "uniqueidentifier", UUID.upper()),
    ("boolean", "true", "bit", "1"),
    ("integer", "-4", "int", "-4"),
    ("double precision", "0.5", "float", "0.5"),
    ("numeric(5,2)", "7.5", "decimal(5,2)", "7.50"),
    ("numeric(39,0)", "7", "numeric(39,0)", "7"),
    ("numeric(5,-1)", "70", "numeric(5,-1)", "70"),
    ("varchar(50)", "é", "nvarchar(50)", "é"),
    ("varchar(4001)", "a", "nvarchar(max)", "a"),
    ("char(2)", "a", "nchar(2)", "a "),
    ("bytea", r"\x00ff", "varbinary(max)", "0x00FF"),
    ("time", "09:15:00.25", "time(7)", "09:15:00.2500000"),
    ("timestamp(0)", "2026-02-03 09:15", "datetime2(7)", "2026-02-03 09:15:00.0000000"),
    ("timestamp", "1969-12-31 23:59:59.000001", "datetime2(7)", "1969-12-31 23:59:59.0000010"),
    ("timestamp", "infinity", "datetime2(7)", "infinity"),
    ("moment", "2026-02-03 10:15+01", "datetimeoffset(7)", "2026-02-03 09:15:00.0000000 +00:00"),
    ("integer[]", "{1}", "integer[]", "{1}"),
]


@pytest.mark.parametrize("encoding", ["JSON", "Binary"])
def test_names_and_spellings(db, mock, encoding):
    types, values, names, spellings = zip(*SAMPLES, strict=True)
    columns = ", ".join(f"c{number} {name}" for number, name in enumerate(types))
    db.execute(f"CREATE DOMAIN moment AS timestamptz; CREATE TABLE t ({columns}, PRIMARY KEY (c0))")
    stream = Stream.create(db, mock, "t", encoding=encoding, **OPTION)
    db.execute(f"INSERT INTO t VALUES ({', '.join(['%s'] * len(values))})", *values)
    stream.wait_for_delivery()
    db.call("ces.snapshot", stream.group)

    change, snapshot = events_of(stream)
    for event in change, snapshot:
        assert tuple(column["type"] for column in event.source["cols"]) == names
        assert tuple(event.current.values()) == spellings
        assert event.key == {"c0": UUID.upper()}
        assert json.loads(event.records[0].key) == ["public", "t", UUID.upper()]


def test_old_has_every_column_that_cols_names(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, a int, b int, notes text, picture bytea)")
    db.execute("INSERT INTO t VALUES (1, 1, 1, repeat('x', 9000), NULL)")
    stream = Stream.create(db, mock, **OPTION)
    stream.add("t", include_old_lob_values=0, include_all_columns=0, max_column_size_kb=1)
    db.execute("UPDATE t SET a = 2, notes = notes || 'y', picture = repeat('z', 2000)::bytea")
    db.execute("DELETE FROM t")

    update, delete = stream.events()
    absent = {"notes": None, "__$absent:notes": "1"}
    assert update.old == {"id": "1", "a": "1", "picture": None, **absent}
    assert update.current["picture"] == "0x" + "7A" * 1024
    assert {column["name"] for column in delete.source["cols"]} <= delete.old.keys()


def test_the_guards_judge_by_these_spellings(db, mock):
    db.execute("CREATE TABLE t (id uuid PRIMARY KEY, other uuid, at timestamp(0))")
    db.execute("INSERT INTO t VALUES (%s, %s)", UUID, UUID)
    Stream.create(db, mock, "t")
    strict = Stream.create(db, mock, "t", **OPTION)
    announced = Stream.create(db, mock, "t", ddl_events=1, **OPTION)

    db.execute("ALTER TABLE t ALTER other TYPE text")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=f"record keys.*{strict.group}"):
        db.execute("ALTER TABLE t ALTER id TYPE text")
    strict.remove("t")
    db.execute("ALTER TABLE t ALTER id TYPE text")
    db.execute("ALTER TABLE t ADD seen timestamp DEFAULT '2026-02-03'")
    db.execute("CREATE TYPE gone AS ENUM (); ALTER TABLE t ADD g gone; DROP TYPE gone CASCADE")

    _, retype, rekey, add, _, drop = (event.content for event in announced.events())
    assert (retype["type"], retype["new_type"]) == ("uniqueidentifier", "nvarchar(max)")
    assert rekey["operation"] == "CHANGE_KEY"
    assert (add["type"], add["value"]) == ("datetime2(7)", "2026-02-03 00:00:00.0000000")
    assert drop["type"] == "public.gone"


def test_only_json_and_binary_take_the_option(db, mock):
    with pytest.raises(errors.InvalidParameterValue, match="values"):
        Stream.create(db, mock, encoding="Protobuf", **OPTION)
