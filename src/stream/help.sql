-- What is streamed where: our views, and SQL Server's help procedures.

CREATE VIEW ces.stream_groups AS
SELECT g.name AS stream_group_name, g.group_id AS stream_group_id, g.destination_type, g.destination_location,
       g.credential AS destination_credential, g.max_message_size_kb,
       (ces_internal.partition_schemes())[g.partition_scheme] AS partition_key_scheme,
       g.partition_column AS partition_key_column_name, g.encoding, g.max_column_size_kb, g.first_segment_index,
       g.ddl_events, coalesce(g.schemas, false) AS include_schemas, g.paused,
       (SELECT count(*) FROM ces.group_member AS m WHERE m.group_id = g.group_id) AS table_count,
       g.schema_registry, g.schema_registry_credential,
       ces_internal.format_options_text(g.format_options) AS format_options,
       ces_internal.topic_options_text(g.topic_options) AS topic_options,
       ces_internal.delivery_of(g) AS delivery
FROM ces.group_config AS g;
COMMENT ON VIEW ces.stream_groups IS 'each stream group and its settings';

CREATE VIEW ces.stream_tables AS
SELECT g.name AS stream_group_name, m.relid AS object_name, n.nspname::text AS schema_name,
       c.relname::text AS table_name, m.table_id, m.include_all_columns, m.include_old_values,
       m.include_old_lob_values, m.max_column_size_kb, t.allow_partition_switch, m.ddl_events,
       m.partition_column AS partition_key_column_name, m.included_columns, m.excluded_columns, m.row_filter,
       m.enable_lsn, coalesce(m.replica_identity, 'full') AS replica_identity, m.mirrored,
       CASE WHEN m.key_is_given THEN m.key_columns END AS key_columns,
       ces_internal.masks_text(m.masked_columns, m.masks, m.mask_numbers) AS column_masks,
       (SELECT p.pattern FROM ces.pattern_table AS p WHERE p.relid = m.relid AND p.group_id = m.group_id) AS pattern
FROM ces.group_member AS m
JOIN ces.group_config AS g USING (group_id)
JOIN ces.tracker AS t ON (t.relid, t.feature, t.name) = (m.relid, 'stream', g.name)
JOIN pg_class AS c ON c.oid = m.relid
JOIN pg_namespace AS n ON n.oid = c.relnamespace;
COMMENT ON VIEW ces.stream_tables IS 'each table of each stream group, and its settings';

GRANT SELECT ON ces.stream_groups, ces.stream_tables TO pg_database_owner;

-- These views are the help procedures' rows.  Their old names say table_group where the new ones say
-- stream_group.
CREATE VIEW ces_internal.group_help AS
SELECT g.group_id AS stream_group_id, g.name AS stream_group_name, g.destination_location,
       g.credential AS destination_credential, (NOT g.paused AND NOT g.suspended)::integer AS enabled,
       1 AS destination_type, g.max_message_size_kb * 1024 AS max_message_size_bytes, g.partition_scheme,
       g.partition_column AS partition_column_name,
       (SELECT e.number FROM ces_internal.encodings() AS e WHERE e.name = g.encoding) AS encoding,
       g.destination_type AS streaming_dest_type
FROM ces.group_config AS g;

CREATE VIEW ces_internal.stream_help AS
SELECT g.stream_group_id, g.stream_group_name, g.destination_location, g.destination_credential, g.destination_type,
       g.enabled, g.max_message_size_bytes, g.partition_scheme, g.partition_column_name, g.encoding,
       g.streaming_dest_type, t.schema_name, t.table_name, t.table_id, t.object_name::oid AS table_object_id,
       1::smallint AS state, ces_internal.zero_lsn() AS version, t.enable_lsn,
       ces_internal.zero_lsn() AS disable_lsn, t.include_old_values::integer, t.include_all_columns::integer,
       t.include_old_lob_values::integer
FROM ces_internal.group_help AS g JOIN ces.stream_tables AS t USING (stream_group_name);

CREATE VIEW ces_internal.table_help AS
SELECT stream_group_id, stream_group_name, schema_name, table_name, table_id, destination_location, state,
       table_object_id, version, enable_lsn, disable_lsn, include_old_values, include_all_columns,
       include_old_lob_values
FROM ces_internal.stream_help;

CREATE VIEW ces_internal.old_group_help (table_group_id, table_group_name) AS TABLE ces_internal.group_help;
CREATE VIEW ces_internal.old_stream_help (table_group_id, table_group_name) AS TABLE ces_internal.stream_help;
CREATE VIEW ces_internal.old_table_help (table_group_id, table_group_name) AS TABLE ces_internal.table_help;

CREATE FUNCTION ces_internal.require_streaming_for_help() RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.fail('object_not_in_prerequisite_state', CES_ERROR_FEED_NOT_ENABLED,
                              'change event streaming is not enabled in this database',
                              'sys.databases.is_event_stream_enabled tells without an error.')
    WHERE NOT ces_internal.is_enabled('stream');
