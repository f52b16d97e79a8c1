-- Makes a group's tables match a document.

CREATE FUNCTION ces_internal.wanted_member(g ces.group_config, relid regclass, entry jsonb) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := entry - ARRAY['path', 'object_name', 'snapshot', 'allow_partition_switch'];
    m ces.group_member;
BEGIN
    -- Most tables of a large database have no settings, and are spared the planning of a call.
    IF given = '{}' THEN
        RETURN ces_internal.new_member(g, relid);
    END IF;
    EXECUTE ces_internal.call_text('new_member', given, '$1, $2') INTO m USING g, relid;
    RETURN m;
END $$;

-- "former" is the table's row, if it has one, and "was" its settings.  In a group that is "replaced", all rows are made anew.
CREATE FUNCTION ces_internal.plan_member(g ces.group_config, relid regclass, entry jsonb, former ces.group_member, was jsonb,
                                         is_replaced boolean) RETURNS ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := jsonb_build_object('snapshot', former.mirrored IS TRUE) || (entry - ARRAY['path', 'object_name']);
    m ces.group_member;
    changes jsonb;
BEGIN
    IF was IS NULL THEN
        PERFORM ces_internal.check_trackable(relid), ces_internal.require_table_owner(relid);
        m := ces_internal.wanted_member(g, relid, entry);
        RETURN ces_internal.new_step('create', 'table', g.name, relid, entry - ARRAY['path', 'object_name'], entry);
    ELSIF NOT is_replaced AND ces_internal.member_defaults(g, given) || given = was THEN
        RETURN NULL;
    END IF;

    -- The table may have renamed the column since.
    g.partition_column := CASE WHEN is_replaced THEN g.partition_column ELSE former.partition_column END;
    m := ces_internal.wanted_member(g, relid, entry);
    m.mirrored := (given->'snapshot')::boolean;
    changes := ces_internal.differences(was, ces_internal.member_settings(m, (given->'allow_partition_switch')::boolean IS TRUE));
    IF changes IS NULL AND NOT is_replaced THEN
        RETURN NULL;
    END IF;
    PERFORM ces_internal.require_table_owner(relid);
    RETURN ces_internal.new_step('change', 'table', g.name, relid, changes, entry, replaces => is_replaced);
END $$;

CREATE FUNCTION ces_internal.running_snapshots(g ces.group_config) RETURNS SETOF regclass STABLE
BEGIN ATOMIC
    SELECT relid::regclass FROM ces_internal.unfinished_snapshots WHERE group_id = (g).group_id;
END;

