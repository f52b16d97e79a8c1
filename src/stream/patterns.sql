-- Reads a group's patterns, and says which of them decides each table.  Nothing here writes.
-- README.md describes the whole.

-- Returns the pattern as it is stored and shown.
CREATE FUNCTION ces_internal.checked_pattern(input text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    pattern text := btrim(input, E' \t\r\n');
    parts text[] := ces_internal.split_names(input, '.');
BEGIN
    IF ces_internal.regex_in(pattern) IS NOT NULL THEN
        PERFORM ces_internal.check_regex(ces_internal.regex_in(pattern), 'pattern ' || pattern);
        RETURN pattern;
    ELSIF cardinality(parts) IS DISTINCT FROM 2 THEN
        PERFORM ces_internal.fail('invalid_name', CES_ERROR_BAD_OBJECT_NAME, format('%s is not a pattern', quote_nullable(input)),
                                  'Write schema.table, with * for any characters, or a regular expression between slashes.');
    END IF;
    RETURN (SELECT string_agg(CASE WHEN part ~ '^[\w*]+$' THEN part ELSE quote_ident(part) END, '.') FROM unnest(parts) AS part);
END $$;

-- Returns whether an object_name is more than one table's name.
CREATE FUNCTION ces_internal.is_pattern(object_name text) RETURNS boolean IMMUTABLE
RETURN ces_internal.regex_in(btrim(object_name, E' \t\r\n')) IS NOT NULL OR strpos(object_name, '*') > 0;

-- A name comes first, then a regular expression that leaves tables out, as Debezium's exclude lists need.  The
-- rest count the characters that they spell out; of a regular expression's alternatives, the shortest.
CREATE FUNCTION ces_internal.specificity(pattern text, leaves_out boolean) RETURNS integer IMMUTABLE
RETURN CASE WHEN NOT ces_internal.is_pattern(pattern) THEN 2000000
            WHEN ces_internal.regex_in(pattern) IS NULL THEN length(translate(pattern, '*"', ''))
            WHEN leaves_out THEN 1000000
            ELSE (SELECT min(length(regexp_replace(regexp_replace(branch, '\\\W', '_', 'g'),
                                                   '\[[^]]*\]|\{[^}]*\}|\\\w|\W', '', 'g')))
                  FROM string_to_table(pattern, '|') AS branch) END;

-- "entries" is an array of objects: object_name, and either "exclude": true or any table settings.
CREATE FUNCTION ces_internal.checked_patterns(g ces.group_config, entries jsonb) RETURNS ces.group_pattern[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    known text[] := ARRAY(SELECT jsonb_object_keys(to_jsonb(ces_internal.plain_settings('{}'))));
    entry jsonb;
    p ces.group_pattern;
    result ces.group_pattern[] := '{}';
BEGIN
    p.group_id := g.group_id;
    p.author := pg_get_userbyid(ces_internal.caller());
    p.search_path := ARRAY(SELECT nspname FROM unnest(ces_internal.caller_schemas()) WITH ORDINALITY AS s (oid, place)
                           JOIN pg_namespace USING (oid) WHERE oid <> pg_my_temp_schema() ORDER BY place);
    FOR entry, p.ordinal IN SELECT * FROM jsonb_array_elements(jsonb_strip_nulls(entries)) WITH ORDINALITY LOOP
        p.pattern := ces_internal.checked_pattern(entry->>'object_name');
        p.leaves_out := (entry->>'exclude')::boolean IS TRUE;
        p.specificity := ces_internal.specificity(p.pattern, p.leaves_out);
        p.settings := entry - '{object_name, exclude}'::text[];
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('pattern %s cannot have "%s"', p.pattern, key),
                                  CASE WHEN p.leaves_out THEN 'A pattern that leaves tables out has no settings.'
                                       ELSE format('The settings are %s.', array_to_string(known, ', ')) END)
        FROM jsonb_object_keys(p.settings) AS key WHERE p.leaves_out OR key <> ALL (known);
        PERFORM ces_internal.with_event_settings(g, NULL, ces_internal.plain_settings(p.settings)),
                ces_internal.check_column_rules(p.settings);
        result := result || p;
    END LOOP;

    PERFORM ces_internal.fail('duplicate_object', NULL, format('pattern %s is given twice', pattern), 'Give it once, with all of its settings.')
    FROM unnest(result) GROUP BY pattern HAVING count(*) > 1;
    RETURN result;
END $$;

CREATE FUNCTION ces_internal.stored_patterns(g ces.group_config) RETURNS ces.group_pattern[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ARRAY(SELECT p FROM ces.group_pattern AS p WHERE group_id = g.group_id ORDER BY ordinal);
END $$;

-- The reverse of checked_patterns().
CREATE FUNCTION ces_internal.pattern_entries(patterns ces.group_pattern[]) RETURNS jsonb STABLE
RETURN (SELECT coalesce(jsonb_agg(jsonb_build_object('object_name', pattern)
                                  || CASE WHEN leaves_out THEN '{"exclude": true}' ELSE settings END ORDER BY ordinal), '[]')
        FROM unnest(patterns));

-- Returns the pattern by which a member came, or NULL if it was added by name.
CREATE FUNCTION ces_internal.pattern_of(stream_group uuid, member regclass) RETURNS text STABLE
RETURN (SELECT pattern FROM ces.pattern_table WHERE relid = member AND group_id = stream_group AND state IN ('matched', 'joined'));

CREATE FUNCTION ces_internal.like_pattern(part text) RETURNS text IMMUTABLE
RETURN replace(regexp_replace(ces_internal.fold(part), '[\\%_]', '\\\&', 'g'), '*', '%');

-- Returns the place in "patterns" of the most specific one that matches each of these tables.  Each pattern meets
-- all tables in turn, since the server keeps only a few regular expressions compiled.
CREATE FUNCTION ces_internal.best_matches(patterns ces.group_pattern[], tables oid[]) RETURNS TABLE (relid oid, ordinal integer)
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    RETURN QUERY
    WITH candidate AS MATERIALIZED (
        SELECT c.oid, ces_internal.fold(n.nspname) AS schema_name, ces_internal.fold(c.relname) AS table_name
        FROM unnest(tables) AS given (oid) JOIN pg_class AS c USING (oid) JOIN pg_namespace AS n ON n.oid = c.relnamespace
        WHERE n.nspname NOT IN ('ces', 'cdc', 'information_schema') AND n.nspname NOT LIKE 'pg\_%'
          AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
          AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_namespace'::regclass AND objid = n.oid AND deptype = 'e')),
    entry AS MATERIALIZED (
        SELECT p.ordinal, p.specificity, p.leaves_out, ces_internal.is_pattern(p.pattern) AS is_pattern,
               ces_internal.regex_in(p.pattern) COLLATE "default" AS regex, parts,
               ces_internal.like_pattern(parts[1]) AS schema_like, ces_internal.like_pattern(parts[2]) AS table_like
        FROM unnest(patterns) AS p, ces_internal.split_names(p.pattern COLLATE "default", '.') AS parts)
    SELECT DISTINCT ON (m.oid) m.oid, m.ordinal
    FROM (SELECT c.oid, e.* FROM entry AS e JOIN candidate AS c
          ON (c.schema_name, c.table_name) = (ces_internal.fold(e.parts[1]), ces_internal.fold(e.parts[2])) WHERE NOT e.is_pattern
          UNION ALL
          SELECT unnest(ARRAY(SELECT c.oid FROM candidate AS c
                              WHERE CASE WHEN e.regex IS NULL THEN c.schema_name LIKE e.schema_like AND c.table_name LIKE e.table_like
                                         ELSE c.schema_name || '.' || c.table_name ~* e.regex END)), e.*
          FROM entry AS e WHERE e.is_pattern) AS m
    ORDER BY m.oid, m.specificity DESC, m.leaves_out DESC, m.ordinal;
END $$;

-- Returns the tables that the patterns want in the group, each with the pattern that decides its settings.  With
-- NULL for "tables", all are considered.  A partition or a child goes with a table above it that is matched, or
-- is a member, unless an entry is its very name.
--
-- This runs for one new table, and for all of a database's.  OFFSET 0 keeps each test a lookup of that table, where the
-- planner would read the whole group; IS TRUE has it hash the list, where it would go through it for each table.
CREATE FUNCTION ces_internal.wanted_tables(g ces.group_config, patterns ces.group_pattern[], tables oid[] DEFAULT NULL)
RETURNS TABLE (relid regclass, pattern text, settings jsonb) LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    tables := coalesce(tables, ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p') AND relpersistence <> 't'));
    RETURN QUERY
    WITH descent AS MATERIALIZED (
        SELECT t.oid AS heir, a::oid AS forebear FROM unnest(tables) AS t (oid), ces_internal.lineage(t.oid) AS a
        WHERE EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid) AND a <> t.oid),
    best AS MATERIALIZED (SELECT * FROM ces_internal.best_matches(patterns, tables || ARRAY(SELECT forebear FROM descent)))
    SELECT b.relid::regclass, p.pattern COLLATE "default", p.settings
    FROM best AS b JOIN unnest(patterns) AS p USING (ordinal)
    WHERE (b.relid IN (SELECT unnest(tables))) IS TRUE AND NOT p.leaves_out
      AND (NOT ces_internal.is_pattern(p.pattern)
           OR b.relid NOT IN (SELECT heir FROM descent
                              WHERE forebear IN (SELECT o.relid FROM best AS o)
                                 OR EXISTS (SELECT FROM ces.group_member AS m
                                            WHERE m.relid = forebear::regclass AND m.group_id = g.group_id OFFSET 0)))
      AND NOT EXISTS (SELECT FROM ces.pattern_table AS t
                      WHERE t.relid = b.relid::regclass AND t.group_id = g.group_id AND t.state = 'removed' OFFSET 0)
      AND (ces_internal.pattern_of(g.group_id, b.relid) IS NOT NULL
           OR NOT EXISTS (SELECT FROM ces.pattern_table AS t
                          WHERE t.group_id = g.group_id AND t.name = ces_internal.dotted_name(b.relid) AND t.state = 'removed' OFFSET 0));
END $$;

-- Returns what it would take to make the group's tables match the patterns.  The action is 'add', 'change',
-- 'remove', or 'retry' for a table that could not join before.  Members that were added by name are left alone.
CREATE FUNCTION ces_internal.pattern_changes(g ces.group_config, patterns ces.group_pattern[], tables oid[] DEFAULT NULL)
RETURNS TABLE (relid regclass, action text, pattern text, settings jsonb) LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    RETURN QUERY
    SELECT coalesce(w.relid, t.relid),
           CASE WHEN w.relid IS NULL THEN 'remove' WHEN t.relid IS NULL THEN 'add'
                WHEN t.state = 'missed' THEN 'retry' ELSE 'change' END,
           w.pattern, w.settings
    FROM ces_internal.wanted_tables(g, patterns, tables) AS w
    FULL JOIN (SELECT o.* FROM ces.pattern_table AS o
               WHERE o.relid = ANY (coalesce(tables, ARRAY(SELECT oid FROM pg_class WHERE relkind IN ('r', 'p')))::regclass[])
                 AND o.group_id = g.group_id AND o.state IN ('matched', 'joined', 'missed')) AS t ON t.relid = w.relid
    WHERE CASE WHEN t.relid IS NULL THEN NOT EXISTS (SELECT FROM ces.group_member AS m WHERE m.relid = w.relid AND m.group_id = g.group_id OFFSET 0)
               ELSE t.state = 'missed' OR (t.pattern, t.settings) IS DISTINCT FROM (w.pattern, w.settings) END
    ORDER BY ces_internal.dotted_name(coalesce(w.relid, t.relid)) COLLATE "C";
END $$;

CREATE VIEW ces.stream_patterns AS
SELECT g.name AS stream_group_name, p.pattern, p.leaves_out AS exclude, p.settings, p.author AS role_name,
       (SELECT count(*) FROM ces.pattern_table AS t
        WHERE (t.group_id, t.pattern) = (p.group_id, p.pattern) AND t.state IN ('matched', 'joined') AND t.relid IS NOT NULL) AS table_count,
       ARRAY(SELECT t.relid FROM ces.pattern_table AS t
             WHERE (t.group_id, t.pattern) = (p.group_id, p.pattern) AND t.state = 'missed' AND t.relid IS NOT NULL ORDER BY t.name) AS missed_tables
FROM ces.group_pattern AS p JOIN ces.group_config AS g USING (group_id);
COMMENT ON VIEW ces.stream_patterns IS 'the patterns by which tables join each stream group, and the tables that could not';
GRANT SELECT ON ces.stream_patterns TO pg_database_owner;
