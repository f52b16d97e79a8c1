-- The routines that describe capture instances.

CREATE FUNCTION ces_internal.bracketed(names name[]) RETURNS text IMMUTABLE
RETURN (SELECT string_agg('[' || replace(n, ']', ']]') || ']', ', ') FROM unnest(names) AS n);

-- Returns the instances that the caller may read: those of one table, or all if both arguments are
-- NULL.
CREATE FUNCTION ces_internal.readable_instances(schema_name text, table_name text) RETURNS SETOF ces.capture_instance
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_cdc();
    IF num_nulls(schema_name, table_name) = 1 THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_CDC_HALF_A_NAME,
                                  'source_schema and source_name go together',
                                  'Give both, or neither.');
    ELSIF schema_name IS NULL THEN
        RETURN QUERY SELECT * FROM ces.capture_instance AS i WHERE ces_internal.may_read(i) ORDER BY i.name;
    ELSE
        -- The instances of a dropped table do not answer for its name.
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CDC_TABLE_NOT_ENABLED,
                                  format('table %s has no capture instance', ces_internal.find_source(schema_name, table_name)),
                                  'A dropped table of that name had one, which sys.sp_cdc_help_change_data_capture() lists.')
        FROM ces_internal.instances_of(schema_name, table_name) AS i HAVING count(i.source) = 0;
        RETURN QUERY SELECT * FROM ces_internal.instances_of(schema_name, table_name) AS i
                     WHERE NOT ces_internal.is_dropped(i.source) AND ces_internal.may_read(i);
    END IF;
END $$;

-- PL/pgSQL would not let a parameter and a result column share the name source_schema.
CREATE FUNCTION ces_internal.sp_cdc_help_change_data_capture(source_schema text DEFAULT NULL, source_name text DEFAULT NULL)
RETURNS TABLE (source_schema text, source_table text, capture_instance text, object_id oid, source_object_id oid,
               start_lsn bytea, end_lsn bytea, supports_net_changes integer, has_drop_pending integer, role_name text,
               index_name text, filegroup_name text, create_date timestamptz, index_column_list text,
               captured_column_list text)
LANGUAGE sql STABLE AS $$
    SELECT i.source_schema, i.source_table, i.name, t.object_id, t.source_object_id, t.start_lsn, t.end_lsn,
           t.supports_net_changes, t.has_drop_pending, t.role_name, t.index_name, t.filegroup_name, t.create_date,
           ces_internal.bracketed(ces_internal.key_columns(i.name)),
           ces_internal.bracketed(ARRAY(SELECT c.name FROM ces_internal.stored_columns(i) AS c))
    FROM ces_internal.readable_instances($1, $2) AS i JOIN cdc.change_tables AS t ON t.capture_instance = i.name
    ORDER BY i.source_schema, i.source_table, i.create_date
$$;
CALL ces_internal.publish('sys.sp_cdc_help_change_data_capture', 'by_anyone',
    'the capture instances that the caller may read');

CREATE FUNCTION ces_internal.sp_cdc_get_captured_columns(capture_instance text)
RETURNS TABLE (source_schema text, source_table text, capture_instance text, column_name text, column_id integer,
               column_ordinal integer, data_type text, character_maximum_length integer, numeric_precision smallint,
               numeric_precision_radix smallint, numeric_scale integer, datetime_precision smallint)
LANGUAGE sql STABLE AS $$
    SELECT ces_internal.require_readable($1, CES_ERROR_CDC_NO_INSTANCE, CES_ERROR_CDC_NO_INSTANCE);
    SELECT i.source_schema, i.source_table, i.name, c.column_name, c.column_id, c.column_ordinal, c.column_type,
           s.character_maximum_length, s.numeric_precision, s.numeric_precision_radix, s.numeric_scale, s.datetime_precision
    FROM ces_internal.find_instance($1) AS i
    JOIN cdc.captured_columns AS c ON c.object_id = i.change_table
    LEFT JOIN information_schema.columns AS s
           ON (s.table_schema, s.table_name, s.column_name) = ('cdc', ces_internal.change_table_name(i.name), c.column_name::name)
    ORDER BY c.column_ordinal
$$;
CALL ces_internal.publish('sys.sp_cdc_get_captured_columns', 'by_anyone',
    'the columns that a capture instance captures');

CREATE FUNCTION ces_internal.sp_cdc_get_ddl_history(capture_instance text)
RETURNS TABLE (source_schema text, source_table text, capture_instance text, required_column_update integer,
               ddl_command text, ddl_lsn bytea, ddl_time timestamptz)
LANGUAGE sql STABLE AS $$
    SELECT ces_internal.require_readable($1, CES_ERROR_CDC_NO_INSTANCE, CES_ERROR_CDC_NO_INSTANCE);
    SELECT i.source_schema, i.source_table, i.name, d.required_column_update::integer, d.ddl_command, d.ddl_lsn, d.ddl_time
    FROM ces_internal.find_instance($1) AS i JOIN ces.capture_ddl AS d ON d.instance = i.name AND d.seqval > i.enable_lsn
    ORDER BY d.ddl_lsn, d.seqval
$$;
CALL ces_internal.publish('sys.sp_cdc_get_ddl_history', 'by_anyone',
    'the DDL that has run on a capture instance''s table');
