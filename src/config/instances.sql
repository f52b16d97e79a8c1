-- Makes the capture instances match a document.

-- Returns what would be lost with the instance, or NULL.  A dry run does not wait for capture.
CREATE FUNCTION ces_internal.instance_loss(i ces.capture_instance, is_dry_run boolean) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    end_lsn pg_lsn := ces_internal.wal_end();
    is_captured boolean := true;
BEGIN
    IF NOT is_dry_run AND NOT ces_internal.has_rows(i.change_table) THEN
        PERFORM ces_internal.request_scan(end_lsn);
        is_captured := ces_internal.wait_for('cdc', end_lsn, clock_timestamp() + '5 s', NULL)
                       AND NOT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND mode = 'RowExclusiveLock'
                                                              AND relation IN (SELECT ces_internal.family(i.source)));
    END IF;
    RETURN CASE WHEN ces_internal.has_rows(i.change_table) OR EXISTS (SELECT FROM ces.capture_overflow WHERE change_table = i.change_table)
                THEN 'its change rows'
                WHEN NOT is_captured THEN 'the changes that are not yet captured' END;
END $$;

CREATE FUNCTION ces_internal.plan_instance(entry jsonb) RETURNS ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    source regclass := ces_internal.find_source(entry->>'source_schema', entry->>'source_name', missing_ok => true);
    i ces.capture_instance := ces_internal.sourced_instance(source, (entry->'allow_partition_switch')::boolean);
    role text := (ces_internal.split_names(entry->>'role_name', ''))[1];
    former ces.capture_instance;
    key pg_index;
    captured smallint[];
    changes jsonb;
BEGIN
    i.name := coalesce((ces_internal.split_names(entry->>'capture_instance', ''))[1], i.source_schema || '_' || i.source_table,
                       concat(ces_internal.clean_name(entry->>'source_schema', 'source_schema'), '_',
                              ces_internal.clean_name(entry->>'source_name', 'source_name')));
    former := ces_internal.find_instance(quote_ident(i.name));

    -- An instance outlives its table, so that its last changes can be read.
    IF source IS NULL AND former.name IS NOT NULL AND former.source IS NULL THEN
        RETURN ces_internal.new_step(NULL, 'capture instance', former.name);
    END IF;
    PERFORM ces_internal.check_trackable(ces_internal.find_source(entry->>'source_schema', entry->>'source_name'));

    -- Nor does it take up a primary key that the table has gained, unless it needs one.
    IF former.source IS DISTINCT FROM source OR former.index_name IS NOT NULL OR entry ? 'index_name' OR entry @> '{"supports_net_changes": true}' THEN
        key := ces_internal.choose_key(source, entry->>'index_name');
    END IF;
    i.index_name := (SELECT relname FROM pg_class WHERE oid = key.indexrelid);
    i.supports_net_changes := coalesce((entry->'supports_net_changes')::boolean, i.index_name IS NOT NULL);
    i.filegroup_name := ces_internal.choose_tablespace(entry->>'filegroup_name');
    i.role_name := coalesce((SELECT ces_internal.choose(role::name, array_agg(rolname::text), 'role') FROM pg_roles), role, entry->>'role_name');
    captured := ces_internal.choose_columns(source, entry->>'captured_column_list');
    PERFORM ces_internal.check_columns(i, captured, ces_internal.index_key(key));

    changes := ces_internal.differences(ces_internal.instance_settings(former, ces_internal.captured_numbers(former)),
                                        ces_internal.instance_settings(i, captured));
    IF changes IS NULL THEN
        RETURN ces_internal.new_step(NULL, 'capture instance', former.name);
    END IF;
    PERFORM ces_internal.require_table_owner(source);
    IF former.name IS NULL THEN
        RETURN ces_internal.new_step('create', 'capture instance', i.name, source,
                                     entry - ARRAY['path', 'capture_instance', 'source_schema', 'source_name'], entry);
    END IF;
    RETURN ces_internal.new_step('change', 'capture instance', former.name, source, changes, entry,
                                 replaces => changes - ARRAY['role_name', 'allow_partition_switch'] <> '{}');
