-- SQL Server's views of the capture instances, and who may read an instance.

-- Returns the gating role's present name.  If the role has been dropped, or was missing at a restore,
-- a role of its first name takes its place.
CREATE FUNCTION ces_internal.gating_role(role_id oid, first_name name) RETURNS name STABLE
RETURN coalesce((SELECT rolname FROM pg_roles WHERE oid = role_id), first_name);

-- A source that was dropped while ces was not loaded is still on record.
CREATE FUNCTION ces_internal.is_dropped(source regclass) RETURNS boolean STABLE
RETURN NOT EXISTS (SELECT FROM pg_class WHERE oid = source);

CREATE VIEW cdc.change_tables AS
SELECT change_table::oid AS object_id, 0 AS version, source::oid AS source_object_id, name AS capture_instance,
       ces_internal.whole_from(capture_instance) AS start_lsn, NULL::bytea AS end_lsn, supports_net_changes::integer,
       CASE WHEN ces_internal.is_dropped(source) THEN 1 END AS has_drop_pending,
       ces_internal.gating_role(role_id, role_name)::text AS role_name, index_name::text,
       filegroup_name::text, create_date, partition_switch::integer
FROM ces.capture_instance;
COMMENT ON VIEW cdc.change_tables IS 'one row for each capture instance';

-- Clients join column_id to sys.columns, and order by it.  A restore numbers the source's columns anew, so we give the
-- present number, unless the instance has a dropped column, whose place only the first numbers keep.
CREATE VIEW ces_internal.numbered_column AS
SELECT i.change_table, c.column_name, c.ordinal, c.key_ordinal, c.is_computed,
       CASE WHEN bool_and(s.attnum IS NOT NULL) OVER (PARTITION BY i.change_table) THEN s.attnum ELSE c.column_id END AS column_id
FROM ces.capture_instance AS i JOIN ces.capture_column AS c ON c.instance = i.name
LEFT JOIN pg_attribute AS s ON s.attrelid = i.source AND s.attname = c.source_name;

CREATE VIEW cdc.captured_columns AS
SELECT c.change_table::oid AS object_id, c.column_name::text, c.column_id, format_type(a.atttypid, NULL) AS column_type,
       c.ordinal AS column_ordinal, c.is_computed::integer, NULL::text AS masking_function
FROM ces_internal.numbered_column AS c
LEFT JOIN pg_attribute AS a ON a.attrelid = c.change_table AND a.attname = c.column_name
WHERE c.ordinal IS NOT NULL;
COMMENT ON VIEW cdc.captured_columns IS 'the columns that each change table captures';

CREATE VIEW cdc.index_columns AS
SELECT c.change_table::oid AS object_id, c.column_name::text, c.key_ordinal::smallint AS index_ordinal, c.column_id
FROM ces_internal.numbered_column AS c
WHERE c.key_ordinal IS NOT NULL;
COMMENT ON VIEW cdc.index_columns IS 'the columns that identify a row, for each change table';

-- Capture may reach a statement after its instance has given way to another of the same name.
CREATE VIEW cdc.ddl_history AS
SELECT i.source::oid AS source_object_id, i.change_table::oid AS object_id, d.required_column_update::integer,
       d.ddl_command, d.ddl_lsn, d.ddl_time
FROM ces.capture_instance AS i JOIN ces.capture_ddl AS d ON d.instance = i.name AND d.seqval > i.enable_lsn
ORDER BY d.ddl_lsn, d.seqval;
COMMENT ON VIEW cdc.ddl_history IS 'the DDL that has run on captured tables';

CREATE VIEW cdc.cdc_jobs AS
SELECT job_type, maxtrans, maxscans, continuous::integer, pollinginterval, retention, threshold FROM ces.capture_job;
COMMENT ON VIEW cdc.cdc_jobs IS 'the settings of the capture and cleanup jobs';

GRANT SELECT ON cdc.change_tables, cdc.captured_columns, cdc.index_columns, cdc.ddl_history, cdc.cdc_jobs
TO pg_database_owner WITH GRANT OPTION;

CREATE FUNCTION ces_internal.require_cdc(number integer DEFAULT CES_ERROR_CDC_NOT_ENABLED) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.is_enabled('cdc') THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', number,
                                  'change data capture is not enabled in this database', 'Call sys.sp_cdc_enable_db().');
    END IF;
END $$;

