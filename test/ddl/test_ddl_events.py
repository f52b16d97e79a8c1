"""With ddl_events, DDL that would be refused is announced, in order with the rows."""

import json

import pytest
from psycopg import errors

from harness import Stream


def story(stream):
    """Each row event as (operation, table, row), and each DDL event as its "ddl" object."""
    told = {}
    for record in stream.records():
        envelope = json.loads(record.value)
        data = json.loads(envelope["data"])
        if envelope["operation"] == "DDL":
            event = data["ddl"]
            assert event.pop("db") == stream.db.name
        else:
            row = json.loads(data["eventrow"]["current"])
            event = (envelope["operation"], data["eventsource"]["tbl"], row)
        told.setdefault(envelope["logicalid"], event)
    return list(told.values())


def ddl(operation, tbl="t", schema="public", **particulars):
    return {"operation": operation, "schema": schema, "tbl": tbl, **particulars}


def added(column, type):
    return ddl("ADD_COLUMN", column=column, type=type, value=None, changes_values=False)


def test_life_of_a_table(db, mock):
    db.execute("CREATE SCHEMA s; CREATE TABLE t (id int PRIMARY KEY, v text)")
    stream = Stream.create(db, mock, "t", ddl_events=1)
    db.execute(
        """
        INSERT INTO t VALUES (1, 'a');
        TRUNCATE t;
        ALTER TABLE t DROP COLUMN v, ADD COLUMN v numeric(5,2);
        ALTER TABLE t RENAME v TO w;
        INSERT INTO t VALUES (2, 1);
        ALTER TABLE t ALTER w TYPE int USING w * 100, ALTER id TYPE bigint;
        ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (w, id);
        CREATE UNIQUE INDEX unannounced ON t (id);
        DROP INDEX unannounced;
        SAVEPOINT undone; TRUNCATE t; ROLLBACK TO undone;
        ALTER TABLE t RENAME TO u;
        ALTER TABLE u SET SCHEMA s;
        ALTER SCHEMA s RENAME TO "S 2";
        INSERT INTO "S 2".u VALUES (3, 4);
        DROP SCHEMA "S 2" CASCADE""".join(["BEGIN;", "; COMMIT"])
    )

    retyped = "ALTER_COLUMN_TYPE"
    assert story(stream) == [
        ("INS", "t", {"id": "1", "v": "a"}),
        ddl("TRUNCATE"),
        ddl("DROP_COLUMN", column="v", type="text"),
        added("v", "numeric(5,2)"),
        ddl("RENAME_COLUMN", column="v", type="numeric(5,2)", new_column="w"),
        ("INS", "t", {"id": "2", "w": "1.00"}),
        ddl(retyped, column="id", type="integer", new_type="bigint", changes_values=False),
        ddl(retyped, column="w", type="numeric(5,2)", new_type="integer", changes_values=True),
        ddl("CHANGE_KEY", key=["id"], new_key=["w", "id"]),
        ddl("RENAME_TABLE", new_schema="public", new_tbl="u"),
        ddl("RENAME_TABLE", "u", new_schema="s", new_tbl="u"),
        ddl("RENAME_TABLE", "u", "s", new_schema="S 2", new_tbl="u"),
        ("INS", "u", {"id": "3", "w": "4"}),
        ddl("DROP_TABLE", "u", "S 2"),
    ]
    assert db.rows("TABLE ces.gap") == db.rows("TABLE ces.group_member") == []


def test_partitions(db, mock):
    db.execute("""
        CREATE TABLE t (id int) PARTITION BY LIST (id);
        CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
        CREATE TABLE t2 AS SELECT 2 AS id""")
    stream = Stream.create(db, mock, "t", ddl_events=1)
    db.execute("CREATE TABLE empty PARTITION OF t FOR VALUES IN (3); DROP TABLE empty")
    db.execute("ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2)")
    db.execute("TRUNCATE t1; TRUNCATE t; INSERT INTO t VALUES (1), (2)")
    db.execute("ALTER TABLE t DETACH PARTITION t2 CONCURRENTLY")
    db.execute("INSERT INTO t2 VALUES (2); DROP TABLE t1")

    def of_partition(verb, n):
        bound = f"FOR VALUES IN ({n})"
        return ddl(f"{verb}_PARTITION", partition_schema="public", partition=f"t{n}", bound=bound)

    assert story(stream) == [
        of_partition("ATTACH", 2),
        of_partition("TRUNCATE", 1),
        ddl("TRUNCATE"),
        ("INS", "t", {"id": "1"}),
        ("INS", "t", {"id": "2"}),
        of_partition("DETACH", 2),
        of_partition("DROP", 1),
    ]
    assert db.value("SELECT count(*) FROM ces.gap") == 3


def test_each_group_decides_for_itself(db, mock):
    db.execute("CREATE TABLE t (id int)")
    told, plain = Stream.create(db, mock, "t", ddl_events=1), Stream.create(db, mock, "t")
    db.execute("ALTER TABLE t ADD v int")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match=plain.group):
        db.execute("TRUNCATE t")
    db.execute("SET LOCAL ces.allow_untracked_ddl = on; TRUNCATE t; INSERT INTO t VALUES (1, 2)")

    insert = ("INS", "t", {"id": "1", "v": "2"})
    assert story(told) == [added("v", "integer"), ddl("TRUNCATE"), insert]
    assert story(plain) == [insert]
    assert db.column("SELECT name FROM ces.gap") == [plain.group]


