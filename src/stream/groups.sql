-- Enables streaming, and creates, alters and drops stream groups.

CREATE FUNCTION ces_internal.sp_enable_event_stream(if_not_exists ces.flag DEFAULT 0,
                                                    allow_all_tables_publication ces.flag DEFAULT 0)
RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    IF NOT ces_internal.is_enabled('stream') THEN
        PERFORM ces_internal.check_not_published('pass') WHERE allow_all_tables_publication::boolean IS NOT TRUE;
        PERFORM ces_internal.begin_run('stream');
    ELSIF if_not_exists::boolean IS NOT TRUE THEN
        PERFORM ces_internal.fail('duplicate_object', CES_ERROR_STREAM_ALREADY_ENABLED,
                                  'change event streaming is already enabled in this database',
                                  'Pass if_not_exists => 1 in a script that may run twice.');
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_enable_event_stream', 'to_configure',
    'enable change event streaming in this database',
    alias => 'sys.sp_enable_change_event_stream');

CREATE FUNCTION ces_internal.check_room_for_group() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    groups integer := (SELECT count(*) FROM ces.group_config);
BEGIN
    IF groups >= 4096 THEN
        PERFORM ces_internal.fail('program_limit_exceeded', CES_ERROR_TOO_MANY_GROUPS,
                                  'a database cannot have more than 4096 stream groups',
                                  'One group can send each table to a topic of its own: put {table} in its location.');
    ELSIF groups + ces_internal.groups_in_other_databases() >= current_setting('ces.max_stream_groups')::integer THEN
        PERFORM ces_internal.fail('configuration_limit_exceeded', CES_ERROR_TOO_MANY_GROUPS,
                                  'the server has as many stream groups as ces.max_stream_groups allows',
                                  'Raise ces.max_stream_groups and restart the server.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.with_partitioning(g ces.group_config, scheme_name text, column_name text)
RETURNS ces.group_config LANGUAGE plpgsql STABLE AS $$
DECLARE
    scheme text := ces_internal.keyword(coalesce(scheme_name, 'PrimaryKey'), 'partition_key_scheme',
                                        VARIADIC ces_internal.partition_schemes());
BEGIN
    IF scheme = 'Column' AND column_name IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_NO_PARTITION_COLUMN,
                                  'the Column scheme needs partition_key_column_name',
                                  'Name the column whose value is to choose the partition.');
    ELSIF scheme <> 'Column' AND column_name IS NOT NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_NEEDLESS_PARTITION_COLUMN,
                                  'partition_key_column_name is only for the Column scheme',
                                  'Leave it out, or pass partition_key_scheme => ''Column''.');
    ELSIF scheme = 'Column' THEN
        g.partition_column := ces_internal.clean_name(column_name, 'partition_key_column_name')::name;
    END IF;
    g.partition_scheme := array_position(ces_internal.partition_schemes(), scheme);
    RETURN g;
END $$;

-- The group's encoding and destination must be set.  NULL keeps its size, if it has one.  A record
-- that cannot be split gets all the room that the destination may give.
CREATE FUNCTION ces_internal.with_message_size(g ces.group_config, kilobytes integer) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
DECLARE
    splits boolean := (SELECT can_segment FROM ces_internal.encodings() WHERE name = g.encoding);
    highest integer := CASE WHEN splits OR ces_internal.is_event_hubs(g.destination_type) THEN 1024 ELSE 102400 END;
BEGIN
    g.max_message_size_kb := coalesce(ces_internal.in_range(kilobytes, 'max_message_size_kb', 128, highest, CES_ERROR_SIZE_OUT_OF_RANGE),
                                      CASE WHEN g.max_message_size_kb <= highest THEN g.max_message_size_kb
                                           WHEN splits THEN 256 ELSE highest END);
    RETURN g;
END $$;

CREATE FUNCTION ces_internal.checked_column_size(kilobytes integer) RETURNS integer STABLE
RETURN ces_internal.in_range(kilobytes, 'max_column_size_kb', 1, 1048576, CES_ERROR_SIZE_OUT_OF_RANGE);

CREATE FUNCTION ces_internal.with_encoding(g ces.group_config, encoding text, include_schemas boolean) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
DECLARE
    chosen record;