-- Returns each table that the list means, with its entry.
CREATE FUNCTION ces_internal.wanted_tables(list jsonb) RETURNS TABLE (relid regclass, entry jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    named regclass[];
    detail text;
    hint text;
BEGIN
    FOR entry IN SELECT jsonb_array_elements(list) LOOP
        relid := ces_internal.require_object(entry->>'object_name');
        IF relid = ANY (named) THEN
            PERFORM ces_internal.fail('duplicate_object', NULL, format('table %s is listed twice', relid), 'Leave one out.');
        END IF;
        named := named || relid;
        RETURN NEXT;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(entry->>'path', SQLSTATE, SQLERRM, detail, hint);
END $$;

-- "g" is the group as it is to be, and "former" as it is.
CREATE FUNCTION ces_internal.plan_members(g ces.group_config, former ces.group_config, list jsonb, is_replaced boolean)
RETURNS SETOF ces_internal.step LANGUAGE plpgsql AS $$
DECLARE
    running regclass[] := ARRAY(SELECT ces_internal.running_snapshots(former));
    t record;
    s ces_internal.step;
    path text;
    detail text;
    hint text;
BEGIN
    FOR t IN SELECT * FROM ces_internal.wanted_tables(list) FULL JOIN ces_internal.stored_members(former) USING (relid)
             ORDER BY relid::text COLLATE "C" LOOP
        path := t.entry->>'path';
        IF t.entry IS NULL THEN
            PERFORM ces_internal.require_table_reader(former, t.relid, 'take a table out of');
            s := ces_internal.new_step('remove', 'table', former.name, t.relid,
                                       discards => CASE WHEN t.relid = ANY (running) THEN 'its unfinished snapshot' END);
        ELSE
            s := ces_internal.plan_member(g, t.relid, t.entry, t.m, t.settings, is_replaced);
        END IF;
        IF s.action IS NOT NULL THEN
            RETURN NEXT s;
        END IF;
    END LOOP;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(path, SQLSTATE, SQLERRM, detail, hint);
END $$;

-- A row knows more than its settings say: the names that hidden columns used to have, the secrets that it hashes with,
-- and the key that was chosen for it.  Returns "m" with as much of that as still applies.
CREATE FUNCTION ces_internal.with_history(m ces.group_member, former ces.group_member, changes jsonb, keeps_key boolean)
RETURNS ces.group_member LANGUAGE plpgsql AS $$
BEGIN
    m.table_id := former.table_id;
    m.enable_lsn := former.enable_lsn;
    m.ordinal := former.ordinal;
    m.mirrored := former.mirrored;

    IF NOT changes ?| ARRAY['included_columns', 'excluded_columns'] THEN
        m.included_columns := former.included_columns;
        m.excluded_columns := former.excluded_columns;
        m.former_columns := former.former_columns;
        m := ces_internal.with_numbers(m);
    END IF;
    IF NOT changes ? 'column_masks' THEN
        m.masked_columns := former.masked_columns;
        m.masks := former.masks;
    END IF;
    m.mask_secrets := former.mask_secrets;
    m := ces_internal.with_mask_numbers(m);

    IF keeps_key AND NOT changes ?| ARRAY['key_columns', 'replica_identity']
       AND (former.key_columns IS NOT NULL OR ces_internal.primary_key_columns(m.relid) IS NULL) THEN
        m := ces_internal.with_key(m, former.key_columns);
    END IF;
    RETURN m;
END $$;

-- Readers see the row as it was when each change was written, so the backlog keeps the former settings.
CREATE FUNCTION ces_internal.rewrite_member(g ces.group_config, s ces_internal.step, keeps_key boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    former ces.group_member;
    m ces.group_member;
BEGIN
    PERFORM ces_internal.claim_table(s.relid);
    DELETE FROM ces.group_member WHERE relid = s.relid AND group_id = g.group_id RETURNING * INTO STRICT former;
    g.partition_column := CASE WHEN s.replaces THEN g.partition_column ELSE former.partition_column END;
    m := ces_internal.with_history(ces_internal.wanted_member(g, s.relid, s.entry), former, coalesce(s.settings, '{}'), keeps_key);
    m := ces_internal.with_sharing(m, g);
    PERFORM ces_internal.check_selection_size(m);
    INSERT INTO ces.group_member SELECT m.*;

    DELETE FROM ces.tracker WHERE relid = s.relid AND feature = 'stream' AND name = g.name;
    PERFORM ces_internal.track_table(s.relid, 'stream', g.name, (s.entry->'allow_partition_switch')::boolean IS TRUE,
                                     needs_full_identity => m.replica_identity = 'full');
    PERFORM ces_internal.take_topic(g, s.relid);

    -- A snapshot must not be partly under the former settings.
    PERFORM ces_internal.start_snapshot(g, s.relid, r.row_filter, mirrors => false)
    FROM ces_internal.unfinished_snapshots AS r WHERE r.group_id = g.group_id AND r.relid = s.relid;
END $$;

CREATE FUNCTION ces_internal.apply_member(s ces_internal.step, keeps_key boolean) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config;
    mirrors boolean := (s.settings->'snapshot'->'to')::boolean;
BEGIN
    IF s.action = 'create' THEN
        EXECUTE ces_internal.call_text('sp_add_object_to_event_stream_group', s.entry - 'object_name', '$1, $2')
        USING quote_ident(s.name), s.object_name;
        RETURN;
    ELSIF s.action = 'remove' THEN
        PERFORM ces_internal.sp_remove_object_from_event_stream_group(quote_ident(s.name), s.object_name);
        RETURN;
    END IF;

    g := ces_internal.find_group(quote_ident(s.name));
    PERFORM ces_internal.rewrite_member(g, s, keeps_key) WHERE s.replaces OR s.settings - 'snapshot' <> '{}';
    PERFORM ces_internal.start_snapshot(g, s.relid) WHERE mirrors;
    UPDATE ces.group_member SET mirrored = false WHERE relid = s.relid AND group_id = g.group_id AND NOT mirrors;
END $$;
