"""Which tables may keep their own replica identity, and what keeps that identity sufficient."""

import pytest
from psycopg import errors

from harness import Stream, wait_until
from harness.capture import Capture
from harness.large_values import create_documents, large
from harness.subscription import subscribed

Refusal = errors.ObjectNotInPrerequisiteState

INDEX_IDENTITY = """
    CREATE TABLE t (id int NOT NULL, v int); CREATE UNIQUE INDEX k ON t (id);
    ALTER TABLE t REPLICA IDENTITY USING INDEX k"""


@pytest.fixture
def group(db, mock):
    return Stream.create(db, mock)


def identities(db, *tables):
    query = "SELECT relreplident FROM pg_class WHERE oid = %s::regclass"
    return "".join(db.value(query, table) for table in tables)


def notices_of(db):
    notices = []
    db.connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    return notices


def test_what_needs_more_than_the_key_is_refused(db, group, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL UNIQUE);
        CREATE TABLE keyless (id int); CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
        CREATE TABLE apart (LIKE t INCLUDING ALL);
        ALTER TABLE apart REPLICA IDENTITY USING INDEX apart_v_key""")
    for table, options, reason in [
        ("keyless", {}, "not a primary key"),
        ("deferred", {}, "not a primary key"),
        ("nothing", {}, "not a primary key"),
        ("apart", {}, '"id" is in the key of its records'),
        ("t", {"key_columns": "v"}, '"v" is in the key of its records'),
        ("t", {"row_filter": "v > 0"}, '"v" is read by the row filter'),
        ("t", {"include_old_values": 1}, "cannot send old values"),
        ("t", {"include_all_columns": 0}, "only the changed columns"),
    ]:
        with pytest.raises((Refusal, errors.InvalidParameterValue), match=reason):
            group.add(table, replica_identity="key", **options)
    with pytest.raises(errors.InvalidParameterValue, match="unrecognized replica_identity"):
        group.add("t", replica_identity="default")
    by_v = Stream.create(db, mock, partition_key_scheme="Column", partition_key_column_name="v")
    with pytest.raises(Refusal, match='"v" chooses the partition'):
        by_v.add("t", replica_identity="key")

    group.add("t", replica_identity=" Key ")
    settings = "SELECT replica_identity, include_old_values FROM ces.stream_tables"
    assert db.rows(settings) == [("key", False)]


def test_capture_and_the_key_identity_exclude_each_other(db, group):
    db.execute("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u (id int PRIMARY KEY)")
    Capture.create(db, "u")
    with pytest.raises(Refusal, match="cannot both capture"):
        group.add("u", replica_identity="key")
    group.add("t", replica_identity="key")
    with pytest.raises(Refusal, match="cannot both capture"):
        Capture.create(db, "t")


@pytest.mark.parametrize("key_first", [True, False])
def test_the_full_identity_wins_while_a_group_wants_it(db, group, mock, key_first):
    db.execute(INDEX_IDENTITY)
    full = Stream.create(db, mock)
    for stream in (group, full) if key_first else (full, group):
        stream.add("t", replica_identity="key" if stream is group else "full")
    assert identities(db, "t") == "f"
    with pytest.raises(Refusal, match="cannot weaken"):
        db.execute("ALTER TABLE t REPLICA IDENTITY USING INDEX k")
    db.execute("INSERT INTO t VALUES (1, 1)")

    full.drop()
    assert identities(db, "t") == "i"
    db.execute("UPDATE t SET v = 2; UPDATE t SET id = 2")
    assert [(e.operation, e.key["id"]) for e in group.events()] == [
        ("INS", "1"),
        ("UPD", "1"),
        ("DEL", "1"),
        ("INS", "2"),
    ]
    group.remove("t")
    assert identities(db, "t") == "i"


def test_debeziums_key_stays_while_the_full_identity_wins(db, mock):
    db.execute(f"{INDEX_IDENTITY}; CREATE UNIQUE INDEX a ON t (v)")
    Stream.create(db, mock, "t")
    stream = Stream.create(db, mock, encoding="Debezium")
    stream.add("t", replica_identity="key")
    db.execute("INSERT INTO t VALUES (1, 2)")
    assert [record.key for record in stream.records()] == [b'{"id":1}']


def test_the_identity_cannot_be_taken_away(db, group):
    db.execute(f"{INDEX_IDENTITY}; ALTER TABLE t ADD w int NOT NULL UNIQUE")
    group.add("t", replica_identity="key")
    for statement in "NOTHING", "DEFAULT", "USING INDEX t_w_key":
        with pytest.raises(Refusal, match="cannot weaken"):
            db.execute(f"ALTER TABLE t REPLICA IDENTITY {statement}")
    for manner in "", "CONCURRENTLY":
        with pytest.raises(errors.DependentObjectsStillExist, match="is the replica identity"):
            db.execute(f"DROP INDEX {manner} k")

    db.execute("REINDEX INDEX CONCURRENTLY k")
    db.execute("""
        ALTER TABLE t ALTER id TYPE bigint; CREATE UNIQUE INDEX wider ON t (id, w);
        ALTER TABLE t REPLICA IDENTITY FULL; ALTER TABLE t REPLICA IDENTITY USING INDEX wider;
        DROP INDEX k; INSERT INTO t VALUES (1, 1, 1); DELETE FROM t""")
    assert group.events()[-1].old == {"id": "1", "w": "1"}


def test_a_migration_may_take_the_key_away_for_a_while(db, group):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1), (2, 2)")
    group.add("t", replica_identity="key", ddl_events=1)
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey; DELETE FROM t WHERE id = 1")
    assert identities(db, "t") == "f"
    db.execute("ALTER TABLE t ADD PRIMARY KEY (v); DELETE FROM t")
    assert identities(db, "t") == "d"
    deletes = [event.old for event in group.events() if event.operation == "DEL"]
    assert deletes == [{"id": "1", "v": "1"}, {"v": "2"}]


def test_a_child_has_the_full_identity_while_it_lacks_the_key(db, group):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v int)")
    group.add("t", replica_identity="key")
    db.execute("CREATE TABLE kid () INHERITS (t); INSERT INTO kid VALUES (1, 1), (2, 2)")
    assert identities(db, "t", "kid") == "df"
    db.execute("ALTER TABLE kid ADD PRIMARY KEY (id); DELETE FROM t WHERE id = 1")
    assert identities(db, "t", "kid") == "dd"
    db.execute("ALTER TABLE kid DROP CONSTRAINT kid_pkey; DELETE FROM t")
    assert identities(db, "t", "kid") == "df"
    assert [event.old for event in group.events()[2:]] == [{"id": "1"}, {"id": "2", "v": "2"}]


def test_partitions_keep_their_identity(db, group, mock):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE one PARTITION OF t FOR VALUES IN (1)""")
    db.call("ces.add_schema_to_stream_group", group.group, "public", replica_identity="key")
    db.execute("""
        CREATE TABLE two PARTITION OF t FOR VALUES IN (2);
        CREATE TABLE three (id int NOT NULL); ALTER TABLE t ATTACH PARTITION three DEFAULT""")
    assert identities(db, "t", "one", "two", "three") == "dddd"
    with pytest.raises(Refusal, match="cannot weaken"):
        db.execute("ALTER TABLE two REPLICA IDENTITY NOTHING")
    with pytest.raises(Refusal, match="cannot truncate"):
        db.execute("TRUNCATE two")

    other = Stream.create(db, mock, "one")
    assert identities(db, "t", "one", "two") == "dfd"
    other.drop()
    assert identities(db, "t", "one", "two") == "ddd"


