-- Makes a group's tables match a document.  Those that come by a pattern are planned here too, but it is
-- set_patterns() that adds and changes them.

CREATE FUNCTION ces_internal.entry_settings(entry jsonb) RETURNS ces_internal.table_settings STABLE
RETURN jsonb_populate_record(NULL::ces_internal.table_settings, entry);

-- Returns the settings that the table would have.
CREATE FUNCTION ces_internal.wanted_settings(g ces.group_config, relid regclass, entry jsonb, pattern text, former ces.group_member)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    s ces_internal.table_settings;
    t ces.pattern_table;
    m ces.group_member;
BEGIN
    IF pattern IS NULL THEN
        s := ces_internal.entry_settings(entry);
        m.mirrored := coalesce(s.snapshot::boolean, former.mirrored, false);
    ELSE
        t.relid := relid;
        t.settings := entry;
        s := ces_internal.ruled_settings(t);
        m.mirrored := (s.snapshot::boolean OR former.mirrored) IS TRUE;
    END IF;
    m.relid := relid;
    m := ces_internal.with_column_settings(g, ces_internal.with_event_settings(g, m, s), s);
    RETURN ces_internal.member_settings(m, s.allow_partition_switch::boolean IS TRUE);
END $$;

-- Returns each table that the list names, with its entry.
CREATE FUNCTION ces_internal.named_tables(list jsonb) RETURNS TABLE (relid regclass, entry jsonb)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    named regclass[];
    entries jsonb[];
    detail text;
    hint text;
BEGIN
    FOR entry IN SELECT e FROM jsonb_array_elements(list) AS e WHERE NOT ces_internal.is_pattern_entry(e) LOOP
        relid := ces_internal.require_object(entry->>'object_name');
        named := named || relid;
        entries := entries || entry;
        RETURN NEXT;
    END LOOP;

    SELECT n.relid, n.entry INTO relid, entry
    FROM (SELECT u.*, row_number() OVER (PARTITION BY u.relid::oid ORDER BY place) AS mention
          FROM unnest(named, entries) WITH ORDINALITY AS u (relid, entry, place)) AS n
    WHERE mention > 1 ORDER BY place LIMIT 1;
    IF FOUND THEN
        PERFORM ces_internal.fail('duplicate_object', NULL, format('table %s is listed twice', relid), 'Leave one out.');
    END IF;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(entry->>'path', SQLSTATE, SQLERRM, detail, hint);
END $$;

-- Returns each table that the list means, with its entry, and with the pattern that decides it if it is not named.
CREATE FUNCTION ces_internal.listed_tables(g ces.group_config, list jsonb, patterns jsonb)
RETURNS TABLE (relid regclass, entry jsonb, pattern text) LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    WITH named AS MATERIALIZED (SELECT * FROM ces_internal.named_tables(list))
    SELECT n.relid, n.entry, NULL FROM named AS n
    UNION ALL
    SELECT * FROM ces_internal.matched_tables(g, patterns, ARRAY(SELECT n.relid FROM named AS n)) WHERE patterns <> '[]';
END $$;

-- "former" is the table's row, if it has one, "was" its settings, and "t" what the patterns know of it.
CREATE FUNCTION ces_internal.plan_member(g ces.group_config, relid regclass, entry jsonb, pattern text, former ces.group_member,
                                         was jsonb, t ces.pattern_table, group_changes jsonb) RETURNS ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := entry - ARRAY['path', 'object_name'];
    is_replaced boolean;
    changes jsonb;
BEGIN
    -- A table that a pattern cannot take in is a gap, and no error.
    IF was IS NULL AND pattern IS NOT NULL AND (t.state = 'missed' OR (SELECT relpersistence FROM pg_class WHERE oid = relid) = 'u') THEN
        RETURN NULL;
    ELSIF was IS NULL THEN
        PERFORM ces_internal.check_trackable(relid), ces_internal.require_table_owner(relid);
        changes := ces_internal.wanted_settings(g, relid, entry, pattern, former);
        RETURN ces_internal.new_step('create', 'table', g.name, relid,
                                     CASE WHEN pattern IS NULL THEN given ELSE jsonb_build_object('pattern', pattern) END, entry, pattern => pattern);
    END IF;

    is_replaced := ces_internal.replaces_group(group_changes);
    IF NOT is_replaced AND t.pattern IS NOT DISTINCT FROM pattern
       AND (CASE WHEN pattern IS NULL THEN ces_internal.member_defaults(g, given) || jsonb_build_object('snapshot', former.mirrored) || given = was
                 ELSE t.settings = given AND NOT coalesce(group_changes, '{}') ?| ARRAY['ddl_events', 'max_column_size_kb'] END) THEN
        RETURN NULL;
    END IF;

    -- The table may have renamed the column since.
    g.partition_column := CASE WHEN group_changes ? 'partition_key_column_name' THEN g.partition_column ELSE former.partition_column END;
    changes := ces_internal.differences(was || jsonb_build_object('pattern', t.pattern),
                                        ces_internal.wanted_settings(g, relid, entry, pattern, former) || jsonb_build_object('pattern', pattern));
    IF changes IS NULL AND NOT is_replaced THEN
        RETURN NULL;
    END IF;
    PERFORM ces_internal.require_table_owner(relid);
    RETURN ces_internal.new_step('change', 'table', g.name, relid, changes, entry, replaces => is_replaced, pattern => pattern);
