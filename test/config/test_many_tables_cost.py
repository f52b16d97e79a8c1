"""Work on many tables in one statement reads each table's rows of the catalogs, and no others."""

import pytest

from harness import Stream

TABLES = 1500
# Comparing each table with all before it would take 750 on average.
MOST_READ = 400 * TABLES
FETCHED = """SELECT pg_stat_get_xact_tuples_returned(indrelid)
                    + sum(pg_stat_get_xact_tuples_returned(indexrelid))
             FROM pg_index WHERE indrelid = %s::regclass GROUP BY indrelid"""


def entries_read(db, table, statement):
    with db.connection.transaction():
        before = db.value(FETCHED, table)
        db.execute(statement)
        return db.value(FETCHED, table) - before


@pytest.mark.long
@pytest.mark.parametrize("is_analyzed", [False, True])
def test_the_cost_for_a_table_does_not_depend_on_their_number(db, mock, is_analyzed):
    tables = [f"t{n}" for n in range(TABLES)]
    db.execute("".join(f"CREATE TABLE {table} (id int PRIMARY KEY);" for table in tables))
    Stream.create(db, mock, "t0", group="g", ddl_events=1)
    if is_analyzed:
        db.execute("ANALYZE")

    add = "SELECT ces.add_schema_to_stream_group('g', 'public')"
    assert entries_read(db, "ces.group_member", add) < MOST_READ
    assert entries_read(db, "pg_class", f"TRUNCATE {', '.join(tables)}") < MOST_READ


@pytest.mark.long
def test_a_new_table_does_not_read_the_others_of_its_pattern(db, mock):
    db.execute("".join(f"CREATE TABLE t{n} (id int PRIMARY KEY);" for n in range(TABLES)))
    Stream.create(db, mock, group="g")
    db.call("ces.add_schema_to_stream_group", "g", "public", follow=1)

    # A statement's plans are made anew for its first five runs.
    for n in range(8):
        for table in "group_member", "pattern_table":
            assert entries_read(db, f"ces.{table}", f"CREATE TABLE {table}_{n} (id int)") < 100
    assert db.value("SELECT table_count FROM ces.stream_groups") == TABLES + 16
