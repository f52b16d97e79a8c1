"""Documents, peeks and webhooks."""

import json

from harness.receiver import Receiver

from ..step import Violation, action, draw, one_of
from ..values import SECRET
from ..world import Group, call


@action
def create_webhook(world, name, options):
    receiver = world.resources.enter_context(Receiver())
    world.call("sys.sp_enable_event_stream", if_not_exists=1)
    with world.routine("postgres") as session:
        call(session, "sys.sp_create_event_stream_group", name, "Webhook", receiver.url, **options)
        world.groups[name] = Group(receiver.url, [name], 1, "postgres", options)
        world.receivers[name] = receiver


@action
def hold_webhook(world, name, is_held):
    if receiver := world.receivers.get(name):
        receiver.may_answer.clear() if is_held else receiver.may_answer.set()


@action
def peek(world, group):
    with world.routine() as session:
        events = session.execute("SELECT p::text FROM ces.peek(%s, 50) AS p", [group]).fetchall()
        world.counts["events peeked at"] += len(events)
        if SECRET in str(events):
            raise Violation("a private value was shown", str(events)[:1500])


@action
def apply_export(world):
    """The document for what is there must change nothing.

    An instance whose table was dropped is the exception: it moves to a new table of that name.
    """
    if any(reader.is_dropped for reader in world.readers.values()):
        return
    with world.routine("postgres") as session:
        document = json.dumps(call(session, "ces.export"))
        changes = session.execute("SELECT * FROM ces.apply(%s)", [document]).fetchall()
        if changes:
            raise Violation("applying the export changes something", changes)


@draw(2.5)
def newer_feature(rng, world):
    if world.site.is_first_release or not (group := one_of(rng, world.groups)):
        return None
    if world.receivers and rng.random() < 0.3:
        return hold_webhook(name=one_of(rng, world.receivers), is_held=rng.random() < 0.6)
    return rng.choice([peek(group=group), apply_export()])


def new_webhook(rng, world):
    options = {"encoding": "JSON", "ddl_events": rng.randrange(2)}
    return create_webhook(name=f"g{world.number()}", options=options)
