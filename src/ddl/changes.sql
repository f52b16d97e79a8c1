-- Works out what a statement did to a table by comparing shapes of it, which holds however the
-- statement was spelled.  A shape is a table's name, columns, unique indexes and trackers, as jsonb.
-- A note is a shape from before the statement, together with what the statement meant to do.

-- Under REPEATABLE READ, a query can see two versions of one catalog row: the one that another
-- transaction has since replaced, and our own update of its successor.  So a shape lists the catalog
-- rows that it was made from, which lets note_ddl() see that it is stale.
CREATE FUNCTION ces_internal.catalog_rows(relation oid) RETURNS tid[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT unnest(ARRAY[c.ctid, n.ctid])
                 FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = relation
                 UNION ALL SELECT ctid FROM pg_attribute WHERE attrelid = relation AND attnum > 0
                 UNION ALL SELECT unnest(ARRAY[i.ctid, x.ctid])
                 FROM pg_index AS i JOIN pg_class AS x ON x.oid = i.indexrelid WHERE i.indrelid = relation
                 ORDER BY 1);
END $$;

-- Returns the table's shape, or NULL if there is no such table.  "above" goes through pg_inherits,
-- because lineage() stops at a partition that is being detached.  The first two settings keep a bound
-- alike in all sessions; see apply_tracking() for the others.
CREATE FUNCTION ces_internal.table_shape(relation oid) RETURNS jsonb
LANGUAGE plpgsql STABLE SET datestyle = 'ISO' SET timezone = 'UTC' SET enable_seqscan = off SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    above oid[] := ARRAY(SELECT ces_internal.lineage(inhparent) FROM pg_inherits WHERE inhrelid = relation);
BEGIN
    RETURN (
        SELECT jsonb_build_object(
            'relid', c.oid, 'schema', n.nspname, 'name', c.relname, 'bound', pg_get_expr(c.relpartbound, 0),
            'rows', ces_internal.catalog_rows(relation),
            'trackers', ARRAY(SELECT jsonb_build_object('relid', t.relid::oid, 'feature', t.feature, 'name', t.name)
                              FROM ces.tracker AS t WHERE t.relid = ANY (above || relation)
                              ORDER BY t.relid, t.feature, t.name),
            'columns', (SELECT coalesce(jsonb_object_agg(attnum, jsonb_strip_nulls(jsonb_build_object(
                                   'column', attname, 'number', attnum, 'type', format_type(atttypid, atttypmod),
                                   'collation', attcollation, 'is_virtual', nullif(attgenerated = 'v', false)))), '{}')
                        FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped),
            'indexes', ARRAY(SELECT jsonb_build_object('oid', x.oid, 'index', x.relname,
                                                       'numbers', ces_internal.index_key(i),
                                                       'is_key', ces_internal.is_table_key(i))
                             FROM pg_index AS i JOIN pg_class AS x ON x.oid = i.indexrelid
                             WHERE i.indrelid = relation AND i.indisunique ORDER BY x.oid))
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = relation LIMIT 1);
END $$;

CREATE FUNCTION ces_internal.change(operation text, particulars jsonb DEFAULT '{}') RETURNS jsonb STABLE
RETURN jsonb_build_object('operation', operation) || particulars;

CREATE FUNCTION ces_internal.column_names(shape jsonb, numbers jsonb) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT shape->'columns'->number->>'column' FROM jsonb_array_elements_text(numbers) AS number);

-- Returns what the notes' intents say of a column's values, as fields of ALTER_COLUMN_TYPE.
CREATE FUNCTION ces_internal.effect_on_values(notes jsonb[], column_name text) RETURNS jsonb STABLE
RETURN (SELECT jsonb_strip_nulls(jsonb_build_object(
                   'changes_values', coalesce(bool_or(e.intent = 'rewrite column'), false),
                   'respells', (array_agg(e.respells ORDER BY e.rank))[1]))
        FROM unnest(notes) AS n
        JOIN (VALUES (1, 'rewrite column', 'text'), (1, 'respell text', 'text'), (2, 'respell debezium', 'debezium'),
                     (3, 'respell schema', 'schema')) AS e (rank, intent, respells) ON e.intent = n->>'intent'
        WHERE n->>'subject' = column_name);