END $$;

CREATE FUNCTION ces_internal.plan_instances(document jsonb, is_dry_run boolean) RETURNS SETOF ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    listed text[] := '{}';
    entry jsonb;
    s ces_internal.step;
    detail text;
    hint text;
BEGIN
    FOR entry IN SELECT jsonb_array_elements(document->'capture_instances') LOOP
        s := ces_internal.plan_instance(entry);
        IF ces_internal.fold(s.name) = ANY (listed) THEN
            PERFORM ces_internal.fail('duplicate_object', CES_ERROR_CDC_DUPLICATE_INSTANCE, format('capture instance "%s" is listed twice', s.name),
                                      'Give each instance of a table a name of its own in capture_instance.');
        END IF;
        listed := listed || ces_internal.fold(s.name);
        s.discards := CASE WHEN s.replaces THEN ces_internal.instance_loss(ces_internal.find_instance(s.name), is_dry_run) END;
        IF s.action IS NOT NULL THEN
            RETURN NEXT s;
        END IF;
    END LOOP;

    entry := NULL;
    RETURN QUERY
    SELECT r.* FROM (SELECT i FROM ces.capture_instance AS i
                     WHERE ces_internal.fold(name) <> ALL (listed) AND (document->'keep_unlisted')::boolean IS NOT TRUE ORDER BY name) AS u,
                    ces_internal.new_step('remove', 'capture instance', (i).name, (i).source,
                                          discards => ces_internal.instance_loss(i, is_dry_run)) AS r;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(entry->>'path', SQLSTATE, SQLERRM, detail, hint);
END $$;

-- Drops the instances that are removed or replaced.  Those that were found empty are looked at again with the writers
-- kept out.  That comes first, since capture cannot pass a change table that we have locked.
CREATE FUNCTION ces_internal.drop_instances(steps ces_internal.step[], document jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    ending ces_internal.step[] := ARRAY(SELECT e FROM unnest(steps) AS e WHERE kind = 'capture instance' AND (action = 'remove' OR replaces));
    s ces_internal.step;
BEGIN
    IF ending = '{}' THEN
        RETURN;
    END IF;
    PERFORM ces_internal.claim_table(i.source, for_good => true) FROM unnest(ending) AS e JOIN ces.capture_instance AS i USING (name)
    WHERE i.source IS NOT NULL AND NOT ces_internal.may_discard(document, name);
    PERFORM ces_internal.take_claims();
    FOR s IN SELECT * FROM unnest(ending) WHERE NOT ces_internal.may_discard(document, name) LOOP
        s.discards := ces_internal.instance_loss(ces_internal.find_instance(s.name), false);
        PERFORM ces_internal.refuse_loss(s) WHERE s.discards IS NOT NULL;
    END LOOP;

    PERFORM ces_internal.drop_instance(ces_internal.find_instance(name)) FROM unnest(ending);
END $$;

-- Call this after drop_instances().
CREATE FUNCTION ces_internal.apply_instance(s ces_internal.step) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    role name;
BEGIN
    IF s.action = 'create' OR s.replaces THEN
        EXECUTE ces_internal.call_text('sp_cdc_enable_table', '{"role_name": null}' || s.entry);
    ELSIF s.action = 'change' THEN
        role := ces_internal.obtain_gating_role(s.entry->>'role_name');
        UPDATE ces.capture_instance
        SET role_name = role, role_id = quote_ident(role)::regrole,
            partition_switch = coalesce((s.settings->'allow_partition_switch'->'to')::boolean, partition_switch)
        WHERE name = s.name;
        UPDATE ces.tracker AS t SET allow_partition_switch = i.partition_switch FROM ces.capture_instance AS i
        WHERE i.name = s.name AND (t.relid, t.feature, t.name) = (i.source, 'cdc', i.name);
    END IF;
END $$;
