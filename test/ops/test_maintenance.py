"""Routine maintenance gives ces's tables new files. No reader that is behind may be stranded."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from psycopg import errors

from harness import Stream, wait_until
from harness.backlog import HISTORY_TABLES, Site, require_pg_repack, tablespace
from harness.threads import in_threads

Refusal = errors.ObjectNotInPrerequisiteState


@pytest.fixture
def site(db, mock):
    return Site(db, mock)


def own_tables(db):
    return db.column("""SELECT oid::regclass::text FROM pg_class WHERE relkind = 'r'
                        AND relnamespace::regnamespace::text IN ('ces', 'cdc')""")


def cluster_all(db):
    for table, index in db.rows("""
            SELECT DISTINCT ON (1) indrelid::regclass::text, relname
            FROM pg_index JOIN pg_class ON oid = indexrelid
            WHERE relnamespace::regnamespace::text IN ('ces', 'cdc')"""):
        db.execute(f"CLUSTER {table} USING {index}")
    db.run("clusterdb")


def move_indexes(db):
    space = tablespace(db)
    db.execute(f"REINDEX (TABLESPACE {space}, CONCURRENTLY) SCHEMA ces")
    db.execute(f"ALTER INDEX ALL IN TABLESPACE {space} SET TABLESPACE pg_default")
    db.execute(f"REINDEX (TABLESPACE {space}) SCHEMA cdc")


def move_other_tables(db):
    space = tablespace(db)
    for table in set(own_tables(db)) - set(HISTORY_TABLES):
        db.execute(f"ALTER TABLE {table} SET TABLESPACE {space}")


def interrupt_reindex(db):
    with db.connect(autocommit=False) as reader:
        reader.execute(f"LOCK {', '.join(HISTORY_TABLES)} IN ACCESS SHARE MODE")
        db.execute("SET lock_timeout = '20ms'")
        for table in HISTORY_TABLES:
            with pytest.raises(errors.LockNotAvailable):
                db.execute(f"REINDEX TABLE CONCURRENTLY {table}")
        db.execute("RESET lock_timeout")
    assert db.value("SELECT count(*) FROM pg_index WHERE NOT indisvalid") >= len(HISTORY_TABLES)


def repack(*options):
    def run(db):
        require_pg_repack(db)
        db.run("pg_repack", *options)

    return run


def repack_elsewhere(db):
    require_pg_repack(db)
    db.run("pg_repack", "--schema=ces", "--no-order", "--moveidx", "--tablespace", tablespace(db))


def rewrite_twice(db):
    for _ in range(2):
        db.execute(f"VACUUM (FULL, FREEZE) {', '.join(own_tables(db))}")
    db.execute(f"VACUUM (FREEZE, DISABLE_PAGE_SKIPPING) {', '.join(own_tables(db))}")


long = pytest.mark.long
MAINTENANCE = [
    pytest.param(lambda db: db.run("vacuumdb", "--full"), id="vacuumdb --full"),
    pytest.param(lambda db: db.run("reindexdb"), id="reindexdb"),
    pytest.param(lambda db: db.run("reindexdb", "--concurrently"), id="reindexdb --concurrently"),
    pytest.param(rewrite_twice, id="rewrite twice"),
    pytest.param(cluster_all, id="clusterdb", marks=long),
    pytest.param(move_indexes, id="move indexes", marks=long),
    pytest.param(move_other_tables, id="move other tables", marks=long),
    pytest.param(interrupt_reindex, id="interrupted reindex", marks=long),
    pytest.param(repack(), id="pg_repack", marks=long),
    pytest.param(repack_elsewhere, id="pg_repack --tablespace", marks=long),
    pytest.param(
        repack("--only-indexes", *(f"--table={table}" for table in HISTORY_TABLES)),
        id="pg_repack --only-indexes",
        marks=long,
    ),
]


def live_writes(site):
    def write(stop, table):
        with site.db.connect() as session:
            while not stop.wait(0.002):
                site.write(table, session)

    return in_threads(write, ["steady"])


@pytest.mark.parametrize("maintain", MAINTENANCE)
def test_with_a_backlog(site, maintain):
    site.pause()
    site.write_history()
    maintain(site.db)
    site.write("steady")
    site.resume()
    site.check()


@long
@pytest.mark.parametrize("maintain", MAINTENANCE)
def test_under_live_writes(site, maintain):
    with live_writes(site):
        site.write_history()
        maintain(site.db)
    site.check()
    assert site.stream.errors() == []


def test_tables_added_between_writes(site):
    """The readers learn of members that are newer than all that they have read so far."""
    for number in range(3):
        site.write("steady")
        site.check()
        site.add(f"late{number}")
        site.write(f"late{number}")
        site.db.execute("VACUUM FULL ces.group_member" if number else "VACUUM ces.group_member")
    site.check()


@long
def test_rewrite_long_after_the_last_ddl(site):
    """The reader's snapshot is then much older than what the rewrite freezes."""
    db = site.db
    xid = db.value("SELECT pg_current_xact_id()::xid::text::bigint")
    site.wait_for_slots_to_pass(xid + 3)
    site.stream.wait_for_delivery()
    with db.connect(autocommit=False) as session:
        session.execute("LOCK ces.group_member, ces.capture_feed, ces.group_config")
        session.execute("CLUSTER ces.group_member USING group_member_ordinal")
        site.write("idle")
    site.check()


