"""Tables join a group by a pattern, from their first row, and nothing gets out that should not."""

import hmac
import json
import threading

import pytest
from psycopg import errors

from harness import Stream
from harness.restored import restart, restore
from harness.waiting import wait_until


def follow(stream, schema="public", **options):
    return stream.db.call(
        "ces.add_schema_to_stream_group", stream.group, schema, follow=1, **options
    )


def set_patterns(stream, *entries):
    """Calls the routine behind ces.apply, as a public routine would."""
    stream.db.execute("""
        CREATE OR REPLACE FUNCTION pg_temp.set_patterns(call jsonb) RETURNS jsonb LANGUAGE sql
        SET search_path = pg_catalog SET ces.allow_direct_writes = on AS $$
            SELECT coalesce(jsonb_object_agg(relid, action), '{}')
            FROM ces_internal.set_patterns(ces_internal.find_group(call->>0), call->1) $$""")
    return stream.db.value(
        "SELECT ces_internal.call_for(10, '{}', 'pg_temp.set_patterns', %s::jsonb)",
        json.dumps([stream.group, entries]),
    )


def members(stream):
    query = "SELECT object_name::text, pattern FROM ces.stream_tables WHERE stream_group_name = %s"
    return dict(stream.db.rows(query, stream.group))


def rows(stream):
    """The rows that each table has sent, each once."""
    sent = {}
    for event in stream.events():
        if event.operation != "DDL" and event.current not in sent.setdefault(event.table, []):
            sent[event.table].append(event.current)
    return sent


def gaps(db):
    return db.rows("SELECT object_name, reason, to_lsn IS NULL FROM ces.gap ORDER BY recorded_at")


def test_every_way_of_making_a_table_sends_its_first_row(db, mock):
    db.execute("CREATE SCHEMA aside; CREATE TABLE old (id int)")
    stream = Stream.create(db, mock)
    assert follow(stream) == 1
    for statement in [
        "CREATE TABLE plain (id int PRIMARY KEY); INSERT INTO plain VALUES (1)",
        "CREATE TABLE copied AS SELECT 1 AS id",
        "SELECT 1 AS id INTO selected",
        "EXPLAIN ANALYZE CREATE TABLE explained AS SELECT 1 AS id",
        "CREATE TABLE aside.moved AS SELECT 1 AS id",
        "ALTER TABLE aside.moved SET SCHEMA public",
        "CREATE UNLOGGED TABLE logged AS SELECT 1 AS id",
        "ALTER TABLE logged SET LOGGED",
        "CREATE TABLE parted (id int) PARTITION BY LIST (id)",
        "CREATE TABLE part2 PARTITION OF parted FOR VALUES IN (2)",
        "CREATE TABLE part1 (id int)",
        "ALTER TABLE parted ATTACH PARTITION part1 FOR VALUES IN (1)",
        "ALTER TABLE parted DETACH PARTITION part2",
        "ALTER TABLE part2 ADD note text",
        "INSERT INTO parted VALUES (1)",
        "CREATE TEMP TABLE temporary AS SELECT 1 AS id",
        "CREATE MATERIALIZED VIEW materialized AS SELECT 1 AS id",
    ]:
        db.execute(statement)

    made = ["plain", "copied", "selected", "explained", "moved", "logged", "parted"]
    assert members(stream) == dict.fromkeys([*made, "old"], "public.*")
    assert rows(stream) == {name: [{"id": "1"}] for name in made}
    assert [(name, is_open) for name, _, is_open in gaps(db)] == [("public.logged", False)]


def test_a_table_that_joined_by_itself_can_be_finished_and_thrown_away(db, mock):
    db.execute("CREATE TABLE old (id int)")
    stream = Stream.create(db, mock)
    follow(stream)
    db.execute("CREATE TABLE scratch (id int)")
    db.execute("TRUNCATE scratch; INSERT INTO scratch VALUES (1)")
    db.execute("ALTER TABLE scratch ADD PRIMARY KEY (id)")
    db.execute("ALTER TABLE scratch RENAME TO final")
    db.execute("CREATE TABLE empty (id int)")
    db.execute("DROP TABLE empty")
    assert rows(stream)["final"] == [{"id": "1"}]
    assert gaps(db) == []

    for refused in "TRUNCATE final", "DROP TABLE old":
        with pytest.raises(errors.ObjectNotInPrerequisiteState):
            db.execute(refused)
    db.execute("DROP TABLE final")
    assert gaps(db) == [
        ("public.final", "a statement was allowed to drop table public.final", False)
    ]
    assert db.column("SELECT name FROM ces.pattern_table") == ["public.old"]


