"""What ces costs while it has nothing to do."""

import re
import statistics
import time

from harness import Cluster, Database, Stream

from ..report import Ratio, number
from ..rig import SETTINGS, Rig
from ..shapes import bulk, oltp, scaled
from ..stopwatch import server_cpu_seconds

# Many short turns each, so that the machine's drift falls on both servers alike.
TURNS_PER_RUN = 8
TRANSACTIONS = 2000
IDLE_SECONDS = 10


def _transaction_rate(db: Database, transactions: int) -> float:
    output = db.run("pgbench", "--no-vacuum", "--protocol=prepared", f"-t{transactions}")
    return float(re.findall(r"tps = ([0-9.]+)", output)[0])


def _loaded(rig: Rig) -> None:
    settings = SETTINGS | {"ces.workers_enabled": None}
    with Cluster(settings) as loaded, Cluster(settings | {"shared_preload_libraries": ""}) as plain:
        pair = [loaded.create_database(), plain.create_database(extension=False)]
        for db in pair:
            oltp.create(db, 0.1)
        rates: dict[Database, list[float]] = {db: [] for db in pair}
        for turn in range(TURNS_PER_RUN * rig.runs):
            for db in reversed(pair) if turn % 2 else pair:
                rates[db].append(_transaction_rate(db, scaled(TRANSACTIONS, rig.scale)))

    with_ces, without = rates.values()
    ratios = [ours / theirs for ours, theirs in zip(with_ces, without, strict=True)]
    low, median, high = statistics.quantiles(ratios)
    note = f"the median of {len(ratios)} turns; half lie in {number(low)} to {number(high)}"
    rig.report.figure("pgbench, ces loaded", statistics.median(with_ces), "tps")
    ratio = Ratio(median, at_least=0.99)
    rig.report.figure("pgbench, without ces", statistics.median(without), "tps", ratio, note)


def _idle_worker(rig: Rig) -> None:
    seconds = IDLE_SECONDS * min(rig.scale, 1)
    with rig.database() as db, rig.workers_enabled():
        db.execute("CREATE EXTENSION ces")
        stream = Stream.create(db, rig.mock, *bulk.create(db, 0))
        bulk.write(db, 0)
        stream.wait_for_delivery()
        before = server_cpu_seconds(db.cluster)
        time.sleep(seconds)
        share = (server_cpu_seconds(db.cluster) - before) / seconds
    note = f"over {seconds:g} s, to the nearest 10 ms; the ratio is to one core"
    ratio = Ratio(share, at_most=0.01)
    rig.report.figure("the server, with an idle worker", 100 * share, "% of a core", ratio, note)


def run(rig: Rig) -> None:
    rig.report.table("With nothing to do")
    _loaded(rig)
    _idle_worker(rig)
