-- Makes a group's patterns match a document; see stream/README.md for what they are.

-- Only a pattern can keep a regular expression for columns, so an entry that has one is a pattern even if it is one table's name.
CREATE FUNCTION ces_internal.is_pattern_entry(entry jsonb) RETURNS boolean IMMUTABLE
RETURN ces_internal.is_pattern(entry->>'object_name') OR entry @> '{"exclude": true}' OR entry @? 'strict $.* ? (@.type() == "array")';

-- Returns the list's patterns as they would be stored, each with its "path".
CREATE FUNCTION ces_internal.checked_pattern_entries(g ces.group_config, list jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    entry jsonb;
    checked jsonb;
    names text[];
    result jsonb[] := '{}';
    detail text;
    hint text;
BEGIN
    FOR entry IN SELECT e FROM jsonb_array_elements(list) AS e WHERE ces_internal.is_pattern_entry(e) LOOP
        checked := ces_internal.pattern_entries(ces_internal.checked_patterns(g, jsonb_build_array(entry - 'path')))->0;
        IF checked->>'object_name' = ANY (names) THEN
            PERFORM ces_internal.fail('duplicate_object', NULL, format('pattern %s is listed twice', checked->>'object_name'), 'Leave one out.');
        END IF;
        names := names || (checked->>'object_name');
        result := result || (checked || jsonb_build_object('path', entry->'path'));
    END LOOP;
    RETURN to_jsonb(result);
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    PERFORM ces_internal.fail_at(entry->>'path', SQLSTATE, SQLERRM, detail, hint);
END $$;

CREATE FUNCTION ces_internal.without_paths(entries jsonb) RETURNS jsonb IMMUTABLE
RETURN (SELECT coalesce(jsonb_agg(entry - 'path' ORDER BY place), '[]') FROM jsonb_array_elements(entries) WITH ORDINALITY AS e (entry, place));

-- Returns the tables that the patterns want beside the named ones.  The document overrules what was added to the group or
-- removed from it by name, so the patterns are asked as for a new group.  A detached partition stays out all the same.
CREATE FUNCTION ces_internal.matched_tables(g ces.group_config, patterns jsonb, named regclass[])
RETURNS TABLE (relid regclass, entry jsonb, pattern text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    -- A named table's partitions go with it.
    parents jsonb := to_jsonb(ARRAY(SELECT jsonb_build_object('object_name', c.oid::regclass) FROM pg_class AS c
                                    WHERE c.oid = ANY (named) AND c.relhassubclass));
    checked ces.group_pattern[] := ces_internal.checked_patterns(g, ces_internal.without_paths(patterns) || parents);
BEGIN
    RETURN QUERY
    SELECT w.relid, e - 'object_name', w.pattern
    FROM ces_internal.wanted_tables(NULL, checked) AS w JOIN jsonb_array_elements(patterns) AS e ON e->>'object_name' = w.pattern
    WHERE w.relid NOT IN (SELECT unnest(named))
      AND w.relid NOT IN (SELECT t.relid FROM ces.pattern_table AS t
                          WHERE t.group_id = g.group_id AND t.state = 'removed' AND t.name IS NULL AND t.relid IS NOT NULL);
END $$;

-- Returns a step to show for each pattern that differs, and one that is not shown, which sets them all.  That one is also
-- taken if a table has a step, or has been missed and may now be able to join.
CREATE FUNCTION ces_internal.plan_patterns(g ces.group_config, patterns jsonb, path text, tables_change boolean)
RETURNS SETOF ces_internal.step LANGUAGE plpgsql STABLE AS $$
DECLARE
    wanted jsonb := ces_internal.without_paths(patterns);
    was jsonb := ces_internal.exported_patterns(g);
    is_reordered boolean := wanted <> was AND wanted @> was AND was @> wanted;
BEGIN
    RETURN QUERY
    SELECT CASE WHEN w.entry IS NULL THEN 'remove' WHEN o.entry IS NULL THEN 'create' ELSE 'change' END, 'pattern', g.name,
           coalesce(w.entry, o.entry)->>'object_name',
           CASE WHEN o.entry IS NULL THEN w.entry - 'object_name'
                WHEN w.entry = o.entry THEN jsonb_build_object('position', jsonb_build_object('from', o.place, 'to', w.place))
                WHEN w.entry IS NOT NULL THEN ces_internal.differences(o.entry, w.entry) END,
           NULL, NULL, NULL::regclass, NULL::jsonb, false, NULL
    FROM jsonb_array_elements(wanted) WITH ORDINALITY AS w (entry, place)
    FULL JOIN jsonb_array_elements(was) WITH ORDINALITY AS o (entry, place) ON w.entry->'object_name' = o.entry->'object_name'
    WHERE w.entry IS DISTINCT FROM o.entry OR is_reordered AND w.place <> o.place;

    IF wanted <> was OR wanted <> '[]' AND tables_change
       OR EXISTS (SELECT FROM ces.pattern_table WHERE group_id = g.group_id AND state = 'missed') THEN
        RETURN NEXT ces_internal.new_step('change', 'patterns', g.name, entry => jsonb_build_object('path', path, 'entries', wanted));
    END IF;
END $$;

-- Returns the tables that it added.
CREATE FUNCTION ces_internal.apply_patterns(s ces_internal.step) RETURNS SETOF ces_internal.step
LANGUAGE plpgsql AS $$
DECLARE
    g ces.group_config := ces_internal.find_group(quote_ident(s.name));
BEGIN
    DELETE FROM ces.pattern_table WHERE group_id = g.group_id AND state = 'removed' AND name IS NOT NULL;
    RETURN QUERY
    SELECT n.* FROM ces_internal.set_patterns(g, s.entry->'entries') AS a,
                    ces_internal.new_step('create', 'table', g.name, a.relid, jsonb_build_object('pattern', a.pattern)) AS n
    WHERE a.action = 'add';
END $$;
