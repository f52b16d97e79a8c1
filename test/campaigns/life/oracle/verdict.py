"""Ends a history: brings all up to date as a DBA would, and checks every promise."""

import re

import psycopg

from harness import MockBroker, wait_until

from ..catalog import BUSY, stem
from ..step import Violation
from . import streams

_PATIENCE = 40

# PostgreSQL works out these constant expressions for whoever queries or reindexes the table.
_DBAS_OWN_PLANNING = re.compile(r"client backend .* in (an index|a check) under postgres")


def _remove_doubtful_table(world, error):
    """A restart refuses a restored table whose column lists may be stale, and says what to do."""
    table = re.search(r"of table (.*) was changed", error.diag.message_primary)[1]
    group = re.search(r'Remove the table from stream group "(\w+)"', error.diag.message_hint)[1]
    if world.call("sys.sp_remove_object_from_event_stream_group", group, table):
        del world.groups[group].members[stem(table)]


def follow_advice(world):
    """Runs the statements that ces.check_setup() gives for what is stopped."""
    world.finish_open()
    findings = """SELECT detail, fix FROM ces.check_setup()
                  WHERE check_name IN ('stream groups', 'capture', 'unlogged tables', 'old rows')
                    AND status = 'error'"""
    for detail, fix in world.db.rows(findings):
        if not fix:
            continue
        role = "app"
        for name, group in world.groups.items():
            if f'"{name}"' in detail:
                role = group.creator
                fix = fix.replace(":'destination_location'", f"'{group.location}'")
        with world.routine(role) as session:
            try:
                session.execute(fix)
            except psycopg.errors.UndefinedColumn as error:
                _remove_doubtful_table(world, error)
        world.may_have_gaps = True


def _is_level(world):
    db = world.db
    states = db.column("SELECT state FROM ces.status UNION SELECT state FROM ces.capture_status")
    if "stopped" in states:
        follow_advice(world)
        return False
    if world.groups and not db.call("ces.wait_for_delivery", "0.3 s"):
        return False
    return not world.readers or scan(world)


def scan(world):
    """Returns false if capture needs a person first."""
    session = world.session("postgres")
    try:
        session.execute("SELECT sys.sp_cdc_scan()")
    except psycopg.errors.QueryCanceled as error:
        raise Violation("capture never catches up", _status(world)) from error
    except psycopg.Error:
        return False
    return True


def _status(world):
    return world.db.rows("""SELECT state, last_error FROM ces.status
                            UNION ALL SELECT state, last_error FROM ces.capture_status""")


def _settle(world):
    try:
        wait_until(lambda: _is_level(world), _PATIENCE)
    except TimeoutError:
        status = _status(world)
        states = sorted({state for state, _ in status} - {"streaming", "capturing"})
        raise Violation(f"it never gets level: {states}", status) from None


def _wait_for_gaps(world):
    """A gap that the worker finds in the log is stored with its next position."""
    delivered = world.db.value("SELECT pg_current_wal_flush_lsn()")
    confirmed = """SELECT bool_and(confirmed_flush_lsn >= %s) FROM pg_replication_slots
                   WHERE database = current_database() AND slot_name LIKE 'ces_stream_%%'"""
    world.db.execute("SELECT txid_current()")
    wait_until(lambda: world.db.value(confirmed, delivered), _PATIENCE, "the slot to follow")


def _lift_obstacles(world):
    world.finish_open()
    world.writer.stop()
    world.writer.check()
    world.registry.is_down = False
    for receiver in world.receivers.values():
        receiver.heal()
    if isinstance(world.broker, MockBroker):
        world.broker.start()
        world.broker.set_round_trip(0)
    else:
        world.broker.thaw()
    if not world.had_guards_throughout:
        follow_advice(world)
    for name in world.groups:
        world.call("ces.resume_stream_group", name)


def _check_rights(world):
    for line in world.log().splitlines():
        if "LOG:  trespass" in line and not _DBAS_OWN_PLANNING.search(line):
            raise Violation("a user's function ran as a superuser", line)
    readable = world.db.column("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relnamespace::regnamespace::text IN ('ces', 'cdc') AND relkind IN ('r', 'S')
          AND has_table_privilege('stranger', oid, 'SELECT, UPDATE')""")
    if readable:
        raise Violation("a stranger has rights on our tables", readable)


def _check_subscriber(world):
    query = f"SELECT k1, c1, c2 FROM app.{BUSY} ORDER BY 1"
    try:
        wait_until(lambda: world.subscriber.rows(query) == world.db.rows(query), _PATIENCE)
    except TimeoutError:
        raise Violation("the native subscriber is stuck", world.log()[-1500:]) from None


def _check_gaps(world):
    gaps = world.db.rows("SELECT name, object_name, reason FROM ces.gap")
    if gaps and not world.may_have_gaps:
        raise Violation("a gap has no cause", gaps)


def check_server(world):
    try:
        world.cluster.check_no_crash()
    except AssertionError as error:
        raise Violation("the server crashed", error) from None


def judge(world):
    _lift_obstacles(world)
    _settle(world)
    if world.groups and not world.had_guards_throughout:
        _wait_for_gaps(world)
    for _ in range(2):
        needs = streams.check(world)
        for name, table in needs:
            world.groups[name].members[table.stem].note_snapshot(is_reload=True)
            world.db.call("ces.snapshot", name, table.name)
        if not needs:
            break
        _settle(world)
    for reader in world.readers.values():
        reader.check(world)
    if world.subscriber:
        _check_subscriber(world)
    _check_gaps(world)
    _check_rights(world)
    check_server(world)
