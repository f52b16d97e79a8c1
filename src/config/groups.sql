-- Makes the stream groups match a document.  README.md says why a group that changes its format is replaced.

-- Waits for as long as the group is getting anywhere.  A dry run takes it that such a group will get there.
CREATE FUNCTION ces_internal.has_backlog(g ces.group_config, end_lsn pg_lsn, is_dry_run boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    is_moving boolean;
BEGIN
    PERFORM ces_internal.yield_claims();
    WHILE NOT g.suspended AND NOT ces_internal.wait_for('stream', end_lsn, clock_timestamp() + '100 ms', g.group_id) LOOP
        is_moving := (SELECT state = 'streaming' AND waiting_for IS DISTINCT FROM 'synchronous standby'
                      FROM ces.status WHERE stream_group_name = g.name);
        EXIT WHEN is_moving AND is_dry_run;
        IF clock_timestamp() - began > (CASE WHEN is_moving THEN interval '1 min' ELSE '2 s' END) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

-- What this transaction has written cannot be delivered before it commits, and then the group is gone.
CREATE FUNCTION ces_internal.check_nothing_written(g ces.group_config) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.fail('active_sql_transaction', NULL,
                              format('cannot remove stream group "%s" or change its format, because this transaction may have made events for it', g.name),
                              'Call ces.apply() before the writes, or in a transaction of its own.')
    FROM pg_locks AS l
    WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
      AND (l.relation = 'ces.control'::regclass
           OR EXISTS (SELECT FROM ces.group_member WHERE group_id = g.group_id AND relid = ANY (ARRAY(SELECT ces_internal.lineage(l.relation)))));
END $$;

-- Returns what would be lost if the group ended now, or NULL.
CREATE FUNCTION ces_internal.group_loss(g ces.group_config, end_lsn pg_lsn, is_dry_run boolean) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.check_nothing_written(g);
    RETURN CASE WHEN ces_internal.has_backlog(g, end_lsn, is_dry_run) THEN 'its undelivered changes' END;
END $$;

-- Returns the group's row as the entry would have it.  An entry that says what is there needs no checks, and so no right
-- to the group's credential.
CREATE FUNCTION ces_internal.wanted_group(entry jsonb, OUT former ces.group_config, OUT g ces.group_config)
LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := entry - ARRAY['path', 'tables', 'paused'];
    detail text;
    hint text;
BEGIN
    former := ces_internal.find_group(entry->>'stream_group_name', missing_ok => true);
    IF former.name IS NOT NULL AND (ces_internal.group_defaults(former) || given) - ARRAY['stream_group_name', 'paused']
                                   = ces_internal.group_settings(former) - 'paused' THEN
        g := former;
    ELSE
        EXECUTE ces_internal.call_text('new_group', given) INTO g;
    END IF;
    g.name := coalesce(former.name, g.name);
    g.paused := coalesce((entry->'paused')::boolean, former.paused, false);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(entry->>'path', SQLSTATE, SQLERRM, detail, hint);
END $$;

-- Returns whether these differences cannot be made in place.  Those spelled out are the defaults of its tables, and its state.
CREATE FUNCTION ces_internal.replaces_group(changes jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF changes IS NULL THEN
        RETURN false;
    END IF;
    RETURN changes - ces_internal.key_names(ces_internal.parameters_of('alter_stream_group'))
                   - ARRAY['ddl_events', 'max_column_size_kb', 'paused'] <> '{}';
END $$;

CREATE FUNCTION ces_internal.plan_groups(document jsonb, end_lsn pg_lsn, is_dry_run boolean) RETURNS SETOF ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    listed text[] := '{}';
    entry jsonb;
    w record;
    g ces.group_config;
    changes jsonb;
    is_replaced boolean;
BEGIN
    FOR entry IN SELECT jsonb_array_elements(document->'stream_groups') LOOP
        w := ces_internal.wanted_group(entry);
        g := w.g;
        IF lower(g.name) = ANY (listed) THEN
            PERFORM ces_internal.refuse_entry(entry->>'path', format('stream group "%s" is listed twice', g.name), 'Leave one out.');
        END IF;
        listed := listed || lower(g.name);

        changes := CASE WHEN (w.former).name IS NOT NULL
                        THEN ces_internal.differences(ces_internal.group_settings(w.former), ces_internal.group_settings(g)) END;
        is_replaced := ces_internal.replaces_group(changes);
        RETURN QUERY SELECT * FROM ces_internal.plan_members(g, w.former, entry, changes);
        IF (w.former).name IS NULL THEN
            RETURN NEXT ces_internal.new_step('create', 'stream group', g.name, NULL, entry - ARRAY['path', 'tables', 'stream_group_name'],
                                              entry - 'tables');
        ELSIF changes IS NOT NULL THEN
            RETURN NEXT ces_internal.new_step('change', 'stream group', g.name, NULL, changes, entry - 'tables',
                                              CASE WHEN is_replaced THEN ces_internal.group_loss(w.former, end_lsn, is_dry_run) END, is_replaced);
        END IF;
    END LOOP;

    FOR g IN SELECT * FROM ces.group_config WHERE lower(name) <> ALL (listed) AND (document->'keep_unlisted')::boolean IS NOT TRUE
             ORDER BY name LOOP
        RETURN NEXT ces_internal.new_step('remove', 'stream group', g.name,
            discards => CASE WHEN EXISTS (SELECT FROM ces_internal.running_snapshots(g)) THEN 'its unfinished snapshots'
                             ELSE ces_internal.group_loss(g, end_lsn, is_dry_run) END);
    END LOOP;
END $$;

-- To the workers this is one group dropped and another created.  Its tables must then be rewritten.
CREATE FUNCTION ces_internal.replace_group(former ces.group_config, entry jsonb, end_lsn pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config;
BEGIN
    PERFORM ces_internal.yield_claims(), ces_internal.drain_group(former, end_lsn), ces_internal.hold_members(former);
    EXECUTE ces_internal.call_text('new_group', entry - 'paused') INTO g;
    g.name := former.name;
    g.paused := former.paused;
    g.suspended := former.suspended;

    DELETE FROM ces.snapshot_request WHERE group_id = former.group_id AND relid NOT IN (SELECT ces_internal.running_snapshots(former));
    UPDATE ces.snapshot_request SET group_id = g.group_id, replaces_changes_from = NULL WHERE group_id = former.group_id;
    DELETE FROM ces.group_config WHERE group_id = former.group_id;
    INSERT INTO ces.group_config SELECT g.*;
    UPDATE ces.group_member SET group_id = g.group_id WHERE group_id = former.group_id;
    UPDATE ces.group_pattern SET group_id = g.group_id WHERE group_id = former.group_id;
    UPDATE ces.pattern_table SET group_id = g.group_id WHERE group_id = former.group_id;
    PERFORM ces_internal.record_chooser(g, true), ces_internal.take_topics(g), ces_internal.groups_changed();
END $$;

CREATE FUNCTION ces_internal.change_group(former ces.group_config, s ces_internal.step) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    alterable jsonb := ces_internal.parameters_of('alter_stream_group');
    -- To that routine, an empty string means none.
    altered jsonb := (SELECT jsonb_object_agg(key, coalesce(value->>'to', '')) FROM jsonb_each(s.settings) WHERE alterable ? key);
BEGIN
    IF altered IS NOT NULL THEN
        EXECUTE ces_internal.call_text('alter_stream_group', altered, '$1') USING quote_ident(s.name);
    END IF;
    UPDATE ces.group_config
    SET ddl_events = (s.entry->'ddl_events')::boolean IS TRUE, max_column_size_kb = (s.entry->'max_column_size_kb')::integer
    WHERE group_id = former.group_id AND s.settings ?| ARRAY['ddl_events', 'max_column_size_kb'];
    PERFORM ces_internal.groups_changed();
END $$;

CREATE FUNCTION ces_internal.apply_group(s ces_internal.step, end_lsn pg_lsn) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    former ces.group_config := ces_internal.find_group(quote_ident(s.name), missing_ok => true);
    pauses boolean := (s.entry->'paused')::boolean;
BEGIN
    IF s.action = 'create' THEN
        EXECUTE ces_internal.call_text('sp_create_event_stream_group', s.entry - 'paused');
    ELSIF s.action = 'remove' THEN
        PERFORM ces_internal.drop_group(former, end_lsn);
    ELSIF s.replaces THEN
        PERFORM ces_internal.replace_group(former, s.entry, end_lsn);
    ELSE
        PERFORM ces_internal.change_group(former, s);
    END IF;
    PERFORM ces_internal.pause_stream_group(quote_ident(s.name)) WHERE pauses AND former.paused IS NOT TRUE;
    PERFORM ces_internal.resume_stream_group(quote_ident(s.name)) WHERE NOT pauses AND former.paused;
END $$;

CREATE FUNCTION ces_internal.lagging_groups(groups ces.group_config[], deadline timestamptz) RETURNS ces.group_config[]
LANGUAGE plpgsql AS $$
DECLARE
    end_lsn pg_lsn := ces_internal.wal_end();
BEGIN
    RETURN ARRAY(SELECT g FROM unnest(groups) AS g WHERE NOT ces_internal.wait_for('stream', end_lsn, deadline, g.group_id));
END $$;

-- The application has gone on writing, and the workers will serve these groups until we commit.  So we keep the writers
-- out, and see the last changes delivered.  If that takes more than a moment, we let the writers in and try again.
-- Returns the groups that did not get there.
CREATE FUNCTION ces_internal.finish_groups(groups ces.group_config[], tables regclass[]) RETURNS ces.group_config[]
LANGUAGE plpgsql AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + '10 s';
    lagging ces.group_config[];
BEGIN
    -- ces.emit() writes to the last of these.
    PERFORM ces_internal.claim_table(c.oid) FROM pg_class AS c WHERE c.oid = ANY (tables || 'ces.control'::regclass);
    LOOP
        PERFORM ces_internal.yield_claims(), ces_internal.lagging_groups(groups, deadline), ces_internal.take_claims();
        lagging := ces_internal.lagging_groups(groups, clock_timestamp() + '400 ms');
        IF lagging = '{}' OR clock_timestamp() > deadline THEN
            RETURN lagging;
        END IF;
    END LOOP;
END $$;
