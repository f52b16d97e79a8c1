-- The objects of a capture instance: its change table and its query functions.

CREATE FUNCTION cdc.read_all_changes(capture_instance text, from_lsn bytea, to_lsn bytea, row_filter_option text)
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_sql_read_all_changes';
COMMENT ON FUNCTION cdc.read_all_changes IS 'implements cdc.fn_cdc_get_all_changes_<instance>';

CREATE FUNCTION cdc.read_net_changes(capture_instance text, from_lsn bytea, to_lsn bytea, row_filter_option text,
                                     key_columns name[])
RETURNS SETOF record LANGUAGE c STABLE AS 'MODULE_PATHNAME', 'ces_sql_read_net_changes';
COMMENT ON FUNCTION cdc.read_net_changes IS 'implements cdc.fn_cdc_get_net_changes_<instance>';

-- Lists the columns that a change table has besides the captured ones; see columns.c.
CREATE FUNCTION ces_internal.own_columns()
RETURNS TABLE (name text, type regtype, is_not_null boolean, is_leading boolean)
LANGUAGE c IMMUTABLE ROWS 6 AS 'MODULE_PATHNAME', 'ces_sql_own_columns';

CREATE FUNCTION ces_internal.own_column_definitions(are_leading boolean) RETURNS text STABLE
RETURN (SELECT string_agg(format('%I %s %s', name, type, CASE WHEN is_not_null THEN 'NOT NULL' END), ', ' ORDER BY ordinality)
        FROM ces_internal.own_columns() WITH ORDINALITY WHERE is_leading = are_leading);

-- Returns what the parser makes of a name that is not quoted.
CREATE FUNCTION ces_internal.unquoted(spelling text) RETURNS name IMMUTABLE RETURN lower(spelling COLLATE "C")::name;

CREATE FUNCTION ces_internal.change_table_name(instance text) RETURNS name IMMUTABLE
RETURN ces_internal.unquoted(instance || '_CT');

-- "kind" is 'all' or 'net'.
CREATE FUNCTION ces_internal.query_function_name(instance text, kind text) RETURNS name IMMUTABLE
RETURN ces_internal.unquoted('fn_cdc_get_' || kind || '_changes_' || instance);

CREATE FUNCTION ces_internal.stored_type_clause(a pg_attribute) RETURNS text STABLE
RETURN (SELECT concat(format_type(t.type, t.typmod), ' COLLATE ' || nullif((a).attcollation, 0)::regcollation::text)
        FROM ces_internal.stored_type(a) AS t);

-- Returns an instance's captured columns as its change table has them, in order.
CREATE FUNCTION ces_internal.stored_columns(i ces.capture_instance)
RETURNS TABLE (name name, type text, ordinal integer) STABLE
BEGIN ATOMIC
    SELECT a.attname, format_type(a.atttypid, a.atttypmod), c.ordinal
    FROM ces.capture_column AS c JOIN pg_attribute AS a ON a.attrelid = (i).change_table AND a.attname = c.column_name
    WHERE c.instance = (i).name AND c.ordinal IS NOT NULL ORDER BY c.ordinal;
END;

CREATE FUNCTION ces_internal.key_columns(instance_name text) RETURNS name[] STABLE
RETURN ARRAY(SELECT column_name FROM ces.capture_column WHERE instance = instance_name AND key_ordinal IS NOT NULL
             ORDER BY key_ordinal);

-- The table belongs to a superuser, so nobody else can attach code to it.  The policy has no effect
-- until follow_row_security() enables it, when the source has row-level security.
CREATE FUNCTION ces_internal.create_change_table(i ces.capture_instance) RETURNS regclass
LANGUAGE plpgsql SET default_tablespace = '' AS $$
DECLARE
    target text := format('cdc.%I', ces_internal.change_table_name(i.name));
    key_name text := lower(i.name || '_CT_clustered_idx' COLLATE "C");
    tablespace text := 'TABLESPACE ' || quote_ident(i.filegroup_name);
