"""A query pays for the rows that it takes, and looks a column up once."""

import pytest
from psycopg import errors

from harness.capture import Capture

BOUNDS = "sys.fn_cdc_get_min_lsn('public_t'), sys.fn_cdc_get_max_lsn()"
CHANGES = f"cdc.fn_cdc_get_all_changes_public_t({BOUNDS}, 'all')"


@pytest.fixture
def capture(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, v text)")
    capture = Capture.create(db, "t")
    db.execute("INSERT INTO t VALUES (0, 0, 'first')")
    db.execute("UPDATE t SET n = 1")
    db.execute("INSERT INTO t SELECT i, i, repeat('x', 200) FROM generate_series(1, 10000) AS i")
    capture.scan()
    return capture


def buffers(db, query):
    """The pages that a query touches, once its functions' plans are made."""
    for _ in range(7):
        (plan,) = db.value(f"EXPLAIN (ANALYZE, BUFFERS, VERBOSE, FORMAT JSON) {query}")
    return plan["Plan"]["Shared Hit Blocks"] + plan["Plan"]["Shared Read Blocks"]


def test_a_query_reads_no_more_than_it_must(db, capture):
    whole = buffers(db, f"SELECT count(*) FROM {CHANGES}")
    for query in [
        f"SELECT * FROM {CHANGES} LIMIT 1",
        f"SELECT id FROM {CHANGES} ORDER BY __$start_lsn LIMIT 1",
        f"SELECT EXISTS (SELECT FROM {CHANGES} WHERE v = 'first')",
    ]:
        assert buffers(db, query) < whole / 5

    for changed in [
        "sys.fn_cdc_has_column_changed('public_t', 'v', __$update_mask)",
        "sys.fn_cdc_is_bit_set(sys.fn_cdc_get_column_ordinal('public_t', 'v'), __$update_mask)",
    ]:
        query = f"SELECT sum({changed}) FROM {CHANGES}"
        assert db.value(query) == 10001
        assert buffers(db, query) < whole * 1.2


def test_a_part_is_the_same_as_that_part_of_the_whole(db, capture):
    whole = db.rows(f"SELECT * FROM {CHANGES}")
    assert db.rows(f"SELECT * FROM {CHANGES} LIMIT 3 OFFSET 1") == whole[1:4]
    assert db.rows(f"SELECT * FROM {CHANGES} ORDER BY 1 DESC, 2 DESC LIMIT 1") == whole[-1:]
    assert db.rows(f"SELECT * FROM {CHANGES} WHERE id > 9998 LIMIT 5") == whole[-2:]
    assert db.column(f"SELECT to_json(c)->>'v' FROM {CHANGES} AS c LIMIT 1") == ["first"]
    assert db.column(f"""
        SELECT (SELECT __$operation
                FROM cdc.fn_cdc_get_all_changes_public_t({BOUNDS}, option) OFFSET 1 LIMIT 1)
        FROM unnest(ARRAY['all', 'all update old', 'all']) AS option""") == [4, 3, 4]

    with db.connect(autocommit=False) as reader:
        reader.execute(f"DECLARE c SCROLL CURSOR FOR SELECT * FROM {CHANGES}")
        assert reader.execute("FETCH 2 FROM c").fetchall() == whole[:2]
        db.execute("INSERT INTO t VALUES (-1)")
        db.call("sys.sp_cdc_cleanup_change_table", capture.name, capture.scan())
        assert reader.execute("FETCH PRIOR FROM c").fetchall() == whole[:1]
        assert reader.execute("FETCH ALL FROM c").fetchall() == whole[1:]


def test_a_result_that_is_read_once_is_not_stored(db, capture):
    db.execute("SET work_mem = '1MB'; SET temp_file_limit = 0")
    assert len(capture.changes()) == 10002
    assert len(capture.net_changes()) == 10001
    with pytest.raises(errors.ConfigurationLimitExceeded):
        db.execute(f"SELECT * FROM {CHANGES} WITH ORDINALITY")


def test_the_checks_hold_for_a_part_too(db, capture):
    function = capture.function("all")
    with pytest.raises(errors.InvalidParameterValue, match="313"):
        db.execute(f"SELECT * FROM {function}(NULL, NULL, 'all') LIMIT 1")
    db.execute(f"CREATE ROLE {db.name}_stranger")
    with pytest.raises(errors.InsufficientPrivilege):
        db.execute(f"SET ROLE {db.name}_stranger; SELECT * FROM {CHANGES} LIMIT 1")


def test_an_ordinal_is_not_remembered_past_a_change(db):
    db.execute("CREATE TABLE t (id int PRIMARY KEY, n int, v text)")
    Capture.create(db, "t")
    db.execute(f"""
        CREATE ROLE {db.name}_stranger;
        CREATE FUNCTION ordinal(name text) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN RETURN sys.fn_cdc_get_column_ordinal('public_t', name); END $$""")
    ordinals = "SELECT ordinal(name) FROM unnest('{v, n, NULL, x, v}'::text[]) AS name"
    with db.connection.transaction():
        assert db.column(ordinals) == [3, 2, None, None, 3]
        db.execute(f"SET ROLE {db.name}_stranger")
        assert db.column(ordinals) == [None] * 5
        db.execute("RESET ROLE")
        assert db.column(ordinals)[0] == 3
        db.call("sys.sp_cdc_disable_table", "public", "t", "all")
        db.call("sys.sp_cdc_enable_table", "public", "t", None, captured_column_list="id, v")
        assert db.column(ordinals) == [2, None, None, None, 2]