def test_a_publication_with_a_column_list_can_stay(db, group):
    db.execute("""
        CREATE TABLE t (id int PRIMARY KEY, v int); CREATE PUBLICATION p FOR TABLE t (id)""")
    with pytest.raises(Refusal, match="replica_identity => 'key'"):
        group.add("t")
    group.add("t", replica_identity="key")
    db.execute("ALTER TABLE t ADD w int; INSERT INTO t VALUES (1); UPDATE t SET v = 1")
    assert len(group.events()) == 2


def test_dump_and_restore(db, group, new_db, mock, tmp_path):
    create_documents(db, rows=1)
    db.execute("CREATE TABLE shared (id int PRIMARY KEY); CREATE TABLE weak (id int PRIMARY KEY)")
    db.call("ces.add_schema_to_stream_group", group.group, "public", replica_identity="key")
    full = Stream.create(db, mock, "shared")
    db.run("pg_dump", "--format=custom", "--file", tmp_path / "dump")

    copy = new_db(extension=False)
    copy.run("pg_restore", "--exit-on-error", "--dbname", copy.name, tmp_path / "dump")
    copy.execute("ALTER TABLE weak REPLICA IDENTITY NOTHING")
    restored = Stream(copy, mock, mock.new_topic(), group.group)
    copy.call("ces.restart_stream", group.group, f"{mock.address}/{restored.topic}")
    assert identities(copy, "t", "shared", "weak") == "dff"
    copy.call("sys.sp_drop_event_stream_group", full.group)
    assert identities(copy, "t", "shared", "weak") == "ddf"
    copy.execute("UPDATE t SET n = 1")
    assert [event.current["doc"] for event in restored.events()] == [large(1)]


