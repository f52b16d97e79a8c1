"""The system under test, and what can be done to it."""

import os
import signal
import time
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from harness import Database, Kafka, wait_until
from harness.failover import fail_over
from harness.mock import Api
from harness.receiver import Receiver
from harness.relay import Trap

from . import webhook
from .load import STILL_TABLES, Load

GROUPS = ["first", "second"]

# It delivers exactly once, and reaches the brokers through their relays.
ONCE = "once"

_TRANSACTION_REQUESTS = [
    Api.PRODUCE,
    Api.ADD_PARTITIONS_TO_TXN,
    Api.ADD_OFFSETS_TO_TXN,
    Api.TXN_OFFSET_COMMIT,
    Api.END_TXN,
    Api.END_TXN,
]

# 20 MB of events: more than a group may have on its way.
FLOOD = "INSERT INTO bulk (padding) SELECT repeat('x', 50000) FROM generate_series(1, 400)"


@dataclass
class System:
    db: Database
    kafka: Kafka
    load: Load
    rng: Random
    receiver: Receiver
    snapshots: Counter[str] = field(default_factory=Counter)
    requests_caught: int = 0

    def close(self):
        self.db.cluster.check_no_crash()
        self.db.close()
        self.db.cluster.close()

    def work(self):
        self.load.wait_for_commits(self.rng.randint(1, 30))

    def broker(self):
        return self.rng.choice(self.kafka.nodes)

    def catch_request(self, **options):
        """The group may be busy recovering, so this goes on after a while without a catch."""
        trap = Trap(self.kafka.nodes, self.rng.choice(_TRANSACTION_REQUESTS), **options)
        self.requests_caught += trap.has_caught(1)
        return trap

    def worker_pid(self):
        query = """SELECT pid FROM pg_stat_activity
                   WHERE backend_type LIKE 'ces % worker' AND datname = current_database()
                   ORDER BY backend_type"""
        return self.rng.choice(wait_until(lambda: self.db.column(query), what="a worker"))


def terminate_worker(system):
    system.db.call("pg_terminate_backend", system.worker_pid())


def kill_worker(system):
    """The postmaster then ends all its children, and recovers."""
    cluster = system.db.cluster
    position = cluster.log_position()
    try:
        os.kill(system.worker_pid(), signal.SIGKILL)
    except ProcessLookupError:
        return
    wait_until(lambda: "ready to accept connections" in cluster.log(position), 90, "recovery")


def kill_server(system):
    system.db.cluster.kill()
    system.db.cluster.start()


def restart_server(system):
    start = time.monotonic()
    system.db.cluster.stop("fast")
    assert time.monotonic() - start < 5, "a fast shutdown took too long"
    system.db.cluster.start()


def kill_broker(system):
    broker = system.broker()
    broker.kill()
    broker.start()


def freeze_broker(system):
    broker = system.broker()
    broker.freeze()
    system.work()
    broker.thaw()


def hold_request(system):
    """Its sender goes on waiting, or dies and leaves it to arrive among its successor's."""
    with system.catch_request():
        system.rng.choice([terminate_worker, terminate_worker, System.work])(system)
        system.work()


def deliver_request_late(system):
    """Its connection breaks, so it is sent again, and the original arrives after that."""
    with system.catch_request(breaks_connection=True):
        system.work()


def interrupt_snapshot(system):
    table = system.rng.choice(STILL_TABLES)
    unfinished = """SELECT count(*) FROM ces.snapshot_progress
                    WHERE object_name = %s::regclass AND state IN ('waiting', 'running')"""
    if system.db.value(unfinished, table) == 0:
        system.db.call("ces.snapshot", ONCE, table, exact=table == "exact")
        system.snapshots[table] += 1
    system.rng.choice([hold_request, terminate_worker, kill_server])(system)


def crash_with_events_in_flight(system):
    """What the frozen broker has not read from its sockets dies with it."""
    system.kafka.freeze()
    recorded = "SELECT max(lsn) FROM ces.progress"
    before = system.db.value(recorded)
    wait_until(lambda: system.db.value(recorded) != before, what="progress to be recorded")
    system.db.cluster.kill()
    system.kafka.kill()
    system.db.cluster.start()
    system.kafka.start()


def fill_queue(system):
    system.kafka.freeze()
    system.db.execute(FLOOD)
    system.work()
    system.rng.choice([terminate_worker, kill_server, restart_server, System.work])(system)
    system.kafka.thaw()


def pause_group(system):
    group = system.rng.choice([*GROUPS, ONCE, webhook.GROUP])
    system.db.call("ces.pause_stream_group", group)
    system.work()
    system.db.call("ces.resume_stream_group", group)


def promote_standby(system):
    def commit():
        system.load.wait_for_commits(10)
        system.work()

    standby = fail_over(system.db.cluster, commit)
    system.close()
    system.db = system.load.db = Database(standby, system.db.name)


# Faults that restart the broker take seconds each, and so are rarer.
WEIGHTS = {
    terminate_worker: 24,
    freeze_broker: 12,
    pause_group: 16,
    hold_request: 12,
    deliver_request_late: 14,
    interrupt_snapshot: 3,
    kill_worker: 5,
    kill_server: 6,
    restart_server: 4,
    fill_queue: 1,
    kill_broker: 1,
    crash_with_events_in_flight: 0.5,
    promote_standby: 1.5,
    **webhook.WEIGHTS,
}


def plan(rng, count):
    """Every kind at least once."""
    faults = [*WEIGHTS, *rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)][:count]
    rng.shuffle(faults)
    return faults