def test_the_most_specific_entry_decides(db, mock):
    db.execute("CREATE SCHEMA sales; CREATE TABLE t (id int); CREATE TABLE named (id int)")
    stream = Stream.create(db, mock, "named")
    entries = [
        {"object_name": "*.*"},
        {"object_name": "Sales.Order_*", "ddl_events": True},
        {"object_name": r"/sales\.order_\d+_(eu|us)_x/", "exclude": True},
        {"object_name": "public.tmp_*", "exclude": True},
        {"object_name": "public.tmp_kept"},
    ]
    assert set_patterns(stream, *entries) == {"public.t": "add"}
    for name in ["sales.order_1", "sales.orderx", "sales.order_1_eu_x", "tmp_1", "tmp_kept"]:
        db.execute(f"CREATE TABLE {name} (id int)")
    assert members(stream) == {
        **{"named": None, "t": "*.*", "sales.orderx": "*.*"},
        **{"sales.order_1": "Sales.Order_*", "tmp_kept": "public.tmp_kept"},
    }
    assert set_patterns(stream, *entries) == {}

    db.execute("ALTER TABLE sales.orderx RENAME TO order_2; ALTER TABLE tmp_kept RENAME TO tmp_2")
    announced = "SELECT table_name FROM ces.stream_tables WHERE ddl_events ORDER BY 1"
    assert db.column(announced) == ["order_1", "order_2"]
    assert set_patterns(stream, {"object_name": "public.t*", "include_old_values": False}) == {
        **{"public.t": "change", "public.tmp_1": "add", "public.tmp_2": "add"},
        **{"sales.order_1": "remove", "sales.order_2": "remove"},
    }

    for entry, message in [
        ({"object_name": "t*"}, "is not a pattern"),
        ({"object_name": "/(/"}, "is not valid"),
        ({"object_name": "a.*", "snapshots": True}, 'cannot have "snapshots"'),
        ({"object_name": "a.*", "column_masks": "a=blur"}, "is not valid"),
        ({"object_name": "a.*", "included_columns": "a", "excluded_columns": "b"}, "both"),
    ]:
        with pytest.raises(errors.Error, match=message):
            set_patterns(stream, entry)


def test_a_column_that_comes_later_is_hidden_too(db, mock):
    stream = Stream.create(db, mock, ddl_events=1)
    set_patterns(
        stream,
        {
            "object_name": "public.*",
            "excluded_columns": ["password", r"/public\.t\..*_token/"],
            "column_masks": ["phone=redact:1", "/.*ssn/=hash"],
        },
        {"object_name": "public.narrow", "included_columns": r"/.*\.(id|pub_.*)/"},
    )
    db.execute("CREATE TABLE t (id int PRIMARY KEY, x text); CREATE TABLE narrow (id int, a text)")
    db.execute("INSERT INTO t VALUES (1); INSERT INTO narrow VALUES (1, 'SECRET')")
    for column in "password", '"PHONE"', "api_token", "ssn", "pub_b":
        default = "open" if column == "pub_b" else "SECRET"
        db.execute(f"ALTER TABLE t ADD {column} text DEFAULT '{default}'")
        db.execute(f"ALTER TABLE narrow ADD {column} text DEFAULT '{default}'")
    db.execute("ALTER TABLE t RENAME x TO x_token; INSERT INTO t VALUES (2, 'SECRET')")
    db.execute("ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (3, 'SECRET')")
    db.execute("INSERT INTO narrow VALUES (2, 'SECRET')")

    sent = rows(stream)
    assert len(sent["u"][-1].pop("ssn")) == 64
    assert {**sent["u"][-1], "id": None} == {"id": None, "PHONE": "*", "pub_b": "open"}
    assert sent["narrow"][-1] == {"id": "2", "pub_b": "open"}
    assert not [record for record in stream.records() if b"SECRET" in record.value]