def test_a_slots_own_client(site):
    db = site.db
    db.cluster.allow_plugins("ces")
    db.execute("SELECT pg_create_logical_replication_slot(%s, 'ces')", db.name)
    site.write_history()
    peek = "SELECT data FROM pg_logical_slot_peek_changes(%s, NULL, NULL)"
    before = db.column(peek, db.name)
    rewrite_twice(db)
    db.execute("REINDEX SCHEMA CONCURRENTLY ces")
    assert db.column(peek, db.name) == before
    assert len(before) == len(site.streamed)


@long
def test_during_a_snapshot(site, mock):
    db = site.db
    db.execute("CREATE TABLE big AS SELECT generate_series(1, 20000) AS id")
    db.execute("ALTER TABLE big ADD PRIMARY KEY (id)")
    site.stream.add("big", snapshot=1)
    rewrite_twice(db)
    db.execute("REINDEX SCHEMA CONCURRENTLY ces")
    assert len({event.current["id"] for event in site.stream.events()}) == 20000


def test_capture_fires_the_triggers_that_a_subscription_would(site):
    db, table = site.db, site.captures["steady"].table
    db.execute("""
        CREATE TABLE seen (name text, id int);
        CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN INSERT INTO public.seen VALUES (TG_NAME, NEW.id); RETURN NULL; END'""")
    for name in "always", "replica", "plain":
        db.execute(
            f"CREATE TRIGGER {name} AFTER INSERT ON {table} FOR EACH ROW EXECUTE FUNCTION see()"
        )
    db.execute(f"ALTER TABLE {table} ENABLE ALWAYS TRIGGER always, ENABLE REPLICA TRIGGER replica")
    db.execute("INSERT INTO steady SELECT generate_series(1, 1200)")
    db.call("sys.sp_cdc_scan")
    seen = db.rows("SELECT name, count(DISTINCT id), count(*) FROM seen GROUP BY 1 ORDER BY 1")
    assert seen == [("always", 1200, 1200), ("replica", 1200, 1200)]


@long
def test_pg_repack_of_a_change_table_keeps_what_is_captured_meanwhile(site):
    db, table = site.db, site.captures["steady"].table
    require_pg_repack(db)
    db.execute("INSERT INTO steady SELECT -generate_series(1, 50000)")
    site.captured["steady"] += range(-50000, 0)
    site.streamed |= {row: {"id", "secret"} for row in range(-50000, 0)}
    db.call("sys.sp_cdc_scan")
    with live_writes(site):
        for _ in range(3):
            db.run("pg_repack", "--table", table, "--table=cdc.lsn_time_mapping")
    site.check()
    unmapped = f"SELECT __$start_lsn FROM {table} EXCEPT SELECT start_lsn FROM cdc.lsn_time_mapping"
    assert db.rows(unmapped) == []


