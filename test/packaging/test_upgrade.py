"""Upgrading ces: the frozen script, the time between the two steps, and the result."""

import re
from contextlib import contextmanager

import psycopg
import pytest

from harness import Cluster, Stream, wait_until
from harness import releases as rel
from harness.installation import CHECKOUT, Installation, git, make
from harness.paths import built
from harness.ports import HOST
from harness.releases import released
from harness.secured import client_secret
from harness.token_service import TokenService
from harness.users_objects import UsersObjects

VERSION = rel.version_of(CHECKOUT)

# What a later release might change, each with a word that the comparison must then show.
CHANGES = {
    "CREATE FUNCTION ces.novelty() RETURNS integer RETURN 1;": "novelty",
    "CREATE OR REPLACE FUNCTION ces_internal.lsn_text(lsn bytea) RETURNS text IMMUTABLE"
    " RETURN 'other body';": "other body",
    "ALTER TABLE ces.gap ADD COLUMN shade text DEFAULT 'teal';": "teal",
    "CREATE INDEX gap_by_name ON ces.gap (name);": "gap_by_name",
    "GRANT SELECT ON ces.epoch TO pg_monitor;": "ces.epoch TO pg_monitor",
    "REVOKE ALL ON FUNCTION ces.restart_stream FROM PUBLIC;": "FUNCTION ces.restart_stream",
    "COMMENT ON VIEW ces.status IS 'reworded';": "reworded",
    "SELECT pg_extension_config_dump('ces.progress', '');": "dumped ces.progress",
}
# A script may call the public routines, whatever version it starts from.
COMPLETE = "\n".join(CHANGES) + "SELECT ces.drop_credential('none', if_exists => 1);"

SETTINGS = ["ces.stream_groups", "ces.stream_tables", "ces.credentials", "cdc.change_tables"]


def configure(db, broker):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, note text)")
    db.call("ces.create_credential", "key", identity="name", secret="word")
    db.call("sys.sp_cdc_enable_db")
    db.call("sys.sp_cdc_enable_table", "public", "t", role_name=None)
    stream = Stream.create(db, broker, group="g", max_message_size_kb=512)
    stream.add("t", include_old_values=1)
    return stream


def ids(stream):
    return [int(event.key["id"]) for event in stream.events()]


def captured_ids(db):
    db.call("sys.sp_cdc_scan")
    return db.column("SELECT id FROM cdc.public_t_ct ORDER BY id")


@contextmanager
def running(source, settings=None):
    with Installation() as installation:
        installation.install(source)
        with Cluster(settings) as cluster:
            yield installation, cluster
            cluster.check_no_crash()


def upgrade(old, new, broker):
    """Upgrades a database at work; returns how it then differs from a fresh one."""
    with running(old) as (installation, cluster):
        db = cluster.create_database()
        stream = configure(db, broker)
        db.execute("INSERT INTO t VALUES (1)")
        stream.wait_for_delivery()
        before = {view: db.dicts(f"TABLE {view}") for view in SETTINGS}

        installation.install(new)
        cluster.restart()
        db.execute("INSERT INTO t VALUES (2)")
        db.execute("ALTER EXTENSION ces UPDATE")
        db.execute("INSERT INTO t VALUES (3)")
        assert ids(stream) == captured_ids(db) == [1, 2, 3]
        for view, (row,) in before.items():
            assert row.items() <= db.dicts(f"TABLE {view}")[0].items()

        fresh = cluster.create_database()
        configure(fresh, broker)
        return rel.differences(rel.definitions(fresh), rel.definitions(db))


@pytest.fixture(scope="module")
def next_release(tmp_path_factory):
    source = tmp_path_factory.mktemp("release") / "next"
    rel.build_next_release(source, COMPLETE, COMPLETE)
    return source


def test_the_released_script_is_unchanged():
    frozen = rel.frozen_checksums(CHECKOUT)
    if VERSION not in frozen:
        pytest.skip(f"version {VERSION} is not released yet; 'make freeze' does that")
    assert rel.script_checksum(built("")) == frozen[VERSION], (
        f"{VERSION} is released: raise the version in ces.control"
    )


