"""ces leaves alone what else runs in its database: replication, triggers, dumps and upgrades."""

import os

import pytest
from psycopg import errors

from harness import Database, Stream, wait_until
from harness.capture import Capture
from harness.major_upgrade import run_pg_upgrade
from harness.subscription import subscribed

Refusal = errors.ObjectNotInPrerequisiteState

INDEX_IDENTITY = """
    CREATE TABLE t (id int NOT NULL, v int); CREATE UNIQUE INDEX k ON t (id);
    ALTER TABLE t REPLICA IDENTITY USING INDEX k"""


def notices_of(db):
    notices = []
    db.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    return notices


@pytest.mark.parametrize("routine", ["sys.sp_enable_event_stream", "sys.sp_cdc_enable_db"])
def test_a_publication_of_all_tables_must_be_accepted(db, routine):
    db.execute("CREATE PUBLICATION everything FOR ALL TABLES")
    with pytest.raises(Refusal, match='publication "everything"'):
        db.call(routine)
    with pytest.raises(Refusal, match='publication "everything"'):
        db.call("ces.create_credential", "c", "alice", "password")
    db.call(routine, allow_all_tables_publication=1)
    db.call("ces.create_credential", "c", "alice", "password")


def test_a_subscribers_identity_index_is_kept(db, new_db, mock):
    source = new_db(extension=False)
    for database in source, db:
        database.execute(INDEX_IDENTITY)
    stream = Stream.create(db, mock)
    with subscribed(db, source):
        with pytest.raises(Refusal, match="subscription"):
            stream.add("t")
        db.execute("ALTER TABLE t ADD PRIMARY KEY USING INDEX k")
        stream.add("t")
        source.execute("INSERT INTO t VALUES (1, 1); UPDATE t SET v = 2")
        wait_until(lambda: db.rows("TABLE t") == [(1, 2)])


def test_subscribing_a_table_that_has_lost_its_identity_index_warns(db, new_db, cluster, mock):
    source = new_db(extension=False)
    for database in source, db:
        database.execute(INDEX_IDENTITY)
    source.execute("CREATE PUBLICATION p FOR TABLE t")
    Stream.create(db, mock, "t")
    notices = notices_of(db)
    db.execute(
        "CREATE SUBSCRIPTION s CONNECTION %s PUBLICATION p"
        " WITH (create_slot = false, enabled = false, slot_name = NONE)",
        f"host={cluster.directory} port={cluster.port} dbname={source.name} user=postgres",
    )
    db.execute("DROP SUBSCRIPTION s")
    assert any("tracked table public.t" in notice for notice in notices)


def test_a_pglogical_subscriber_is_refused(db, mock):
    """A table stands in for pglogical's list of subscriptions."""
    db.execute("""
        CREATE SCHEMA pglogical; CREATE TABLE pglogical.subscription AS SELECT 1 AS sub_id;
        CREATE TABLE t (id int PRIMARY KEY)""")
    stream = Stream.create(db, mock)
    with pytest.raises(Refusal, match="pglogical"):
        stream.add("t")
    db.execute("ALTER TABLE t REPLICA IDENTITY FULL")
    stream.add("t")


def test_a_table_that_may_have_a_row_of_1_gb_gets_a_warning(db, cluster, mock):
    db.execute("CREATE TABLE t (v text)")
    toast = db.value("SELECT pg_relation_filepath(reltoastrelid) FROM pg_class WHERE relname = 't'")
    os.truncate(cluster.data / toast, 2**30)
    notices = notices_of(db)
    Stream.create(db, mock, "t")
    assert any("1 GB" in notice for notice in notices)


@pytest.mark.parametrize("mode", ["", "ALWAYS"])
def test_event_triggers_hear_only_of_the_users_statements(db, mode):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE audit (tag text)")
    db.execute("""
        CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO audit VALUES (tg_event); END'""")
    events = ["ddl_command_start", "table_rewrite", "ddl_command_end", "sql_drop"]
    for event in events:
        db.execute(f"CREATE EVENT TRIGGER {event} ON {event} EXECUTE FUNCTION audit()")
        db.execute(f"ALTER EVENT TRIGGER {event} ENABLE {mode}")
    Capture.create(db, "t")
    db.execute("ALTER TABLE t ALTER v TYPE bigint")
    db.call("sys.sp_cdc_disable_db")
    assert db.column("TABLE audit") == events[:3]


def test_serializable_callers_of_emit_do_not_conflict(db, mock):
    stream = Stream.create(db, mock, group="g")
    db.execute("VACUUM ANALYZE ces.control")
    with db.connect() as one, db.connect() as other:
        for step in (
            "BEGIN ISOLATION LEVEL SERIALIZABLE",
            *["SELECT ces.emit('g', 'e', '{}')"] * 8,
            "COMMIT",
        ):
            one.execute(step)
            other.execute(step)
    assert len(stream.records()) == 16