def test_the_cost_of_the_full_identity_is_told(db, group):
    for table in "t", "cheap":
        create_documents(db, table, rows=100)
    db.execute("CREATE TABLE small (id int PRIMARY KEY, v text); INSERT INTO small VALUES (1, 'a')")
    notices = notices_of(db)
    group.add("t")
    group.add("small")
    group.add("cheap", replica_identity="key")
    (notice,) = (notice for notice in notices if "large values" in notice)
    assert "public.t logs about 3" in notice or "public.t logs about 4" in notice

    findings = "SELECT detail FROM ces.check_setup() WHERE check_name = 'replica identity'"
    (finding,) = db.column(findings)
    assert "public.t logs about" in finding
    with db.connect(autocommit=False) as rewriter:
        rewriter.execute("CLUSTER t USING t_pkey")
        db.execute("SET lock_timeout = '5s'")
        assert db.column(findings) == []


@pytest.mark.parametrize(
    "size",
    [
        0,
        6_000,
        1_000_000,
        pytest.param(100, marks=pytest.mark.long),
        pytest.param(100_000, marks=pytest.mark.long),
    ],
)
def test_an_update_logs_what_it_would_if_the_table_were_untracked(db, group, size):
    """EXPLAIN counts this session's records alone."""
    written = {}
    for table in "untracked", "by_key", "by_row":
        db.execute(f"""
            CREATE TABLE {table} (id int PRIMARY KEY, n int, doc text) WITH (fillfactor = 10);
            ALTER TABLE {table} ALTER doc SET STORAGE EXTERNAL;
            INSERT INTO {table} VALUES (1, 0, nullif(repeat('x', {size}), ''))""")
        if table != "untracked":
            group.add(table, replica_identity="key" if table == "by_key" else "full")
        written[table] = [
            min(wal_bytes(db, statement) for _ in range(2))
            for statement in (f"UPDATE {table} SET n = n + 1", f"DELETE FROM {table}")
        ]
    assert written["by_key"] == written["untracked"]
    assert written["by_row"][0] > written["untracked"][0] + size


def wal_bytes(db, statement):
    """A checkpoint can make one run log whole pages, so the caller takes the least of two."""
    with db.connection.transaction(force_rollback=True):
        plan = db.value(f"EXPLAIN (ANALYZE, WAL, FORMAT JSON) {statement}")
    return plan[0]["Plan"]["WAL Bytes"]


