"""The questions that SQL Server's CDC clients put to its catalog."""

from harness.capture import Capture

TABLE = """
    CREATE SCHEMA "Sales"; CREATE DOMAIN price AS numeric(9, 2);
    CREATE TABLE "Sales"."Order Lines" (
        gone int, id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, item varchar(20) COLLATE "C",
        price price, at timestamp(3) NOT NULL, twice numeric GENERATED ALWAYS AS (id * 2) STORED);
    ALTER TABLE "Sales"."Order Lines" DROP gone"""

# Debezium takes the newest instance for each table and first LSN, and asks for its table's name.
INSTANCES = """
    WITH ranked AS (
        SELECT row_number() OVER (PARTITION BY source_object_id, start_lsn
                                  ORDER BY create_date DESC) AS rank, *
        FROM cdc.change_tables)
    SELECT OBJECT_SCHEMA_NAME(source_object_id, DB_ID(%s)),
           OBJECT_NAME(source_object_id, DB_ID(%s)),
           capture_instance, OBJECT_NAME(object_id)
    FROM ranked WHERE rank = 1"""

# It then lists the captured columns, or all of the source's.
CAPTURED = "SELECT column_name FROM cdc.captured_columns ORDER BY object_id, column_id"
SOURCE_COLUMNS = """
    SELECT columns.name FROM sys.columns columns
    INNER JOIN cdc.change_tables tables ON tables.source_object_id = columns.object_id
    ORDER BY tables.object_id, columns.column_id"""

# Clients that build a schema of their own join the three by column_id.
DETAILS = """
    SELECT c.column_name, k.index_ordinal, s.precision, s.scale, s.is_nullable, s.is_identity
    FROM cdc.change_tables t JOIN cdc.captured_columns c ON c.object_id = t.object_id
    LEFT JOIN cdc.index_columns k ON k.object_id = c.object_id AND k.column_id = c.column_id
    LEFT JOIN sys.columns s ON s.object_id = t.source_object_id AND s.column_id = c.column_id
    ORDER BY c.column_ordinal"""


def test_clients_find_instances_and_columns_even_in_a_restored_copy(db, new_db, tmp_path):
    db.execute(TABLE)
    Capture.create(db, "Sales.Order Lines", captured_column_list="id, price, at")
    db.run("pg_dump", "--file", tmp_path / "dump")
    copy = new_db(extension=False)
    copy.run("psql", "--set=ON_ERROR_STOP=1", "--file", tmp_path / "dump")

    for d in db, copy:
        owner = f"{d.name}_owner"
        d.execute(f"CREATE ROLE {owner}; ALTER DATABASE {d.name} OWNER TO {owner}")
        d.execute(f"SET ROLE {owner}; SET search_path = public, sys")
        assert d.rows(INSTANCES, d.name, d.name.upper()) == [
            ("Sales", "Order Lines", "Sales_Order Lines", "sales_order lines_ct")
        ]
        assert d.column(CAPTURED) == ["id", "price", "at"]
        assert d.column(SOURCE_COLUMNS) == ["id", "item", "price", "at", "twice"]
        assert d.rows(DETAILS) == [
            ("id", 1, 19, 0, 0, 1),
            ("price", None, 9, 2, 1, 0),
            ("at", None, 0, 3, 0, 0),
        ]

        # Airbyte checks the database by its name, and set-up scripts by its id.
        enabled = "SELECT name, is_cdc_enabled FROM sys.databases WHERE "
        assert d.rows(enabled + "name = %s", d.name) == [(d.name, 1)]
        assert d.rows(enabled + "database_id = DB_ID()") == [(d.name, 1)]
        tracked = "SELECT name FROM sys.tables WHERE schema_id = SCHEMA_ID(N'[sales]') AND "
        assert d.column(tracked + "is_tracked_by_cdc = 1") == ["Order Lines"]


def test_anyone_may_ask_and_what_is_unknown_is_null(db):
    db.execute(
        f"{TABLE}; CREATE VIEW v AS SELECT 1 AS one; CREATE FUNCTION f() RETURNS int RETURN 1"
    )
    db.execute(f"CREATE ROLE {db.name}_anyone; SET ROLE {db.name}_anyone")
    assert db.rows("""
        SELECT name, system_type_id::regtype::text, user_type_id::regtype::text, max_length,
               collation_name, is_computed
        FROM sys.columns WHERE sys.object_schema_name(object_id) IN ('Sales', 'public')
        ORDER BY object_id, column_id""") == [
        ("id", "bigint", "bigint", 8, None, 0),
        ("item", "character varying", "character varying", 20, "C", 0),
        ("price", "numeric", "price", -1, None, 0),
        ("at", "timestamp without time zone", "timestamp without time zone", 8, None, 0),
        ("twice", "numeric", "numeric", -1, None, 1),
        ("one", "integer", "integer", 4, None, 0),
    ]
    assert db.rows("""
        SELECT sys.object_name(sys.object_id('f')), sys.schema_name(sys.schema_id())""") == [
        ("f", "public")
    ]
    assert db.rows("""
        SELECT sys.db_id('nowhere'), sys.db_id(NULL), sys.schema_id('dbo'), sys.schema_id(''),
               sys.object_name(0), sys.object_schema_name(0), sys.object_schema_name(NULL),
               sys.object_name('v'::regclass, sys.db_id('postgres')),
               sys.object_name('v'::regclass, sys.db_id('nowhere'))""") == [(None,) * 9]
