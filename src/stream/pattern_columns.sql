-- Works out what a pattern's column lists and masks mean for one table.
--
-- They may name columns that the table lacks, and may be regular expressions.  So they are kept as rules,
-- and asked again whenever the table gains or renames a column.  A table may be under two sets of rules:
-- its pattern's, and those that it inherited with its name.  What either hides is hidden.

-- Returns the regular expression in /text/, anchored, or NULL if the text is not of that form.
CREATE FUNCTION ces_internal.regex_in(input text) RETURNS text IMMUTABLE
RETURN CASE WHEN input LIKE '/_%/' THEN '^(?:' || substr(input, 2, length(input) - 2) || ')$' END;

CREATE FUNCTION ces_internal.check_regex(regex text, shown text) RETURNS void
LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    PERFORM '' ~* regex;
EXCEPTION WHEN invalid_regular_expression THEN
    PERFORM ces_internal.fail('invalid_regular_expression', NULL, format('%s is not valid: %s', shown, SQLERRM),
                              'Between the slashes goes one of PostgreSQL''s regular expressions.');
END $$;

-- A setting is a string or an array of them.  Each is a list as the routines take it, or one regular expression.
CREATE FUNCTION ces_internal.column_rules(settings jsonb)
RETURNS TABLE (setting text, name text, regex text, mask text) LANGUAGE plpgsql STABLE ROWS 5 AS $$
DECLARE
    item text;
    parts text[];
