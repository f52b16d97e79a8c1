-- What DDL does to the tables that patterns take in: it makes them join, change their settings and leave.
-- All of this runs in the statement's own transaction, and none of it fails the statement.

-- Returns the member with the names that a statement's new columns call for.  This runs before they are announced.
-- When a member that was added by name gives its name up, what it hid is remembered for the table that takes it.
CREATE FUNCTION ces_internal.following_pattern(m ces.group_member, ddl ces_internal.ddl) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    t ces.pattern_table;
    vacated text := ddl.schema_name || '.' || ddl.table_name;
BEGIN
    IF NOT EXISTS (SELECT FROM ces.group_pattern WHERE group_id = m.group_id) THEN
        RETURN m;
    END IF;
    SELECT * INTO t FROM ces.pattern_table WHERE relid = m.relid AND group_id = m.group_id;

    IF ddl.changes[1]->>'operation' IN ('DROP_TABLE', 'RENAME_TABLE') THEN
        IF t.relid IS NULL AND ces_internal.rules_of(m) IS NOT NULL THEN
            DELETE FROM ces.pattern_table WHERE group_id = m.group_id AND name = vacated AND state = 'vacated';
            INSERT INTO ces.pattern_table (group_id, name, state, inherited)
            VALUES (m.group_id, vacated, 'vacated', ces_internal.rules_of(m));
        END IF;
    ELSIF ces_internal.has_column_rules(t)
          AND EXISTS (SELECT FROM unnest(ddl.changes) AS c WHERE c->>'operation' IN ('ADD_COLUMN', 'RENAME_COLUMN')) THEN
        RETURN ces_internal.call_for_author(m.group_id, 'ces_internal.with_ruled_names', m);
    END IF;
    RETURN m;
END $$;