class BusyDatabase:
    """Has a backlog, a secret, a snapshot that is half done, change rows and users' objects."""

    def __init__(self, cluster, broker, tokens):
        self.db = db = cluster.create_database()
        self.stream = configure(db, broker)
        db.execute("INSERT INTO t VALUES (-1)")
        assert ids(self.stream) == captured_ids(db) == [-1]

        db.execute("CREATE TABLE widened (id int PRIMARY KEY, n int)")
        db.call("sys.sp_cdc_enable_table", "public", "widened", role_name=None)

        self.application = tokens.register()
        db.call("ces.create_credential", "app", **client_secret(self.application), tls=0)
        with db.connection.transaction():
            hub = f"{broker.address}/hub"
            db.call("sys.sp_create_event_stream_group", "hub", "AzureEventHubs", hub, "app")
            db.call("ces.pause_stream_group", "hub")

        self.copy = self._start_snapshot(broker)
        db.call("ces.pause_stream_group", "g")
        db.call("sys.sp_cdc_stop_job")
        db.execute("INSERT INTO t VALUES (0)")
        self.users = UsersObjects(db)
        self.settings = {view: db.dicts(f"TABLE {view} ORDER BY 1, 2") for view in SETTINGS}

    def _start_snapshot(self, broker):
        """A lock on the second partition holds the snapshot up until its group is paused."""
        db = self.db
        db.execute("""
            CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
            CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
            CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (10) TO (20);
            INSERT INTO p SELECT generate_series(0, 19)
        """)
        copy = Stream.create(db, broker, "p", group="copy")
        with db.connect(autocommit=False) as holder:
            holder.execute("LOCK TABLE p2")
            db.call("ces.snapshot", "copy")
            wait_until(lambda: db.value("SELECT rows_done FROM ces.snapshot_cursor"))
            db.call("ces.pause_stream_group", "copy")
            db.cluster.configure({"ces.workers_enabled": "off"})
            wait_until(lambda: copy.status()["worker_pid"] is None)
        db.cluster.configure({"ces.workers_enabled": "on"})
        return copy

    def check_between_the_steps(self, advice):
        """Beyond check_standstill(), the guards follow what they allow."""
        check_standstill(self.stream, advice)
        self.db.execute("""
            ALTER TABLE t RENAME note TO remark; ALTER TABLE t RENAME remark TO note;
            ALTER TABLE widened ALTER n TYPE bigint;
            CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (20) TO (30); DROP TABLE p3;
            CREATE PUBLICATION everything FOR TABLE t; DROP PUBLICATION everything;
            CREATE TABLE p3 (id int PRIMARY KEY); INSERT INTO p3 VALUES (20)
        """)
        with pytest.raises(psycopg.Error, match="cannot attach"):
            self.db.execute("ALTER TABLE p ATTACH PARTITION p3 FOR VALUES FROM (20) TO (30)")
        self.db.execute("DROP TABLE p3")
        assert self.db.value("SELECT pg_typeof((NULL::cdc.public_widened_ct).n)::text") == "bigint"

    def check_nothing_is_lost(self):
        db = self.db
        for view, rows in self.settings.items():
            for before, after in zip(rows, db.dicts(f"TABLE {view} ORDER BY 1, 2"), strict=True):
                assert before.items() <= after.items()
        assert db.rows("SELECT state, rows_done FROM ces.snapshot_progress") == [("running", 10)]

        versions = "SELECT DISTINCT get_byte(sealed, 0) FROM ces.credential_secret"
        wait_until(lambda: db.column(versions) == [1], what="the secrets to be sealed anew")
        db.rows("SELECT * FROM ces.check_destination('hub', '1 s')")
        assert self.application.tokens, "the token service was not given the secret"
        db.call("sys.sp_drop_event_stream_group", "hub")

        db.call("ces.resume_stream_group", "g")
        db.call("ces.resume_stream_group", "copy")
        db.execute("INSERT INTO t VALUES (2)")
        assert ids(self.stream) == captured_ids(db) == [-1, 0, 1, 2]
        assert db.column("""
            SELECT id FROM cdc.fn_cdc_get_all_changes_public_t(
                sys.fn_cdc_get_min_lsn('public_t'), sys.fn_cdc_get_max_lsn(), 'all')
        """) == [-1, 0, 1, 2]
        assert ids(self.copy) == list(range(20))
        self.users.check()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", sorted(rel.frozen_checksums(CHECKOUT).keys() - {VERSION}))
