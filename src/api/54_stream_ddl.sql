-- Streaming's rules for DDL, and its announcements; see 30_ddl.sql.

CREATE FUNCTION ces_internal.announces_ddl(root regclass, group_name text) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id)
               WHERE m.relid = root AND g.name = group_name AND m.ddl_events);

-- Refuses a change after which a consumer's copy would be wrong with no sign of it.
CREATE FUNCTION ces_internal.guard_consumers(ddl ces_internal.ddl, group_name text, change jsonb) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.refuse_ddl(ddl, group_name, rule.number, rule.action || ' table ' || ces_internal.ddl_table(ddl),
                                    'Remove the table from the group first, or stream it with ddl_events => 1.')
    FROM (VALUES ('DROP_TABLE', true, 23662, 'drop'),
                 ('RENAME_TABLE', true, 23661, 'change the name or schema of'),
                 ('CHANGE_KEY', change->'key' = '[]', 23664, 'add a primary key to'),
                 ('CHANGE_KEY', change->'key' <> '[]', 23665, 'drop or change the primary key of'),
                 ('ALTER_COLUMN_TYPE', (change->'changes_values')::boolean, 23659,
                  format('compute new values for column "%s" of', change->>'column'))
         ) AS rule (operation, applies, number, action)
    WHERE rule.operation = change->>'operation' AND rule.applies;
END $$;

CREATE FUNCTION ces_internal.announce_ddl(ddl ces_internal.ddl, m ces.group_member, change jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    operation text := change->>'operation';
BEGIN
    IF operation LIKE '%INDEX' OR operation NOT LIKE 'TRUNCATE%' AND change->'has_rows' = 'false' THEN
        RETURN;
    END IF;
    -- Renaming a schema locks no table, so rows under the old name could still follow.
    IF operation = 'RENAME_TABLE' THEN
        PERFORM ces_internal.lock_writers_out(ddl.relid);
    END IF;
    PERFORM ces_internal.send_control(
        'ddl', ddl.relid, m.group_id, operation, array_to_json(ARRAY[ddl.schema_name, ddl.table_name])::text,
        (jsonb_build_object('db', current_database(), 'schema', ddl.schema_name, 'tbl', ddl.table_name)
         || (change - '{number, has_rows}'::text[]))::text);
END $$;

-- The columns that a membership names.
CREATE FUNCTION ces_internal.follow_column(ddl ces_internal.ddl, group_name text, m ces.group_member, change jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF change->>'column' IS DISTINCT FROM m.partition_column THEN
        RETURN;
    ELSIF change->>'operation' = 'DROP_COLUMN' THEN
        PERFORM ces_internal.refuse_ddl(ddl, group_name, 23659,
                                        format('drop column "%s" of table %s', m.partition_column, ces_internal.ddl_table(ddl)),
                                        'The group is partitioned by that column. Remove the table from the group first.');
    ELSIF change->>'operation' = 'RENAME_COLUMN' THEN
        UPDATE ces.group_member SET partition_column = change->>'new_column' WHERE relid = m.relid AND group_id = m.group_id;
        PERFORM ces_internal.invalidate(m.relid);
    END IF;
END $$;

CREATE FUNCTION ces_internal.stream_before_ddl(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.guard_consumers(ddl, g.name, ddl.changes[1])
    FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id)
    WHERE m.relid = ddl.relid AND NOT m.ddl_events ORDER BY g.name;
END $$;

CREATE FUNCTION ces_internal.stream_after_ddl(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT g.name, m AS member, c.change
             FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id),
                  unnest(ddl.changes) WITH ORDINALITY AS c (change, place)
             WHERE m.relid = ddl.relid ORDER BY g.name, c.place LOOP
        IF NOT (r.member).ddl_events THEN
            PERFORM ces_internal.guard_consumers(ddl, r.name, r.change);
        ELSIF ddl.is_guarded THEN
            PERFORM ces_internal.announce_ddl(ddl, r.member, r.change);
        END IF;
        PERFORM ces_internal.follow_column(ddl, r.name, r.member, r.change);
    END LOOP;

    IF ddl.changes[1]->>'operation' = 'DROP_TABLE' THEN
        DELETE FROM ces.group_member WHERE relid = ddl.relid;
    END IF;
END $$;