END $$;

CREATE FUNCTION ces_internal.running_snapshots(g ces.group_config) RETURNS SETOF regclass STABLE
BEGIN ATOMIC
    SELECT relid::regclass FROM ces_internal.unfinished_snapshots WHERE group_id = (g).group_id;
END;

-- "g" is the group as it is to be, and "former" as it is.
CREATE FUNCTION ces_internal.plan_members(g ces.group_config, former ces.group_config, group_entry jsonb, group_changes jsonb)
RETURNS SETOF ces_internal.step LANGUAGE plpgsql AS $$
DECLARE
    patterns jsonb := ces_internal.checked_pattern_entries(g, group_entry->'tables');
    running regclass[] := ARRAY(SELECT ces_internal.running_snapshots(former));
    has_steps boolean := false;
    r record;
    s ces_internal.step;
    path text;
    detail text;
    hint text;
BEGIN
    g.group_id := former.group_id;
    FOR r IN SELECT l.entry, l.pattern, relid, o.m, o.settings,
                    (SELECT t FROM ces.pattern_table AS t
                     WHERE t.relid = coalesce(l.relid, o.relid) AND t.group_id = former.group_id AND t.state <> 'removed') AS t
             FROM ces_internal.listed_tables(g, group_entry->'tables', patterns) AS l
             FULL JOIN ces_internal.stored_members(former) AS o USING (relid) LOOP
        path := r.entry->>'path';
        IF r.entry IS NULL THEN
            PERFORM ces_internal.require_table_reader(former, r.relid, 'take a table out of');
            s := ces_internal.new_step('remove', 'table', former.name, r.relid,
                                       discards => CASE WHEN r.relid = ANY (running) THEN 'its unfinished snapshot' END);
        ELSE
            s := ces_internal.plan_member(g, r.relid, r.entry, r.pattern, r.m, r.settings, r.t, group_changes);
        END IF;
        IF s.action IS NOT NULL THEN
            has_steps := true;
            RETURN NEXT s;
        END IF;
        path := NULL;
    END LOOP;
    RETURN QUERY SELECT * FROM ces_internal.plan_patterns(g, patterns, group_entry->>'path', has_steps);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(path, SQLSTATE, SQLERRM, detail, hint);
END $$;

-- "group_changes" are the differences of the table's group, if it has any.
CREATE FUNCTION ces_internal.apply_member(s ces_internal.step, group_changes jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(quote_ident(s.name));
    -- The key that was chosen for a table holds only while the group has Debezium's keys.
    is_rekeyed boolean := (group_changes->'encoding'->>'from' LIKE 'Debezium%') <> ces_internal.has_debezium_keys(g);
BEGIN
    IF s.action = 'remove' THEN
        PERFORM ces_internal.remove_member(g, s.relid), ces_internal.forget_pattern_table(g, s.relid);
    ELSIF s.pattern IS NOT NULL THEN
        -- With no pattern of its own, it is one that set_patterns() has to change.
        PERFORM ces_internal.leave_to_patterns(g, s.relid);
        UPDATE ces.pattern_table SET pattern = '' WHERE relid = s.relid AND group_id = g.group_id;
    ELSE
        IF s.action = 'change' THEN
            UPDATE ces.group_member SET mirrored = false
            WHERE relid = s.relid AND group_id = g.group_id AND mirrored AND s.entry->'snapshot' = 'false';
            IF (group_changes ? 'partition_key_column_name') IS NOT TRUE THEN
                g.partition_column := (SELECT partition_column FROM ces.group_member WHERE relid = s.relid AND group_id = g.group_id);
            END IF;
        END IF;
        PERFORM ces_internal.put_member(g, s.relid, ces_internal.entry_settings(s.entry), keeps_history => is_rekeyed IS NOT TRUE);
        PERFORM ces_internal.take_from_patterns(g, s.relid);
    END IF;
END $$;
