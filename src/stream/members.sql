-- Adding tables to stream groups, and removing them.

-- Counting the members each time would make every table slower to add than the one before.
CREATE FUNCTION ces_internal.next_member_ordinal(g ces.group_config) RETURNS integer
LANGUAGE plpgsql STABLE AS $$
DECLARE
    latest integer := coalesce((SELECT ordinal FROM ces.group_member WHERE group_id = g.group_id
                                ORDER BY ordinal DESC LIMIT 1), 0);
BEGIN
    IF latest >= 40000 AND (SELECT count(*) FROM ces.group_member WHERE group_id = g.group_id) >= 40000 THEN
        PERFORM ces_internal.fail('program_limit_exceeded', CES_ERROR_TOO_MANY_TABLES,
                                  'a stream group cannot have more than 40000 tables',
                                  'Create another group with the same destination.');
    END IF;
    RETURN latest + 1;
END $$;

-- Returns the table's own spelling of the column that the group is partitioned by, if it is.
CREATE FUNCTION ces_internal.partition_column_of(g ces.group_config, relid regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    spelling text := ces_internal.find_column(relid, g.partition_column);
BEGIN
    IF g.partition_column IS NOT NULL AND spelling IS NULL THEN
        PERFORM ces_internal.fail('undefined_column', CES_ERROR_NOT_FOUND,
                                  format('table %s has no column "%s"', relid, g.partition_column),
                                  format('Stream group "%s" is partitioned by that column.', g.name));
    END IF;
    RETURN spelling;
END $$;

-- Checks a table's settings, and returns a row that has only those.  The parameters have the names and defaults of the
-- public routine below.
CREATE FUNCTION ces_internal.new_member(
    g ces.group_config, member regclass, include_all_columns ces.flag DEFAULT 1,
    include_old_values ces.flag DEFAULT NULL, include_old_lob_values ces.flag DEFAULT NULL,
    max_column_size_kb integer DEFAULT NULL, ddl_events ces.flag DEFAULT NULL,
    included_columns text DEFAULT NULL, excluded_columns text DEFAULT NULL, row_filter text DEFAULT NULL,
    replica_identity text DEFAULT 'full', key_columns text DEFAULT NULL, column_masks text DEFAULT NULL)
RETURNS ces.group_member LANGUAGE plpgsql AS $$
DECLARE
    m ces.group_member;
BEGIN
    m.relid := member;
    m.group_id := g.group_id;
    m.include_all_columns := include_all_columns::boolean IS NOT FALSE;
    m.include_old_values := coalesce(include_old_values::boolean, ces_internal.chosen_identity(replica_identity) = 'full');
    m.include_old_lob_values := coalesce(include_old_lob_values::boolean, m.include_old_values);
    IF m.include_old_lob_values AND NOT m.include_old_values THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_OLD_LOB_VALUES,
                                  'include_old_lob_values needs include_old_values',
                                  'Pass include_old_values => 1, or leave include_old_lob_values out.');
    END IF;
    m.max_column_size_kb := coalesce(ces_internal.checked_column_size(max_column_size_kb), g.max_column_size_kb);
    IF EXISTS (SELECT FROM ces_internal.encodings() AS e
               WHERE e.name = g.encoding
                 AND (NOT e.has_partial_rows AND (NOT m.include_all_columns OR m.include_old_lob_values <> m.include_old_values)
                      OR NOT e.can_cut AND m.max_column_size_kb IS NOT NULL)) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('the %s encoding sends only whole rows', g.encoding),
                                  'Leave out include_all_columns, include_old_lob_values and max_column_size_kb; excluded_columns can drop a large column.');
    END IF;
    m.ddl_events := coalesce(ddl_events::boolean, g.ddl_events);

    m.partition_column := ces_internal.partition_column_of(g, m.relid);
    m := ces_internal.with_columns(m, included_columns, excluded_columns);
    m := ces_internal.with_numbers(ces_internal.with_filter(m, row_filter));
    m.replica_identity := ces_internal.chosen_identity(replica_identity);
    m := ces_internal.with_key_columns(g, ces_internal.with_masks(m, column_masks), key_columns);
    m := ces_internal.with_identity(m, replica_identity);
    RETURN m;
END $$;

CREATE FUNCTION ces_internal.sp_add_object_to_event_stream_group(
    stream_group_name text, object_name text, include_all_columns ces.flag DEFAULT 1,
    include_old_values ces.flag DEFAULT NULL, include_old_lob_values ces.flag DEFAULT NULL,
    max_column_size_kb integer DEFAULT NULL, allow_partition_switch ces.flag DEFAULT 0,
    ddl_events ces.flag DEFAULT NULL, if_not_exists ces.flag DEFAULT 0, snapshot ces.flag DEFAULT 0,
    included_columns text DEFAULT NULL, excluded_columns text DEFAULT NULL, row_filter text DEFAULT NULL,
    replica_identity text DEFAULT 'full', key_columns text DEFAULT NULL, column_masks text DEFAULT NULL)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    m ces.group_member;