CREATE FUNCTION ces_internal.send_rows_anew(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.start_snapshot(g, member, mirrors => false) FROM ces.group_member
    WHERE relid = member AND group_id = g.group_id AND NOT mirrored AND ces_internal.has_rows(member);
END $$;

-- Nobody asked for a table that joined by itself, and its maker may not have finished with it.  So it may be
-- given a key, renamed and dropped, even without ddl_events.  Returns whether the change is of that kind.
CREATE FUNCTION ces_internal.lets_pass(ddl ces_internal.ddl, g ces.group_config, m ces.group_member, change jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    operation text := change->>'operation';
BEGIN
    IF (operation IN ('DROP_TABLE', 'RENAME_TABLE') OR operation = 'CHANGE_KEY' AND change->'key' = '[]' AND NOT change ? 'respells') IS NOT TRUE THEN
        RETURN false;
    ELSIF NOT EXISTS (SELECT FROM ces.pattern_table WHERE relid = m.relid AND group_id = m.group_id AND state = 'joined') THEN
        RETURN false;
    ELSIF operation = 'CHANGE_KEY' AND ddl.is_guarded AND ddl.is_done THEN
        PERFORM ces_internal.send_rows_anew(g, m.relid);
    ELSIF operation = 'DROP_TABLE' AND NOT ddl.is_done AND NOT m.ddl_events THEN
        -- This is the last moment at which the rows can be seen.  Partitions have gone already.
        ddl.is_done := true;
        PERFORM ces_internal.record_ddl_gap(ddl, g.name, 'drop table ' || ces_internal.ddl_table(ddl)) FROM pg_class
        WHERE oid = m.relid AND (relkind = 'p' OR ces_internal.stores_rows(m.relid));
    END IF;
    RETURN true;
END $$;

-- Takes out a table that no pattern wants any longer.  If it has become a partition, its parent may send its rows.
CREATE FUNCTION ces_internal.let_table_go(g ces.group_config, member regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lsn bytea := ces_internal.full_lsn('stream', ces_internal.wal_end());
BEGIN
    IF ces_internal.pattern_of(g.group_id, member) IS NOT NULL THEN
        INSERT INTO ces.gap (feature, name, object_name, reason, from_lsn, to_lsn)
        SELECT 'stream', g.name, member, 'the table left the group, because it no longer matches a pattern', lsn, lsn
        WHERE ces_internal.has_rows(member)
          AND NOT EXISTS (SELECT FROM ces.group_member WHERE relid = ANY (ARRAY(SELECT ces_internal.lineage(member)))
                                                         AND group_id = g.group_id AND (relid <> member OR ddl_events));
        PERFORM ces_internal.remove_member(g, member);
        RAISE NOTICE 'table % has left stream group "%"', member, g.name;
    END IF;
    PERFORM ces_internal.forget_pattern_table(g, member);
END $$;

-- Returns the row with what the last table of its name hid, on top of what it has inherited already.
CREATE FUNCTION ces_internal.with_vacated_rules(t ces.pattern_table) RETURNS ces.pattern_table
LANGUAGE plpgsql STABLE AS $$
DECLARE
    vacated jsonb := (SELECT inherited FROM ces.pattern_table WHERE group_id = t.group_id AND name = t.name AND state = 'vacated' LIMIT 1);
BEGIN
    IF vacated IS NOT NULL THEN
        t.inherited := coalesce(t.inherited, '{}') || (
            SELECT jsonb_object_agg(key, CASE WHEN key = 'included_columns' OR t.inherited->>key = value THEN value
                                              WHEN key = 'row_filter' THEN concat('(' || (t.inherited->>key) || ') AND ', '(', value, ')')
                                              ELSE concat_ws(',', value, t.inherited->>key) END)
            FROM jsonb_each_text(vacated));
    END IF;
    RETURN t;
END $$;

-- Makes the group match its patterns as far as these tables go.
CREATE FUNCTION ces_internal.follow_tables(g ces.group_config, tables oid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    c record;
    t ces.pattern_table;
    renamed ces.pattern_table[] := ARRAY(
        SELECT o FROM ces.pattern_table AS o
        WHERE relid = ANY (tables::regclass[]) AND group_id = g.group_id AND state IN ('matched', 'joined')
          AND name <> ces_internal.dotted_name(relid));
BEGIN
    -- A name that someone took out of the group stays out, whichever table comes to have it.
    FOREACH t IN ARRAY renamed LOOP
        PERFORM ces_internal.let_table_go(g, t.relid) FROM ces.pattern_table
        WHERE group_id = g.group_id AND name = ces_internal.dotted_name(t.relid) AND state = 'removed' LIMIT 1;
    END LOOP;

    -- Under a new name, the same pattern's rules may hide other columns.
    UPDATE ces.pattern_table AS o SET pattern = '' FROM unnest(renamed) AS r WHERE o.relid = r.relid AND o.group_id = r.group_id;
    FOR c IN SELECT * FROM ces_internal.pattern_changes(g, ces_internal.stored_patterns(g), tables) AS p ORDER BY p.action <> 'remove' LOOP
        t := ces_internal.with_vacated_rules(ces_internal.new_pattern_table(g, c.relid, c.pattern, c.settings, is_asked_for => false));
        IF c.action = 'remove' THEN
            PERFORM ces_internal.let_table_go(g, c.relid);
        ELSIF ces_internal.try_pattern_table(g, t) AND c.action <> 'change' THEN
            RAISE NOTICE 'table % has joined stream group "%"', c.relid, g.name;
        END IF;
    END LOOP;
    PERFORM ces_internal.send_rows_anew(g, relid) FROM unnest(renamed) WHERE state = 'joined';

    -- A table that has been given away would stop the whole group at its next row.
    FOR t IN SELECT * FROM ces.pattern_table
             WHERE g.chosen_by IS NOT NULL AND relid = ANY (tables::regclass[]) AND group_id = g.group_id
               AND state IN ('matched', 'joined') AND NOT ces_internal.may_read_table(ces_internal.chooser_of(g), relid) LOOP
        PERFORM ces_internal.try_pattern_table(g, ces_internal.new_pattern_table(g, t.relid, t.pattern, t.settings, is_asked_for => false));
    END LOOP;
END $$;

-- Call this when a group goes on after its guards were off.
CREATE FUNCTION ces_internal.resume_patterns(g ces.group_config) RETURNS void
LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
BEGIN
    IF EXISTS (SELECT FROM ces.group_pattern WHERE group_id = g.group_id) THEN
        PERFORM ces_internal.hold_off_ddl();
        PERFORM ces_internal.follow_tables(g, ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'));
    END IF;
END $$;

CREATE FUNCTION ces_internal.forget_dropped_tables(dropped regclass[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.close_pattern_gap(t, has_rows => true) FROM ces.pattern_table AS t WHERE relid = ANY (dropped) AND state = 'missed';
    UPDATE ces.pattern_table SET relid = NULL WHERE relid = ANY (dropped) AND state = 'removed' AND name IS NOT NULL;
    DELETE FROM ces.pattern_table WHERE relid = ANY (dropped);
END $$;

-- Returns a value that changes whenever any group's patterns do.
CREATE FUNCTION ces_internal.all_patterns() RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RETURN (SELECT jsonb_agg(p ORDER BY group_id, pattern) FROM ces.group_pattern AS p);
    END IF;
    RETURN NULL;
END $$;

-- ddl/statement.c calls this after a statement, if there are patterns.  "reparented" are the tables that gained or
-- lost a parent.  The last two arguments come from the latest snapshot; see note_ddl().
CREATE FUNCTION ces_internal.follow_patterns(tables oid[], reparented oid[], dropped oid[], guarded text[], latest_patterns jsonb)
RETURNS void LANGUAGE plpgsql SET enable_seqscan = off SET jit = off AS $$
DECLARE
    g ces.group_config;
BEGIN
    PERFORM ces_internal.forget_dropped_tables(dropped::regclass[]) WHERE dropped <> '{}';
    IF tables = '{}' OR 'stream' <> ALL (guarded) THEN
        RETURN;
    ELSIF latest_patterns IS DISTINCT FROM ces_internal.all_patterns() THEN
        PERFORM ces_internal.fail('serialization_failure', NULL,
                                  'could not serialize access due to a concurrent change to a stream group''s patterns',
                                  'The transaction might succeed if retried.');
    END IF;

    FOR g IN SELECT * FROM ces.group_config AS c WHERE EXISTS (SELECT FROM ces.group_pattern WHERE group_id = c.group_id) ORDER BY name LOOP
        -- A detached partition is old data, which its parent's settings would no longer protect.
        INSERT INTO ces.pattern_table (relid, group_id, state)
        SELECT DISTINCT r, g.group_id, 'removed' FROM unnest(reparented) AS r
        WHERE NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = r)
          AND NOT EXISTS (SELECT FROM ces.group_member WHERE relid = r::regclass AND group_id = g.group_id)
        ON CONFLICT DO NOTHING;
        PERFORM ces_internal.follow_tables(g, ARRAY(SELECT DISTINCT f::oid FROM unnest(tables) AS t, ces_internal.family(t) AS f));
    END LOOP;
    PERFORM ces_internal.take_claims();
END $$;