END $$;

-- The log is read as it is written, so there is no batch size and no interval.  8 is the version of
-- SQL Server's metadata that these procedures follow.
CREATE FUNCTION ces_internal.sp_help_change_feed_settings()
RETURNS TABLE (maxtrans integer, seqno bytea, schema_version integer, pollinterval integer)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_streaming_for_help();
    RETURN QUERY
    SELECT NULL::integer, coalesce((SELECT delivered_lsn FROM ces.status ORDER BY 1 LIMIT 1),
                                   ces_internal.full_lsn('stream', f.recorded_lsn)), 8, 0
    FROM ces_internal.feature_state AS f WHERE f.name = 'stream';
END $$;
CALL ces_internal.publish('sys.sp_help_change_feed_settings', 'to_inspect',
    'show the position that every stream group has delivered',
    alias => 'sys.sp_help_change_event_stream_settings');

CREATE FUNCTION ces_internal.sp_help_change_event_stream_groups() RETURNS SETOF ces_internal.group_help
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_streaming_for_help();
    RETURN QUERY TABLE ces_internal.group_help ORDER BY stream_group_name;
END $$;
CALL ces_internal.publish('sys.sp_help_change_event_stream_groups', 'to_inspect', 'list the stream groups');

CREATE FUNCTION ces_internal.sp_help_change_feed_table_groups() RETURNS SETOF ces_internal.old_group_help
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN QUERY SELECT * FROM ces_internal.sp_help_change_event_stream_groups(); END $$;
CALL ces_internal.publish('sys.sp_help_change_feed_table_groups', 'to_inspect', 'list the stream groups');

CREATE FUNCTION ces_internal.sp_help_change_event_stream() RETURNS SETOF ces_internal.stream_help
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_streaming_for_help();
    RETURN QUERY TABLE ces_internal.stream_help ORDER BY stream_group_name, schema_name, table_name;
END $$;
CALL ces_internal.publish('sys.sp_help_change_event_stream', 'to_inspect',
    'list the streamed tables, with their groups'' settings');

CREATE FUNCTION ces_internal.sp_help_change_feed() RETURNS SETOF ces_internal.old_stream_help
LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN QUERY SELECT * FROM ces_internal.sp_help_change_event_stream(); END $$;
CALL ces_internal.publish('sys.sp_help_change_feed', 'to_inspect',
    'list the streamed tables, with their groups'' settings');

-- A NULL argument filters nothing.  "number" is SQL Server's for a thing that is not found.
CREATE FUNCTION ces_internal.find_table_help(wanted_group uuid, wanted_table uuid, source_schema text,
                                             source_name text, number integer)
RETURNS SETOF ces_internal.table_help LANGUAGE plpgsql STABLE AS $$
DECLARE
    schema_id oid := CASE WHEN source_schema IS NOT NULL
                          THEN ces_internal.find_schema(ces_internal.clean_name(source_schema, 'source_schema')) END;
    source regclass := CASE WHEN source_name IS NULL THEN NULL
                            WHEN source_schema IS NULL THEN ces_internal.find_object(source_name)
                            ELSE ces_internal.find_relation(ARRAY[schema_id], ces_internal.clean_name(source_name, 'source_name'))
                       END;
    missing text := CASE
        WHEN source_schema IS NOT NULL AND schema_id IS NULL THEN format('schema "%s"', source_schema)
        WHEN source_name IS NOT NULL AND source IS NULL THEN format('table "%s"', source_name)
        WHEN wanted_group IS NOT NULL AND NOT EXISTS (SELECT FROM ces.group_config WHERE group_id = wanted_group)
        THEN format('stream group %s', wanted_group)
        WHEN wanted_table IS NOT NULL
             AND NOT EXISTS (SELECT FROM ces.group_member WHERE group_id = wanted_group AND table_id = wanted_table)
        THEN format('table %s', wanted_table)
    END;
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM ces_internal.fail('undefined_object', number, missing || ' does not exist',
                                  'ces.stream_groups and ces.stream_tables list the groups and their tables.');
    END IF;
    RETURN QUERY
    SELECT h.* FROM ces_internal.table_help AS h JOIN pg_class AS c ON c.oid = h.table_object_id
    WHERE (wanted_group IS NULL OR h.stream_group_id = wanted_group) AND (wanted_table IS NULL OR h.table_id = wanted_table)
      AND (schema_id IS NULL OR c.relnamespace = schema_id) AND (source IS NULL OR c.oid = source)
    ORDER BY h.stream_group_name, h.schema_name, h.table_name;
END $$;

CREATE FUNCTION ces_internal.sp_help_change_event_stream_tables(
    stream_group_id uuid DEFAULT NULL, table_id uuid DEFAULT NULL, source_schema text DEFAULT NULL,
    source_name text DEFAULT NULL)
