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

-- What sys.sp_add_object_to_event_stream_group takes.  NULL stands for the default.
CREATE TYPE ces_internal.table_settings AS (
    include_all_columns ces.flag, include_old_values ces.flag, include_old_lob_values ces.flag,
    max_column_size_kb integer, allow_partition_switch ces.flag, ddl_events ces.flag, snapshot ces.flag,
    included_columns text, excluded_columns text, row_filter text, replica_identity text, key_columns text, column_masks text
);

-- Takes the settings that can be judged without a table.
CREATE FUNCTION ces_internal.with_event_settings(g ces.group_config, m ces.group_member, s ces_internal.table_settings)
RETURNS ces.group_member LANGUAGE plpgsql STABLE AS $$
BEGIN
    m.replica_identity := ces_internal.chosen_identity(s.replica_identity);
    PERFORM ces_internal.check_identity_suits_delivery(g, m.replica_identity);
    m.include_all_columns := s.include_all_columns::boolean IS NOT FALSE;
    m.include_old_values := coalesce(s.include_old_values::boolean, m.replica_identity = 'full');
    m.include_old_lob_values := coalesce(s.include_old_lob_values::boolean, m.include_old_values);
    IF m.include_old_lob_values AND NOT m.include_old_values THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_OLD_LOB_VALUES,
                                  'include_old_lob_values needs include_old_values',
                                  'Pass include_old_values => 1, or leave include_old_lob_values out.');
    END IF;
    m.max_column_size_kb := coalesce(ces_internal.checked_column_size(s.max_column_size_kb), g.max_column_size_kb);
    IF EXISTS (SELECT FROM ces_internal.encodings() AS e
               WHERE e.name = g.encoding
                 AND (NOT e.has_partial_rows AND (NOT m.include_all_columns OR m.include_old_lob_values <> m.include_old_values)
                      OR NOT e.can_cut AND m.max_column_size_kb IS NOT NULL)) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('the %s encoding sends only whole rows', g.encoding),
                                  'Leave out include_all_columns, include_old_lob_values and max_column_size_kb; excluded_columns can drop a large column.');
    END IF;
    m.ddl_events := coalesce(s.ddl_events::boolean, g.ddl_events);
    RETURN m;
END $$;

-- Takes the settings that name columns.  The caller holds the table's definition still.
CREATE FUNCTION ces_internal.with_column_settings(g ces.group_config, m ces.group_member, s ces_internal.table_settings)
RETURNS ces.group_member LANGUAGE plpgsql AS $$
BEGIN
    m.partition_column := ces_internal.partition_column_of(g, m.relid);
    m := ces_internal.with_columns(m, s.included_columns, s.excluded_columns);
    m := ces_internal.with_numbers(ces_internal.with_filter(m, s.row_filter));
    m := ces_internal.with_key_columns(g, ces_internal.with_masks(m, s.column_masks), s.key_columns);
    m := ces_internal.with_identity(m, s.replica_identity);
    m := ces_internal.with_sharing(m, g);
    PERFORM ces_internal.check_selection_size(m);
    RETURN m;
END $$;

-- A member knows more than its settings say: the names that its hidden and masked columns used to have, and the key that
-- was chosen for it.  Returns "m" with each of those whose setting stays as it "was".
CREATE FUNCTION ces_internal.with_history(g ces.group_config, m ces.group_member, was ces.group_member)
RETURNS ces.group_member LANGUAGE plpgsql AS $$
BEGIN
    IF (m.included_columns IS NULL) = (was.included_columns IS NULL)
       AND ARRAY(SELECT is_hidden FROM ces_internal.columns_of(m)) = ARRAY(SELECT is_hidden FROM ces_internal.columns_of(was)) THEN
        m.included_columns := was.included_columns;
        m.excluded_columns := was.excluded_columns;
        m.former_columns := was.former_columns;
        m.hidden_numbers := was.hidden_numbers;
    END IF;
    IF ces_internal.masks_text(m.masked_columns, m.masks, m.mask_numbers)
       IS NOT DISTINCT FROM ces_internal.masks_text(was.masked_columns, was.masks, was.mask_numbers) THEN
        m.masked_columns := was.masked_columns;
        m.masks := was.masks;
        m.mask_numbers := was.mask_numbers;
        m.mask_secrets := was.mask_secrets;
    END IF;
    IF ces_internal.has_debezium_keys(g) AND coalesce(m.key_is_given, was.key_is_given) IS NULL
       AND m.replica_identity = coalesce(was.replica_identity, 'full')
       AND (was.key_columns IS NOT NULL OR ces_internal.primary_key_columns(m.relid) IS NULL) THEN
        m := ces_internal.with_key(m, was.key_columns);
    END IF;
    m.dropped_numbers := ces_internal.dropped_bits(m);
    RETURN m;
END $$;

-- Adds a table to a group, or gives one that is in it these settings and no others.  Such a table keeps its
-- identifier, its snapshot and its hashes, and misses no row.
CREATE FUNCTION ces_internal.put_member(g ces.group_config, member regclass, s ces_internal.table_settings,
                                        keeps_history boolean DEFAULT false) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was ces.group_member;
    m ces.group_member;