def test_each_release_upgrades_to_this_one(version, mock, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    old = released(version)
    with TokenService() as tokens, running(old, tokens.settings()) as (installation, cluster):
        updated_first, restarted_first = (BusyDatabase(cluster, mock, tokens) for _ in range(2))
        plain = configure(cluster.create_database(), mock).db

        installation.install(built(""))
        updated_first.db.execute("ALTER EXTENSION ces UPDATE")
        updated_first.check_between_the_steps("Restart the server")
        cluster.restart()
        restarted_first.check_between_the_steps("ALTER EXTENSION ces UPDATE")
        restarted_first.db.execute("ALTER EXTENSION ces UPDATE")
        plain.execute("ALTER EXTENSION ces UPDATE")

        fresh = configure(cluster.create_database(), mock).db
        assert rel.differences(rel.definitions(fresh), rel.definitions(plain)) == ""
        updated_first.check_nothing_is_lost()
        restarted_first.check_nothing_is_lost()


# Changes that need nothing by hand, each as a pattern and what replaces it.
FREE_CHANGES = {
    r"(FUNCTION ces_internal\.emit\([^)]*)": r"\1, extra integer DEFAULT 7",
    r"(FUNCTION ces_internal\.sp_enable_event_stream\([^)]*)": r"\1, extra text DEFAULT NULL",
    r"(FUNCTION ces_internal\.pause_stream_group\(.*\) RETURNS) integer": r"\1 bigint",
    r"(?s)(sp_cdc_help_jobs\(\)\s+RETURNS TABLE \()(.*?SELECT)": r"\1extra integer, \2 7,",
    r"(AS principal_id)": r"\1, 7 AS extra",
    r"(AS streaming_dest_type)": r"\1, 7 AS extra",
    r"(CREATE TYPE ces_internal\.finding.*)": r"\1 CREATE TYPE ces_internal.extra AS (n int);",
    r"ces_internal\.bracketed": "ces_internal.in_brackets",
    r"(COMMENT ON FUNCTION sys\.schema_name.*)": r"\1\nCREATE FUNCTION ces.extra() RETURNS integer"
    " LANGUAGE c AS 'MODULE_PATHNAME', 'ces_extra';",
}


def make_free_changes(source):
    for pattern, replacement in FREE_CHANGES.items():
        matching = [part for part in rel.parts(source) if re.search(pattern, part.read_text())]
        assert matching, pattern
        for part in matching:
            rel.rewrite(part, re.sub(pattern, replacement, part.read_text()))
    (source / "src/api/extra.c").write_text("""
        #include "postgres.h"
        #include "fmgr.h"
        PG_FUNCTION_INFO_V1(ces_extra);
        Datum ces_extra(PG_FUNCTION_ARGS) { PG_RETURN_INT32(7); }
    """)


def test_changes_to_routines_and_views_need_no_script(tmp_path, mock):
    rel.build_next_release(tmp_path / "next", "", "", make_free_changes)
    with running(built("")) as (installation, cluster):
        plain, used = (configure(cluster.create_database(), mock).db for _ in range(2))
        used.execute("INSERT INTO t VALUES (1)")
        assert captured_ids(used) == [1]
        users = UsersObjects(used)

        # The loaded library lacks the new C function.
        installation.install(tmp_path / "next")
        for db in (plain, used):
            db.execute("ALTER EXTENSION ces UPDATE")
        cluster.restart()

        fresh = configure(cluster.create_database(), mock).db
        assert rel.differences(rel.definitions(fresh), rel.definitions(plain)) == ""
        assert used.call("ces.extra") == used.value("SELECT extra FROM sys.sp_cdc_help_jobs()") == 7
        assert used.call("ces.emit", "g", "type", "{}", extra=8) == 0
        users.check()
        with pytest.raises(psycopg.errors.UndefinedFunction):
            used.execute("CREATE FUNCTION f() RETURNS int LANGUAGE c AS 'ces', 'no_such_symbol'")
        used.execute("DROP EXTENSION ces CASCADE")


def test_a_search_for_a_public_name_finds_its_definition(db):
    source = "".join(part.read_text() for part in rel.parts(CHECKOUT))
    defined = re.findall(r"(?:CREATE FUNCTION |publish\('|alias => ')([\w.]+)", source)
    public = db.column("""
        SELECT nspname || '.' || proname FROM pg_proc JOIN pg_namespace AS n ON n.oid = pronamespace
        WHERE nspname IN ('sys', 'cdc', 'ces')
    """)
    assert "sys.sp_add_object_to_change_event_stream_group" in public
    assert set(public) - set(defined) == set()


def test_a_complete_script_leaves_no_difference(next_release, mock):
    assert upgrade(built(""), next_release, mock) == ""


def test_each_omission_from_a_script_is_caught(tmp_path, mock):
    rel.build_next_release(tmp_path / "next", COMPLETE, "")
    report = upgrade(built(""), tmp_path / "next", mock)
    lacking = "\n".join(line for line in report.splitlines() if line.startswith("-"))
    assert [word for word in CHANGES.values() if word not in lacking] == []


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_release_procedure(tmp_path, mock):
    """Freezes a clone, moves it on, and upgrades from what its history has."""
    clone, old = tmp_path / "clone", tmp_path / "old"
    git(CHECKOUT, "clone", "--quiet", ".", clone)

    # The checkout may be frozen itself.
    releases = clone / "upgrades/releases.list"
    lines = releases.read_text().splitlines(keepends=True)
    releases.write_text("".join(line for line in lines if not line.startswith(f"{VERSION} ")))

    with (clone / "src/api/schemas.sql").open("a") as part:
        part.write("-- The last change before the release.\n")
    git(clone, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-am", "Finish")
    make(clone, "freeze")
    assert rel.frozen_checksums(clone)[VERSION] == rel.script_checksum(clone)

    rel.write_next_release(clone, COMPLETE, COMPLETE)
    assert rel.frozen_checksums(clone)[VERSION] != rel.script_checksum(clone)
    rel.build_release(clone, VERSION, old)
    assert upgrade(old, clone, mock) == ""


def check_standstill(stream, advice):
    """The routines and the workers say what to do, and all else goes on."""
    db = stream.db
    for call in (
        "ces.pause_stream_group('g')",
        "ces.wait_for_delivery()",
        "sys.sp_help_change_feed()",
        "ces.emit('g', 'type', '{}')",
        "sys.fn_cdc_get_min_lsn('public_t')",
        "cdc.fn_cdc_get_all_changes_public_t('\\x01', '\\x02', 'all')",
    ):
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState) as caught:
            db.execute(f"SELECT {call}")
        assert advice in caught.value.diag.message_hint

    db.execute("INSERT INTO t VALUES (1)")
    for view in ("ces.status", "ces.capture_status"):
        query = f"SELECT * FROM {view} WHERE waiting_for = 'upgrade'"
        query += " AND stream_group_name = 'g'" if view == "ces.status" else ""
        (row,) = wait_until(lambda query=query: db.dicts(query), what=view)
        assert advice in row["last_error"]
        assert row["state"] == "stopped"

    db.execute("CREATE TABLE other (id int); ALTER TABLE other ADD note text; DROP TABLE other")
    with pytest.raises(psycopg.Error, match="truncate"):
        db.execute("TRUNCATE t")
    return db.dicts("SELECT * FROM ces.check_setup() WHERE check_name = 'version'")[0]


def test_the_restart_comes_first(next_release, mock):
    with running(built("")) as (installation, cluster):
        stream = configure(cluster.create_database(), mock)
        doomed = configure(cluster.create_database(), mock).db
        installation.install(next_release)
        cluster.restart()

        finding = check_standstill(stream, "ALTER EXTENSION ces UPDATE")
        assert mock.count(stream.topic) == 0
        stream.db.execute(finding["fix"])
        assert ids(stream) == captured_ids(stream.db) == [1]
        wait_until(lambda: stream.status()["last_error"] is None)

        doomed.execute("DROP EXTENSION ces CASCADE")
        assert doomed.name not in doomed.column("SELECT database FROM pg_replication_slots")


def test_the_update_comes_first(next_release, mock):
    with running(built("")) as (installation, cluster):
        stream = configure(cluster.create_database(), mock)
        installation.install(next_release)
        stream.db.execute("ALTER EXTENSION ces UPDATE")

        finding = check_standstill(stream, "Restart the server")
        assert (finding["fix"], finding["takes_effect"]) == (None, "after a restart")
        cluster.restart()
        assert ids(stream) == captured_ids(stream.db) == [1]


@pytest.mark.parametrize(
    ("installed", "advice"),
    [("0.99", "Run ALTER"), (f"{VERSION}.1", "Restart"), (f"{VERSION[0]}0.0", "Restart")],
)
def test_versions_are_compared_as_numbers(db, installed, advice):
    db.execute("UPDATE pg_extension SET extversion = %s WHERE extname = 'ces'", installed)
    assert advice in db.value("SELECT detail FROM ces.check_setup() WHERE check_name = 'version'")
