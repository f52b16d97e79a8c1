-- Finds stream groups, and lists the choices that their settings have.

CREATE FUNCTION ces_internal.partition_schemes() RETURNS text[] IMMUTABLE
RETURN '[0:4]={None, StreamGroup, Table, Column, PrimaryKey}'::text[];

-- format/format.h explains the columns.
CREATE FUNCTION ces_internal.encodings(OUT name text, OUT can_segment boolean, OUT number integer,
                                       OUT has_partial_rows boolean, OUT can_cut boolean, OUT has_schemas boolean)
RETURNS SETOF record
LANGUAGE c IMMUTABLE ROWS 5 AS 'MODULE_PATHNAME', 'ces_sql_encodings';

CREATE FUNCTION ces_internal.has_debezium_keys(g ces.group_config) RETURNS boolean IMMUTABLE
RETURN (g).encoding LIKE 'Debezium%';

-- Returns whether a key's bytes depend on its schema.  In Avro they begin with the schema's id.
CREATE FUNCTION ces_internal.has_key_schemas(g ces.group_config) RETURNS boolean IMMUTABLE
RETURN ((g).schemas IS TRUE OR (g).encoding = 'DebeziumAvro') AND (ces_internal.partition_schemes())[(g).partition_scheme] <> 'None';

CREATE FUNCTION ces_internal.require_streaming() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT ces_internal.is_enabled('stream') THEN
        PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_STREAM_NOT_ENABLED,
                                  'change event streaming is not enabled in this database',
                                  'Call sys.sp_enable_event_stream() first.');
    END IF;
END $$;

-- With "missing_ok", the fields are NULL if there is no such group.
CREATE FUNCTION ces_internal.find_group(stream_group_name text, missing_ok boolean DEFAULT false)
RETURNS ces.group_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted text := ces_internal.clean_name(stream_group_name, 'stream_group_name');
    result ces.group_config;
BEGIN
    -- Names differ in more than letter case, so there is at most one.
    SELECT * INTO result FROM ces.group_config WHERE lower(name) = lower(wanted);
    IF NOT FOUND AND NOT missing_ok THEN
        PERFORM ces_internal.require_streaming();
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_NOT_FOUND,
                                  format('stream group "%s" does not exist', wanted),
                                  'ces.stream_groups lists the groups.');
    END IF;
    RETURN result;
END $$;

-- Call this after any change to ces.group_config.
CREATE FUNCTION ces_internal.groups_changed() RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.invalidate('ces.group_config');
    SELECT ces_internal.notify_workers();
END;