BEGIN
    FOR setting, item IN SELECT s, btrim(i #>> '{}', E' \t\r\n')
                         FROM unnest('{included_columns, excluded_columns, column_masks}'::text[]) AS s,
                              jsonb_path_query(settings->s, '$[*]') AS i LOOP
        parts := CASE setting WHEN 'column_masks' THEN regexp_match(item, '^(/.+/)\s*=(.*)$') ELSE ARRAY[item] END;
        IF ces_internal.regex_in(parts[1]) IS NOT NULL THEN
            RETURN QUERY SELECT setting, NULL, ces_internal.regex_in(parts[1]), parts[2];
        ELSIF setting = 'column_masks' THEN
            RETURN QUERY SELECT setting, ces_internal.clean_name(p.column_name, setting), NULL, p.mask
                         FROM ces_internal.mask_pairs(item) AS p;
        ELSE
            RETURN QUERY SELECT setting, unnest(ces_internal.required_names(item, setting)), NULL, NULL;
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.check_column_rules(settings jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM ces_internal.check_one_list(settings->>'included_columns', settings->>'excluded_columns');
    PERFORM ces_internal.check_regex(r.regex, 'a regular expression in ' || r.setting),
            CASE WHEN r.mask IS NOT NULL THEN ces_internal.checked_mask(coalesce(r.name, r.regex), r.mask) END
    FROM ces_internal.column_rules(settings) AS r;
END $$;

-- Returns the table's name as patterns see it.
CREATE FUNCTION ces_internal.dotted_name(relid regclass) RETURNS text STABLE
RETURN (SELECT (n.nspname || '.' || c.relname) COLLATE "default"
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace WHERE c.oid = relid);

-- Returns what the rules say of each of the table's columns, and of each other name that they spell out.
-- Names match in any letter case.  Of two masks, the first counts.
CREATE FUNCTION ces_internal.ruled_columns(t ces.pattern_table)
RETURNS TABLE (name text, number smallint, is_hidden boolean, mask text) LANGUAGE plpgsql STABLE AS $$
DECLARE
    prefix text := ces_internal.dotted_name(t.relid) || '.';
    lists integer := num_nonnulls(t.settings->'included_columns', t.inherited->'included_columns');
BEGIN
    RETURN QUERY
    WITH rule AS (SELECT r.*, s.source FROM unnest(ARRAY[t.settings, t.inherited]) WITH ORDINALITY AS s (settings, source),
                                            ces_internal.column_rules(s.settings) WITH ORDINALITY AS r),
         known AS (SELECT a.attname::text COLLATE "default" AS name, a.attnum AS number FROM pg_attribute AS a
                   WHERE a.attrelid = t.relid AND a.attnum > 0 AND NOT a.attisdropped
                   UNION ALL
                   SELECT rule.name, NULL FROM rule WHERE rule.name IS NOT NULL)
    SELECT k.name, max(k.number),
           bool_or(r.setting = 'excluded_columns') IS TRUE
           OR count(DISTINCT r.source) FILTER (WHERE r.setting = 'included_columns') < lists,
           (array_agg(r.mask ORDER BY r.source, r.ordinality) FILTER (WHERE r.mask IS NOT NULL))[1]
    FROM known AS k
    LEFT JOIN rule AS r ON ces_internal.fold(r.name) = ces_internal.fold(k.name) OR prefix || k.name ~* r.regex
    GROUP BY k.name;
END $$;

CREATE FUNCTION ces_internal.has_column_rules(t ces.pattern_table) RETURNS boolean IMMUTABLE
RETURN (coalesce((t).settings, '{}') || coalesce((t).inherited, '{}')) ?| '{included_columns, excluded_columns, column_masks}';

CREATE FUNCTION ces_internal.plain_settings(settings jsonb) RETURNS ces_internal.table_settings STABLE
RETURN jsonb_populate_record(NULL::ces_internal.table_settings,
                             settings - '{included_columns, excluded_columns, column_masks}'::text[]);

-- Returns the settings with which the table, as it now is, would be added by name.
CREATE FUNCTION ces_internal.ruled_settings(t ces.pattern_table) RETURNS ces_internal.table_settings
LANGUAGE plpgsql STABLE AS $$
DECLARE
    s ces_internal.table_settings := ces_internal.plain_settings(t.settings);
    sent text;
BEGIN
    IF t.inherited->>'row_filter' IS NOT NULL THEN
        s.row_filter := concat('(' || rtrim(s.row_filter, E'; \t\r\n') || E'\n) AND ', '(', t.inherited->>'row_filter', ')');
    END IF;
    IF NOT ces_internal.has_column_rules(t) THEN
        RETURN s;
    END IF;

    SELECT string_agg(quote_ident(name), ',') FILTER (WHERE NOT is_hidden),
           string_agg(quote_ident(name), ',') FILTER (WHERE is_hidden),
           string_agg(quote_ident(name) || '=' || mask, ',')
    INTO sent, s.excluded_columns, s.column_masks FROM ces_internal.ruled_columns(t) WHERE number IS NOT NULL;
    IF sent IS NOT NULL AND (t.settings ? 'included_columns' OR t.inherited ? 'included_columns') THEN
        s.included_columns := sent;
        s.excluded_columns := NULL;
    END IF;
    RETURN s;
END $$;

-- Returns the rules that hide what the member hides now.
CREATE FUNCTION ces_internal.rules_of(m ces.group_member) RETURNS jsonb STABLE
RETURN nullif(jsonb_strip_nulls(jsonb_build_object(
    'included_columns', (SELECT string_agg(quote_ident(coalesce(nullif(n, ''), ' ')), ',') FROM unnest((m).included_columns) AS n),
    'excluded_columns', (SELECT string_agg(quote_ident(n), ',') FROM unnest((m).excluded_columns) AS n),
    'column_masks', ces_internal.masks_text((m).masked_columns, (m).masks, array_fill(1::smallint, ARRAY[coalesce(cardinality((m).masks), 0)])),
    'row_filter', (m).row_filter)), '{}');

-- Adds to the member's lists the names that the rules now call for.  A name without a column is kept like a
-- dropped column's, so it takes effect even if ces is not loaded when the column comes.
CREATE FUNCTION ces_internal.with_ruled_names(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    c record;
    masked ces.group_member;
BEGIN
    FOR c IN SELECT r.* FROM ces.pattern_table AS t, ces_internal.ruled_columns(t) AS r
             WHERE t.relid = m.relid AND t.group_id = m.group_id ORDER BY r.number, r.name LOOP
        IF m.included_columns IS NOT NULL AND NOT c.is_hidden AND c.number > length(m.hidden_numbers) THEN
            m.included_columns := ces_internal.names_without(m.included_columns || c.name, NULL);
        ELSIF m.included_columns IS NULL AND c.is_hidden AND NOT ces_internal.hides_column(m, c.name) THEN
            m.excluded_columns := m.excluded_columns || c.name;
        END IF;

        CONTINUE WHEN c.mask IS NULL OR ces_internal.mask_of(m, c.name, c.number) IS NOT NULL;
        m.masked_columns := m.masked_columns || c.name;
        m.mask_numbers := m.mask_numbers || 0::smallint;
        BEGIN
            masked := m;
            masked.masks := m.masks || ces_internal.checked_mask(c.name, c.mask);
            m := ces_internal.with_mask_secrets(masked);
        EXCEPTION WHEN undefined_object OR insufficient_privilege THEN
            m.masks := m.masks || 'null'::text;
            RAISE WARNING 'column "%" of table % will be sent as NULL, because %', c.name, m.relid, SQLERRM;
        END;
    END LOOP;
    RETURN m;
END $$;
