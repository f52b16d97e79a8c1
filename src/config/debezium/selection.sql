-- Which tables, columns and keys a connector sends.  Its lists are matched against the database as it is now.

CREATE FUNCTION ces_internal.seals(sealed bytea, secret text) RETURNS boolean
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_seals';

-- Returns the publication that limits what the connector gets.  Under "filtered", Debezium makes it follow the lists.
CREATE FUNCTION ces_internal.connector_publication(p jsonb) RETURNS pg_publication STABLE
RETURN (SELECT b FROM pg_publication AS b
        WHERE pubname = coalesce(p->>'publication.name', 'dbz_publication') AND lower(coalesce(p->>'plugin.name', 'pgoutput')) = 'pgoutput');

CREATE FUNCTION ces_internal.connector_schemas(p jsonb) RETURNS SETOF pg_namespace
LANGUAGE plpgsql STABLE AS $$
DECLARE
    included text := ces_internal.anchored(ces_internal.list_regex(p, 'schema.include.list'));
    excluded text := ces_internal.anchored(ces_internal.list_regex(p, 'schema.exclude.list'));
BEGIN
    RETURN QUERY SELECT * FROM pg_namespace
                 WHERE nspname !~ '^(pg_|(information_schema|ces|ces_internal|cdc|sys)$)'
                   AND (nspname::text COLLATE "default" ~* included) IS NOT FALSE AND (nspname::text COLLATE "default" ~* excluded) IS NOT TRUE;
END $$;

