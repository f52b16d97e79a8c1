-- ces.apply(): works out the steps from the configuration to a document, and takes them.

-- Creating a slot must come before the transaction's first write, so both are created before either feature is enabled.
CREATE FUNCTION ces_internal.enable_features(document jsonb, is_dry_run boolean) RETURNS SETOF ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    features text[] := ARRAY(SELECT feature FROM (VALUES ('stream', 'stream_groups'), ('cdc', 'capture_instances')) AS f (feature, key)
                             WHERE document->key <> '[]' AND NOT ces_internal.is_enabled(feature));
    starts pg_lsn[];
BEGIN
    PERFORM ces_internal.check_not_published('give the document the key')
    WHERE features <> '{}' AND (document->'allow_all_tables_publication')::boolean IS NOT TRUE;
    IF NOT is_dry_run THEN
        starts := ARRAY(SELECT ces_internal.open_slot(feature) FROM unnest(features) AS feature);
        PERFORM ces_internal.begin_run(feature, lsn) FROM unnest(features, starts) AS f (feature, lsn);
        PERFORM ces_internal.lend_lsn_aggregates() WHERE 'cdc' = ANY (features);
    END IF;
    RETURN QUERY SELECT s.* FROM unnest(features) AS feature, ces_internal.new_step('enable', 'feature', feature) AS s;
END $$;

-- Returns the steps in the order in which they are taken.  Removals come first, as they free topics, names and identities.
-- Planning checks the settings that the steps will check again, so its warnings are held back unless it is all there is.
CREATE FUNCTION ces_internal.plan_steps(document jsonb, end_lsn pg_lsn, is_dry_run boolean) RETURNS ces_internal.step[]
LANGUAGE plpgsql SET client_min_messages = warning SET log_min_messages = error AS $$
DECLARE
    steps ces_internal.step[] := '{}';
BEGIN
    PERFORM set_config('client_min_messages', 'error', true) WHERE NOT is_dry_run;
    IF document ? 'stream_groups' THEN
        steps := ARRAY(SELECT s FROM ces_internal.plan_groups(document, end_lsn, is_dry_run) AS s);
    END IF;
    IF document ? 'capture_instances' THEN
        steps := steps || ARRAY(SELECT s FROM ces_internal.plan_instances(document, is_dry_run) AS s);
    END IF;
    RETURN ARRAY(SELECT s FROM unnest(steps) AS s
                 ORDER BY action <> 'remove', array_position(ARRAY['stream group', 'pattern', 'table', 'patterns', 'capture instance'], kind),
                          action <> 'change', name COLLATE "C", object_name COLLATE "C");
END $$;

-- Returns the tables that joined by a pattern and had no step: they were missed before, or have been made meanwhile.
CREATE FUNCTION ces_internal.take_steps(steps ces_internal.step[], document jsonb, end_lsn pg_lsn) RETURNS ces_internal.step[]
LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    -- These are the groups that are about to end with no backlog, as they are now.
    ending ces.group_config[] := ARRAY(SELECT c FROM unnest(steps) AS e JOIN ces.group_config AS c USING (name)
                                       WHERE kind = 'stream group' AND (action = 'remove' OR replaces) AND discards IS NULL AND NOT suspended);
    ending_tables regclass[];
    group_changes jsonb := (SELECT jsonb_object_agg(name, settings) FROM unnest(steps) WHERE kind = 'stream group' AND action = 'change');
    joined ces_internal.step[] := '{}';
    s ces_internal.step;
    g ces.group_config;
    detail text;
    hint text;
BEGIN
    -- No table may join a group that is ending.
    PERFORM ces_internal.hold_off_ddl() FROM unnest(steps) AS e JOIN ces.group_config AS c USING (name) JOIN ces.group_pattern USING (group_id)
    WHERE kind = 'stream group' AND (action = 'remove' OR replaces) LIMIT 1;
    ending_tables := ARRAY(SELECT relid FROM ces.group_member JOIN unnest(ending) USING (group_id));

    PERFORM ces_internal.drop_instances(steps, document);
    FOREACH s IN ARRAY steps LOOP
        CONTINUE WHEN s.kind = 'pattern' OR s.action = 'create' AND s.pattern IS NOT NULL;
        CASE s.kind
            WHEN 'stream group' THEN PERFORM ces_internal.apply_group(s, end_lsn);
            WHEN 'table' THEN PERFORM ces_internal.apply_member(s, group_changes->s.name);
            WHEN 'patterns' THEN joined := joined || ARRAY(SELECT j FROM ces_internal.apply_patterns(s) AS j);
            WHEN 'capture instance' THEN PERFORM ces_internal.apply_instance(s);
        END CASE;
    END LOOP;
    PERFORM ces_internal.clear_capture() WHERE NOT EXISTS (SELECT FROM ces.capture_instance)
                                           AND EXISTS (SELECT FROM unnest(steps) WHERE kind = 'capture instance');

    s := NULL;
    FOREACH g IN ARRAY CASE WHEN ending = '{}' THEN '{}' ELSE ces_internal.finish_groups(ending, ending_tables) END LOOP
        SELECT * INTO s FROM unnest(steps) WHERE kind = 'stream group' AND name = g.name;
        s.discards := 'its undelivered changes';
        PERFORM ces_internal.refuse_loss(s) WHERE NOT ces_internal.may_discard(document, g.name);
        PERFORM ces_internal.drain_group(g, ces_internal.wal_end(), clock_timestamp());
    END LOOP;
    RETURN ARRAY(SELECT j FROM unnest(joined) AS j WHERE (j.name, j.relid) NOT IN (SELECT name, relid FROM unnest(steps) WHERE kind = 'table'));
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(s.path, SQLSTATE, SQLERRM, detail, hint);
END $$;

CREATE FUNCTION ces_internal.apply(config jsonb, dry_run ces.flag DEFAULT 0)
RETURNS TABLE (action text, kind text, name text, object_name text, settings jsonb, discards text)
LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    is_dry_run boolean := dry_run::boolean IS TRUE;
    document jsonb := ces_internal.checked_document(config);
    enabled ces_internal.step[] := ARRAY(SELECT s FROM ces_internal.enable_features(document, is_dry_run) AS s);
    end_lsn pg_lsn := ces_internal.wal_end();
    steps ces_internal.step[] := ces_internal.plan_steps(document, end_lsn, is_dry_run);
BEGIN
    PERFORM ces_internal.refuse_loss(s) FROM unnest(steps) AS s WHERE s.discards IS NOT NULL AND NOT ces_internal.may_discard(document, s.name);
    IF NOT is_dry_run THEN
        steps := steps || ces_internal.take_steps(steps, document, end_lsn);
    END IF;
    RETURN QUERY SELECT s.action, s.kind, s.name, s.object_name, s.settings, s.discards FROM unnest(enabled || steps) AS s
                 WHERE s.action <> 'change' OR s.settings IS NOT NULL;
END $$;
CALL ces_internal.publish('ces.apply', 'to_configure',
    'make the stream groups and capture instances match a document; returns a row for each change');
