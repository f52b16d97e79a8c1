"""A change table that 1.0 made lets its types go, like any other."""

import pytest
from test_upgrade import released, running

from harness.capture import Capture
from harness.paths import built


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_change_tables_of_1_0_pin_no_type():
    with running(released("1.0")) as (installation, cluster):
        db = cluster.create_database()
        db.execute("""
            CREATE TYPE mood AS ENUM ('calm', 'sad'); CREATE TYPE span AS RANGE (subtype = int);
            CREATE TABLE t (id int PRIMARY KEY, m mood, s span); CREATE TABLE copy (m mood)""")
        capture = Capture.create(db, "t")
        db.execute("INSERT INTO t VALUES (1, 'sad', '[1,2)')")
        capture.scan()
        db.call("sys.sp_cdc_stop_job")
        db.execute("DELETE FROM t; ALTER TABLE t DROP s")

        installation.install(built(""))
        cluster.restart()
        db.execute("ALTER EXTENSION ces UPDATE")

        bounds = "sys.fn_cdc_get_min_lsn('public_t'), sys.fn_cdc_get_max_lsn(), 'all'"
        db.execute(f"INSERT INTO copy SELECT m FROM {capture.function('all')}({bounds})")
        assert db.column("TABLE copy") == ["sad"]
        db.execute("""
            DROP TABLE copy; DROP TYPE span;
            ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('glad');
            ALTER TABLE t ALTER m TYPE mood USING m::text::mood; DROP TYPE old;
            INSERT INTO t VALUES (2, 'glad')""")
        assert capture.values() == [(1, "sad", "[1,2)"), (1, "sad", "[1,2)"), (2, "glad", None)]
