"""Change data capture: net changes beside plain SQL, masks, first rows, and polls."""

import time
from pathlib import Path
from statistics import median

from harness import Database
from harness.capture import Capture

from ..report import Ratio
from ..rig import Rig
from ..shapes import bulk, insert, scaled

CHANGE_ROWS = 1_000_000
STORED_ROWS = (10_000, 10_000_000)
POLLS = 500

COLUMNS = "id, customer, status, amount, placed, paid, reference, note"
IN_RANGE = "{table} WHERE __$start_lsn BETWEEN {low} AND {high} AND __$operation <> 3"
NET_OPERATION = """CASE WHEN __$operation = 1 THEN 1 WHEN first = 2 THEN 2 ELSE 4 END"""
HAS_EFFECT = "NOT (first = 2 AND __$operation = 1)"

# Each gives the rows of net changes with 'all'.
PLAIN_SQL = {
    "window functions": f"""
        SELECT __$start_lsn, {NET_OPERATION}, NULL::bytea, {COLUMNS}
        FROM (SELECT *, first_value(__$operation) OVER w AS first,
                     lead(__$operation) OVER w IS NULL AS is_last
              FROM {IN_RANGE}
              WINDOW w AS (PARTITION BY id ORDER BY __$start_lsn, __$command_id
                           ROWS UNBOUNDED PRECEDING)) AS c
        WHERE is_last AND {HAS_EFFECT}""",
    "GROUP BY, joined back": f"""
        SELECT __$start_lsn, {NET_OPERATION}, NULL::bytea, {COLUMNS}
        FROM (SELECT get_byte(min(__$start_lsn || int4send(__$command_id)
                                  || int4send(__$operation)), 17) AS first,
                     max(__$start_lsn || int4send(__$command_id)) AS last
              FROM {IN_RANGE} GROUP BY id) AS k
        JOIN (SELECT * FROM {IN_RANGE}) AS c ON __$start_lsn || int4send(__$command_id) = last
        WHERE {HAS_EFFECT}""",
}

MASK_TESTS = {
    "fn_cdc_has_column_changed": "sys.fn_cdc_has_column_changed('{}', 'amount', __$update_mask)",
    "fn_cdc_get_column_ordinal, inline": """
        sys.fn_cdc_is_bit_set(sys.fn_cdc_get_column_ordinal('{}', 'amount'), __$update_mask)""",
}


def run(rig: Rig) -> None:
    if not rig.wants("ces"):
        return
    with rig.workers_enabled():
        for updates in 2, 0:
            with rig.database() as db:
                _net_changes(rig, _create(db), updates)
        with rig.database() as db:
            _polls(rig, _create(db))
        with rig.database() as db:
            _all_changes(rig, _create(db))


def _create(db: Database) -> Capture:
    db.execute("CREATE EXTENSION ces")
    (table,) = bulk.create(db, 1)
    return Capture.create(db, table)


def _seconds(db: Database, query: str, runs: int) -> float:
    """Every column is computed, and none is sent."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        db.execute(f"EXPLAIN (ANALYZE, TIMING OFF) {query}")
        times.append(time.perf_counter() - start)
    return median(times)


def _literal(lsn: bytes) -> str:
    return f"'\\x{lsn.hex()}'"


def _net_changes(rig: Rig, capture: Capture, updates: int) -> None:
    """Each key is inserted, and then updated so many times."""
    db = capture.db
    transactions = scaled(CHANGE_ROWS // (1 + 2 * updates) // bulk.ROWS, rig.scale)
    keys = insert(db, "orders", bulk.VALUES, transactions, bulk.ROWS)
    for _ in range(updates):
        db.execute("UPDATE orders SET amount = amount + 1")
    places = {"low": _literal(capture.min_lsn()), "high": _literal(capture.scan())}
    db.execute(f"VACUUM ANALYZE {capture.table}")

    ours = "SELECT * FROM {}({low}, {high}, 'all')".format(capture.function("net"), **places)
    plain = {name: query.format(table=capture.table, **places) for name, query in PLAIN_SQL.items()}
    digest = "SELECT count(*), sum(hashtext(q::text)) FROM ({}) AS q"
    if len({db.rows(digest.format(query))[0] for query in (ours, *plain.values())}) != 1:
        raise SystemExit("net changes differ from those of plain SQL")

    # The queries take turns, so that a drift in the machine's speed falls on all alike.
    rounds = [
        [_seconds(db, query, 1) for query in (ours, *plain.values())] for _ in range(rig.runs)
    ]
    seconds, *others = map(median, zip(*rounds, strict=True))
    rig.report.table(f"Net changes over {keys * (1 + 2 * updates):,} change rows of {keys:,} keys")
    note = f"work_mem is {db.value('SHOW work_mem')}"
    rig.report.figure("fn_cdc_get_net_changes", seconds * 1000, "ms", note=note)
    for name, theirs in zip(plain, others, strict=True):
        ratio = Ratio(seconds / theirs, at_most=0.5)
        rig.report.figure(f"Plain SQL: {name}", theirs * 1000, "ms", ratio)


def _cpu_seconds(db: Database, query: str, runs: int, repeats: int = 1) -> float:
    """The session's CPU for one run of the query, which other work on the machine sways little."""
    schedule = Path(f"/proc/{db.value('SELECT pg_backend_pid()')}/schedstat")
    costs = []
    for _ in range(runs):
        before = int(schedule.read_text().split()[0])
        _seconds(db, query, repeats)
        costs.append((int(schedule.read_text().split()[0]) - before) / 1e9 / repeats)
    return median(costs)


