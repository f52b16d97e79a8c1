-- What a table's partitions, children and key are, and whether it has rows.

-- family() returns the table and all partitions or children below it, and lineage() the table and
-- all tables above it.  pg_partition_tree() locks its argument, so we call it only for a
-- partitioned table.  In plain SQL they would be planned anew at each call, or else inlined and
-- taken for a thousand rows, which has the planner read all of pg_class to join them.
CREATE FUNCTION ces_internal.family(root regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE heir (relid) AS (
        SELECT root::oid
        UNION
        SELECT unnest(ARRAY(SELECT inhrelid FROM pg_inherits WHERE inhparent = heir.relid)) FROM heir
        WHERE (SELECT relkind <> 'p' FROM pg_class WHERE oid = heir.relid))
    SELECT relid::regclass FROM heir
    UNION
    SELECT t.relid FROM pg_partition_tree((SELECT oid FROM pg_class WHERE oid = root AND relkind = 'p')) AS t;
END $$;

CREATE FUNCTION ces_internal.lineage(leaf regclass) RETURNS SETOF regclass
LANGUAGE plpgsql STABLE ROWS 1 AS $$
BEGIN
    RETURN QUERY
    WITH RECURSIVE forebear (relid) AS (
        SELECT leaf::oid
        UNION
        SELECT unnest(ARRAY(SELECT inhparent FROM pg_inherits WHERE inhrelid = forebear.relid)) FROM forebear
        WHERE (SELECT NOT relispartition FROM pg_class WHERE oid = forebear.relid))
    SELECT relid::regclass FROM forebear UNION SELECT pg_partition_ancestors(leaf);
END $$;

-- This is family() whatever the transaction's snapshot.
CREATE FUNCTION ces_internal.latest_family(root regclass) RETURNS oid[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_latest_family';

CREATE FUNCTION ces_internal.stores_rows(leaf regclass) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_stores_rows';

CREATE FUNCTION ces_internal.has_rows(root regclass) RETURNS boolean
RETURN EXISTS (SELECT FROM ces_internal.family(root) AS member WHERE ces_internal.stores_rows(member));

-- Returns the numbers of the index's key columns, without those that it merely includes.
CREATE FUNCTION ces_internal.index_key(x pg_index) RETURNS smallint[] IMMUTABLE
RETURN ((x).indkey::smallint[])[0:(x).indnkeyatts - 1];

-- A table has a key if this holds for one of its indexes.  A deferrable primary key is not unique in
-- the middle of a statement, so it identifies no row.  ces_key_index() is the same rule in C.
CREATE FUNCTION ces_internal.is_table_key(x pg_index) RETURNS boolean IMMUTABLE
RETURN (x).indisprimary AND (x).indimmediate;

-- From PostgreSQL 18, a NOT NULL constraint may be NOT VALID, and the column may then hold NULLs.
CREATE FUNCTION ces_internal.is_never_null(a pg_attribute) RETURNS boolean STABLE
RETURN (a).attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
                                      WHERE conrelid = (a).attrelid AND contype = 'n' AND conkey[1] = (a).attnum AND NOT convalidated);

-- Returns a column's type with domains resolved.  A change table stores that, since a domain's
-- constraints need not hold for old values.
CREATE FUNCTION ces_internal.stored_type(a pg_attribute, OUT type oid, OUT typmod integer) STABLE
BEGIN ATOMIC
    WITH RECURSIVE chain (type, typmod, depth) AS (
        SELECT (a).atttypid, (a).atttypmod, 0
        UNION ALL
        SELECT t.typbasetype, t.typtypmod, depth + 1 FROM chain JOIN pg_type AS t ON t.oid = chain.type AND t.typtype = 'd')
    SELECT type, typmod FROM chain ORDER BY depth DESC LIMIT 1;
END;
