"""The system under test, and what can be done to it."""

import os
import signal
import time
from dataclasses import dataclass
from random import Random

from harness import Database, Kafka, wait_until
from harness.failover import fail_over
from harness.receiver import Receiver

from . import webhook
from .load import Load

GROUPS = ["first", "second"]

# 20 MB of events: more than a group may have on its way.
FLOOD = "INSERT INTO bulk (padding) SELECT repeat('x', 50000) FROM generate_series(1, 400)"


@dataclass
class System:
    db: Database
    kafka: Kafka
    load: Load
    rng: Random
    receiver: Receiver

    def close(self):
        self.db.cluster.check_no_crash()
        self.db.close()
        self.db.cluster.close()

    def work(self):
        self.load.wait_for_commits(self.rng.randint(1, 30))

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
    system.kafka.kill()
    system.kafka.start()


def freeze_broker(system):
    system.kafka.freeze()
    system.work()
    system.kafka.thaw()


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
    group = system.rng.choice([*GROUPS, webhook.GROUP])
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
    terminate_worker: 34,
    freeze_broker: 18,
    pause_group: 18,
    kill_worker: 7,
    kill_server: 7,
    restart_server: 6,
    fill_queue: 3,
    kill_broker: 2,
    crash_with_events_in_flight: 2,
    promote_standby: 3,
    **webhook.WEIGHTS,
}


def plan(rng, count):
    """Every kind at least once."""
    faults = [*WEIGHTS, *rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)][:count]
    rng.shuffle(faults)
    return faults
