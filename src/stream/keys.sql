-- Which columns make a table's record keys, where the primary key does not.
--
-- A member's key_columns are either given by the user, or chosen here as Debezium would choose them.
-- Debezium chooses anew whenever it meets the table, so that a new index can change the keys unnoticed,
-- or put an excluded column into them.  We store the choice, and change it only where the DDL guards see
-- that.  event/projection.c applies it to the rows.

-- Returns NULL if one of the columns is missing.
CREATE FUNCTION ces_internal.names_of_columns(relid regclass, numbers smallint[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT CASE WHEN count(a.attname) = count(*) THEN array_agg(a.attname::text ORDER BY k.place) END
            FROM unnest(numbers) WITH ORDINALITY AS k (number, place)
            LEFT JOIN pg_attribute AS a ON a.attrelid = relid AND a.attnum = k.number AND NOT a.attisdropped);
END $$;

CREATE FUNCTION ces_internal.with_key(m ces.group_member, names text[]) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
BEGIN
    m.key_columns := names;
    m.key_numbers := (SELECT array_agg(a.attnum ORDER BY k.place) FROM unnest(names) WITH ORDINALITY AS k (name, place)
                      JOIN pg_attribute AS a ON a.attrelid = m.relid AND a.attname = k.name);
    m.key_is_given := CASE WHEN names IS NOT NULL THEN m.key_is_given END;
    RETURN m;
END $$;

CREATE FUNCTION ces_internal.primary_key_columns(relid regclass) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT ces_internal.names_of_columns(relid, ces_internal.index_key(x)) FROM pg_index AS x
            WHERE x.indrelid = relid AND ces_internal.is_table_key(x));
END $$;

-- Returns the indexes that Debezium may take for the table's key, with the lowest rank on the one that it
-- does take.  Its driver lists a clustered index first and the others by name, each with the columns that
-- it merely includes.  It pays no heed to the replica identity, but under the key identity a delete has no
-- other columns.
CREATE FUNCTION ces_internal.debezium_keys(m ces.group_member)
RETURNS TABLE (index_name name, names text[], is_unique boolean, rank bigint)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT i.relname, k.names, x.indimmediate AND x.indpred IS NULL,
           row_number() OVER (ORDER BY NOT x.indisprimary, NOT is_identity, NOT x.indisclustered, i.relname)
    FROM pg_index AS x JOIN pg_class AS i ON i.oid = x.indexrelid,
         coalesce(m.replica_identity = 'key' AND x.indexrelid = ces_internal.own_identity_index(m.relid), false) AS is_identity,
         ces_internal.names_of_columns(m.relid, CASE WHEN x.indisprimary OR is_identity THEN ces_internal.index_key(x)
                                                     ELSE x.indkey::smallint[] END) AS k (names)
    WHERE x.indrelid = m.relid AND x.indisunique AND x.indisvalid AND k.names IS NOT NULL;
END $$;

CREATE FUNCTION ces_internal.hidden_among(m ces.group_member, names text[]) RETURNS text STABLE
RETURN (SELECT name FROM ces_internal.columns_of(m) WHERE is_hidden AND name = ANY (names) ORDER BY number LIMIT 1);

-- Returns one of the columns whose mask would give different rows the same key, or NULL.
CREATE FUNCTION ces_internal.blurred_among(m ces.group_member, names text[]) RETURNS text IMMUTABLE
RETURN (SELECT name FROM unnest(names) AS name WHERE NOT ces_internal.keeps_values_apart(ces_internal.mask_of(m, name)) LIMIT 1);

-- A key counts only while its values are kept apart, and a primary key only while all of its columns are sent.
CREATE FUNCTION ces_internal.has_record_key(m ces.group_member) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names text[] := coalesce(m.key_columns, ces_internal.primary_key_columns(m.relid));
BEGIN
    RETURN names IS NOT NULL AND ces_internal.blurred_among(m, names) IS NULL
           AND (m.key_columns IS NOT NULL OR ces_internal.hidden_among(m, names) IS NULL);
END $$;

CREATE FUNCTION ces_internal.with_given_key(g ces.group_config, m ces.group_member, key_columns text) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    distinct_names text[] := ces_internal.listed_columns(m.relid, key_columns, 'key_columns');
    names text[] := ARRAY(SELECT ces_internal.find_column(m.relid, n) FROM unnest(ces_internal.split_names(key_columns, ',')) AS n);
