"""A Django project and an Alembic project are migrated under live writes, and copies stay right."""

import re

import pytest
from change_copy import ChangeCopy
from projects import ALEMBIC, DJANGO, run
from topic_copy import database_rows, topic_rows
from writer import Writer

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]

TABLES = "SELECT oid FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"


def assert_busy(writer, steps):
    assert min(writer.written[verb] for verb in ("INSERT", "UPDATE", "DELETE")) > len(steps)


@pytest.mark.parametrize("steps", [DJANGO, ALEMBIC], ids=["django", "alembic"])
def test_a_copy_from_the_topic(db, stream, steps):
    db.execute("SET timezone = 'UTC'")
    group = stream(partitions=3, ddl_events=1)
    with Writer(db) as writer:
        for name, command in steps.items():
            run(db, command)
            db.call("ces.add_schema_to_stream_group", group.group, "public", snapshot=1)
            group.wait_for_delivery(120)

            writer.wait_for_rounds()
            with writer.paused():
                assert topic_rows(group.events()) == database_rows(db), name
    assert db.rows("TABLE ces.gap") == []
    assert_busy(writer, steps)


def run_beside_capture(db, command, copies):
    """Disables each instance that refuses the command, as advised.  Returns whether any did."""
    count = len(copies)
    while True:
        try:
            run(db, command)
            return len(copies) < count
        except RuntimeError as error:
            refusal = re.search(r'cannot .* capture instance "(\w+)"', str(error))
            if not refusal:
                raise
        (relid,) = (relid for relid, copy in copies.items() if copy.capture.name == refusal[1])
        copies.pop(relid).disable()


# Change rows cannot tell of a new value, a lost key or a truncation, so those steps are refused.
@pytest.mark.parametrize(
    ("steps", "refusals"),
    [
        (DJANGO, ["0006_rounded_prices", "0010_changed_key", "flush"]),
        (
            ALEMBIC,
            ["0004_renamed_label", "0007_prices_in_cents", "0008_changed_keys", "0012_flush"],
        ),
    ],
    ids=["django", "alembic"],
)
def test_a_copy_from_change_tables(db, steps, refusals):
    db.execute("SET timezone = 'UTC'")
    db.call("sys.sp_cdc_enable_db")
    copies, refused, hand_overs = {}, [], 0
    with Writer(db) as writer:
        for name, command in steps.items():
            if run_beside_capture(db, command, copies):
                refused.append(name)
            tables = set(db.column(TABLES))
            for relid in copies.keys() - tables:
                copies.pop(relid).disable()
            hand_overs += sum(copy.hand_over() for copy in copies.values())
            copies |= {relid: ChangeCopy(db, relid) for relid in tables - copies.keys()}

            writer.wait_for_rounds()
            with writer.paused():
                for copy in copies.values():
                    copy.read(copy.capture.scan())
                    assert copy.differences() == [], name
    assert refused == refusals
    assert hand_overs >= 4
    assert_busy(writer, steps)