CREATE FUNCTION ces_internal.column_changes(was jsonb, is_now jsonb, notes jsonb[]) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    effects jsonb := (SELECT jsonb_object_agg(n->>'subject', ces_internal.effect_on_values(notes, n->>'subject'))
                      FROM unnest(notes) AS n WHERE n->>'subject' IS NOT NULL);
BEGIN
    RETURN QUERY
    SELECT ces_internal.change(c.operation, coalesce(o.value, n.value) || c.particulars)
    FROM jsonb_each(was->'columns') AS o FULL JOIN jsonb_each(is_now->'columns') AS n USING (key)
    CROSS JOIN coalesce(effects->(o.value->>'column'), '{"changes_values": false}') AS effect
    CROSS JOIN LATERAL (VALUES
        ('DROP_COLUMN', n.value IS NULL, '{}'),
        ('ADD_COLUMN', o.value IS NULL, '{}'),
        ('RENAME_COLUMN', o.value->'column' <> n.value->'column', jsonb_build_object('new_column', n.value->'column')),
        ('ALTER_COLUMN_TYPE', o.value->'type' <> n.value->'type' OR o.value->'collation' <> n.value->'collation'
                              OR effect ? 'respells' AND n.value IS NOT NULL,
         jsonb_build_object('new_type', n.value->'type', 'new_collation', n.value->'collation') || effect)
    ) AS c (operation, happened, particulars)
    WHERE c.happened ORDER BY key::integer;
END $$;

CREATE FUNCTION ces_internal.index_drop(shape jsonb, index jsonb) RETURNS jsonb STABLE
RETURN ces_internal.change('DROP_INDEX', jsonb_build_object(
    'index', index->'index', 'numbers', index->'numbers', 'columns', ces_internal.column_names(shape, index->'numbers')));