BEGIN
    EXECUTE format('CREATE TABLE %s (%s, %s, %s, '
                   '%s PRIMARY KEY (__$start_lsn, __$command_id, __$seqval, __$operation) %s) USING heap %s',
                   target, ces_internal.own_column_definitions(are_leading => true),
                   (SELECT string_agg(format('%I %s', c.column_name, ces_internal.stored_type_clause(a)), ', ' ORDER BY c.ordinal)
                    FROM ces.capture_column AS c JOIN pg_attribute AS a ON a.attrelid = i.source AND a.attname = c.source_name
                    WHERE c.instance = i.name AND c.ordinal IS NOT NULL),
                   ces_internal.own_column_definitions(are_leading => false),
                   CASE WHEN key_name = key_name::name::text THEN format('CONSTRAINT %I', key_name) END,
                   'USING INDEX ' || tablespace, tablespace);
    EXECUTE format('COMMENT ON TABLE %s IS %L', target, format('the changes of capture instance "%s"', i.name));
    PERFORM ces_internal.reset_table_privileges(target::regclass), ces_internal.skip_analysis_of_values(target::regclass);
    EXECUTE format('CREATE POLICY readers ON %s FOR SELECT USING ((SELECT sys.fn_cdc_get_min_lsn(%L)) > %L)',
                   target, i.name, ces_internal.zero_lsn());

    PERFORM ces_internal.follow_source_owner(i.source, target::regclass);
    RETURN target;
END $$;

CREATE FUNCTION ces_internal.follow_row_security(i ces.capture_instance, may_relax boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    wanted boolean := (SELECT relrowsecurity FROM pg_class WHERE oid = i.source);
BEGIN
    IF wanted <> (SELECT relrowsecurity FROM pg_class WHERE oid = i.change_table) AND (wanted OR may_relax) THEN
        PERFORM ces_internal.lock_everyone_out(i.change_table);
        EXECUTE format('ALTER TABLE %s %s ROW LEVEL SECURITY', i.change_table, CASE WHEN wanted THEN 'ENABLE' ELSE 'DISABLE' END);
    END IF;
END $$;

CREATE FUNCTION ces_internal.query_function(instance text, kind text) RETURNS text IMMUTABLE
RETURN 'cdc.' || quote_ident(ces_internal.query_function_name(instance, kind)) || '(bytea, bytea, text)';

CREATE FUNCTION ces_internal.query_kinds(i ces.capture_instance) RETURNS SETOF text IMMUTABLE
BEGIN ATOMIC
    SELECT 'all' UNION ALL SELECT 'net' WHERE (i).supports_net_changes;
END;

-- The query functions are plain SQL, which the planner inlines and pg_dump carries to any server that
-- has ces.
CREATE FUNCTION ces_internal.define_query_functions(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    result regclass;
    kind text;
    is_new boolean;
BEGIN
    FOR kind IN SELECT ces_internal.query_kinds(i) LOOP
        result := ces_internal.prepare_result_type(i, kind);
        is_new := to_regprocedure(ces_internal.query_function(i.name, kind)) IS NULL;
        EXECUTE format('CREATE OR REPLACE FUNCTION cdc.%I(from_lsn bytea, to_lsn bytea, row_filter_option text) '
                       'RETURNS %s STABLE BEGIN ATOMIC SELECT * FROM cdc.read_%s_changes(%L, $1, $2, $3%s) AS c (%s); END',
                       ces_internal.query_function_name(i.name, kind),
                       coalesce('SETOF ' || result, format('TABLE (%s)', ces_internal.result_definitions(i, kind, NULL, true))),
                       kind, i.name,
                       CASE kind WHEN 'net' THEN format(', %L', (SELECT ces_internal.key_columns(i.name) WHERE i.index_name IS NOT NULL)) END,
                       ces_internal.result_definitions(i, kind, result, true));
        PERFORM ces_internal.reset_routine_privileges(ces_internal.query_function(i.name, kind)::regprocedure) WHERE is_new;
        EXECUTE format('COMMENT ON FUNCTION %s IS %L', ces_internal.query_function(i.name, kind),
                       format('%s changes of capture instance "%s" between two LSNs, both included', kind, i.name));
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.drop_query_functions(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    EXECUTE 'DROP FUNCTION IF EXISTS '
            || (SELECT string_agg(ces_internal.query_function(i.name, kind), ', ') FROM ces_internal.query_kinds(i) AS kind);
    EXECUTE 'DROP TYPE IF EXISTS '
            || (SELECT string_agg(ces_internal.result_type_name(i.name, kind), ', ') FROM ces_internal.query_kinds(i) AS kind);
END $$;

-- Tells capture where the instance's columns are.  The caller keeps writers out, and has the table
-- invalidated.  A dropped column keeps its place in the mask.
CREATE FUNCTION ces_internal.connect_feed(i ces.capture_instance) RETURNS void
BEGIN ATOMIC
    DELETE FROM ces.capture_feed WHERE source = (i).source AND change_table = (i).change_table;
    INSERT INTO ces.capture_feed
    SELECT (i).source, (i).change_table, c.column_name, coalesce(a.attnum, 0), c.ordinal, c.key_ordinal IS NOT NULL
    FROM ces.capture_column AS c LEFT JOIN pg_attribute AS a ON a.attrelid = (i).source AND a.attname = c.source_name
    WHERE c.instance = (i).name;
END;
