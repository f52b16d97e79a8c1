"""A webhook's group in the campaign: what can be done to its receiver, and the check."""

import time
from dataclasses import replace
from random import Random

from harness.receiver import Reply, Webhook

from .check import check_events
from .load import COLUMNS

GROUP = "hook"
TABLES = [*COLUMNS, "bulk"]
TIMEOUT_MS = 1000


def create_group(system):
    options = f"request.timeout.ms={TIMEOUT_MS}"
    Webhook(system.db, system.receiver.url, *TABLES, group=GROUP, client_options=options)


def check_receiver(system):
    """Each key's events first arrive in commit order, and together they give the tables."""
    keys = {}

    def in_its_keys_partition(event):
        number = keys.setdefault((event.table, *event.key.values()), len(keys))
        return replace(event, records=(replace(event.records[0], partition=number),))

    return check_events(system.db, map(in_its_keys_partition, system.receiver.events()), TABLES)


def _misbehave(system, answer, requests=8, seconds=2):
    """Lasts for so many requests, unless the group is backing off and sends too few."""
    receiver = system.receiver
    enough, deadline = len(receiver.requests) + requests, time.monotonic() + seconds
    receiver.answer = answer
    while len(receiver.requests) < enough and time.monotonic() < deadline:
        system.work()
    receiver.heal()


def _now_and_then(system, *replies):
    rng = Random(system.rng.random())
    _misbehave(system, lambda request: rng.choice([Reply(), *replies]))


def fail_requests(system):
    _now_and_then(system, Reply(408), Reply(500), Reply(429, {"Retry-After": "1"}), Reply(None))


def lose_replies(system):
    _now_and_then(system, Reply(None, stores_anyway=True), Reply(504, stores_anyway=True))


def refuse_requests(system):
    _now_and_then(system, Reply(400), Reply(401), Reply(413))


def slow_receiver(system):
    rng = Random(system.rng.random())
    _misbehave(system, lambda request: time.sleep(rng.random() / 3) or Reply())


def hang_receiver(system):
    """Its requests time out and are sent again, and then it serves the old ones too."""
    system.receiver.may_answer.clear()
    _misbehave(system, system.receiver.answer, requests=12, seconds=3)


WEIGHTS = {
    fail_requests: 6,
    lose_replies: 6,
    refuse_requests: 3,
    slow_receiver: 3,
    hang_receiver: 3,
}