RETURNS SETOF ces_internal.table_help LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_streaming_for_help();
    IF table_id IS NOT NULL AND stream_group_id IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_HELP_NO_GROUP, 'table_id needs stream_group_id',
                                  'Pass both, or name the table with source_name.');
    END IF;
    RETURN QUERY SELECT * FROM ces_internal.find_table_help(stream_group_id, table_id, source_schema, source_name,
                                                            CES_ERROR_HELP_NOT_FOUND);
END $$;
CALL ces_internal.publish('sys.sp_help_change_event_stream_tables', 'to_inspect',
    'list the streamed tables, or those of a group, a schema or a name');

CREATE FUNCTION ces_internal.sp_help_change_feed_table(
    table_group_id uuid DEFAULT NULL, table_id uuid DEFAULT NULL, source_schema text DEFAULT NULL,
    source_name text DEFAULT NULL)
RETURNS SETOF ces_internal.old_table_help LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.require_streaming_for_help();
    IF source_name IS NULL AND (table_group_id IS NULL OR table_id IS NULL) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_FEED_NO_TABLE, 'no table was given',
                                  'Pass source_name, or both table_group_id and table_id.');
    END IF;
    RETURN QUERY SELECT * FROM ces_internal.find_table_help(table_group_id, table_id, source_schema, source_name,
                                                            CES_ERROR_FEED_NOT_FOUND);
END $$;
CALL ces_internal.publish('sys.sp_help_change_feed_table', 'to_inspect', 'show how one table is streamed');

-- Session 0 is the total.  Its duration is that of the scans that are still listed.
CREATE VIEW sys.dm_change_feed_log_scan_sessions AS
SELECT s.session_id, s.start_time, s.end_time,
       CASE WHEN s.session_id = 0 THEN sum(d.duration) OVER () ELSE d.duration END::integer AS duration,
       CASE WHEN s.session_id = 0 THEN 'Aggregate' WHEN s.end_time IS NULL THEN 'Last scan, publish and commit'
            ELSE 'Done' END AS batch_processing_phase,
       s.errors AS error_count,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', s.start_lsn)) AS batch_start_lsn,
       ces_internal.lsn_text(CASE WHEN s.session_id <> 0 THEN ces_internal.full_lsn('stream', s.current_lsn) END)
           AS currently_processed_lsn,
       CASE WHEN s.end_time IS NOT NULL THEN ces_internal.lsn_text(ces_internal.full_lsn('stream', s.current_lsn)) END
           AS batch_end_lsn,
       s.transactions AS tran_count,
       ces_internal.lsn_text(ces_internal.full_lsn('stream', s.last_commit_lsn)) AS currently_processed_commit_lsn,
       s.last_commit_time AS currently_processed_commit_time,
       s.log_records AS log_record_count,
       s.schema_changes::integer AS schema_change_count,
       s.commands AS command_count,
       CASE WHEN s.session_id = 0 THEN first_value(d.latency) OVER (ORDER BY d.latency > 0 DESC, s.start_time DESC)
            ELSE d.latency END AS latency,
       CASE WHEN s.session_id IN (0, max(s.session_id) OVER ()) THEN b.events ELSE 0 END AS rows_left_to_publish,
       CASE WHEN s.session_id IN (0, max(s.session_id) OVER ()) THEN b.groups ELSE 0 END AS table_groups_to_commit,
       s.empty_scans AS empty_scan_count,
       s.failed_scans AS failed_sessions_count
FROM ces_internal.scans('stream') AS s
CROSS JOIN LATERAL (
    SELECT CASE WHEN s.session_id = 0 OR s.transactions = 0 THEN 0
                ELSE floor(extract(epoch FROM coalesce(s.end_time, clock_timestamp()) - s.start_time)) END AS duration,
           CASE WHEN s.session_id = 0 THEN 0
                ELSE greatest(floor(extract(epoch FROM s.end_time - s.last_commit_time)), 0) END::integer AS latency
) AS d
CROSS JOIN (SELECT coalesce(sum(events_pending), 0)::bigint AS events, count(*)::integer AS groups
            FROM ces_internal.group_status() WHERE events_pending > 0) AS b
ORDER BY s.session_id;
COMMENT ON VIEW sys.dm_change_feed_log_scan_sessions IS 'recent reading of the log for change event streaming, and its total';

CREATE VIEW sys.dm_change_event_stream_log_scan_sessions AS TABLE sys.dm_change_feed_log_scan_sessions;
COMMENT ON VIEW sys.dm_change_event_stream_log_scan_sessions IS 'sys.dm_change_feed_log_scan_sessions under its newer name';

GRANT SELECT ON sys.dm_change_feed_log_scan_sessions, sys.dm_change_event_stream_log_scan_sessions TO pg_database_owner, pg_monitor;
