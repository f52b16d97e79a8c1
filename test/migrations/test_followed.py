"""A schema is followed before a project's first migration, and nobody adds a table by name."""

import pytest
from projects import ALEMBIC, DJANGO, run
from topic_copy import database_rows, topic_rows
from writer import Writer

pytestmark = [pytest.mark.long, pytest.mark.timeout(900)]


@pytest.mark.parametrize("steps", [DJANGO, ALEMBIC], ids=["django", "alembic"])
def test_a_copy_of_a_followed_schema(db, stream, steps):
    db.execute("SET timezone = 'UTC'")
    group = stream(partitions=3, ddl_events=1)
    db.call("ces.add_schema_to_stream_group", group.group, "public", snapshot=1, follow=1)
    with Writer(db) as writer:
        for name, command in steps.items():
            run(db, command)
            group.wait_for_delivery(120)

            writer.wait_for_rounds()
            with writer.paused():
                assert topic_rows(group.events()) == database_rows(db), name
    assert db.rows("TABLE ces.gap") == []