BEGIN
    PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                              format('cannot put column "%s" of table %s into its key', rule.name, m.relid), rule.hint)
    FROM (VALUES ((SELECT n FROM unnest(distinct_names) AS n WHERE cardinality(array_positions(names, n)) > 1 LIMIT 1),
                  'It is in key_columns twice.'),
                 (CASE WHEN NOT ces_internal.has_debezium_keys(g) THEN ces_internal.hidden_among(m, names) END,
                  'It is left out. To send no more than its hash, use column_masks.'),
                 (ces_internal.blurred_among(m, names),
                  'Its mask would give different rows the same key. Only hash keeps them apart.'),
                 ((SELECT attname::text FROM pg_attribute WHERE attrelid = m.relid AND attname = ANY (names) AND attgenerated = 'v' LIMIT 1),
                  'The values of a virtual generated column are not in the log.')) AS rule (name, hint)
    WHERE rule.name IS NOT NULL;
    m.key_is_given := true;
    RETURN ces_internal.with_key(m, names);
END $$;

CREATE FUNCTION ces_internal.with_debezium_key(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    choice record;
BEGIN
    SELECT * INTO choice FROM ces_internal.debezium_keys(m) ORDER BY rank LIMIT 1;
    IF NOT choice.is_unique THEN
        RAISE WARNING 'two rows of table % may have the same record key', m.relid
            USING DETAIL = format('Debezium makes its keys from index "%s", which is partial or deferrable.', choice.index_name),
                  HINT = 'A compacted topic keeps only one of them. key_columns chooses another key.';
    END IF;
    IF choice.names = ces_internal.primary_key_columns(m.relid) AND ces_internal.hidden_among(m, choice.names) IS NULL THEN
        RETURN m;
    END IF;
    RETURN ces_internal.with_key(m, choice.names);
END $$;

-- The member's column lists, masks and replica_identity must be in place.
CREATE FUNCTION ces_internal.with_key_columns(g ces.group_config, m ces.group_member, key_columns text) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names text[];
    hidden text;
    blurred text;
BEGIN
    IF key_columns IS NOT NULL THEN
        m := ces_internal.with_given_key(g, m, key_columns);
    ELSIF ces_internal.has_debezium_keys(g) THEN
        m := ces_internal.with_debezium_key(m);
    END IF;
    IF coalesce(m.included_columns, m.excluded_columns, m.masks) IS NULL THEN
        RETURN m;
    END IF;

    names := coalesce(m.key_columns, ces_internal.primary_key_columns(m.relid));
    hidden := ces_internal.hidden_among(m, names);
    blurred := ces_internal.blurred_among(m, names);
    IF blurred IS NOT NULL THEN
        RAISE WARNING 'table % will be streamed as if it had no primary key', m.relid
            USING DETAIL = format('The mask of column "%s" would give different rows the same key.', blurred),
                  HINT = 'Mask it with hash, or give key_columns.';
    ELSIF hidden IS NOT NULL AND m.key_columns IS NULL THEN
        RAISE WARNING 'table % will be streamed as if it had no primary key', m.relid
            USING DETAIL = 'A column of its key is left out.';
    ELSIF hidden IS NOT NULL AND key_columns IS NULL AND ces_internal.mask_of(m, hidden) IS NULL THEN
        RAISE WARNING 'column "%" of table % is left out of the rows, but is sent in their keys, as Debezium sends it', hidden, m.relid
            USING HINT = 'To keep its values in, mask it with hash, or give key_columns.';
    END IF;
    RETURN m;
END $$;

-- Chooses Debezium's key anew if the statement has changed the primary key, or takes the chosen key's index
-- away.  A keyless table takes up a new index only if it is empty, or that can be announced.  No hidden column enters a
-- key here, since nobody would be warned of it.
CREATE FUNCTION ces_internal.following_debezium_key(m ces.group_member, ddl ces_internal.ddl) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    doomed text[] := ARRAY(SELECT c->>'index' FROM unnest(ddl.changes) AS c WHERE c->>'operation' = 'DROP_INDEX' AND NOT ddl.is_done);
    has_new_primary_key boolean := EXISTS (SELECT FROM unnest(ddl.changes) AS c WHERE c->>'operation' = 'CHANGE_KEY');
    best text[];
    is_kept boolean;
BEGIN
    SELECT (jsonb_agg(names ORDER BY rank)->0) = to_jsonb(m.key_columns) OR bool_or(names = m.key_columns) AND NOT has_new_primary_key,
           min(names) FILTER (WHERE rank = first_rank)
    INTO is_kept, best
    FROM (SELECT *, min(rank) OVER () AS first_rank FROM ces_internal.debezium_keys(m) WHERE index_name <> ALL (doomed)) AS k;

    IF is_kept OR m.key_columns IS NULL AND NOT has_new_primary_key
       AND (best IS NULL OR NOT ddl.is_done OR NOT m.ddl_events AND ces_internal.has_rows(m.relid)) THEN
        RETURN m;
    END IF;
    RETURN ces_internal.with_key(m, CASE WHEN best IS DISTINCT FROM ces_internal.primary_key_columns(m.relid)
                                          AND ces_internal.hidden_among(m, best) IS NULL THEN best END);
END $$;

-- Returns the member as it should be after a statement.  A key that loses a column gives way to the table's
-- own.  With the guards off, the names alone are followed; see following_columns().
CREATE FUNCTION ces_internal.following_key(g ces.group_config, m ces.group_member, ddl ces_internal.ddl) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
DECLARE
    had_key boolean := m.key_columns IS NOT NULL;
    change jsonb;
BEGIN
    IF NOT ddl.is_guarded THEN
        FOR change IN SELECT c FROM unnest(ddl.changes) AS c WHERE c->>'column' = ANY (m.key_columns) LOOP
            IF change->>'operation' = 'DROP_COLUMN' THEN
                m := ces_internal.with_key(m, NULL);
            END IF;
            m.key_columns := array_replace(m.key_columns, change->>'column', coalesce(change->>'new_column', change->>'column'));
        END LOOP;
        RETURN m;
    ELSIF ddl.changes[1]->>'operation' = 'DROP_TABLE' THEN
        RETURN m;
    END IF;

    IF had_key THEN
        m := ces_internal.with_key(m, ces_internal.names_of_columns(m.relid, m.key_numbers));
    END IF;
    IF m.key_is_given OR NOT ces_internal.has_debezium_keys(g) THEN
        RETURN m;
    END IF;
    -- Losing a column is a reason to choose anew, as a new primary key is.
    IF had_key AND m.key_columns IS NULL THEN
        ddl.changes := ddl.changes || ces_internal.change('CHANGE_KEY');
    END IF;
    RETURN ces_internal.following_debezium_key(m, ddl);
END $$;

CREATE FUNCTION ces_internal.key_field(group_id uuid, relid regclass, number smallint) RETURNS bytea
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_key_field';

-- Returns what the schemas of the table's keys say of each column, by column number and group; or NULL if
-- no key has a schema.  An earlier library cannot tell.
CREATE FUNCTION ces_internal.key_fields(relation regclass) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM ces.group_member JOIN ces.group_config AS g USING (group_id)
                   WHERE relid = relation AND ces_internal.has_key_schemas(g)) OR ces_internal.version_problem() IS NOT NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT jsonb_object_agg(attnum, fields)
            FROM (SELECT a.attnum, jsonb_object_agg(g.group_id, sha256(ces_internal.key_field(g.group_id, relation, a.attnum))) AS fields
                  FROM ces.group_member AS m JOIN ces.group_config AS g USING (group_id)
                  JOIN pg_attribute AS a ON a.attrelid = relation AND NOT a.attisdropped
                   AND (a.attnum = ANY (m.key_numbers) OR m.key_numbers IS NULL AND a.attname = ANY (ces_internal.primary_key_columns(relation)))
                  WHERE m.relid = relation AND ces_internal.has_key_schemas(g) GROUP BY a.attnum) AS each);
END $$;

-- "was" is a note, and "is_now" a shape.  A new type is judged by retype.c.  ALTER TYPE locks no table, so a
-- row under the former key could still be on its way.
CREATE FUNCTION ces_internal.key_schema_changes(was jsonb, is_now jsonb) RETURNS SETOF jsonb
LANGUAGE plpgsql AS $$
DECLARE
    relid regclass := (was->>'relid')::oid;
    respelled jsonb;
BEGIN
    FOR respelled IN SELECT was->'columns'->number FROM jsonb_each(ces_internal.key_fields(relid)) AS f (number, fields)
                     WHERE fields <> was->'key_fields'->number AND was->'columns'->number = is_now->'columns'->number LOOP
        PERFORM ces_internal.lock_writers_out(relid);
        IF ces_internal.has_rows(relid) THEN
            RETURN NEXT ces_internal.change('RESPELL_KEY', respelled || '{"respells": "schema"}');
        END IF;
    END LOOP;
END $$;
