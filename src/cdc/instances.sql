-- Enabling and disabling change data capture, for a database and for a table.

CREATE FUNCTION ces_internal.sp_cdc_enable_db(allow_all_tables_publication ces.flag DEFAULT 0) RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF ces_internal.is_enabled('cdc') THEN
        RAISE NOTICE 'change data capture is already enabled in this database, skipping'
            USING DETAIL = ces_internal.error_detail(CES_ERROR_CDC_ALREADY_ENABLED);
    ELSE
        PERFORM ces_internal.check_not_published('pass') WHERE allow_all_tables_publication::boolean IS NOT TRUE;
        PERFORM ces_internal.begin_run('cdc');
        PERFORM ces_internal.lend_lsn_aggregates();
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_cdc_enable_db', 'to_configure', 'enable change data capture in this database');

-- Has capture add a row to cdc.lsn_time_mapping for this transaction, and look at the jobs again.
CREATE FUNCTION ces_internal.mark_transaction() RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.send_control('cdc_mark', NULL, NULL, NULL, NULL, NULL), ces_internal.notify_workers();
END;

-- A restore of the schema alone brings an instance's objects without the instance.
CREATE FUNCTION ces_internal.clear_leftovers(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    leftover regclass := (SELECT attrelid FROM pg_attribute
                          WHERE attrelid = to_regclass(format('cdc.%I', ces_internal.change_table_name(i.name)))
                            AND attname = '__$start_lsn');
BEGIN
    IF leftover IS NULL THEN
        RETURN;
    END IF;
    PERFORM ces_internal.lock_everyone_out(leftover);
    IF ces_internal.has_rows(leftover) THEN
        PERFORM ces_internal.fail('duplicate_table', CES_ERROR_CDC_DUPLICATE_INSTANCE,
                                  format('change table %s is left from elsewhere, and has rows', leftover),
                                  'Give another name in capture_instance, or have a superuser rename or drop the table.');
    END IF;
    i.supports_net_changes := true;
    PERFORM ces_internal.drop_query_functions(i);
    EXECUTE format('DROP TABLE %s', leftover);
END $$;

-- "i" lacks its change table and its LSNs.  The caller keeps writers out.
CREATE FUNCTION ces_internal.create_instance(i ces.capture_instance, captured smallint[], key smallint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ces.capture_job
    SELECT j.* FROM unnest('{capture, cleanup}'::text[]) AS job_type, ces_internal.default_job(job_type) AS j
    WHERE NOT EXISTS (SELECT FROM ces.capture_instance) ON CONFLICT DO NOTHING;

    INSERT INTO ces.capture_column
    SELECT i.name, attname, attname, attnum, array_position(captured, attnum), array_position(key, attnum), attgenerated <> ''
    FROM pg_attribute WHERE attrelid = i.source AND attnum = ANY (captured || key);

    PERFORM ces_internal.clear_leftovers(i);
    i.change_table := ces_internal.create_change_table(i);
    i.enable_lsn := ces_internal.cdc_present_lsn();
    i.start_lsn := i.enable_lsn;
    i.create_date := clock_timestamp();
    INSERT INTO ces.capture_instance SELECT i.*;

    PERFORM ces_internal.define_query_functions(i), ces_internal.follow_row_security(i, true), ces_internal.connect_feed(i);
    PERFORM ces_internal.track_table(i.source, 'cdc', i.name, i.partition_switch);
    PERFORM ces_internal.mark_transaction();
    PERFORM ces_internal.send_control('cdc_start', i.source, NULL, i.change_table::oid::text, NULL, NULL);
END $$;

CREATE FUNCTION ces_internal.sp_cdc_enable_table(
    source_schema text, source_name text, role_name text DEFAULT '(required)', capture_instance text DEFAULT NULL,
    supports_net_changes ces.flag DEFAULT NULL, index_name text DEFAULT NULL, captured_column_list text DEFAULT NULL,
    filegroup_name text DEFAULT NULL, allow_partition_switch ces.flag DEFAULT 0)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    i ces.capture_instance;
    key pg_index;
    captured smallint[];
BEGIN
    PERFORM ces_internal.require_cdc();
    -- The default is there only so that we can say what is missing.
    IF role_name = '(required)' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_EMPTY_ARGUMENT, 'role_name is required',
                                  'Name the role that readers must be members of, or pass role_name => NULL for none.');
    END IF;
    i.source := ces_internal.find_source(source_schema, source_name);
    PERFORM ces_internal.check_capturable(i.source);

    -- Consumers hand over to a second instance at its first LSN, so no write may commit after that.
    PERFORM ces_internal.lock_writers_out(i.source, for_good => EXISTS (SELECT FROM ces.capture_instance WHERE source = i.source));

    i := ces_internal.sourced_instance(i.source, allow_partition_switch::boolean);
    i.name := ces_internal.choose_instance_name(capture_instance, i);
    key := ces_internal.choose_key(i.source, index_name);
    i.index_name := (SELECT relname FROM pg_class WHERE oid = key.indexrelid);
    i.supports_net_changes := coalesce(supports_net_changes::boolean, i.index_name IS NOT NULL);
    captured := ces_internal.choose_columns(i.source, captured_column_list);
    PERFORM ces_internal.check_columns(i, captured, ces_internal.index_key(key));
    i.filegroup_name := ces_internal.choose_tablespace(filegroup_name);
    i.role_name := ces_internal.obtain_gating_role(role_name);
    i.role_id := quote_ident(i.role_name)::regrole;

    PERFORM ces_internal.create_instance(i, captured, ces_internal.index_key(key));
    IF i.partition_switch THEN
        RAISE WARNING 'the rows of a partition of % that is attached, detached or dropped will not be captured', i.source
            USING DETAIL = ces_internal.error_detail(CES_ERROR_CDC_SWITCH_ALLOWED),
                  HINT = 'ces.gap keeps a record of each such statement.';
    END IF;
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_cdc_enable_table', 'to_configure',
    'create a capture instance: a change table for this table, filled from this call on, and its query functions');