BEGIN
    PERFORM ces_internal.check_trackable(member);
    PERFORM ces_internal.require_table_owner(member);
    m.relid := member;
    m.group_id := g.group_id;
    m := ces_internal.with_event_settings(g, m, s);

    PERFORM ces_internal.claim_table(member);
    SELECT * INTO was FROM ces.group_member WHERE relid = member AND group_id = g.group_id FOR UPDATE;
    m.mask_secrets := CASE WHEN s.column_masks IS NOT NULL THEN was.mask_secrets END;
    m := ces_internal.with_column_settings(g, m, s);
    IF keeps_history AND was.relid IS NOT NULL THEN
        m := ces_internal.with_history(g, m, was);
    END IF;
    m.mirrored := (s.snapshot::boolean OR was.mirrored) IS TRUE;
    m.ordinal := coalesce(was.ordinal, ces_internal.next_member_ordinal(g));
    m.table_id := coalesce(was.table_id, gen_random_uuid());
    m.enable_lsn := coalesce(was.enable_lsn, ces_internal.full_lsn('stream', ces_internal.wal_end()));

    IF was.relid IS NOT NULL THEN
        DELETE FROM ces.group_member WHERE relid = member AND group_id = g.group_id;
        DELETE FROM ces.tracker WHERE relid = member AND feature = 'stream' AND name = g.name;
    END IF;
    INSERT INTO ces.group_member SELECT m.*;
    PERFORM ces_internal.track_table(member, 'stream', g.name, s.allow_partition_switch::boolean IS TRUE,
                                     needs_full_identity => m.replica_identity = 'full');
    PERFORM ces_internal.take_topic(g, member);

    -- A copy that has other columns, rows or keys than are now sent is out of date.
    IF m.mirrored AND (was.mirrored, was.hidden_numbers, was.row_filter, was.key_columns,
                       ces_internal.masks_text(was.masked_columns, was.masks, was.mask_numbers))
                      IS DISTINCT FROM (true, m.hidden_numbers, m.row_filter, m.key_columns,
                                        ces_internal.masks_text(m.masked_columns, m.masks, m.mask_numbers)) THEN
        PERFORM ces_internal.start_snapshot(g, member, is_added => was.relid IS NULL);
    END IF;
END $$;

CREATE FUNCTION ces_internal.delete_member(m ces.group_member) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.note_interruption(m);
    DELETE FROM ces.group_member WHERE relid = m.relid AND group_id = m.group_id;
END $$;

CREATE FUNCTION ces_internal.remove_member(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.claim_table(member);
    PERFORM ces_internal.abandon_snapshots(g, member) FROM ces.snapshot_request WHERE group_id = g.group_id AND relid = member;
    PERFORM ces_internal.delete_member(m) FROM ces.group_member AS m WHERE relid = member AND group_id = g.group_id;
    PERFORM ces_internal.untrack_table(member, 'stream', g.name);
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
    member regclass := ces_internal.require_object(object_name);
BEGIN
    -- A name is more specific than any pattern, so a table that came by one takes these settings.
    IF EXISTS (SELECT FROM ces.group_member WHERE relid = member AND group_id = g.group_id)
       AND ces_internal.pattern_of(g.group_id, member) IS NULL THEN
        PERFORM ces_internal.require_table_owner(member);
        IF if_not_exists::boolean IS NOT TRUE THEN
            PERFORM ces_internal.fail('duplicate_object', CES_ERROR_ALREADY_IN_GROUP,
                                      format('table %s is already in stream group "%s"', member, g.name),
                                      'Pass if_not_exists => 1 in a script that may run twice.');
        END IF;
        RAISE NOTICE 'table % is already in stream group "%", skipping', member, g.name;
        RETURN 0;
    END IF;

    PERFORM ces_internal.put_member(g, member, (include_all_columns, include_old_values, include_old_lob_values,
                                                max_column_size_kb, allow_partition_switch, ddl_events, snapshot,
                                                included_columns, excluded_columns, row_filter, replica_identity,
                                                key_columns, column_masks));
    PERFORM ces_internal.take_from_patterns(g, member);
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
    ddl_events ces.flag DEFAULT NULL, snapshot ces.flag DEFAULT 0, replica_identity text DEFAULT 'full',
    follow ces.flag DEFAULT NULL)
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
    ELSIF follow::boolean THEN
        RETURN ces_internal.follow_schema(g, schema_id, jsonb_build_object(
            'include_all_columns', nullif(include_all_columns::boolean, true), 'include_old_values', include_old_values::boolean,
            'include_old_lob_values', include_old_lob_values::boolean, 'max_column_size_kb', max_column_size_kb,
            'allow_partition_switch', nullif(allow_partition_switch::boolean, false), 'ddl_events', ddl_events::boolean,
            'snapshot', nullif(snapshot::boolean, false),
            'replica_identity', nullif(ces_internal.chosen_identity(replica_identity), 'full')));
    ELSIF NOT follow::boolean THEN
        PERFORM ces_internal.stop_following_schema(g, schema_id);
    END IF;

    -- Adding a member's child would take its rows from the copy that consumers keep of the member.  The list is made
    -- whole first: a query that ran on beside the loop would have to pass over each new member.
    FOREACH t IN ARRAY ARRAY(
        SELECT c FROM ces_internal.tables_of_schema(schema_id) AS c
        WHERE NOT EXISTS (SELECT FROM ces_internal.lineage(c.oid) AS a
                          WHERE EXISTS (SELECT FROM ces.group_member WHERE relid = a AND group_id = g.group_id OFFSET 0))
        ORDER BY c.relname) LOOP
        IF t.relpersistence = 'u' THEN
            RAISE NOTICE 'table % is unlogged, skipping', t.oid::regclass;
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
    'stream each table of a schema that the stream group lacks, and with follow those made later; returns how many');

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
    PERFORM ces_internal.remove_member(g, member);
    PERFORM ces_internal.keep_from_patterns(g, member);
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_remove_object_from_event_stream_group', 'to_configure',
    'stop streaming a table; what it has committed so far is still delivered',
    alias => 'sys.sp_remove_object_from_change_event_stream_group');