def _all_changes(rig: Rig, capture: Capture) -> None:
    db = capture.db
    few = insert(db, "orders", bulk.VALUES, 1, 10)
    low, near = _literal(capture.min_lsn()), _literal(capture.scan())
    transactions = scaled(CHANGE_ROWS // bulk.ROWS, rig.scale)
    many = few + insert(db, "orders", bulk.VALUES, transactions, bulk.ROWS, after=few)
    far = _literal(capture.scan())
    db.execute(f"VACUUM ANALYZE {capture.table}")

    def changes(high: str) -> str:
        return f"{capture.function('all')}({low}, {high}, 'all')"

    rig.report.table(f"CPU to ask of {many:,} changes whether a column changed")
    alone = _cpu_seconds(db, f"SELECT * FROM {changes(far)}", rig.runs)
    rig.report.figure("Reading the rows alone", alone * 1000, "ms")
    for name, test in MASK_TESTS.items():
        query = f"SELECT *, {test.format(capture.name)} FROM {changes(far)}"
        cost = _cpu_seconds(db, query, rig.runs)
        rig.report.figure(name, cost * 1000, "ms", Ratio(cost / alone, at_most=2))

    rig.report.table("CPU for the first of all changes, with LIMIT 1")
    short, long = (
        _cpu_seconds(db, f"SELECT * FROM {changes(high)} LIMIT 1", rig.runs, POLLS)
        for high in (near, far)
    )
    rig.report.figure(f"Of {few:,}", short * 1e6, "µs")
    rig.report.figure(f"Of {many:,}", long * 1e6, "µs", Ratio(long / short, at_most=1.2))


def _pad(capture: Capture, have: int, want: int) -> None:
    """Copies of one change, at LSNs below any real one: capturing so many would take longer."""
    capture.db.execute(f"""
        INSERT INTO {capture.table}
        SELECT '\\x0000' || int8send(n / 10), NULL, __$seqval, 2, __$update_mask, {COLUMNS}, n % 10
        FROM (TABLE {capture.table} LIMIT 1) AS c, generate_series({have + 1}, {want}) AS n""")


def _polls(rig: Rig, capture: Capture) -> None:
    db = capture.db
    insert(db, "orders", bulk.VALUES, 1, 10)
    rig.report.table("A poll for 10 changes")
    # These sizes are a thousand times apart as it is.
    scale = min(rig.scale, 1)
    stored, costs = 0, []
    for wanted in STORED_ROWS:
        last = _literal(capture.scan())
        _pad(capture, stored, scaled(wanted, scale))
        stored = scaled(wanted, scale)
        insert(db, "orders", bulk.VALUES, 1, 10, after=wanted)
        capture.scan()

        poll = f"""SELECT * FROM {capture.function("all")}(
                       sys.fn_cdc_increment_lsn({last}), sys.fn_cdc_get_max_lsn(), 'all')"""
        if len(db.rows(poll)) != 10:
            raise SystemExit("the poll did not return its 10 changes")
        costs.append(_seconds(db, poll, POLLS) * 1e6)
        ratio = Ratio(costs[-1] / costs[0], at_most=1.2) if len(costs) > 1 else None
        rig.report.figure(f"With {stored:,} rows stored", costs[-1], "µs", ratio)
