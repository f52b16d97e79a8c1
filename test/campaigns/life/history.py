"""Lives a history from a seed or from its steps, and cuts down one that fails."""

import re
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from random import Random

import psycopg

from .draws import routines, schemas, writes
from .draws.statements import sql
from .oracle import verdict
from .step import DRAWS, Violation
from .world import World
from .writer import TABLE

STEPS = 40


@dataclass
class History:
    has_real_broker: bool
    steps: list = field(default_factory=list)
    violation: Violation | None = None
    counts: Counter = field(default_factory=Counter)
    log: str = ""


def _opening(rng, world):
    """Every history starts with tables that are in use, and tracked in some way."""
    for _ in range(rng.randint(0, 3)):
        yield schemas.new_type(rng, world)
    for _ in range(rng.randint(1, 3)):
        yield schemas.new_table(rng, world)
    for table in world.catalog.migrated():
        if rng.random() < 0.7:
            yield sql(statements=[writes.insert(rng, world, table)], is_ddl=False)
    streams, captures = rng.choice([(1, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)])
    for _ in range(streams):
        yield routines.new_group(rng, world)
    for table in world.catalog.roots():
        for _ in range(streams):
            yield routines.track_table(rng, world, table)
        if captures and rng.random() < 0.8:
            yield routines.capture_table(rng, world, table)


def _drawn(rng, world):
    yield from _opening(rng, world)
    # Each history leans another way, so that rare steps meet each other.
    weights = [
        weight * rng.choice([0, 1, 1, 3] if weight < 10 else [1]) for weight in DRAWS.values()
    ]
    for draw in rng.choices(list(DRAWS), weights, k=STEPS):
        yield draw(rng, world)


def _live(site, history, steps_of):
    world = World(site, history.has_real_broker)
    try:
        sql(statements=[TABLE]).run(world)
        world.writer.start()
        for step in filter(None, steps_of(world)):
            history.steps.append(step)
            world.take(step)
        verdict.judge(world)
    except Violation as violation:
        history.violation = violation
    except (psycopg.Error, TimeoutError) as error:
        history.violation = Violation(f"a DBA's step failed: {type(error).__name__}", error)
    except Exception:
        # Its script is needed just as much, and the other histories must still be lived.
        history.violation = Violation("the campaign failed", traceback.format_exc())
    finally:
        world.close()

    history.counts = world.counts
    if history.violation:
        history.log = world.log()
        try:
            verdict.check_server(world)
        except Violation as crash:
            history.violation = crash
    if history.violation or world.subscriber:
        site.discard_cluster()
    else:
        world.db.drop()
    return history


def from_seed(site, seed, has_real_broker, skipped=None):
    """Takes no step in which the regular expression "skipped" is found."""

    def steps_of(world):
        steps = _drawn(Random(seed), world)
        return (step for step in steps if not (skipped and re.search(skipped, str(step))))

    return _live(site, History(has_real_broker), steps_of)


def from_steps(site, steps, has_real_broker):
    return _live(site, History(has_real_broker), lambda world: steps)


def shrink(site, history, seconds):
    """Leaves out ever shorter runs of steps, as long as the same kind of violation remains."""
    deadline = time.monotonic() + seconds
    size = len(history.steps) // 2
    while size and time.monotonic() < deadline:
        end = len(history.steps)
        while end > 0 and time.monotonic() < deadline:
            start = max(end - size, 0)
            steps = history.steps[:start] + history.steps[end:]
            shorter = from_steps(site, steps, history.has_real_broker)
            if shorter.violation and shorter.violation.kind == history.violation.kind:
                history = shorter
            end = min(start, len(history.steps))
        size //= 2
    return history