BEGIN
    m.relid := ces_internal.require_object(object_name);
    m.group_id := g.group_id;
    PERFORM ces_internal.check_trackable(m.relid);
    PERFORM ces_internal.require_table_owner(m.relid);

    IF EXISTS (SELECT FROM ces.group_member WHERE relid = m.relid AND group_id = m.group_id) THEN
        IF if_not_exists::boolean IS NOT TRUE THEN
            PERFORM ces_internal.fail('duplicate_object', CES_ERROR_ALREADY_IN_GROUP,
                                      format('table %s is already in stream group "%s"', m.relid, g.name),
                                      'Pass if_not_exists => 1 in a script that may run twice.');
        END IF;
        RAISE NOTICE 'table % is already in stream group "%", skipping', m.relid, g.name;
        RETURN 0;
    END IF;

    PERFORM ces_internal.claim_table(m.relid);
    m := ces_internal.new_member(g, m.relid, include_all_columns, include_old_values, include_old_lob_values, max_column_size_kb,
                                 ddl_events, included_columns, excluded_columns, row_filter, replica_identity, key_columns,
                                 column_masks);
    m.mirrored := snapshot::boolean IS TRUE;
    m.ordinal := ces_internal.next_member_ordinal(g);
    m.table_id := gen_random_uuid();
    m := ces_internal.with_sharing(m, g);
    PERFORM ces_internal.check_selection_size(m);
    m.enable_lsn := ces_internal.full_lsn('stream', ces_internal.wal_end());
    INSERT INTO ces.group_member SELECT m.*;
    PERFORM ces_internal.track_table(m.relid, 'stream', g.name, allow_partition_switch::boolean IS TRUE,
                                     needs_full_identity => m.replica_identity = 'full');
    PERFORM ces_internal.take_topic(g, m.relid);
    IF snapshot::boolean THEN
        PERFORM ces_internal.start_snapshot(g, m.relid, is_added => true);
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_add_object_to_event_stream_group', 'to_configure',
    'stream a table''s changes to a stream group, from this call on',
    alias => 'sys.sp_add_object_to_change_event_stream_group');

-- A partition comes with its parent, and an extension's tables are that extension's business.
CREATE FUNCTION ces_internal.tables_of_schema(schema_id oid) RETURNS TABLE (oid oid, relname name, relpersistence "char") STABLE
BEGIN ATOMIC
    SELECT c.oid, c.relname, c.relpersistence FROM pg_class AS c
    WHERE c.relnamespace = schema_id AND c.relkind IN ('r', 'p')
      AND NOT EXISTS (SELECT FROM pg_partition_ancestors(c.oid) AS a JOIN pg_class AS p ON p.oid = a.relid
                      WHERE p.oid <> c.oid AND p.relnamespace = schema_id)
      AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e');
END;

CREATE FUNCTION ces_internal.add_schema_to_stream_group(
    stream_group_name text, schema_name text, include_all_columns ces.flag DEFAULT 1,
    include_old_values ces.flag DEFAULT NULL, include_old_lob_values ces.flag DEFAULT NULL,
    max_column_size_kb integer DEFAULT NULL, allow_partition_switch ces.flag DEFAULT 0,
    ddl_events ces.flag DEFAULT NULL, snapshot ces.flag DEFAULT 0, replica_identity text DEFAULT 'full')
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(stream_group_name);
    wanted text := ces_internal.clean_name(schema_name, 'schema_name');
    schema_id oid := ces_internal.find_schema(wanted);
    t record;
    added integer := 0;
BEGIN
    IF schema_id IS NULL THEN
        PERFORM ces_internal.fail('invalid_schema_name', NULL, format('schema "%s" does not exist', wanted),
                                  'pg_namespace lists the schemas.');
    END IF;

    FOR t IN SELECT c.oid::regclass AS relid, c.relname, c.relpersistence FROM ces_internal.tables_of_schema(schema_id) AS c
             WHERE NOT EXISTS (SELECT FROM ces.group_member WHERE relid = c.oid AND group_id = g.group_id)
             ORDER BY c.relname LOOP
        IF t.relpersistence = 'u' THEN
            RAISE NOTICE 'table % is unlogged, skipping', t.relid;
            CONTINUE;
        END IF;
        PERFORM ces_internal.sp_add_object_to_event_stream_group(
            stream_group_name, format('%s.%I', schema_id::regnamespace, t.relname), include_all_columns,
            include_old_values, include_old_lob_values, max_column_size_kb, allow_partition_switch, ddl_events,
            snapshot => snapshot, replica_identity => replica_identity);
        added := added + 1;
    END LOOP;
    RETURN added;
END $$;
CALL ces_internal.publish('ces.add_schema_to_stream_group', 'to_configure',
    'stream each table that a schema has now and the stream group lacks; returns how many');

CREATE FUNCTION ces_internal.sp_remove_object_from_event_stream_group(
    stream_group_name text, object_name text, if_exists ces.flag DEFAULT 0)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    missing_ok boolean := if_exists::boolean IS TRUE;
    g ces.group_config := ces_internal.find_group(stream_group_name, missing_ok);
    member regclass := CASE WHEN missing_ok THEN ces_internal.find_object(object_name)
                            ELSE ces_internal.require_object(object_name) END;
BEGIN
    IF NOT EXISTS (SELECT FROM ces.group_member WHERE relid = member AND group_id = g.group_id) THEN
        IF NOT missing_ok THEN
            PERFORM ces_internal.fail('undefined_object', CES_ERROR_NOT_IN_GROUP,
                                      format('table %s is not in stream group "%s"', member, g.name),
                                      'ces.stream_tables lists each group''s tables.');
        END IF;
        RAISE NOTICE 'table "%" is not in stream group "%", skipping', object_name, stream_group_name;
        RETURN 0;
    END IF;

    -- The table's backlog stays, and would follow the group to its next destination.
    PERFORM ces_internal.require_table_reader(g, member, 'take a table out of');
    PERFORM ces_internal.claim_table(member);
    PERFORM ces_internal.abandon_snapshots(g, member);
    DELETE FROM ces.group_member WHERE relid = member AND group_id = g.group_id;
    PERFORM ces_internal.untrack_table(member, 'stream', g.name);
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_remove_object_from_event_stream_group', 'to_configure',
    'stop streaming a table; what it has committed so far is still delivered',
    alias => 'sys.sp_remove_object_from_change_event_stream_group');