@pytest.mark.long
def test_a_view_on_max_of_bytea_survives_pg_upgrade(new_cluster):
    old, new = new_cluster(), new_cluster()
    old.create_database("shop").execute("""
        CREATE VIEW v AS SELECT min(b), max(b) FROM unnest('{a, b}'::bytea[]) AS b;
        CREATE SCHEMA app;
        CREATE FUNCTION app.f() RETURNS bytea RETURN (SELECT max('c'::bytea))""")
    run_pg_upgrade(old, new)
    with Database(new, "shop").connect() as session:
        assert session.execute("SELECT *, app.f() FROM v").fetchall() == [(b"a", b"b", b"c")]
        session.execute("DROP VIEW v; DROP FUNCTION app.f; DROP EXTENSION ces")
        added = "SELECT FROM pg_proc WHERE oid >= 16384"
        assert session.execute(added).fetchall() == []


@pytest.mark.parametrize("options", [[], ["--inserts"]])
def test_the_owner_can_dump_the_changes_of_a_table_with_row_security(db, options):
    owner = f"{db.name}_owner"
    db.execute(f"""
        CREATE ROLE {owner}; ALTER DATABASE {db.name} OWNER TO {owner};
        CREATE TABLE t (v text); ALTER TABLE t OWNER TO {owner}, ENABLE ROW LEVEL SECURITY""")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES ('bygone'); DELETE FROM t")
    capture.scan()
    assert db.run("pg_dump", f"--role={owner}", *options).count("bygone") == 2

    # A dump that would lack rows must still fail.
    db.execute("ALTER TABLE t FORCE ROW LEVEL SECURITY")
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute(
            f"SET LOCAL ROLE {owner}; SET LOCAL row_security = off;"
            f" DECLARE c CURSOR FOR TABLE {capture.table}"
        )


def test_schemas_that_exist_are_used_and_left_behind(new_db):
    db = new_db(extension=False)
    db.execute("""
        CREATE SCHEMA cdc; CREATE SCHEMA sys; GRANT USAGE ON SCHEMA sys TO PUBLIC;
        CREATE VIEW sys.dual AS SELECT 'X' AS dummy; CREATE TABLE t (id int)""")
    db.execute("CREATE EXTENSION ces")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (1)")
    assert capture.values() == [(1,)]
    db.execute("SELECT sys.sp_cdc_disable_db()")
    db.execute("DROP EXTENSION ces; DROP SCHEMA cdc")
    assert db.value("TABLE sys.dual") == "X"


@pytest.mark.parametrize("routine", ["sys.sp_enable_event_stream", "sys.sp_cdc_enable_db"])
def test_a_worker_that_waits_to_start_does_not_hold_up_dropping_the_extension(db, routine):
    # It has looked for a deadlock by then, so it would be the session that found one.
    is_waiting = """
        SELECT FROM pg_locks JOIN pg_database AS d ON d.oid = database
        WHERE datname = current_database() AND waitstart < clock_timestamp() - interval '300 ms'"""
    with db.connect(autocommit=False) as session:
        session.execute(f"SELECT {routine}()")
        wait_until(lambda: db.value(f"SELECT EXISTS ({is_waiting})"))
        session.execute("DROP EXTENSION ces")
    slots = "SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"
    wait_until(lambda: db.value(slots) == 0)


@pytest.mark.parametrize(
    ("setup", "reason"),
    [
        ("ALTER SCHEMA sys OWNER TO pg_monitor", "owner is not a superuser"),
        ("GRANT CREATE ON SCHEMA sys TO PUBLIC", "can create objects"),
        ("CREATE TABLE sys.t (); ALTER TABLE sys.t OWNER TO pg_monitor", "sys.t"),
        ("CREATE TABLE sys.t ()", "USAGE"),
    ],
)
def test_a_schema_that_is_not_safe_is_refused(new_db, setup, reason):
    db = new_db(extension=False)
    db.execute(f"CREATE SCHEMA sys; {setup}")
    with pytest.raises(errors.DuplicateSchema, match=reason):
        db.execute("CREATE EXTENSION ces")


def test_dropping_the_extension_strands_no_other_slot(db, mock):
    db.execute("CREATE TABLE t (id int); CREATE PUBLICATION p FOR TABLE t")
    db.call("pg_create_logical_replication_slot", db.name, "pgoutput")
    read = (
        f"SELECT count(*) FROM pg_logical_slot_get_binary_changes('{db.name}', NULL, NULL,"
        " 'proto_version', '1', 'publication_names', 'p')"
    )
    stream = Stream.create(db, mock, "t")
    with pytest.raises(errors.ObjectInUse, match=f'slot "{db.name}"'):
        db.execute("SET LOCAL lock_timeout = '100ms'; DROP EXTENSION ces")
    db.execute(read)
    with pytest.raises(errors.ObjectInUse, match="this transaction"):
        db.execute(f"SELECT ces.pause_stream_group('{stream.group}'); DROP EXTENSION ces")
    db.execute("INSERT INTO t VALUES (1)")
    db.execute(read)
    db.execute("INSERT INTO t VALUES (2)")
    db.execute("DROP EXTENSION ces")
    assert db.value(read) > 0