-- An index that was rebuilt, or that a constraint swapped for a twin, has not been dropped.
CREATE FUNCTION ces_internal.index_changes(was jsonb, is_now jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key_path CONSTANT jsonpath := '$.indexes[*] ? (@.is_key == true).numbers';
    old_key jsonb := jsonb_path_query_first(was, key_path);
    new_key jsonb := jsonb_path_query_first(is_now, key_path);
    index jsonb;
    successor jsonb;
BEGIN
    IF old_key IS DISTINCT FROM new_key THEN
        RETURN NEXT ces_internal.change('CHANGE_KEY', jsonb_build_object(
            'key', ces_internal.column_names(was, old_key), 'new_key', ces_internal.column_names(is_now, new_key)));
    END IF;

    FOR index IN SELECT jsonb_array_elements(was->'indexes') LOOP
        SELECT n INTO successor FROM jsonb_array_elements(is_now->'indexes') AS n
        WHERE n->'numbers' = index->'numbers'
          AND (n->'oid' = index->'oid' OR n->'index' = index->'index' OR (n->'is_key')::boolean AND (index->'is_key')::boolean)
        ORDER BY n->'oid' = index->'oid' DESC;
        IF NOT FOUND THEN
            RETURN NEXT ces_internal.index_drop(was, index);
        ELSIF successor->'index' <> index->'index' THEN
            RETURN NEXT ces_internal.change('RENAME_INDEX', jsonb_build_object('index', index->'index',
                                                                               'new_index', successor->'index'));
        END IF;
    END LOOP;
END $$;

-- "notes" are all of one table, oldest first.
CREATE FUNCTION ces_internal.table_changes(notes jsonb[]) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    was jsonb := notes[1];
    is_now jsonb := ces_internal.table_shape((was->>'relid')::oid);
BEGIN
    IF is_now IS NULL THEN
        RETURN NEXT ces_internal.change('DROP_TABLE');
        RETURN;
    END IF;

    IF (was->'schema', was->'name') <> (is_now->'schema', is_now->'name') THEN
        RETURN NEXT ces_internal.change('RENAME_TABLE', jsonb_build_object('new_schema', is_now->'schema',
                                                                           'new_tbl', is_now->'name'));
    END IF;
    RETURN QUERY SELECT ces_internal.column_changes(was, is_now, notes);
    RETURN QUERY SELECT ces_internal.index_changes(was, is_now);
    RETURN QUERY SELECT ces_internal.key_schema_changes(was, is_now) WHERE was->'key_fields' <> 'null';
END $$;

CREATE FUNCTION ces_internal.partition_change(operation text, note jsonb, has_rows boolean) RETURNS jsonb STABLE
RETURN ces_internal.change(operation, jsonb_build_object(
    'partition_schema', note->'schema', 'partition', note->'name', 'bound', note->'bound', 'has_rows', has_rows));

-- Returns what "notes", all of tables below "root" or of its own truncation, mean for its rows.
-- A child that gains or loses one parent may stay below "root" through another.
CREATE FUNCTION ces_internal.row_changes(root regclass, notes jsonb[]) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    truncated oid[] := ARRAY(SELECT (n->>'relid')::oid FROM unnest(notes) AS n WHERE n->>'intent' = 'truncated');
BEGIN
    IF truncated <> '{}' AND NOT EXISTS (SELECT c.oid FROM ces_internal.family(root) AS member
                                         JOIN pg_class AS c ON c.oid = member AND c.relkind = 'r'
                                         EXCEPT SELECT unnest(truncated)) THEN
        RETURN NEXT ces_internal.change('TRUNCATE', jsonb_build_object('has_rows', ces_internal.has_rows(root)));
        RETURN;
    END IF;

    RETURN QUERY
    SELECT ces_internal.partition_change(o.operation, n,
                                         CASE WHEN n ? 'has_rows' THEN (n->'has_rows')::boolean
                                              WHEN o.intent = 'truncated' THEN ces_internal.stores_rows((n->>'relid')::oid)
                                              ELSE ces_internal.has_rows((n->>'relid')::oid) END)
    FROM unnest(notes) WITH ORDINALITY AS u (n, place)
    JOIN (VALUES ('truncated', 'TRUNCATE_PARTITION'), ('attached', 'ATTACH_PARTITION'), ('drop', 'DROP_PARTITION'),
                 ('detach', 'DETACH_PARTITION'), ('detach concurrently', 'DETACH_PARTITION'),
                 ('finish detaching', 'DETACH_PARTITION')) AS o (intent, operation) ON o.intent = n->>'intent'
    WHERE CASE WHEN (n->>'relid')::oid = root THEN o.intent = 'truncated'
               WHEN n->>'bound' IS NOT NULL THEN true
               WHEN o.intent = 'detach' THEN root NOT IN (SELECT ces_internal.lineage((n->>'relid')::oid))
               WHEN o.intent = 'attached' THEN NOT EXISTS (SELECT FROM unnest(notes) AS earlier
                                                           WHERE earlier->'relid' = n->'relid' AND earlier->>'intent' = 'detach')
               ELSE true END
    ORDER BY place;
END $$;

-- Returns the change that a note foretells for the tracked table "root", or NULL.
CREATE FUNCTION ces_internal.foreseen_change(root regclass, note jsonb) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    relid regclass := (note->>'relid')::oid;
BEGIN
    IF relid <> root THEN
        RETURN CASE WHEN note->>'intent' = 'detach concurrently'
                    THEN ces_internal.partition_change('DETACH_PARTITION', note, ces_internal.has_rows(relid)) END;
    ELSIF note->>'intent' IN ('retype column', 'rewrite column') OR note->>'intent' LIKE 'respell %' THEN
        RETURN (SELECT ces_internal.change('ALTER_COLUMN_TYPE', c.value
                           || jsonb_build_object('new_type', coalesce(note->>'new_type', c.value->>'type'))
                           || ces_internal.effect_on_values(ARRAY[note], note->>'subject'))
                FROM jsonb_each(note->'columns') AS c WHERE c.value->'column' = note->'subject');
    ELSIF note->>'intent' = 'drop index' THEN
        RETURN (SELECT ces_internal.index_drop(note, i) FROM jsonb_array_elements(note->'indexes') AS i
                WHERE i->'index' = note->'subject');
    END IF;
    RETURN CASE WHEN note->>'intent' = 'drop' THEN ces_internal.change('DROP_TABLE') END;
END $$;