BEGIN
    g.encoding := ces_internal.keyword(coalesce(encoding, 'JSON'), 'encoding',
                                       VARIADIC ARRAY(SELECT name FROM ces_internal.encodings()));
    SELECT * INTO STRICT chosen FROM ces_internal.encodings() WHERE name = g.encoding;
    IF include_schemas AND NOT chosen.has_schemas THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                                  format('include_schemas is only for the %s encoding', string_agg(name, ' or ')),
                                  format('Leave it out, or pass encoding => %s.', string_agg(quote_literal(name), ' or ')))
        FROM ces_internal.encodings() WHERE has_schemas;
    END IF;
    IF g.max_column_size_kb IS NOT NULL AND NOT chosen.can_cut THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('the %s encoding sends only whole rows', g.encoding),
                                  'Leave out max_column_size_kb; excluded_columns can drop a large column.');
    END IF;
    g.schemas := CASE WHEN chosen.has_schemas THEN include_schemas END;
    RETURN g;
END $$;

-- Checks a group's settings, and returns its row without storing it.  The parameters are the keys of a group in a
-- document for ces.apply(), so they have the names and defaults of the public routine below.
CREATE FUNCTION ces_internal.new_group(
    stream_group_name text, destination_type text, destination_location text,
    destination_credential text DEFAULT NULL, max_message_size_kb integer DEFAULT NULL,
    partition_key_scheme text DEFAULT NULL, partition_key_column_name text DEFAULT NULL,
    encoding text DEFAULT 'JSON',
    max_column_size_kb integer DEFAULT NULL, first_segment_index integer DEFAULT 1,
    ddl_events ces.flag DEFAULT 0, client_options text DEFAULT NULL, include_schemas ces.flag DEFAULT NULL,
    schema_registry text DEFAULT NULL, schema_registry_credential text DEFAULT NULL,
    format_options text DEFAULT NULL, topic_options text DEFAULT NULL, delivery text DEFAULT 'at_least_once')
RETURNS ces.group_config LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config;
BEGIN
    g.group_id := gen_random_uuid();
    g.name := ces_internal.clean_name(stream_group_name, 'stream_group_name');
    PERFORM ces_internal.in_range(length(g.name), 'the length of stream_group_name', 1, 128, CES_ERROR_INVALID_ARGUMENT);
    g.revision := 1;
    g.paused := false;
    g.suspended := false;
    g.max_column_size_kb := ces_internal.checked_column_size(max_column_size_kb);
    g := ces_internal.with_encoding(g, encoding, include_schemas::boolean);
    g.first_segment_index := ces_internal.in_range(coalesce(first_segment_index, 1), 'first_segment_index', 0, 1, NULL);
    g.ddl_events := ddl_events::boolean IS TRUE;
    g := ces_internal.with_partitioning(g, partition_key_scheme, partition_key_column_name);
    g := ces_internal.with_destination(g, destination_type, destination_location, destination_credential,
                                       client_options);
    g := ces_internal.with_format_options(g, format_options);
    g := ces_internal.with_message_size(g, max_message_size_kb);
    g := ces_internal.with_schema_registry(g, schema_registry, schema_registry_credential);
    g := ces_internal.with_topic_options(g, topic_options);
    g := ces_internal.with_delivery(g, delivery);
    PERFORM ces_internal.check_webhook_group(g);
    RETURN g;
END $$;

CREATE FUNCTION ces_internal.sp_create_event_stream_group(
    stream_group_name text, destination_type text, destination_location text,
    destination_credential text DEFAULT NULL, max_message_size_kb integer DEFAULT NULL,
    partition_key_scheme text DEFAULT NULL, partition_key_column_name text DEFAULT NULL,
    encoding text DEFAULT 'JSON',
    max_column_size_kb integer DEFAULT NULL, first_segment_index integer DEFAULT 1,
    ddl_events ces.flag DEFAULT 0, client_options text DEFAULT NULL, include_schemas ces.flag DEFAULT NULL,
    if_not_exists ces.flag DEFAULT 0, schema_registry text DEFAULT NULL, schema_registry_credential text DEFAULT NULL,
    format_options text DEFAULT NULL, topic_options text DEFAULT NULL, delivery text DEFAULT 'at_least_once')
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name, missing_ok => true);
BEGIN
    PERFORM ces_internal.require_streaming();
    IF g.group_id IS NOT NULL AND if_not_exists::boolean THEN
        RAISE NOTICE 'stream group "%" already exists, skipping', g.name;
        RETURN 0;
    ELSIF g.group_id IS NOT NULL THEN
        PERFORM ces_internal.fail('duplicate_object', CES_ERROR_DUPLICATE_NAME,
                                  format('stream group "%s" already exists', g.name),
                                  'Use ces.alter_stream_group() to change it, or pass if_not_exists => 1.');
    END IF;
    PERFORM ces_internal.check_room_for_group();

    g := ces_internal.new_group(stream_group_name, destination_type, destination_location, destination_credential,
                                max_message_size_kb, partition_key_scheme, partition_key_column_name, encoding,
                                max_column_size_kb, first_segment_index, ddl_events, client_options, include_schemas,
                                schema_registry, schema_registry_credential, format_options, topic_options, delivery);
    INSERT INTO ces.group_config SELECT g.*;
    PERFORM ces_internal.record_chooser(g, true);
    PERFORM ces_internal.groups_changed();
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_create_event_stream_group', 'to_configure',
    'create a stream group: a destination, and how events for it are encoded and partitioned',
    alias => 'sys.sp_create_change_event_stream_group');

