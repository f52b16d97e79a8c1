"""An update closes what 1.0 left open."""

import pytest
from test_upgrade import released, running

from harness.capture import Capture
from harness.paths import built


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_update_takes_back_what_1_0_gave():
    with running(released("1.0")) as (installation, cluster):
        db = cluster.create_database(extension=False)
        db.execute("""
            CREATE ROLE app; CREATE ROLE auditor; CREATE ROLE gate;
            ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app;
            ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO app;
            CREATE EXTENSION ces; GRANT SELECT ON ces.gap TO auditor;
            CREATE TYPE span AS RANGE (subtype = int);
            CREATE TABLE t (id int PRIMARY KEY, v span)""")
        table = Capture.create(db, "t", role_name="gate").table

        installation.install(built(""))
        cluster.restart()
        db.execute("ALTER EXTENSION ces UPDATE")

        assert not db.rows("""
            SELECT relname FROM pg_class
            WHERE relnamespace::regnamespace::text IN ('ces', 'cdc') AND relkind = 'r'
              AND has_table_privilege('app', oid, 'SELECT, UPDATE')""")
        assert not db.value("SELECT has_schema_privilege('app', 'ces_internal', 'USAGE')")
        assert not db.value("SELECT has_schema_privilege('app', 'ces', 'CREATE')")
        assert db.value("SELECT has_table_privilege('auditor', 'ces.gap', 'SELECT')")
        assert db.value("SELECT has_table_privilege('app', 't', 'SELECT')")
        target = (
            "SELECT attstattarget FROM pg_attribute WHERE attrelid = %s::regclass AND attname = 'v'"
        )
        assert db.value(target, table) == 0


@pytest.mark.long
@pytest.mark.timeout(900)
def test_the_update_gives_routines_the_rights_that_default_privileges_changed():
    with running(released("1.0")) as (installation, cluster):
        db = cluster.create_database(extension=False)
        db.execute("""
            CREATE ROLE app; CREATE ROLE sender;
            ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
            ALTER DEFAULT PRIVILEGES GRANT EXECUTE ON FUNCTIONS TO app;
            CREATE EXTENSION ces; GRANT EXECUTE ON FUNCTION ces.emit TO sender;
            CREATE TABLE t (id int PRIMARY KEY)""")
        Capture.create(db, "t")

        installation.install(built(""))
        cluster.restart()
        db.execute("ALTER EXTENSION ces UPDATE")

        closed = """
            SELECT proname FROM pg_proc WHERE NOT has_function_privilege(%s, oid, 'EXECUTE')
              AND pronamespace::regnamespace::text IN ('sys', 'ces', 'cdc') ORDER BY 1"""
        fresh = cluster.create_database()
        assert db.column(closed, "app") == fresh.column(closed, "app")
        assert db.column(closed, "public") == fresh.column(closed, "public")
        assert "emit" not in db.column(closed, "sender")