-- A partition's rows go under its own name, unless they are published by way of its root.
CREATE FUNCTION ces_internal.connector_tables(p jsonb) RETURNS regclass[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    included text := ces_internal.anchored(ces_internal.list_regex(p, 'table.include.list'));
    excluded text := ces_internal.anchored(ces_internal.list_regex(p, 'table.exclude.list'));
    publication pg_publication := ces_internal.connector_publication(p);
    by_root boolean := ces_internal.as_flag(p->'publish.via.partition.root') IS TRUE;
    result regclass[];
BEGIN
    PERFORM ces_internal.refuse_property('publication.name', 'the publication leaves out inserts, updates or deletes', 'ces sends all three.')
    WHERE NOT (publication.pubinsert AND publication.pubupdate AND publication.pubdelete);

    result := ARRAY(
        SELECT c.oid::regclass FROM pg_class AS c JOIN ces_internal.connector_schemas(p) AS n ON n.oid = c.relnamespace,
             concat(n.nspname, '.', c.relname) AS name
        WHERE c.relpersistence = 'p' AND c.relname <> 'spatial_ref_sys'
          AND CASE WHEN publication.oid IS NOT NULL THEN c.oid IN (SELECT relid FROM pg_get_publication_tables(publication.pubname))
                   WHEN by_root THEN c.relkind IN ('r', 'p') AND NOT c.relispartition ELSE c.relkind = 'r' END
          AND (name COLLATE "default" ~* included) IS NOT FALSE AND (name COLLATE "default" ~* excluded) IS NOT TRUE
        ORDER BY name COLLATE "C");

    PERFORM ces_internal.refuse_property(CASE WHEN excluded IS NULL THEN 'table.include.list' ELSE 'table.exclude.list' END,
                                         format('it leaves out table %s, whose rows ces would send as those of its parent', inhrelid::regclass),
                                         'Have the lists take both tables, or neither.')
    FROM pg_inherits JOIN pg_class AS c ON c.oid = inhrelid
    WHERE NOT c.relispartition AND inhparent = ANY (result) AND inhrelid <> ALL (result);
    RETURN result;
END $$;

-- A document holds no secret, so the salt must be in a credential.  Only the caller's own are compared with it.
CREATE FUNCTION ces_internal.salt_credential(property text, salt text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    found_name text := (SELECT min(c.name) FROM ces.credential_config AS c JOIN ces.credential_secret AS s USING (secret_id)
                        WHERE CASE WHEN c.kind = 'Mask Secret' AND ces_internal.owns_credential(c) THEN ces_internal.seals(s.sealed, salt) END);
BEGIN
    PERFORM ces_internal.refuse_property(property, 'no credential of yours has its salt',
                                         'Call ces.create_credential(NAME, ''Mask Secret'', SALT) first, with any name.')
    WHERE found_name IS NULL;
    RETURN found_name;
END $$;

-- Returns the rules that go by a column's whole name.  "setting" is a table's parameter, and the first match decides a mask.
CREATE FUNCTION ces_internal.connector_rules(p jsonb) RETURNS TABLE (setting text, regex text, mask text, place bigint)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT l.setting, ces_internal.list_regex(p, l.property), NULL, 0::bigint
    FROM (VALUES ('included_columns', 'column.include.list'), ('excluded_columns', 'column.exclude.list')) AS l (setting, property) WHERE p ? l.property;

    RETURN QUERY
    SELECT 'column_masks', ces_internal.list_regex(p, key),
           CASE WHEN m[1] IS NOT NULL THEN 'truncate:' || m[1] WHEN m[2] IS NOT NULL THEN 'redact:' || m[2]
                ELSE format('digest:%s:%I', m[3], ces_internal.salt_credential(key, m[4])) END,
           row_number() OVER (ORDER BY m[1] IS NULL, m[2] IS NULL, key)
    FROM jsonb_object_keys(p) AS key,
         regexp_match(key, '^column\.(?:truncate\.to\.(\d+)\.chars|mask\.with\.(\d+)\.chars|mask\.hash\.v2\.([^.]+)\.with\.salt\.(.+))$') AS m
    WHERE m IS NOT NULL;

    PERFORM ces_internal.refuse_property('message.key.columns', 'it is malformed', 'Write schema.table:column,column, with semicolons between tables.')
    FROM string_to_table(p->>'message.key.columns', ';') AS item WHERE item !~ '^\s*$|^[^:]+:[^:]+$';
    RETURN QUERY
    SELECT 'key_columns', ces_internal.translated_regex('message.key.columns', btrim(split_part(t.item, ':', 1), E' \t\r\n') || '.' || btrim(c.name, E' \t\r\n')),
           NULL, row_number() OVER (ORDER BY t.place, c.place)
    FROM string_to_table(p->>'message.key.columns', ';') WITH ORDINALITY AS t (item, place),
         string_to_table(split_part(t.item, ':', 2), ',') WITH ORDINALITY AS c (name, place);
END $$;

-- Returns the table's column lists, masks and key, as arrays.  Debezium truncates only strings and bytes.
CREATE FUNCTION ces_internal.column_settings(member regclass, rules jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (
        SELECT coalesce(jsonb_object_agg(setting, value), '{}')
        FROM (SELECT setting, jsonb_agg(concat(name, '=' || mask) ORDER BY place, attnum) AS value
              FROM (SELECT DISTINCT ON (r.setting, a.attnum) r.setting, r.mask, r.place, a.attnum, quote_ident(a.attname) AS name
                    FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
                    JOIN pg_attribute AS a ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
                    JOIN pg_type AS t ON t.oid = a.atttypid
                    JOIN jsonb_to_recordset(rules) AS r (setting text, regex text, mask text, place bigint)
                      ON concat(n.nspname, '.', c.relname, '.', a.attname) COLLATE "default" ~* ces_internal.anchored(r.regex)
                    WHERE c.oid = member AND (r.mask LIKE 'truncate:%' AND t.typcategory <> 'S' AND t.typname NOT IN ('bytea', 'json', 'jsonb')) IS NOT TRUE
                    ORDER BY r.setting, a.attnum, r.place) AS matches
              GROUP BY setting) AS settings);
END $$;

-- Adds the rules to the entry as regular expressions, so that they hold for columns that are added later.  An existing
-- table needs none that only spells out names, and none that would truncate what Debezium does not.
CREATE FUNCTION ces_internal.with_rules(entry jsonb, rules jsonb, is_existing boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    r record;
BEGIN
    FOR r IN SELECT * FROM jsonb_to_recordset(rules) AS x (setting text, regex text, mask text, place bigint)
             WHERE setting <> 'key_columns' AND NOT (is_existing AND (ces_internal.is_literal(regex) OR (mask LIKE 'truncate:%') IS TRUE))
             ORDER BY place LOOP
        entry[r.setting] := coalesce(entry->r.setting, '[]') || to_jsonb(concat('/', r.regex, '/', '=' || r.mask));
    END LOOP;
    RETURN entry;
END $$;

-- A publication may have a row filter and a column list of its own, which no later column joins.
CREATE FUNCTION ces_internal.with_publication(entry jsonb, member regclass, publication oid, rules jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    r pg_publication_rel := (SELECT x FROM pg_publication_rel AS x WHERE prpubid = publication AND prrelid = member);
BEGIN
    IF r.prattrs IS NOT NULL THEN
        entry['included_columns'] := (
            SELECT jsonb_agg(name ORDER BY attnum) FROM pg_attribute, quote_ident(attname) AS name
            WHERE attrelid = member AND attnum = ANY (r.prattrs)
              AND (entry->'included_columns' ? name) IS NOT FALSE AND (entry->'excluded_columns' ? name) IS NOT TRUE);
        entry := entry - 'excluded_columns';
    ELSE
        entry := ces_internal.with_rules(entry, rules, is_existing => true);
    END IF;
    RETURN entry || jsonb_strip_nulls(jsonb_build_object('row_filter', pg_get_expr(r.prqual, member)));
END $$;

-- Debezium's "before" has what the table's own replica identity logs.  So we keep that identity where it will do.
CREATE FUNCTION ces_internal.keeps_own_identity(member regclass, entry jsonb) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    m ces.group_member;
BEGIN
    IF (SELECT c.relreplident = 'f' AND coalesce((SELECT replica_identity FROM ces.tracked_relation WHERE relid = member), 'f') = 'f'
        FROM pg_class AS c WHERE c.oid = member) OR EXISTS (SELECT FROM ces_internal.trackers_of(member) WHERE feature = 'cdc') THEN
        RETURN false;
    END IF;
    m.relid := member;
    m.key_columns := ces_internal.split_names(ces_internal.as_text('key_columns', entry->'key_columns') #>> '{}', ',');
    RETURN ces_internal.identity_shortfall(m, member) IS NULL;
END $$;

-- Returns the patterns for the tables that the connector would take up later.  Each existing one has an entry of its own.
CREATE FUNCTION ces_internal.translated_patterns(p jsonb, rules jsonb, tables regclass[], routes_new_tables boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    publication pg_publication := ces_internal.connector_publication(p);
    included text := ces_internal.list_regex(p, 'table.include.list');
    schemas text := ces_internal.list_regex(p, 'schema.include.list');
    excluded text := nullif(concat_ws('|', ces_internal.list_regex(p, 'table.exclude.list'),
                                      '(' || ces_internal.list_regex(p, 'schema.exclude.list') || ')\..*'), '');
    obstacle text := CASE WHEN NOT publication.puballtables AND lower(p->>'publication.autocreate.mode') IS DISTINCT FROM 'filtered'
                          THEN 'the connector''s publication chooses its tables'
                          WHEN NOT routes_new_tables THEN 'the connector might route them otherwise'
                          WHEN p->>'message.key.columns' ~ '(^|;)[^:;]*[*+?[(][^:;]*:' THEN 'message.key.columns may give them keys' END;
    entries jsonb;
    others regclass[];
BEGIN
    IF obstacle IS NOT NULL THEN
        IF ces_internal.is_literal(included) IS NOT TRUE THEN
            RAISE WARNING 'tables that are made later will not join the stream group, because %', obstacle
                USING HINT = 'Add them to the document, by name or by a pattern.';
        END IF;
        RETURN '[]';
    END IF;

    entries := jsonb_build_array(ces_internal.with_rules(jsonb_build_object(
        'object_name', CASE WHEN schemas IS NULL THEN coalesce('/' || included || '/', '*.*')
                            WHEN included IS NULL THEN format('/(%s)\..*/', schemas)
                            ELSE format('/(?=(%s)\.)(%s)/', schemas, included) END), rules, is_existing => false));
    IF excluded IS NOT NULL THEN
        entries := entries || jsonb_build_object('object_name', '/' || excluded || '/', 'exclude', true);
    END IF;

    others := ARRAY(SELECT relid FROM ces_internal.wanted_tables(NULL, ces_internal.checked_patterns(NULL, entries))
                    WHERE relid NOT IN (SELECT unnest(tables)) ORDER BY relid::text COLLATE "C");
    IF EXISTS (SELECT FROM pg_class WHERE oid = ANY (others) AND relkind = 'p') THEN
        RAISE WARNING 'partitions that are made later will not join the stream group'
            USING DETAIL = 'The connector sends each partition under its own name.', HINT = 'Add them to the document by name.';
    END IF;
    RETURN entries || to_jsonb(ARRAY(SELECT jsonb_build_object('object_name', relid, 'exclude', true) FROM unnest(others) AS relid));
END $$;

CREATE FUNCTION ces_internal.translated_tables(p jsonb, rules jsonb, tables regclass[], snapshots boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    snapshotted text := ces_internal.anchored(ces_internal.list_regex(p, 'snapshot.include.collection.list'));
    publication oid := (ces_internal.connector_publication(p)).oid;
    t record;
    entry jsonb;
    entries jsonb[] := '{}';
BEGIN
    FOR t IN SELECT relid, concat(n.nspname, '.', c.relname) COLLATE "default" AS name
             FROM unnest(tables) WITH ORDINALITY AS u (relid, place)
             JOIN pg_class AS c ON c.oid = relid JOIN pg_namespace AS n ON n.oid = c.relnamespace ORDER BY place LOOP
        entry := CASE WHEN rules IS NULL THEN '{}' ELSE ces_internal.column_settings(t.relid, rules) END;
        PERFORM ces_internal.refuse_property('column.include.list', format('it has no column of table %s', t.relid), 'Add one, or leave the table out.')
        WHERE p ? 'column.include.list' AND NOT entry ? 'included_columns';
        entry := ces_internal.with_publication(entry, t.relid, publication, rules);
        entries := entries || (entry || jsonb_strip_nulls(jsonb_build_object(
            'object_name', t.relid::text,
            'replica_identity', CASE WHEN ces_internal.keeps_own_identity(t.relid, entry) THEN 'key' END,
            'snapshot', nullif(snapshots AND (t.name ~* snapshotted) IS NOT FALSE, false))));
    END LOOP;
    RETURN to_jsonb(entries);
END $$;
