-- How a feature hears of DDL on the tables that it tracks.
--
-- A feature ('stream', 'cdc') may define these, which are found by its name:
--
--     ces_internal.<feature>_before_ddl(ddl ces_internal.ddl) RETURNS void
--     ces_internal.<feature>_after_ddl(ddl ces_internal.ddl) RETURNS void
--
-- Both run in the statement's transaction, as a superuser with search_path = pg_catalog, pg_temp;
-- ces_internal.caller() does not work there, but ddl.issuer does.  An error undoes the statement.
-- One call serves all of the feature's trackers of the table, and ddl.relid is always a table in
-- ces.tracker: what happens to a partition is told as a change to the tracked table above it.  A child
-- by INHERITS counts as a partition without a bound, and so does its parent in TRUNCATE ONLY.
--
-- after_ddl is called once for each table that the statement altered, renamed, dropped or
-- truncated, however it came to do so.  ddl.changes is the net effect: it is empty after SET DEFAULT,
-- or if a key was dropped and added again.  Rules belong here, and so do following a rename and
-- cleaning up after DROP_TABLE.  A dropped table's rows in ces.tracker go when the call returns.
--
-- before_ddl is for refusing what is slow or impossible to undo, and must not write.  It is called
-- for each change marked * below, while the catalog is as it was; after_ddl hears of those as well.
--
-- A change is an object with "operation" and:
--
--     ADD_COLUMN, DROP_COLUMN   column, number (attnum), type
--     RENAME_COLUMN             column, number, new_column
--   * ALTER_COLUMN_TYPE         column, number, type, new_type, changes_values (in a row that exists;
--                               the type may stay the same); after the statement, also collation
--                               and new_collation.  In a key or a mirrored table, perhaps
--                               respells: what changes by a byte, which is 'text', or else
--                               'debezium', or else only Debezium's 'schema'
--     CHANGE_KEY                key, new_key: column names; [] for no primary key or a deferrable one
--     RESPELL_KEY               column, number, respells ('schema'): a key's schema shows another default,
--                               nullability or list of labels for it, and the table has rows
--   * DROP_INDEX                index, columns, numbers; for unique indexes, a constraint's too.
--                               before_ddl hears only of DROP INDEX, which may be CONCURRENTLY
--     RENAME_INDEX              index, new_index
--     RENAME_TABLE              new_schema, new_tbl; also for SET SCHEMA and for renaming the schema
--   * DROP_TABLE                nothing; it is then the only change
--     TRUNCATE                  has_rows (a trigger or a subscription has put new ones in already)
--     TRUNCATE_PARTITION, ATTACH_PARTITION, DETACH_PARTITION, DROP_PARTITION
--                               partition_schema, partition, bound, has_rows
--
-- guards.sql has applied the rules that all features share before it calls either function:
-- on replica identity, logging, publications, truncation and partition switches.
--
-- The functions are called in a restored copy too, with ddl.is_guarded false: refuse nothing then.

CREATE TYPE ces_internal.ddl AS (
    relid regclass,
    schema_name text,       -- these two as they were before the statement
    table_name text,
    feature text,
    statement text,
    issuer regrole,
    is_guarded boolean,
    is_done boolean,        -- false in before_ddl
    changes jsonb[]
);

CREATE FUNCTION ces_internal.ddl_table(ddl ces_internal.ddl) RETURNS text IMMUTABLE
RETURN quote_ident((ddl).schema_name) || '.' || quote_ident((ddl).table_name);

CREATE FUNCTION ces_internal.tracker_label(feature text, name text) RETURNS text IMMUTABLE
RETURN CASE feature WHEN 'stream' THEN 'stream group "' ELSE 'capture instance "' END || name || '"';

-- Records that a tracker misses the effects of a statement.  Unlike a gap for lost WAL, this one
-- names a table and has no length.  "action" is a phrase such as 'truncate table public.t'.
CREATE FUNCTION ces_internal.record_ddl_gap(ddl ces_internal.ddl, tracker_name text, action text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lsn bytea := ces_internal.full_lsn(ddl.feature, ces_internal.wal_end());
    id uuid;
BEGIN
    IF ddl.is_guarded AND ddl.is_done THEN
        INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
        VALUES (ddl.feature, tracker_name, ces_internal.ddl_table(ddl), 'a statement was allowed to ' || action, lsn, lsn)
        RETURNING gap_id INTO id;
        PERFORM ces_internal.send_control('cdc_gap', NULL, NULL, id::text, NULL, NULL) WHERE ddl.feature = 'cdc';
        RAISE WARNING '% misses the effects of this statement', ces_internal.tracker_label(ddl.feature, tracker_name)
            USING DETAIL = format('It was allowed to %s.', action), HINT = 'ces.gap keeps a record.';
    END IF;
END $$;

-- Fails, unless the guards are off, or ces.allow_untracked_ddl is on, which leaves a gap on record.
CREATE FUNCTION ces_internal.refuse_ddl(ddl ces_internal.ddl, tracker_name text, number integer, action text,
                                        hint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF ddl.is_guarded AND NOT current_setting('ces.allow_untracked_ddl')::boolean THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', number,
                                  format('cannot %s, which is tracked by %s', action,
                                         ces_internal.tracker_label(ddl.feature, tracker_name)),
                                  hint || ' A superuser can override this with ces.allow_untracked_ddl.');
    END IF;
    PERFORM ces_internal.record_ddl_gap(ddl, tracker_name, action);
END $$;

CREATE FUNCTION ces_internal.tell_feature(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    listener regproc := to_regproc(format('ces_internal.%s_%s_ddl', ddl.feature,
                                          CASE WHEN ddl.is_done THEN 'after' ELSE 'before' END));
BEGIN
    IF listener IS NOT NULL THEN
        EXECUTE format('SELECT %s($1)', listener) USING ddl;
    END IF;
END $$;
