"""No user's code runs with rights that the user lacks."""

import pytest
from psycopg import errors

from harness import Stream, wait_until
from harness.capture import Capture
from harness.roles import new_owner, new_role


@pytest.fixture
def owner(db):
    """Becomes the database's owner, whose function witness() logs who runs it."""
    owner = new_owner(db)
    db.execute(f"""
        SET ROLE {owner};
        CREATE FUNCTION witness() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
        BEGIN
            RAISE LOG 'code of {db.name} reached';
            RAISE LOG 'code of {db.name} run by %', current_user;
            RETURN 1;
        END $$""")
    return owner


def was_run_by(db, role):
    return f"code of {db.name} run by {role}\n" in db.cluster.log()


def retype_with_cast(db, body):
    """Changes a captured column's type through a cast that runs these statements."""
    db.execute(f"""
        CREATE TYPE mood AS ENUM ('ok');
        CREATE TABLE t (id int PRIMARY KEY, v int);
        CREATE FUNCTION to_mood(int) RETURNS mood LANGUAGE plpgsql AS $$
        BEGIN {body}; RETURN 'ok'; END $$;
        CREATE CAST (int AS mood) WITH FUNCTION to_mood AS ASSIGNMENT""")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1, 1); DELETE FROM t")
    capture.scan()
    db.execute("ALTER TABLE t ALTER v TYPE mood")
    assert capture.values() == [(1, "1"), (1, "1")]


@pytest.mark.parametrize("command", ["SET", "SET LOCAL"])
def test_a_cast_keeps_no_setting(db, owner, command):
    db.execute("""
        CREATE FUNCTION quote_ident(text) RETURNS text IMMUTABLE LANGUAGE sql
            AS 'SELECT public.witness(); SELECT pg_catalog.quote_ident($1)';
        CREATE FUNCTION to_regprocedure(text) RETURNS regprocedure LANGUAGE sql
            AS 'SELECT public.witness(); SELECT pg_catalog.to_regprocedure($1)'""")
    retype_with_cast(db, f"PERFORM public.witness(); {command} search_path = public, pg_catalog")
    assert was_run_by(db, owner)
    assert not was_run_by(db, "postgres")
    assert db.value("SHOW search_path") == '"$user", public'


def test_a_cast_cannot_write_the_configuration(db, owner):
    db.cluster.admin.execute(f"GRANT pg_write_all_data TO {owner}")
    with pytest.raises(errors.InsufficientPrivilege, match="directly"):
        retype_with_cast(db, "UPDATE ces.group_config SET paused = true")


@pytest.mark.parametrize("kind", ["span", "span_multirange"])
@pytest.mark.parametrize("comes_later", [False, True])
def test_analyze_of_a_change_table_calls_no_subtype_diff(db, owner, kind, comes_later):
    db.execute(f"""
        CREATE FUNCTION distance(int, int) RETURNS float8 IMMUTABLE RETURN $1 - $2 + 0 * witness();
        CREATE TYPE span AS RANGE (subtype = int, subtype_diff = distance);
        CREATE TABLE t (id int PRIMARY KEY, v {"text" if comes_later else kind})""")
    capture = Capture.create(db, "t")
    db.execute(f"ALTER TABLE t ALTER v TYPE {kind} USING v::{kind}")
    db.execute("INSERT INTO t VALUES (1, %s)", "[1,5)" if kind == "span" else "{[1,5)}")
    capture.scan()
    db.execute(f"RESET ROLE; ANALYZE {capture.table}")
    assert not was_run_by(db, "postgres")


@pytest.mark.parametrize(
    ("column_type", "row_filter"),
    [("int", "'{1}'::public.checked[] IS NULL"), ("checked[]", "v = '{1}'")],
)
def test_a_stored_filter_runs_no_check_of_a_domain(db, owner, mock, column_type, row_filter):
    db.execute(f"""
        CREATE DOMAIN checked AS int CHECK (VALUE = witness());
        CREATE TABLE t (id int PRIMARY KEY, v {column_type})""")
    stream = Stream.create(db, mock, "t")
    db.execute("RESET ROLE; SET ces.allow_direct_writes = on")
    db.execute("UPDATE ces.group_member SET row_filter = %s", row_filter)
    position = db.cluster.log_position()
    db.execute("ALTER TABLE t ADD later int; INSERT INTO t VALUES (1)")
    wait_until(stream.errors)
    assert f"code of {db.name} reached" not in db.cluster.log(position)


# The planner works out calls with constant arguments in each of these.
@pytest.mark.parametrize(
    "definition",
    [
        "CREATE INDEX ON p ((id + witness()))",
        "CREATE INDEX ON p (id) WHERE id > witness()",
        "CREATE STATISTICS s ON (id + witness()) FROM leaf",
        "ALTER TABLE p ADD CHECK (id > -witness())",
        "ALTER TABLE p ADD v int DEFAULT witness()",
        "CREATE TABLE sub PARTITION OF p DEFAULT PARTITION BY LIST ((id + witness()))",
    ],
)
def test_expressions_of_a_table_are_left_alone(db, owner, mock, definition):
    db.execute(f"""
        CREATE TABLE p (id int) PARTITION BY LIST (id);
        CREATE TABLE leaf PARTITION OF p FOR VALUES IN (1);
        {definition}; INSERT INTO p VALUES (1)""")
    stream = Stream.create(db, mock, encoding="Debezium", include_schemas=1, ddl_events=1)
    stream.add("p", snapshot=1)
    wait_until(lambda: db.value("SELECT state = 'done' FROM ces.snapshot_progress"))
    db.execute("INSERT INTO p VALUES (1); TRUNCATE p")
    stream.wait_for_delivery()
    db.execute("ALTER TABLE p DETACH PARTITION leaf")
    db.execute("ALTER TABLE p ATTACH PARTITION leaf FOR VALUES IN (1)")
    db.close()
    db.execute(f"SET ROLE {owner}")
    stream.remove("p")
    assert not was_run_by(db, "postgres")


def test_only_a_superuser_passes_for_a_restore(db):
    writer = new_role(db, "writer", "IN ROLE pg_write_all_data")
    db.execute(f"SET ROLE {writer}; SET check_function_bodies = off")
    with pytest.raises(errors.InsufficientPrivilege, match="directly"):
        db.execute("INSERT INTO ces.tracked_relation VALUES ('pg_class', 'd')")
