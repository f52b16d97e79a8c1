"""The lock that orders new tables and new patterns is none that maintenance takes."""

import pytest

MAINTENANCE = ["REINDEX TABLE ces.group_pattern", "VACUUM FULL ces.group_pattern"]


def test_a_reindex_does_not_hold_up_a_new_table(db):
    with db.connect(autocommit=False) as maintainer:
        maintainer.execute("REINDEX TABLE ces.group_pattern")
        db.execute("SET lock_timeout = '200 ms'; CREATE TABLE t (id int)")
    assert db.rows("TABLE t") == []


@pytest.mark.parametrize("statement", MAINTENANCE)
def test_a_new_table_does_not_hold_up_maintenance(db, statement):
    """Every other CREATE TABLE would queue behind the maintenance."""
    file = "SELECT pg_relation_filenode('ces.group_pattern_pkey')"
    before = db.value(file)
    db.execute("SET lock_timeout = '200 ms'")
    with db.connect(autocommit=False) as migration:
        migration.execute("CREATE TABLE t (id int)")
        db.execute(statement)
    assert db.value(file) != before
