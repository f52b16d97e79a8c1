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
