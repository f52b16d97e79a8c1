"""The calls and views of an administrator, with few and with ten times as many tables."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable

from harness import Database

from ..report import Ratio, number
from ..rig import Rig
from ..shapes import scaled

GROUPS = 10
TABLES_PER_GROUP = 10
REPEATS = 5

QUERIES = [
    "ces.status",
    "ces.stream_groups",
    "ces.stream_tables",
    "sys.dm_change_feed_errors",
    "sys.dm_change_feed_log_scan_sessions",
    "sys.sp_help_change_feed()",
    "sys.sp_help_change_feed_table_groups()",
    "ces.wait_for_delivery()",
]


def _administer(rig: Rig, db: Database, groups: int) -> dict[str, float]:
    """Returns the median milliseconds of each call, with the worker running."""
    times = defaultdict(list)

    def timed(name: str, work: Callable[..., object], *arguments: str) -> None:
        start = time.perf_counter()
        work(*arguments)
        times[name].append((time.perf_counter() - start) * 1000)

    def call(function: str, *arguments: str) -> None:
        timed(function, db.call, function, *arguments)

    names = [f"group_{n}" for n in range(groups)]
    members = [(group, f"{group}_{n}") for group in names for n in range(TABLES_PER_GROUP)]
    for _, table in members:
        db.execute(f"CREATE TABLE {table} (id int PRIMARY KEY, note text)")
    location = f"{rig.mock.address}/{rig.mock.new_topic()}"

    call("sys.sp_enable_event_stream")
    for group in names:
        call("sys.sp_create_event_stream_group", group, "Kafka", location)
    for member in members:
        call("sys.sp_add_object_to_event_stream_group", *member)
    for query in QUERIES * REPEATS:
        timed(query, db.execute, f"SELECT * FROM {query}")
    for member in members[::2]:
        call("sys.sp_remove_object_from_event_stream_group", *member)
    for group in names[::2]:
        call("sys.sp_drop_event_stream_group", group)
    call("sys.sp_disable_event_stream")
    return {name: statistics.median(calls) for name, calls in times.items()}


def _measure(rig: Rig, groups: int) -> dict[str, float]:
    with rig.database() as db, rig.workers_enabled():
        db.execute("CREATE EXTENSION ces")
        return _administer(rig, db, groups)


def run(rig: Rig) -> None:
    groups = scaled(GROUPS, rig.scale)
    size = f"{10 * groups:,} groups of {TABLES_PER_GROUP} tables"
    rig.report.table(f"One call with {size}, and its ratio to one with a tenth of the groups")
    few, many = _measure(rig, groups), _measure(rig, 10 * groups)
    for name, milliseconds in many.items():
        ratio = Ratio(milliseconds / few[name], at_most=11)
        rig.report.figure(name, milliseconds, "ms", ratio, f"from {number(few[name])} ms")