def test_what_was_done_by_name_outlasts_a_rebuilt_table(db, mock):
    stream = Stream.create(db, mock, ddl_events=1)
    follow(stream)
    db.execute("CREATE TABLE users (id int, password text); CREATE TABLE log (id int)")
    stream.add("users", excluded_columns="password")
    stream.remove("log")
    assert follow(stream) == 0
    db.execute("""
        ALTER TABLE log RENAME TO old_log; CREATE TABLE log AS SELECT 1 AS id;
        CREATE TABLE new_users (LIKE users); DROP TABLE users;
        ALTER TABLE new_users RENAME TO users;
        INSERT INTO users VALUES (1, 'SECRET')""")
    assert members(stream) == {"users": "public.*"}
    assert rows(stream) == {"users": [{"id": "1"}]}

    db.call("ces.add_schema_to_stream_group", stream.group, "public", follow=0)
    db.execute("CREATE TABLE later (id int)")
    assert members(stream) == {"users": None, "log": None, "old_log": None}
    assert db.rows("TABLE ces.stream_patterns") == db.rows("TABLE ces.pattern_table") == []


def test_a_table_that_cannot_join_is_a_gap_until_it_can(db, mock):
    stream = Stream.create(db, mock)
    follow(stream, replica_identity="key")
    db.execute("CREATE TABLE t (id int)")
    db.execute("ALTER TABLE t ADD note text")
    ((name, reason, is_open),) = gaps(db)
    assert (name, is_open) == ("public.t", True)
    assert "replica_identity" in reason
    assert db.value("SELECT missed_tables::text FROM ces.stream_patterns") == "{t}"

    db.execute("ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t VALUES (1)")
    assert rows(stream) == {"t": [{"id": "1", "note": None}]}
    assert gaps(db) == []
    stream.drop()
    assert db.rows("TABLE ces.group_pattern") == db.rows("TABLE ces.pattern_table") == []


@pytest.mark.parametrize("follower", ["owner", "superuser"])
def test_another_owners_table_stays_out(db, mock, follower):
    owner, other = f"{db.name}_owner", f"{db.name}_other"
    db.execute(f"""CREATE ROLE {owner}; CREATE ROLE {other};
                   ALTER DATABASE {db.name} OWNER TO {owner};
                   GRANT CREATE ON SCHEMA public TO {other}""")
    db.call("sys.sp_enable_event_stream")
    db.execute(f"SET ROLE {owner}")
    stream = Stream.create(db, mock)
    db.execute("RESET ROLE" if follower == "superuser" else "SELECT")
    follow(stream)
    db.execute(f"""
        SET ROLE {other}; CREATE TABLE theirs AS SELECT 'SECRET' AS a;
        SET ROLE {owner}; CREATE TABLE given (a text); CREATE TABLE mine AS SELECT 'open' AS a;
        RESET ROLE; ALTER TABLE given OWNER TO {other}; INSERT INTO given VALUES ('SECRET')""")
    assert rows(stream) == {"mine": [{"a": "open"}]}
    assert [name for name, _, _ in gaps(db)] == ["public.theirs", "public.given"]


def test_a_new_pattern_waits_for_a_table_that_is_being_made(db, mock):
    stream = Stream.create(db, mock)
    with db.connect(autocommit=False) as maker, db.connect() as watcher:
        maker.execute("CREATE TABLE t (id int)")
        follower = threading.Thread(target=follow, args=[stream])
        follower.start()
        waits = """SELECT FROM pg_stat_activity WHERE datname = current_database()
                   AND query LIKE 'SELECT ces.add_schema%' AND wait_event_type = 'Lock'"""
        wait_until(lambda: watcher.execute(waits).rowcount or not follower.is_alive())
        maker.commit()
        follower.join()
    assert members(stream) == {"t": "public.*"}


def test_patterns_outlast_a_dump(db, new_db, mock, tmp_path):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE removed (id int PRIMARY KEY)")
    stream = Stream.create(db, mock)
    set_patterns(stream, {"object_name": "public.*", "excluded_columns": "password"})
    stream.remove("removed")
    copy = new_db(extension=False)
    restored = restore(stream, copy, tmp_path)
    assert copy.rows("TABLE ces.stream_patterns") == db.rows("TABLE ces.stream_patterns")

    copy.execute("CREATE TABLE meanwhile AS SELECT 1 AS id, 'SECRET' AS password")
    restart(restored)
    copy.execute("""
        CREATE TABLE later AS TABLE meanwhile; INSERT INTO removed VALUES (1);
        ALTER TABLE t ADD password text; INSERT INTO t VALUES (1, 'SECRET')""")
    assert rows(restored) == {name: [{"id": "1"}] for name in ("meanwhile", "later", "t")}


