-- Streaming's rules for DDL, and its announcements; see ddl/listeners.sql.

CREATE FUNCTION ces_internal.announces_ddl(root regclass, group_name text) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id)
               WHERE m.relid = root AND g.name = group_name AND m.ddl_events);

-- Returns the key as the group's consumers see it, given the table's own.  With a hidden column it is no key,
-- unless Debezium would send that column, and so it is with a mask that makes keys collide.
CREATE FUNCTION ces_internal.visible_key(g ces.group_config, m ces.group_member, table_key jsonb) RETURNS jsonb STABLE
RETURN (SELECT CASE WHEN EXISTS (SELECT FROM jsonb_array_elements_text(key) AS name
                                 WHERE NOT ces_internal.keeps_values_apart(ces_internal.mask_of(m, name))
                                    OR ces_internal.hides_column(m, name)
                                       AND NOT ((m).key_columns IS NOT NULL AND ces_internal.has_debezium_keys(g)))
                    THEN '[]' ELSE key END
        FROM coalesce(to_jsonb((m).key_columns), table_key) AS key);

-- Returns a change, other than of the key, as the group's consumers would see it, or NULL.  "was" and
-- "m" are the member before and after the statement.  A column can be renamed into sight or out of
-- it.  A partition's bound is left out, because it may show a hidden or masked column's values.
CREATE FUNCTION ces_internal.visible_change(ddl ces_internal.ddl, was ces.group_member, m ces.group_member, change jsonb)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    operation text := change->>'operation';
    number integer := CASE WHEN ddl.is_guarded THEN change->>'number' END;
    new_name text := coalesce(change->>'new_column', change->>'column');
    was_sent boolean := operation <> 'ADD_COLUMN' AND NOT ces_internal.hides_column(was, change->>'column', number);
    is_sent boolean := operation <> 'DROP_COLUMN' AND NOT ces_internal.hides_column(m, new_name, number);
BEGIN
    -- No record has a virtual generated column.
    IF change ? 'is_virtual' THEN
        RETURN NULL;
    ELSIF coalesce(m.included_columns, m.excluded_columns, m.masks) IS NULL THEN
        RETURN change;
    END IF;
    change := ces_internal.masked_change(m.relid, change, ces_internal.mask_of(was, change->>'column', number),
                                         ces_internal.mask_of(m, new_name, number));
    RETURN CASE WHEN new_name IS NULL OR was_sent AND is_sent THEN change - 'bound'
                WHEN was_sent THEN change - 'new_column' || '{"operation": "DROP_COLUMN"}'
                WHEN is_sent THEN change - 'new_column' || jsonb_build_object('operation', 'ADD_COLUMN', 'column', new_name) END;
END $$;

CREATE FUNCTION ces_internal.common_value(relid regclass, column_name text, is_new boolean,
                                          OUT is_common boolean, OUT is_stored boolean, OUT value text)
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_common_value';