@pytest.mark.long
def test_a_subscribers_table_is_streamed_under_its_identity_index(db, new_db, group):
    source = new_db(extension=False)
    for database in source, db:
        database.execute(
            f"{INDEX_IDENTITY}; ALTER TABLE t ADD doc text, ALTER doc SET STORAGE EXTERNAL"
        )
    with subscribed(db, source):
        with pytest.raises(Refusal, match="replica_identity => 'key'"):
            group.add("t")
        group.add("t", replica_identity="key")
        source.execute("INSERT INTO t VALUES (1, 1, %s); UPDATE t SET v = 2", large(1))
        wait_until(lambda: db.rows("SELECT v FROM t") == [(2,)])
        group.wait_for_delivery()
        source.execute("DELETE FROM t")
        wait_until(lambda: db.rows("TABLE t") == [])
    assert [event.change for event in group.events()[1:]] == [
        ("UPD", {}, {"id": "1", "v": "2", "doc": large(1)}),
        ("DEL", {"id": "1"}, {}),
    ]


def test_a_pglogical_subscriber_keeps_its_identity(db, group):
    """A table stands in for pglogical's list of subscriptions."""
    db.execute("""
        CREATE SCHEMA pglogical; CREATE TABLE pglogical.subscription AS SELECT 1 AS sub_id;
        CREATE TABLE t (id int PRIMARY KEY)""")
    with pytest.raises(Refusal, match="replica_identity => 'key'"):
        group.add("t")
    group.add("t", replica_identity="key")
    assert identities(db, "t") == "d"


@pytest.mark.long
def test_a_table_that_pglogical_writes_is_streamed(db, new_cluster, mock):
    if not db.value("SELECT true FROM pg_available_extensions WHERE name = 'pglogical'"):
        pytest.skip("pglogical is not installed")
    cluster = new_cluster({"shared_preload_libraries": "ces,pglogical"})
    cluster.allow_plugins("pglogical_output")
    source, target = cluster.create_database(extension=False), cluster.create_database()
    address = f"host={cluster.directory} port={cluster.port} user=postgres dbname="
    for database in source, target:
        create_documents(database, rows=1)
        database.execute("CREATE EXTENSION pglogical")
        database.call("pglogical.create_node", database.name, address + database.name)
    source.call("pglogical.replication_set_add_table", "default", "t")
    target.call("pglogical.create_subscription", "s", address + source.name, synchronize_data=False)
    status = "SELECT status FROM pglogical.show_subscription_status()"
    wait_until(lambda: target.value(status) == "replicating", 60)

    stream = Stream.create(target, mock)
    with pytest.raises(Refusal, match="replica_identity => 'key'"):
        stream.add("t")
    stream.add("t", replica_identity="key")
    source.execute("UPDATE t SET n = 1")
    wait_until(lambda: target.value("SELECT n FROM t") == 1)
    stream.wait_for_delivery()
    source.execute("DELETE FROM t")
    wait_until(lambda: target.rows("TABLE t") == [])
    assert [event.change for event in stream.events()] == [
        ("UPD", {}, {"id": "1", "n": "1", "tag": "1", "doc": large(1)}),
        ("DEL", {"id": "1"}, {}),
    ]


def test_an_update_has_its_old_row_while_the_table_has_no_key(db, mock):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')")
    stream = Stream.create(db, mock, ddl_events=1)
    stream.add("t", replica_identity="key")
    db.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    db.execute("UPDATE t SET v = 'b'")
    db.execute("ALTER TABLE t ADD PRIMARY KEY (id)")
    db.execute("UPDATE t SET v = 'c'")
    olds = [event.old for event in stream.events() if event.operation == "UPD"]
    assert olds == [{"id": "1", "v": "a"}, {}]