-- The result's fields are NULL if there is no such instance, or if "wanted" is not a valid name.
CREATE FUNCTION ces_internal.find_instance(wanted text) RETURNS ces.capture_instance
LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance;
BEGIN
    SELECT * INTO i FROM ces.capture_instance WHERE name = wanted;
    IF NOT FOUND THEN
        SELECT * INTO i FROM ces.capture_instance
        WHERE name = (SELECT ces_internal.choose((ces_internal.split_names(wanted, ''))[1], array_agg(c.name), 'capture instance')
                      FROM ces.capture_instance AS c);
    END IF;
    RETURN i;
END $$;

-- Returns NULL if the instance captures no such column.
CREATE FUNCTION ces_internal.find_captured_column(instance_name text, wanted text) RETURNS ces.capture_column STABLE
RETURN (SELECT c FROM ces.capture_column AS c
        WHERE c.instance = instance_name
          AND c.column_name = (SELECT ces_internal.choose(wanted::name, array_agg(o.column_name::text), 'column')
                               FROM ces.capture_column AS o WHERE o.instance = instance_name AND o.ordinal IS NOT NULL));

CREATE FUNCTION ces_internal.owns_database(role oid) RETURNS boolean STABLE
RETURN pg_has_role(role, 'pg_database_owner', 'USAGE');

-- Change data has rows that are gone, which no policy was written for: whoever is subject to the
-- source's row-level security gets none of it.
CREATE FUNCTION ces_internal.sees_every_row(role oid, relid regclass) RETURNS boolean STABLE
RETURN (SELECT NOT c.relrowsecurity OR r.rolsuper OR r.rolbypassrls
               OR NOT c.relforcerowsecurity AND pg_has_role(role, c.relowner, 'USAGE')
        FROM pg_class AS c, pg_roles AS r WHERE c.oid = relid AND r.oid = role);

-- Once a captured column has been dropped, nobody holds a privilege on it, so reading takes SELECT on
-- the whole table.
CREATE FUNCTION ces_internal.may_select_source(role oid, i ces.capture_instance) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF ces_internal.is_dropped(i.source) THEN
        RETURN has_table_privilege(role, i.change_table, 'SELECT')
               AND (ces_internal.owns_database(role) OR ces_internal.sees_every_row(role, i.change_table));
    END IF;
    RETURN has_schema_privilege(role, (SELECT relnamespace FROM pg_class WHERE oid = i.source), 'USAGE')
           AND ces_internal.sees_every_row(role, i.source)
           AND (has_table_privilege(role, i.source, 'SELECT')
                OR (SELECT bool_and(has_column_privilege(role, i.source, c.source_name, 'SELECT') IS TRUE)
                    FROM ces.capture_column AS c WHERE c.instance = i.name AND c.ordinal IS NOT NULL));
END $$;

-- Returns whether the caller of the public routine may read the instance.
CREATE FUNCTION ces_internal.may_read(i ces.capture_instance) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    reader oid := ces_internal.caller();
BEGIN
    IF i.role_name IS NOT NULL AND NOT ces_internal.owns_database(reader)
       AND NOT EXISTS (SELECT FROM pg_roles
                       WHERE rolname = ces_internal.gating_role(i.role_id, i.role_name) AND pg_has_role(reader, oid, 'USAGE')) THEN
        RETURN false;
    END IF;
    RETURN i.name IS NOT NULL AND ces_internal.may_select_source(reader, i) IS TRUE;
END $$;

-- The numbers are SQL Server's for an instance that is unknown, and for one that is forbidden.
CREATE FUNCTION ces_internal.require_readable(wanted text, unknown integer, forbidden integer)
RETURNS ces.capture_instance LANGUAGE plpgsql STABLE AS $$
DECLARE
    i ces.capture_instance := ces_internal.find_instance(wanted);
BEGIN
    IF i.name IS NULL THEN
        PERFORM ces_internal.require_cdc();
        PERFORM ces_internal.fail('undefined_object', unknown, format('capture instance "%s" does not exist', wanted),
                                  'sys.sp_cdc_help_change_data_capture() lists the instances.');
    ELSIF NOT ces_internal.may_read(i) THEN
        PERFORM ces_internal.fail('insufficient_privilege', forbidden,
                                  format('permission denied for capture instance "%s"', i.name),
                                  'A reader needs SELECT on every captured column of the source table, and the gating role '
                                  'if there is one, and must not be subject to the table''s row-level security.');
    END IF;
    RETURN i;
END $$;