-- Returns the fields of an ADD_COLUMN that say what the existing rows have in the column: the one value of
-- them all, or else that the consumer cannot know.  An earlier library cannot look, and under a mask we must not.
CREATE FUNCTION ces_internal.added_values(m ces.group_member, column_name text, is_new boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    is_common boolean;
    is_stored boolean;
    value text;
BEGIN
    IF ces_internal.version_problem() IS NULL AND ces_internal.mask_of(m, column_name) IS NULL THEN
        SELECT * INTO is_common, is_stored, value FROM ces_internal.common_value(m.relid, column_name, is_new);
    ELSE
        is_common := NOT ces_internal.has_rows(m.relid);
    END IF;
    -- A value that is not just the default may be that of rows which a filter, or a partition's own settings, keep in.
    IF NOT is_common OR octet_length(value) > m.max_column_size_kb * 1024::bigint
       OR is_stored AND value IS NOT NULL AND EXISTS (
           SELECT FROM ces.group_member AS o
           WHERE o.relid = ANY (ARRAY(SELECT ces_internal.family(m.relid))) AND o.group_id = m.group_id
             AND (o.row_filter IS NOT NULL OR o.relid <> m.relid)) THEN
        RETURN '{"changes_values": true}';
    END IF;
    RETURN jsonb_build_object('changes_values', false, 'value', value);
END $$;

-- Returns whether a change gives an existing row's records another key, or another "pkkey".  Debezium's
-- key is an object, so it has the columns' names too.
CREATE FUNCTION ces_internal.respells_key(g ces.group_config, was ces.group_member, m ces.group_member, key jsonb,
                                          change jsonb)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    column_name text := change->>'column';
    mask text := ces_internal.mask_of(was, column_name);
BEGIN
    -- While the table lacks the column that the group is partitioned by, its records have an empty key.
    IF column_name = was.partition_column AND (change->>'operation' IN ('ADD_COLUMN', 'DROP_COLUMN')
                                               OR ces_internal.hides_column(m, m.partition_column))
       OR change->>'new_column' = was.partition_column THEN
        RETURN m.ddl_events AND ces_internal.has_rows(m.relid);
    ELSIF change->>'respells' = 'text' OR mask IS DISTINCT FROM ces_internal.mask_of(m, coalesce(change->>'new_column', column_name)) THEN
        RETURN key ? column_name OR column_name = was.partition_column;
    END IF;
    RETURN key ? column_name AND ces_internal.has_debezium_keys(g)
           AND (ces_internal.partition_schemes())[g.partition_scheme] <> 'None'
           AND CASE change->>'operation' WHEN 'RENAME_COLUMN' THEN ces_internal.has_rows(m.relid)
                    ELSE mask IS NULL AND (change->>'respells' = 'debezium'
                                           OR change->>'respells' = 'schema' AND ces_internal.has_key_schemas(g)) END;
END $$;

-- Returns the CHANGE_KEY that the group's consumers would see, or NULL.  They may see one though the
-- table keeps its primary key.
CREATE FUNCTION ces_internal.visible_key_change(ddl ces_internal.ddl, g ces.group_config, was ces.group_member,
                                                m ces.group_member)
RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    real_change jsonb := (SELECT c FROM unnest(ddl.changes) AS c WHERE c->>'operation' = 'CHANGE_KEY');
    old_key jsonb := real_change->'key';
    new_key jsonb := real_change->'new_key';
    has_other_columns boolean := was.key_numbers IS DISTINCT FROM m.key_numbers OR m.key_columns IS NULL AND real_change IS NOT NULL;
BEGIN
    IF real_change IS NULL THEN
        SELECT coalesce(jsonb_agg(coalesce(c->>'column', a.attname) ORDER BY k.place), '[]'),
               coalesce(jsonb_agg(a.attname ORDER BY k.place), '[]')
        INTO old_key, new_key
        FROM pg_index AS x CROSS JOIN unnest(ces_internal.index_key(x)) WITH ORDINALITY AS k (number, place)
        JOIN pg_attribute AS a ON a.attrelid = x.indrelid AND a.attnum = k.number
        LEFT JOIN unnest(ddl.changes) AS c ON c->>'operation' = 'RENAME_COLUMN' AND c->>'new_column' = a.attname
        WHERE x.indrelid = m.relid AND ces_internal.is_table_key(x);
    END IF;
    old_key := ces_internal.visible_key(g, was, old_key);
    new_key := ces_internal.visible_key(g, m, new_key);

    -- No consumer has a row of an empty table under no key.
    IF old_key = '[]' AND new_key <> '[]' AND NOT ces_internal.has_rows(m.relid) THEN
        RETURN NULL;
    ELSIF old_key <> new_key AND (has_other_columns OR '[]' IN (old_key, new_key)) THEN
        RETURN ces_internal.change('CHANGE_KEY', jsonb_build_object('key', old_key, 'new_key', new_key));
    END IF;
    RETURN (SELECT ces_internal.change('CHANGE_KEY', jsonb_build_object('key', old_key, 'new_key', new_key,
                                                                        'respells', c->'column'))
            FROM unnest(ddl.changes) AS c WHERE ces_internal.respells_key(g, was, m, old_key, c) LIMIT 1);
END $$;

-- Refuses to take away the column that the group is partitioned by, unless that can be announced.
CREATE FUNCTION ces_internal.guard_partition_column(ddl ces_internal.ddl, group_name text, was ces.group_member, change jsonb,
                                                    seen jsonb)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    subject text := format('column "%s" of table %s', change->>'column', ces_internal.ddl_table(ddl));
BEGIN
    IF (change->>'column' = was.partition_column AND seen->>'operation' = 'DROP_COLUMN') IS NOT TRUE THEN
        RETURN;
    ELSIF was.ddl_events THEN
        RAISE WARNING 'stream group "%" was partitioned by %', group_name, subject
            USING DETAIL = 'The table''s records have an empty key until it has such a column again.';
    ELSE
        PERFORM ces_internal.refuse_ddl(ddl, group_name, CES_ERROR_SCHEMA_CHANGE,
                                        CASE change->>'operation' WHEN 'DROP_COLUMN' THEN 'drop ' ELSE 'hide ' END || subject,
                                        'The group is partitioned by that column. Remove the table from the group first, or stream it with ddl_events => 1.');
    END IF;
END $$;

-- Refuses a change after which a consumer's copy would be wrong with no sign of it.
CREATE FUNCTION ces_internal.guard_consumers(ddl ces_internal.ddl, group_name text, m ces.group_member, change jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.refuse_ddl(ddl, group_name, rule.number, rule.action || ' table ' || ces_internal.ddl_table(ddl),
                                    'Remove the table from the group first, or stream it with ddl_events => 1.')
    FROM (VALUES ('DROP_TABLE', true, CES_ERROR_DROP_TABLE, 'drop'),
                 ('RENAME_TABLE', true, CES_ERROR_RENAME_TABLE, 'change the name or schema of'),
                 ('CHANGE_KEY', change ? 'respells', CES_ERROR_DROP_KEY,
                  format('change the record keys made from column "%s" of', change->>'respells')),
                 ('CHANGE_KEY', NOT change ? 'respells' AND change->'key' = '[]', CES_ERROR_ADD_KEY, 'add a primary key to'),
                 ('CHANGE_KEY', NOT change ? 'respells' AND change->'key' <> '[]', CES_ERROR_DROP_KEY,
                  CASE WHEN m.key_columns IS NULL THEN 'drop or change the primary key of' ELSE 'change the record key of' END),
                 ('ALTER_COLUMN_TYPE', (change->'changes_values')::boolean, CES_ERROR_SCHEMA_CHANGE,
                  format('compute new values for column "%s" of', change->>'column'))
         ) AS rule (operation, applies, number, action)
    WHERE rule.operation = change->>'operation' AND rule.applies;
END $$;

CREATE FUNCTION ces_internal.announce_ddl(ddl ces_internal.ddl, m ces.group_member, change jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    operation text := change->>'operation';
BEGIN
    IF operation LIKE '%INDEX' OR operation NOT LIKE 'TRUNCATE%' AND change->'has_rows' = 'false'
       OR change->'type' = change->'new_type' AND coalesce(change->>'respells', 'schema') = 'schema' THEN
        RETURN;
    END IF;
    -- Renaming a schema locks no table, so rows under the old name could still follow.
    IF operation = 'RENAME_TABLE' THEN
        PERFORM ces_internal.lock_writers_out(ddl.relid);
    END IF;
    PERFORM ces_internal.send_control(
        'ddl', ddl.relid, m.group_id, operation, array_to_json(ARRAY[ddl.schema_name, ddl.table_name])::text,
        (jsonb_build_object('db', current_database(), 'schema', ddl.schema_name, 'tbl', ddl.table_name)
         || (ces_internal.spelled_change(m, change) - '{number, has_rows, respells, collation, new_collation}'::text[]))::text);
END $$;

-- "change" is as the group's consumers would see it.
CREATE FUNCTION ces_internal.stream_change(ddl ces_internal.ddl, g ces.group_config, m ces.group_member, change jsonb)
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF change IS NOT NULL AND NOT ces_internal.lets_pass(ddl, g, m, change) THEN
        PERFORM ces_internal.guard_consumers(ddl, g.name, m, change) WHERE NOT m.ddl_events;
    END IF;
    IF change IS NOT NULL AND ddl.is_guarded AND ddl.is_done THEN
        PERFORM ces_internal.announce_ddl(ddl, m, change) WHERE m.ddl_events;
        PERFORM ces_internal.keep_mirrored(ddl, g, m, change);
    END IF;
    IF change->>'operation' = 'RENAME_TABLE' THEN
        PERFORM ces_internal.take_topic(g, m.relid, must_be_free => ddl.is_guarded AND g.topic LIKE '%{%');
    END IF;
END $$;

CREATE FUNCTION ces_internal.stream_changes(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was ces.group_member;
    m ces.group_member;
    g ces.group_config;
    change jsonb;
    seen jsonb;
    changes jsonb[] := ddl.changes;
BEGIN
    FOR was IN SELECT member.* FROM ces.group_member AS member JOIN ces.group_config USING (group_id)
               WHERE relid = ddl.relid ORDER BY name LOOP
        SELECT * INTO g FROM ces.group_config WHERE group_id = was.group_id;
        ddl.changes := ces_internal.with_sqlserver_respellings(changes, g, was);
        m := was;
        IF ddl.is_done THEN
            m := ces_internal.following_masks(ces_internal.following_columns(ces_internal.following_pattern(m, ddl), ddl), ddl);
        END IF;
        m := ces_internal.following_filter(g, ces_internal.following_key(g, m, ddl), ddl);

        FOR change IN SELECT c FROM unnest(ddl.changes) AS c WHERE c->>'operation' NOT IN ('CHANGE_KEY', 'RESPELL_KEY') LOOP
            seen := ces_internal.visible_change(ddl, was, m, change);
            PERFORM ces_internal.guard_partition_column(ddl, g.name, was, change, seen);
            IF seen->>'operation' = 'ADD_COLUMN' AND ddl.is_guarded AND (m.ddl_events OR m.mirrored) THEN
                seen := seen || ces_internal.added_values(m, seen->>'column', is_new => change->>'operation' = 'ADD_COLUMN');
            END IF;
            PERFORM ces_internal.stream_change(ddl, g, m, seen);
        END LOOP;
        PERFORM ces_internal.stream_change(ddl, g, was, ces_internal.visible_key_change(ddl, g, was, m));
        IF ddl.is_done AND m IS DISTINCT FROM was AND ddl.changes[1]->>'operation' IS DISTINCT FROM 'DROP_TABLE' THEN
            PERFORM ces_internal.store_columns(m);
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.stream_before_ddl(ddl ces_internal.ddl) RETURNS void
RETURN ces_internal.stream_changes(ddl);

CREATE FUNCTION ces_internal.stream_after_ddl(ddl ces_internal.ddl) RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.stream_changes(ddl);
    SELECT ces_internal.delete_member(m) FROM ces.group_member AS m
    WHERE relid = (ddl).relid AND (ddl).changes[1]->>'operation' = 'DROP_TABLE';
END;
