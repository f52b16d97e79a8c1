-- Stores a group's patterns, and makes its tables match them.  README.md lists the states of ces.pattern_table.

-- Calls "body" with the rights and search path of the role that gave the group its patterns.  If that role is
-- gone, the database's owner stands in.
CREATE FUNCTION ces_internal.call_for_author(stream_group uuid, body regproc, argument anyelement) RETURNS anyelement
LANGUAGE plpgsql AS $$
DECLARE
    p ces.group_pattern;
BEGIN
    SELECT * INTO p FROM ces.group_pattern WHERE group_id = stream_group LIMIT 1;
    RETURN ces_internal.call_for(coalesce((SELECT oid FROM pg_roles WHERE rolname = p.author),
                                          (SELECT datdba FROM pg_database WHERE datname = current_database())),
                                 ARRAY(SELECT oid FROM unnest(p.search_path) WITH ORDINALITY AS s (nspname, place)
                                       JOIN pg_namespace USING (nspname) ORDER BY place),
                                 body, argument);
END $$;

-- This is only ever locked.  No maintenance locks a view, and no query of this one pins a claim too early.
CREATE VIEW ces_internal.pattern_lock AS SELECT;

-- Waits for the transactions that have made or altered a table, and keeps new ones waiting until we commit; see
-- ddl/patterns.c.
CREATE FUNCTION ces_internal.hold_off_ddl() RETURNS void
RETURN ces_internal.lock_writers_out('ces_internal.pattern_lock', for_good => true);