CREATE FUNCTION ces_internal.alter_stream_group(
    stream_group_name text, destination_type text DEFAULT NULL, destination_location text DEFAULT NULL,
    destination_credential text DEFAULT NULL, max_message_size_kb integer DEFAULT NULL,
    client_options text DEFAULT NULL, schema_registry text DEFAULT NULL, schema_registry_credential text DEFAULT NULL,
    topic_options text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
BEGIN
    IF num_nonnulls(destination_type, destination_location, destination_credential) > 0 THEN
        PERFORM ces_internal.require_table_reader(g, relid, 'redirect') FROM ces.group_member WHERE group_id = g.group_id;
    END IF;
    g := ces_internal.with_destination(g, destination_type, destination_location, destination_credential,
                                       client_options);
    g := ces_internal.with_message_size(g, max_message_size_kb);
    g := ces_internal.with_schema_registry(g, schema_registry, schema_registry_credential);
    g := ces_internal.with_topic_options(g, topic_options);
    g := ces_internal.with_delivery(g, NULL);
    PERFORM ces_internal.check_webhook_group(g);

    UPDATE ces.group_config AS c
    SET revision = c.revision + 1, destination_type = g.destination_type,
        destination_location = g.destination_location, brokers = g.brokers, topic = g.topic,
        credential = g.credential, client_options = g.client_options, max_message_size_kb = g.max_message_size_kb,
        schema_registry = g.schema_registry, schema_registry_credential = g.schema_registry_credential,
        registry_by_superuser = g.registry_by_superuser,
        topic_options = g.topic_options
    WHERE c.group_id = g.group_id;
    PERFORM ces_internal.record_chooser(g, destination_location IS NOT NULL)
    WHERE num_nonnulls(destination_type, destination_location, destination_credential) > 0;
    PERFORM ces_internal.take_topics(g) WHERE num_nonnulls(destination_type, destination_location) > 0;
    PERFORM ces_internal.groups_changed();
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.alter_stream_group', 'to_configure',
    'change a stream group''s destination, credential, size limit or options; the backlog is kept');

CREATE FUNCTION ces_internal.set_paused(stream_group_name text, is_paused boolean) RETURNS integer
BEGIN ATOMIC
    UPDATE ces.group_config SET paused = is_paused, revision = revision + 1
    WHERE group_id = (SELECT group_id FROM ces_internal.find_group(stream_group_name));
    SELECT ces_internal.find_group(stream_group_name), ces_internal.groups_changed();
    SELECT 0;
END;

CREATE FUNCTION ces_internal.pause_stream_group(stream_group_name text) RETURNS integer
LANGUAGE plpgsql AS $$ BEGIN RETURN ces_internal.set_paused(stream_group_name, true); END $$;
CALL ces_internal.publish('ces.pause_stream_group', 'to_configure',
    'stop sending a stream group''s events; they wait in the WAL');

CREATE FUNCTION ces_internal.resume_stream_group(stream_group_name text) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.set_paused(stream_group_name, false);
    PERFORM ces_internal.allow_retry('stream');
    RETURN 0;
END $$;
CALL ces_internal.publish('ces.resume_stream_group', 'to_configure',
    'send a paused stream group''s events again from where it stopped, or have a stopped one try again');

