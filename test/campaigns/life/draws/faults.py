"""What goes wrong with the server, its workers and the broker."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

import psycopg
from confluent_kafka import KafkaError

from harness import Api, MockBroker, wait_until
from harness.failover import fail_over

from ..step import action, draw
from .migrations import statements_of_form
from .statements import sql
from .writes import transaction

FAILING_SECONDS = 0.15

_WORKERS = """SELECT pid FROM pg_stat_activity
              WHERE backend_type LIKE 'ces % worker' AND datname = current_database()
              ORDER BY backend_type"""


def _worker(world, which):
    pids = world.db.column(_WORKERS)
    return pids and pids[which % len(pids)]


@action
def terminate_worker(world, which):
    if pid := _worker(world, which):
        world.db.call("pg_terminate_backend", pid)


@action
def kill_worker(world, which):
    """The postmaster then ends all its children, and recovers."""
    world.finish_open()
    cluster, position = world.cluster, world.cluster.log_position()

    def has_recovered(pid):
        """A worker that was ending anyway has crashed nothing."""
        is_gone = not Path(f"/proc/{pid}").exists()
        was_killed = "terminated by signal 9" in cluster.log(position)
        if is_gone and not was_killed:
            # The postmaster logs a death before it takes the next connection.
            with suppress(psycopg.OperationalError):
                world.db.connect().close()
            return "terminated by signal 9" not in cluster.log(position)
        return "ready to accept connections" in cluster.log(position)

    if pid := _worker(world, which):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: has_recovered(pid), 90, "recovery")


@action
def restart_server(world, is_crash):
    with world.open_transaction_held():
        world.cluster.kill() if is_crash else world.cluster.stop()
        world.cluster.start()


@action
def promote_standby(world):
    if not world.subscriber:
        world.finish_open()
        world.move_to(fail_over(world.cluster, lambda: world.db.execute("SELECT txid_current()")))


@action
def run_without_ces(world, steps):
    """The server is started by hand for a while, without its usual libraries."""
    world.finish_open()
    cluster = world.cluster
    world.may_have_gaps, world.had_guards_throughout = True, False
    for libraries, statements in (("", steps), ("ces", [])):
        cluster.stop()
        cluster.configure({"shared_preload_libraries": libraries})
        cluster.start()
        for each in statements:
            sql(statements=each).run(world)


def _could_drop(world, slot):
    """A worker that was starting as the workers were turned off holds it for a moment."""
    with suppress(psycopg.errors.ObjectInUse):
        world.db.call("pg_drop_replication_slot", slot)
        return True
    return False


@action
def lose_slot(world, which):
    world.may_have_gaps, world.had_guards_throughout = True, False
    world.cluster.configure({"ces.workers_enabled": "off"})
    wait_until(lambda: not world.db.column(_WORKERS), what="the workers to end")
    slots = world.db.column(
        "SELECT slot_name FROM pg_replication_slots WHERE plugin = 'ces' AND NOT temporary"
        " AND database = current_database() ORDER BY 1"
    )
    if slots:
        wait_until(lambda: _could_drop(world, slots[which % len(slots)]), what="a free slot")
    world.cluster.configure({"ces.workers_enabled": None})


@action
def trouble_broker(world, how):
    """A frozen broker holds its connections open; the mock holds a request, or answers slowly."""
    broker = world.broker
    if not isinstance(broker, MockBroker):
        broker.thaw() if how == "mend" else broker.freeze()
    elif how == "mend":
        broker.start()
        broker.set_round_trip(0)
    elif how == "down":
        broker.stop()
    elif how == "slow":
        broker.set_round_trip(80)
    elif how == "hold":
        broker.push_errors(Api.PRODUCE, 0, delay_ms=700)
    else:
        errors = {"cut": KafkaError._TRANSPORT, "refuse": KafkaError.NOT_ENOUGH_REPLICAS}
        with broker.failing(Api.PRODUCE, errors[how]):
            time.sleep(FAILING_SECONDS)


@action
def switch_registry(world, is_down):
    world.registry.is_down = is_down


def _unguarded(rng, world):
    writes = [step.arguments["statements"] for step in [transaction(rng, world)] if step]
    return run_without_ces(steps=[s for s in [statements_of_form(rng, world), *writes] if s])


@draw(4)
def fault(rng, world):
    which = rng.randrange(3)
    how = rng.choice(["down", "slow", "hold", "cut", "refuse", "mend", "mend"])
    choices = [
        (50, trouble_broker(how=how)),
        (20, terminate_worker(which=which)),
        (8, switch_registry(is_down=rng.random() < 0.7)),
        (3, kill_worker(which=which)),
        (6, restart_server(is_crash=rng.random() < 0.5)),
        (0.5, promote_standby()),
        (3, _unguarded(rng, world)),
        (3, lose_slot(which=which)),
    ]
    weights, steps = zip(*choices, strict=True)
    return rng.choices(steps, weights)[0]