CREATE FUNCTION ces_internal.claim_instance(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.claim_table(oid) FROM pg_class WHERE oid = i.source;
    PERFORM ces_internal.claim_whole_table(i.change_table);
END $$;

CREATE FUNCTION ces_internal.drop_instance(i ces.capture_instance) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.claim_instance(i), ces_internal.take_claims();
    DELETE FROM ces.capture_feed WHERE source = i.source AND change_table = i.change_table;
    PERFORM ces_internal.untrack_table(i.source, 'cdc', i.name), ces_internal.drop_query_functions(i);
    IF EXISTS (SELECT FROM pg_class WHERE oid = i.change_table AND relnamespace = 'cdc'::regnamespace) THEN
        EXECUTE format('DROP TABLE %s', i.change_table);
    END IF;

    DELETE FROM ces.capture_bound WHERE change_table = i.change_table;
    DELETE FROM ces.capture_overflow WHERE change_table = i.change_table;
    DELETE FROM ces.capture_ddl WHERE instance = i.name;
    DELETE FROM ces.capture_column WHERE instance = i.name;
    DELETE FROM ces.capture_instance WHERE name = i.name;
END $$;

CREATE FUNCTION ces_internal.clear_capture() RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.capture_job;
    DELETE FROM ces.capture_ddl;
    PERFORM ces_internal.lock_everyone_out('cdc.lsn_time_mapping');
    TRUNCATE cdc.lsn_time_mapping;
    PERFORM ces_internal.notify_workers();
END $$;

CREATE FUNCTION ces_internal.sp_cdc_disable_table(source_schema text, source_name text, capture_instance text)
RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    takes_all boolean := ces_internal.fold(ces_internal.clean_name(capture_instance, 'capture_instance')) = 'all';
    wanted text := (ces_internal.find_instance(capture_instance)).name;
BEGIN
    PERFORM ces_internal.require_cdc();
    PERFORM ces_internal.drop_instance(i) FROM ces_internal.instances_of(source_schema, source_name) AS i
    WHERE takes_all OR i.name = wanted;
    IF NOT FOUND THEN
        PERFORM ces_internal.fail('undefined_object', CES_ERROR_CDC_WRONG_INSTANCE,
                                  format('table "%s.%s" has no capture instance "%s"', source_schema, source_name, capture_instance),
                                  'Name one of its instances, or pass ''all''.');
    END IF;
    PERFORM ces_internal.clear_capture() WHERE NOT EXISTS (SELECT FROM ces.capture_instance);
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_cdc_disable_table', 'to_configure',
    'drop a table''s capture instance, or ''all'' of them, with the changes that it holds');

-- Says so if changes have yet to reach the change tables, which are about to go.  A capture that is
-- merely a moment behind gets that moment.
CREATE FUNCTION ces_internal.abandon_capture(is_recorded boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    end_lsn pg_lsn := ces_internal.wal_end();
    s ces.capture_status := (SELECT c FROM ces.capture_status AS c);
    patience interval := CASE s.state WHEN 'capturing' THEN '2 s' ELSE '0' END;
BEGIN
    IF NOT EXISTS (SELECT FROM ces.capture_instance) THEN
        RETURN;
    END IF;
    PERFORM ces_internal.request_scan(end_lsn) WHERE s.state = 'capturing';
    IF ces_internal.wait_for('cdc', end_lsn, clock_timestamp() + patience, NULL) THEN
        RETURN;
    END IF;

    SELECT * INTO s FROM ces.capture_status;
    INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
    SELECT 'cdc', i.name, format('%I.%I', i.source_schema, i.source_table),
           'capture was disabled before it had caught up', greatest(s.max_lsn, i.start_lsn), ces_internal.full_lsn('cdc', end_lsn - 1)
    FROM ces.capture_instance AS i WHERE is_recorded;
    RAISE WARNING 'discarding the changes that are not yet captured'
        USING DETAIL = format('Capture is %s, and %s of WAL behind.', s.state, pg_size_pretty(s.lag_bytes)),
              HINT = ces_internal.gap_hint(is_recorded);
END $$;

CREATE FUNCTION ces_internal.sp_cdc_disable_db() RETURNS integer
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT ces_internal.is_enabled('cdc') THEN
        RAISE NOTICE 'change data capture is not enabled in this database, skipping'
            USING DETAIL = ces_internal.error_detail(CES_ERROR_CDC_NOT_ENABLED);
        RETURN 0;
    END IF;
    PERFORM ces_internal.yield_claims(), ces_internal.abandon_capture(is_recorded => true);
    PERFORM ces_internal.claim_instance(i) FROM ces.capture_instance AS i;
    PERFORM ces_internal.drop_instance(i) FROM ces.capture_instance AS i ORDER BY i.name;
    PERFORM ces_internal.clear_capture(), ces_internal.end_run('cdc');
    RETURN 0;
END $$;
CALL ces_internal.publish('sys.sp_cdc_disable_db', 'to_configure',
    'drop all capture instances and their changes, and release the WAL');
