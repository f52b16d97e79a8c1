"""Net changes are the same however little memory they get, and however they are read."""

from harness.capture import Capture

KEYS = 40_000


def test_net_changes_through_spools_of_spools(db):
    db.execute("CREATE TABLE t (id numeric, kind text, a int, b int, PRIMARY KEY (kind, id))")
    db.execute(f"INSERT INTO t SELECT i, mod(i, 7), 0, 0 FROM generate_series(1, {KEYS}) AS i")
    capture = Capture.create(db, "t")
    db.execute("""
        UPDATE t SET a = 1;
        UPDATE t SET b = 2 WHERE mod(id, 3) = 0;
        DELETE FROM t WHERE mod(id, 5) = 0;
        INSERT INTO t SELECT i::numeric(9, 2), mod(i, 7), 3 FROM generate_series(10, 5000, 10) AS i;
        INSERT INTO t SELECT -i, 'new' FROM generate_series(1, 2000) AS i;
        DELETE FROM t WHERE id < -1000""")
    capture.scan()

    def expected(key):
        if key < 0:
            return key, 2, None, None
        if key % 10 == 0 and key <= 5000:
            return key, 4, b"\17", 3
        return (key, 1, None, 1) if key % 5 == 0 else (key, 4, b"\4" if key % 3 else b"\14", 1)

    whole = [expected(key) for key in range(-1000, KEYS + 1) if key]
    query = f"""SELECT id::int, __$operation, __$update_mask, a FROM {capture.function("net")}(
        sys.fn_cdc_get_min_lsn('public_t'), sys.fn_cdc_get_max_lsn(), 'all with mask')"""
    warnings = []
    db.connection.add_notice_handler(lambda notice: warnings.append(notice.message_primary))
    db.execute("SET work_mem = '64kB'; SET hash_mem_multiplier = 1")
    assert sorted(db.rows(query)) == whole
    assert sorted(row[:4] for row in db.rows(f"{query} WITH ORDINALITY")) == whole

    # A query that ends early leaves no file open, whether or not it has come to the spools.
    for limit in 1, 5000:
        assert set(db.rows(f"{query} LIMIT {limit}")) < set(whole)
    assert warnings == []

    with db.connection.transaction():
        db.execute(f"DECLARE c CURSOR WITH HOLD FOR {query}; SAVEPOINT s")
        first = db.rows("FETCH 5000 FROM c")
        db.execute("ROLLBACK TO s")
        first += db.rows("FETCH 5000 FROM c")
    assert sorted(first + db.rows("FETCH ALL FROM c")) == whole