def test_truncation_is_not_announced_after_newer_rows(db, mock):
    db.execute("""
        CREATE TABLE t (id int);
        CREATE FUNCTION refill() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO t VALUES (0); RETURN NULL; END';
        CREATE TRIGGER refill AFTER TRUNCATE ON t EXECUTE FUNCTION refill()""")
    Stream.create(db, mock, "t", ddl_events=1)
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="wrote new rows"):
        db.execute("TRUNCATE t")


def test_hidden_columns_stay_hidden(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text, secret text)")
    excluding, including = (Stream.create(db, mock, ddl_events=1) for _ in range(2))
    excluding.add("t", excluded_columns="secret")
    including.add("t", included_columns="id, v")
    db.execute("""
        ALTER TABLE t RENAME secret TO hidden;
        ALTER TABLE t RENAME v TO w;
        ALTER TABLE t ALTER hidden TYPE varchar USING upper(hidden);
        INSERT INTO t VALUES (1, 'a', 'x');
        ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, hidden);
        ALTER TABLE t DROP hidden, DROP w;
        ALTER TABLE t ADD hidden text, ADD w text;
        INSERT INTO t VALUES (2, 'x', 'b')""")

    common = [
        ddl("RENAME_COLUMN", column="v", type="text", new_column="w"),
        ("INS", "t", {"id": "1", "w": "a"}),
        ddl("CHANGE_KEY", key=["id"], new_key=[]),
        ddl("DROP_COLUMN", column="w", type="text"),
    ]
    assert (
        story(including)
        == story(excluding)
        == [
            *common,
            added("w", "text"),
            ("INS", "t", {"id": "2", "w": "b"}),
        ]
    )


def test_dropping_the_last_included_column_lets_no_other_out(db, mock):
    db.execute("CREATE TABLE t (v text, secret text)")
    stream = Stream.create(db, mock)
    stream.add("t", included_columns="v")
    db.execute("ALTER TABLE t DROP v; ALTER TABLE t RENAME secret TO v; INSERT INTO t VALUES ('x')")
    assert story(stream) == [("INS", "t", {})]


@pytest.mark.parametrize("change", ["RENAME v TO w", "DROP v", "ALTER v TYPE bigint"])
def test_a_filters_column_cannot_change_unannounced(db, mock, change):
    db.execute("CREATE TABLE t (id int, v int); SET ces.allow_untracked_ddl = on")
    Stream.create(db, mock).add("t", row_filter="v > 0")
    with pytest.raises(errors.DependentObjectsStillExist, match="row filter"):
        db.execute(f"ALTER TABLE t {change}")


def test_a_filter_follows_its_column(db, mock):
    db.execute("CREATE TABLE t (id int, v int, region varchar(2))")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", row_filter="v / 2 = 1 AND region = 'EU'", included_columns="id")
    db.execute("""
        INSERT INTO t VALUES (1, 3, 'EU'), (2, 3, 'US');
        ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD v int;
        ALTER TABLE t ALTER w TYPE bigint, ALTER region TYPE text;
        INSERT INTO t VALUES (3, 3, 'EU', 0), (4, 0, 'EU', 3)""")
    assert story(stream) == [("INS", "t", {"id": "1"}), ("INS", "t", {"id": "3"})]
    assert db.value("SELECT row_filter FROM ces.stream_tables").startswith("(((w / 2) = 1)")
    assert db.rows("TABLE ces.gap") == []

    db.execute('CREATE COLLATION mine FROM "C"')
    for change in ("DROP w", "ALTER w TYPE text", "ALTER region TYPE text COLLATE mine"):
        with pytest.raises(errors.DependentObjectsStillExist, match="row filter"):
            db.execute(f"ALTER TABLE t {change}")

    db.execute("ALTER TABLE t ALTER w TYPE numeric")
    assert "which rows pass" in db.value("SELECT reason FROM ces.gap")
    db.call("ces.snapshot", stream.group)
    db.execute("ALTER TABLE t ALTER w TYPE int")
    assert db.value("SELECT caused_by FROM ces.snapshot_progress") == "ALTER_COLUMN_TYPE"


def test_the_partition_column_is_replaced(db, mock):
    db.execute("CREATE TABLE t (id int, v int)")
    by_column = {"partition_key_scheme": "Column", "partition_key_column_name": "v"}
    stream = Stream.create(db, mock, "t", ddl_events=1, **by_column)
    db.execute("""
        INSERT INTO t VALUES (1, 1);
        ALTER TABLE t ADD successor text; ALTER TABLE t DROP v;
        INSERT INTO t VALUES (2, 'b');
        ALTER TABLE t RENAME successor TO v;
        INSERT INTO t VALUES (3, 'c')""")
    keys = [
        event.content["operation"] if event.content else event.records[0].key or b""
        for event in stream.events()
    ]
    assert keys == [
        *(b"1", "ADD_COLUMN", "DROP_COLUMN", "CHANGE_KEY"),
        *(b"", "RENAME_COLUMN", "CHANGE_KEY", b"c"),
    ]