-- Delivers what committed before "end_lsn" for as long as the group is getting anywhere, or until
-- the deadline, and says what is left.
CREATE FUNCTION ces_internal.drain_group(g ces.group_config, end_lsn pg_lsn, deadline timestamptz DEFAULT 'infinity',
                                         is_recorded boolean DEFAULT true) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s record;
BEGIN
    LOOP
        IF g.suspended OR ces_internal.wait_for('stream', end_lsn, clock_timestamp(), g.group_id) THEN
            RETURN;
        END IF;
        SELECT * INTO s FROM ces.status WHERE stream_group_name = g.name;
        IF ces_internal.wait_for('stream', end_lsn, clock_timestamp() + '100 ms', g.group_id) THEN
            RETURN;
        END IF;
        EXIT WHEN s.state <> 'streaming' OR s.waiting_for = 'synchronous standby' OR clock_timestamp() > deadline;
    END LOOP;

    INSERT INTO ces.gap (feature, name, reason, from_lsn, to_lsn)
    SELECT 'stream', g.name, 'the group was dropped before it had delivered everything',
           s.delivered_lsn, ces_internal.full_lsn('stream', end_lsn) WHERE is_recorded;
    RAISE WARNING 'discarding the undelivered changes of stream group "%"', g.name
        USING DETAIL = format('It is %s, and %s of WAL behind.', s.state, pg_size_pretty(s.lag_bytes)),
              HINT = ces_internal.gap_hint(is_recorded);
END $$;

-- Says which snapshots will never finish: that of one table, or else all of the group's.
CREATE FUNCTION ces_internal.abandon_snapshots(g ces.group_config, member regclass DEFAULT NULL,
                                               is_recorded boolean DEFAULT true,
                                               cause text DEFAULT 'the table left the group when its snapshot') RETURNS void
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan AS $$
DECLARE
    s record;
BEGIN
    FOR s IN SELECT p.object_name, format('%s of about %s rows', p.rows_done, p.rows_estimate) AS sent
             FROM ces.snapshot_progress AS p
             WHERE p.stream_group_name = g.name AND p.state IN ('waiting', 'running')
               AND (member IS NULL OR p.object_name = member) LOOP
        INSERT INTO ces.gap (feature, name, object_name, reason)
        SELECT 'stream', g.name, s.object_name, cause || ' had sent ' || s.sent WHERE is_recorded;
        RAISE WARNING 'abandoning the snapshot of table % for stream group "%"', s.object_name, g.name
            USING DETAIL = format('It has sent %s.', s.sent), HINT = ces_internal.gap_hint(is_recorded);
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.drop_group(g ces.group_config, end_lsn pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    member regclass;
BEGIN
    PERFORM ces_internal.yield_claims(), ces_internal.drain_group(g, end_lsn);
    PERFORM ces_internal.abandon_snapshots(g), ces_internal.forget_patterns(g);
    FOR member IN DELETE FROM ces.group_member WHERE group_id = g.group_id RETURNING relid LOOP
        PERFORM ces_internal.untrack_table(member, 'stream', g.name);
    END LOOP;
    DELETE FROM ces.snapshot_request WHERE group_id = g.group_id;
    DELETE FROM ces.group_config WHERE group_id = g.group_id;
    PERFORM ces_internal.groups_changed();
END $$;

CREATE FUNCTION ces_internal.sp_drop_event_stream_group(stream_group_name text, if_exists ces.flag DEFAULT 0)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name, if_exists::boolean IS TRUE);
BEGIN
    IF g.group_id IS NULL THEN
        RAISE NOTICE 'stream group "%" does not exist, skipping', stream_group_name;
    ELSE
        PERFORM ces_internal.drop_group(g, ces_internal.wal_end());
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_drop_event_stream_group', 'to_configure',
    'drop a stream group, after delivering what it can',
    alias => 'sys.sp_drop_change_event_stream_group');

CREATE FUNCTION ces_internal.sp_disable_event_stream(if_exists ces.flag DEFAULT 0) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    end_lsn pg_lsn := ces_internal.wal_end();
BEGIN
    IF if_exists::boolean IS NOT TRUE THEN
        PERFORM ces_internal.require_streaming();
    END IF;
    PERFORM ces_internal.drop_group(g, end_lsn) FROM ces.group_config AS g ORDER BY g.name;
    PERFORM ces_internal.end_run('stream');
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_disable_event_stream', 'to_configure',
    'drop all stream groups, after delivering what they can, and release the WAL',
    alias => 'sys.sp_disable_change_event_stream');