-- A table that had no row while it was out has missed nothing.
CREATE FUNCTION ces_internal.close_pattern_gap(t ces.pattern_table, has_rows boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.gap WHERE gap_id = t.gap_id AND NOT has_rows;
    UPDATE ces.gap SET to_lsn = ces_internal.full_lsn('stream', ces_internal.wal_end()) WHERE gap_id = t.gap_id;
END $$;

CREATE FUNCTION ces_internal.forget_pattern_table(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    t ces.pattern_table;
BEGIN
    DELETE FROM ces.pattern_table WHERE relid = member AND group_id = g.group_id RETURNING * INTO t;
    IF t.gap_id IS NOT NULL THEN
        PERFORM ces_internal.close_pattern_gap(t, ces_internal.has_rows(member));
    END IF;
END $$;

-- Call this when a table has been added by name.
CREATE FUNCTION ces_internal.take_from_patterns(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM ces.group_pattern WHERE group_id = g.group_id) THEN
        PERFORM ces_internal.forget_pattern_table(g, member);
        DELETE FROM ces.pattern_table
        WHERE group_id = g.group_id AND name = ces_internal.dotted_name(member) AND relid IS NULL;
    END IF;
END $$;

-- Call this when a table has been removed by name.  It stays out, and so does a table that takes its name.
CREATE FUNCTION ces_internal.keep_from_patterns(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.forget_pattern_table(g, member);
    INSERT INTO ces.pattern_table (relid, group_id, name, state)
    SELECT member, g.group_id, ces_internal.dotted_name(member), 'removed'
    WHERE EXISTS (SELECT FROM ces.group_pattern WHERE group_id = g.group_id);
END $$;

-- Undoes either of those.  The next set_patterns() then adds, changes or removes the table, as the patterns say.
CREATE FUNCTION ces_internal.leave_to_patterns(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF ces_internal.pattern_of(g.group_id, member) IS NULL THEN
        DELETE FROM ces.pattern_table
        WHERE group_id = g.group_id AND state = 'removed' AND (relid = member OR name = ces_internal.dotted_name(member));
        INSERT INTO ces.pattern_table (relid, group_id, name, state, pattern)
        SELECT relid, group_id, ces_internal.dotted_name(member), 'matched', '' FROM ces.group_member
        WHERE relid = member AND group_id = g.group_id;
    END IF;
END $$;

-- Adding a table by name can share it with the group's chooser.  A pattern never does.
CREATE FUNCTION ces_internal.require_chooser_reads(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF g.chosen_by IS NOT NULL AND NOT ces_internal.may_read_table(ces_internal.chooser_of(g), member) THEN
        PERFORM ces_internal.fail('insufficient_privilege', CES_ERROR_PERMISSION_DENIED,
                                  format('role %s may not read table %s, but chose where stream group "%s" sends it',
                                         ces_internal.chooser_of(g)::regrole, member, g.name),
                                  'Grant it SELECT, add the table by name, or leave the table out.');
    END IF;
END $$;

-- Adds the table or changes its settings.  A table that joins by itself sends the rows that it has already.
CREATE FUNCTION ces_internal.put_pattern_table(t ces.pattern_table) RETURNS ces.pattern_table
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := (SELECT c FROM ces.group_config AS c WHERE group_id = t.group_id);
    is_new boolean := NOT EXISTS (SELECT FROM ces.group_member WHERE relid = t.relid AND group_id = t.group_id);
    s ces_internal.table_settings;
    m ces.group_member;
BEGIN
    PERFORM ces_internal.require_chooser_reads(g, t.relid), ces_internal.claim_table(t.relid);
    s := ces_internal.ruled_settings(t);
    PERFORM ces_internal.put_member(g, t.relid, s), ces_internal.forget_pattern_table(g, t.relid);
    INSERT INTO ces.pattern_table SELECT t.*;

    IF ces_internal.has_column_rules(t) THEN
        SELECT * INTO m FROM ces.group_member WHERE relid = t.relid AND group_id = t.group_id;
        m := ces_internal.with_current_masks(ces_internal.with_numbers(ces_internal.with_ruled_names(m)));
        PERFORM ces_internal.check_selection_size(m), ces_internal.store_columns(m);
    END IF;
    IF is_new AND t.state = 'joined' AND s.snapshot::boolean IS NOT TRUE AND ces_internal.has_rows(t.relid) THEN
        PERFORM ces_internal.start_snapshot(g, t.relid, is_added => true, mirrors => false);
    END IF;
    RETURN t;
END $$;

-- Records that a table which a pattern wants is not streamed.  It has one gap, however often it fails.
CREATE FUNCTION ces_internal.miss_table(g ces.group_config, t ces.pattern_table, problem text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    why text := format('the table matches %s, but is not streamed: %s', t.pattern, problem);
BEGIN
    PERFORM ces_internal.remove_member(g, relid) FROM ces.group_member WHERE relid = t.relid AND group_id = g.group_id;
    DELETE FROM ces.pattern_table WHERE relid = t.relid AND group_id = g.group_id RETURNING gap_id INTO t.gap_id;
    UPDATE ces.gap SET reason = why, object_name = t.relid WHERE gap_id = t.gap_id;
    IF NOT FOUND THEN
        INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn)
        VALUES ('stream', g.name, t.relid, why, ces_internal.full_lsn('stream', ces_internal.wal_end()))
        RETURNING gap_id INTO t.gap_id;
        RAISE WARNING 'table % cannot join stream group "%": %', t.relid, g.name, problem
            USING HINT = 'ces.gap keeps a record. The table joins when an ALTER TABLE puts that right.';
    END IF;
    t.state := 'missed';
    INSERT INTO ces.pattern_table SELECT t.*;
END $$;

-- Returns whether the table is in.  The statement's author did not ask for this, so it gets none of our notices.
CREATE FUNCTION ces_internal.try_pattern_table(g ces.group_config, t ces.pattern_table) RETURNS boolean
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    PERFORM ces_internal.call_for_author(g.group_id, 'ces_internal.put_pattern_table', t);
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    PERFORM ces_internal.miss_table(g, t, SQLERRM);
    RETURN false;
END $$;

-- Returns the rules that keep hidden what a member hides, when its settings become these.  What the settings go on
-- saying themselves is left to them, so that a list of included columns can still take in a new one.
CREATE FUNCTION ces_internal.rules_to_inherit(m ces.group_member, t ces.pattern_table, settings jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF t.settings->'row_filter' = settings->'row_filter' AND t.inherited->'row_filter' IS NULL THEN
        m.row_filter := NULL;
    END IF;
    IF t.settings->'included_columns' = settings->'included_columns' AND t.inherited->'included_columns' IS NULL THEN
        m.excluded_columns := ARRAY(SELECT name FROM ces_internal.columns_of(m) WHERE is_hidden);
        m.included_columns := NULL;
    END IF;
    RETURN ces_internal.rules_of(m);
END $$;

-- Returns the row that a table is to have under a pattern.  A member goes on hiding what it hides, even columns
-- that were renamed since, unless someone has just given it other rules for columns or rows.
CREATE FUNCTION ces_internal.new_pattern_table(g ces.group_config, member regclass, pattern text, settings jsonb,
                                               is_asked_for boolean) RETURNS ces.pattern_table
LANGUAGE plpgsql STABLE AS $$
DECLARE
    t ces.pattern_table;
BEGIN
    SELECT * INTO t FROM ces.pattern_table WHERE relid = member AND group_id = g.group_id;
    IF is_asked_for AND EXISTS (SELECT FROM unnest('{included_columns, excluded_columns, column_masks, row_filter}'::text[]) AS key
                                WHERE t.settings IS NULL OR t.settings->key IS DISTINCT FROM settings->key) THEN
        t.inherited := NULL;
    ELSE
        t.inherited := coalesce((SELECT ces_internal.rules_to_inherit(m, t, settings) FROM ces.group_member AS m
                                 WHERE relid = member AND group_id = g.group_id), t.inherited);
    END IF;
    RETURN (member, g.group_id, ces_internal.dotted_name(member),
            CASE WHEN t.state IN ('matched', 'joined') THEN t.state
                 WHEN is_asked_for AND t.state IS NULL THEN 'matched' ELSE 'joined' END,
            pattern COLLATE "C", settings, t.inherited, NULL::uuid)::ces.pattern_table;
END $$;

-- Makes the changes that the stored patterns call for, and returns them.  A table that cannot be added is an error,
-- unless it is unlogged or has been missed before.
CREATE FUNCTION ces_internal.match_patterns(g ces.group_config) RETURNS TABLE (relid regclass, action text, pattern text)
LANGUAGE plpgsql AS $$
DECLARE
    settings jsonb;
    t ces.pattern_table;
BEGIN
    FOR relid, action, pattern, settings IN SELECT * FROM ces_internal.pattern_changes(g, ces_internal.stored_patterns(g))
                                            AS c ORDER BY c.action <> 'remove', ces_internal.dotted_name(c.relid) LOOP
        t := ces_internal.new_pattern_table(g, relid, pattern, settings, is_asked_for => true);
        IF action = 'remove' AND ces_internal.pattern_of(g.group_id, relid) IS NULL THEN
            PERFORM ces_internal.forget_pattern_table(g, relid);
            CONTINUE;
        ELSIF action = 'remove' THEN
            PERFORM ces_internal.require_table_reader(g, relid, 'take a table out of');
            PERFORM ces_internal.remove_member(g, relid), ces_internal.forget_pattern_table(g, relid);
        ELSIF action = 'retry' OR (SELECT relpersistence FROM pg_class WHERE oid = relid) = 'u' THEN
            CONTINUE WHEN NOT ces_internal.try_pattern_table(g, t);
            action := 'add';
        ELSE
            PERFORM ces_internal.put_pattern_table(t);
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;

-- Replaces the group's patterns, and returns what that did to its tables.  "entries" is as for checked_patterns().
-- Any pattern can widen what another takes in, so whoever changes one answers for them all.
CREATE FUNCTION ces_internal.set_patterns(g ces.group_config, entries jsonb) RETURNS TABLE (relid regclass, action text, pattern text)
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    patterns ces.group_pattern[] := ces_internal.checked_patterns(g, entries);
BEGIN
    IF ces_internal.pattern_entries(patterns) <> ces_internal.pattern_entries(ces_internal.stored_patterns(g)) THEN
        DELETE FROM ces.group_pattern WHERE group_id = g.group_id;
        INSERT INTO ces.group_pattern SELECT * FROM unnest(patterns);

        -- Most of the work is done before DDL has to wait.  The second round finds the tables made meanwhile.
        RETURN QUERY SELECT * FROM ces_internal.match_patterns(g);
        PERFORM ces_internal.hold_off_ddl();
    END IF;
    RETURN QUERY SELECT * FROM ces_internal.match_patterns(g);
    DELETE FROM ces.pattern_table WHERE group_id = g.group_id AND cardinality(patterns) = 0;
END $$;

-- Call this before dropping the group.
CREATE FUNCTION ces_internal.forget_patterns(g ces.group_config) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ces.group_pattern WHERE group_id = g.group_id;
    IF FOUND THEN
        PERFORM ces_internal.hold_off_ddl();
        DELETE FROM ces.pattern_table WHERE group_id = g.group_id;
    END IF;
END $$;

CREATE FUNCTION ces_internal.schema_pattern(schema_id oid) RETURNS text STABLE
RETURN ces_internal.checked_pattern(schema_id::regnamespace::text || '.*');

-- Returns how many tables it added.
CREATE FUNCTION ces_internal.follow_schema(g ces.group_config, schema_id oid, settings jsonb) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    entry jsonb := settings || jsonb_build_object('object_name', ces_internal.schema_pattern(schema_id));
    entries jsonb := ces_internal.pattern_entries(ces_internal.stored_patterns(g));
    former ces.group_pattern;
BEGIN
    SELECT * INTO former FROM ces.group_pattern WHERE group_id = g.group_id AND pattern = entry->>'object_name';
    IF FOUND THEN
        -- The routine has no parameters for columns and rows, so those settings stay.
        entries := jsonb_set(entries, ARRAY[(former.ordinal - 1)::text], former.settings || entry);
    ELSE
        entries := entries || entry;
    END IF;
    RETURN (SELECT count(*) FROM ces_internal.set_patterns(g, entries) WHERE action = 'add');
END $$;

-- The tables stay, as if they had been added by name.
CREATE FUNCTION ces_internal.stop_following_schema(g ces.group_config, schema_id oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    former ces.group_pattern;
BEGIN
    SELECT * INTO former FROM ces.group_pattern WHERE group_id = g.group_id AND pattern = ces_internal.schema_pattern(schema_id);
    IF FOUND THEN
        PERFORM ces_internal.hold_off_ddl();
        PERFORM ces_internal.forget_pattern_table(g, relid) FROM ces.pattern_table WHERE group_id = g.group_id AND pattern = former.pattern;
        PERFORM ces_internal.set_patterns(g, ces_internal.pattern_entries(ces_internal.stored_patterns(g)) - (former.ordinal - 1));
    END IF;
END $$;