def test_a_parallel_restore_into_a_followed_schema(db, new_db, mock, tmp_path):
    source = new_db(extension=False)
    source.execute("""
        CREATE TABLE t (id serial PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY REFERENCES t);
        CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE p1 PARTITION OF p DEFAULT;
        INSERT INTO t DEFAULT VALUES; INSERT INTO u VALUES (1); INSERT INTO p VALUES (1)""")
    source.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")
    stream = Stream.create(db, mock)
    follow(stream)
    db.run("pg_restore", "--jobs=2", "--exit-on-error", "--dbname", db.name, tmp_path / "dump")
    assert rows(stream) == {name: [{"id": "1"}] for name in "tup"}
    assert gaps(db) == []


def test_other_settings_leave_the_column_rules_in_force(db, mock):
    db.execute("CREATE TABLE t (id int, pub_a int, x int); CREATE TABLE u (id int, secret int)")
    stream = Stream.create(db, mock)
    entries = [
        {"object_name": "public.t*", "included_columns": "/.*pub_.*/", "row_filter": "id > 0"},
        {"object_name": "public.u*", "excluded_columns": "secret"},
    ]
    set_patterns(stream, *entries)
    db.execute("ALTER TABLE u RENAME secret TO renamed")
    set_patterns(stream, *({**entry, "include_old_values": False} for entry in entries))
    db.execute("""ALTER TABLE t ADD pub_b int; ALTER TABLE t ADD y int;
                  INSERT INTO t VALUES (0, 0, 0, 0, 0), (1, 1, 1, 1, 1);
                  INSERT INTO u VALUES (1, 1)""")
    assert rows(stream) == {"t": [{"pub_a": "1", "pub_b": "1"}], "u": [{"id": "1"}]}


def test_a_hash_keeps_its_secret_when_the_column_comes_later(db, mock):
    stream = Stream.create(db, mock)
    db.call("ces.create_credential", "pepper", "Mask Secret", "Zq8 pepper")
    set_patterns(stream, {"object_name": "public.*", "column_masks": "/.*ssn/=hash:pepper"})
    db.execute("CREATE TABLE t (id int); CREATE TABLE u (id int); ALTER TABLE t ADD ssn text")
    db.call("ces.drop_credential", "pepper")
    db.execute("ALTER TABLE u ADD ssn text")
    db.execute("INSERT INTO t VALUES (1, 'x'); INSERT INTO u VALUES (1, 'x')")
    digest = hmac.new(b"Zq8 pepper", b"x", "sha256").hexdigest()
    assert rows(stream) == {"t": [{"id": "1", "ssn": digest}], "u": [{"id": "1", "ssn": None}]}


def test_renaming_a_schema_brings_its_tables_in(db, mock):
    db.execute("CREATE SCHEMA live; CREATE SCHEMA next; CREATE TABLE next.t AS SELECT 1 AS id")
    stream = Stream.create(db, mock)
    follow(stream, "live")
    db.execute("DROP SCHEMA live; ALTER SCHEMA next RENAME TO live")
    assert rows(stream) == {"t": [{"id": "1"}]}
    db.execute("DROP SCHEMA live CASCADE; CREATE SCHEMA live CREATE TABLE u (id int)")
    assert members(stream) == {"live.u": "live.*"}


def test_no_sql_runs_for_a_new_table_without_patterns(db, mock):
    def calls(statement):
        with db.connect(autocommit=False) as session:
            session.execute(f"SET track_functions = 'all'; {statement}")
            return session.execute("SELECT count(*) FROM pg_stat_xact_user_functions").fetchone()[0]

    stream = Stream.create(db, mock)
    statements = "CREATE TABLE t AS SELECT 1 AS id; ALTER TABLE t RENAME TO u; DROP TABLE u"
    assert calls(statements) == 0
    follow(stream)
    assert calls("CREATE TEMP TABLE t (id int PRIMARY KEY); DROP TABLE t") == 0
    assert calls(statements) > 0


def test_a_pattern_can_be_given_after_a_concurrent_reindex(db, mock):
    stream = Stream.create(db, mock)
    db.execute("REINDEX TABLE CONCURRENTLY ces.group_pattern")
    db.call("ces.add_schema_to_stream_group", stream.group, "public", follow=1)
    db.execute("CREATE TABLE t AS SELECT 1 AS id")
    assert [event.current for event in stream.events()] == [{"id": "1"}]