def test_what_would_lose_the_past_is_refused(site):
    db = site.db
    site.pause()
    site.write_history()
    space = tablespace(db)
    db.execute("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler")
    trigger = "FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    for statement in (
        f"ALTER TABLE ces.group_member SET TABLESPACE {space}",
        f"ALTER TABLE ces.capture_feed SET TABLESPACE {space}",
        f"ALTER TABLE ALL IN TABLESPACE pg_default SET TABLESPACE {space}",
        "ALTER TABLE ces.group_member RESET (user_catalog_table)",
        "ALTER TABLE ces.epoch SET (fillfactor = 90, user_catalog_table = false)",
        "ALTER TABLE ces.control SET UNLOGGED",
        "ALTER TABLE cdc.public_steady_ct SET UNLOGGED",
        "ALTER TABLE ces.credential_key SET UNLOGGED",
        "ALTER TABLE ces.progress SET ACCESS METHOD other",
        f"CREATE TRIGGER t BEFORE UPDATE ON ces.group_config {trigger}",
    ):
        with pytest.raises(Refusal):
            db.execute(statement)
    db.execute("ALTER TABLE ces.group_member SET (autovacuum_vacuum_scale_factor = 0.1)")
    site.resume()
    site.check()


@long
def test_all_tables_move_once_the_readers_have_caught_up(site):
    db = site.db
    site.write_history()
    site.wait_for_slots_to_pass(db.value("SELECT pg_current_xact_id()::text::bigint"))
    db.call("sys.sp_cdc_stop_job", "capture")
    site.write("idle")
    db.execute(f"ALTER TABLE ALL IN TABLESPACE pg_default SET TABLESPACE {tablespace(db)}")
    site.resume()
    site.add("late")
    site.write("late")
    site.check()


def test_pg_repack_follows_vacuum_full(db):
    require_pg_repack(db)
    db.call("ces.create_credential", "key", identity="name", secret="word")
    db.execute("VACUUM FULL ces.credential_secret")
    db.run("pg_repack", "--table=ces.credential_secret", "--table=ces.credential_grant")
    assert db.column("SELECT is_set FROM ces.credentials") == [True]


def test_a_worker_gives_way_in_a_deadlock_with_reindex(db, mock):
    """The worker has read the table by its index, and goes on to write to it."""
    db.execute("CREATE TABLE t (id int PRIMARY KEY)")
    stream = Stream.create(db, mock, "t")
    stream.wait_for_delivery()
    worker = stream.worker_pid()
    with db.connect(autocommit=False) as holder, db.connect() as dba, ThreadPoolExecutor() as pool:
        holder.execute("LOCK ces.snapshot_halt IN SHARE MODE")
        db.call("ces.resume_stream_group", stream.group)
        wait_until(lambda: db.call("pg_blocking_pids", worker))
        pid = dba.info.backend_pid
        reindexing = pool.submit(dba.execute, "REINDEX TABLE ces.progress")
        wait_until(lambda: worker in db.call("pg_blocking_pids", pid))
        holder.commit()
        reindexing.result()
    db.execute("INSERT INTO t VALUES (1)")
    assert len(stream.events()) == 1


@long
def test_the_database_moves_only_without_a_backlog(site):
    db = site.db
    move = f"ALTER DATABASE {db.name} SET TABLESPACE {tablespace(db)}"
    site.pause()
    site.write_history()
    db.close()
    with pytest.raises(Refusal, match="has a backlog"):
        db.cluster.admin.execute(move)

    site.resume()
    site.check()
    db.close()
    db.cluster.admin.execute(move)
    site.write("steady")
    site.check()


def test_a_rewrite_keeps_the_secrets_readable(site):
    db = site.db
    db.call("ces.create_credential", "key", identity="name", secret="word")
    rewrite_twice(db)
    db.execute("TRUNCATE ces.credential_key")
    assert db.value("SELECT ces_internal.reseal_secret(sealed) FROM ces.credential_secret")


def test_a_past_that_is_gone_stops_the_readers_until_they_are_restarted(site):
    db = site.db
    site.pause()
    site.write("steady")
    with db.connection.transaction():
        db.execute("SET LOCAL ces.allow_direct_writes = on")
        for table in "ces.group_member", "ces.capture_feed":
            db.execute(f"""CREATE TEMP TABLE kept AS TABLE {table}; TRUNCATE {table};
                           INSERT INTO {table} TABLE kept; DROP TABLE kept""")
    site.resume()
    site.check_restart_after_loss()
