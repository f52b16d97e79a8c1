-- Holds on to the columns that a table's settings name, while the table changes.
--
-- A name alone is not enough, since a rename can escape ces: it may not be loaded, or the call that
-- adds the table may have an old snapshot.  A number alone is not enough, since a dump does not keep
-- it.  So a member has both.  The names are brought up to date after each statement, and the numbers
-- after a restore.  event/projection.c applies the same rules to the rows.

-- A NULL "number" judges by the name alone.  Under included_columns, the names decide only for the
-- columns that are newer than the list.
CREATE FUNCTION ces_internal.hides_column(m ces.group_member, column_name text, number integer DEFAULT NULL)
RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    by_number boolean := CASE WHEN number <= length(m.hidden_numbers) THEN get_bit(m.hidden_numbers, number - 1) = 1 END;
BEGIN
    IF m.included_columns IS NOT NULL THEN
        RETURN coalesce(by_number, column_name <> ALL (m.included_columns || m.former_columns));
    END IF;
    RETURN (by_number OR column_name = ANY (m.excluded_columns || m.former_columns)) IS TRUE;
END $$;

-- Returns the columns that a generated column is computed from.
CREATE FUNCTION ces_internal.generation_sources(a pg_attribute) RETURNS TABLE (attname name, attnum smallint) STABLE
BEGIN ATOMIC
    SELECT source.attname, source.attnum FROM pg_attrdef AS e
    JOIN pg_depend AS d ON d.classid = 'pg_attrdef'::regclass AND d.objid = e.oid
    JOIN pg_attribute AS source ON source.attrelid = d.refobjid AND source.attnum = d.refobjsubid
    WHERE (a).attgenerated <> '' AND e.adrelid = (a).attrelid AND e.adnum = (a).attnum AND d.refclassid = 'pg_class'::regclass;
END;

-- Under excluded_columns, a column that is generated from a hidden one is hidden too.
CREATE FUNCTION ces_internal.columns_of(m ces.group_member) RETURNS TABLE (name text, number smallint, is_hidden boolean)
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT a.attname::text COLLATE "default", a.attnum,
           ces_internal.hides_column(m, a.attname, a.attnum)
           OR m.excluded_columns IS NOT NULL AND EXISTS (SELECT FROM ces_internal.generation_sources(a) AS source
                                                         WHERE ces_internal.hides_column(m, source.attname, source.attnum))
    FROM pg_attribute AS a WHERE a.attrelid = m.relid AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum;
END $$;

CREATE FUNCTION ces_internal.hidden_bits(m ces.group_member) RETURNS varbit STABLE
RETURN (SELECT string_agg(CASE WHEN c.is_hidden THEN '1' ELSE '0' END, '' ORDER BY n)::varbit
        FROM generate_series(1, (SELECT max(attnum) FROM pg_attribute WHERE attrelid = (m).relid)) AS n
        LEFT JOIN ces_internal.columns_of(m) AS c ON c.number = n
        WHERE coalesce((m).included_columns, (m).excluded_columns) IS NOT NULL);

-- See renumbering.sql.
CREATE FUNCTION ces_internal.dropped_bits(m ces.group_member) RETURNS varbit STABLE
RETURN (SELECT string_agg(attisdropped::integer::text, '' ORDER BY attnum)::varbit FROM pg_attribute
        WHERE attrelid = (m).relid AND attnum > 0
          AND coalesce((m).included_columns, (m).excluded_columns, (m).filter_columns, (m).key_columns, (m).masks) IS NOT NULL);

-- Returns the elements of "names" that are not in "others", once each.
CREATE FUNCTION ces_internal.names_without(names text[], others text[]) RETURNS text[] IMMUTABLE
RETURN (SELECT array_agg(name ORDER BY place) FROM unnest(names) WITH ORDINALITY AS n (name, place)
        WHERE place = array_position(names, name) AND name <> ALL (coalesce(others, '{}')));

-- Makes the lists say, by today's names, which columns are hidden.  An excluded name outlives its
-- column.  An empty list of included columns would read as no list, so it gets a name that no column
-- can have.
CREATE FUNCTION ces_internal.with_current_names(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    hidden text[];
    sent text[];
BEGIN
    IF m.included_columns IS NULL AND m.excluded_columns IS NULL THEN
        RETURN m;
    END IF;
    SELECT array_agg(name) FILTER (WHERE is_hidden), array_agg(name) FILTER (WHERE NOT is_hidden)
    INTO hidden, sent FROM ces_internal.columns_of(m);

    m.former_columns := ces_internal.names_without(m.former_columns || m.included_columns || m.excluded_columns,
                                                   hidden || sent || ''::text);
    IF m.included_columns IS NOT NULL THEN
        m.included_columns := coalesce(sent, '{""}');
    ELSE
        m.excluded_columns := ces_internal.names_without(m.excluded_columns || hidden, NULL);
    END IF;
    RETURN m;
END $$;

-- The server's own cache gives a filter's columns, since that is where the filter was read.
CREATE FUNCTION ces_internal.with_numbers(m ces.group_member) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
BEGIN
    m.hidden_numbers := NULL;
    m := ces_internal.with_current_names(m);
    m.hidden_numbers := ces_internal.hidden_bits(m);
    m.dropped_numbers := ces_internal.dropped_bits(m);
    m.filter_numbers := (
        SELECT array_agg((pg_get_object_address('table column', parse_ident(m.relid::text) || name, '{}')).objsubid ORDER BY place)
        FROM unnest(m.filter_columns) WITH ORDINALITY AS f (name, place));
    RETURN m;
END $$;

-- Returns the member as it should be after a statement.  With the guards off, this may be a restored
-- copy, whose numbers mean nothing yet, so the names alone are followed.
CREATE FUNCTION ces_internal.following_columns(m ces.group_member, ddl ces_internal.ddl) RETURNS ces.group_member
LANGUAGE plpgsql STABLE AS $$
DECLARE
    numbers varbit := m.hidden_numbers;
    change jsonb;
    old_name text;
BEGIN
    IF NOT ddl.is_guarded THEN
        m.hidden_numbers := NULL;
        m.former_columns := CASE WHEN m.included_columns IS NULL THEN m.former_columns END;
    END IF;

    FOR change IN SELECT c FROM unnest(ddl.changes) AS c WHERE c->>'operation' = 'RENAME_COLUMN' LOOP
        old_name := change->>'column';
        IF old_name = ANY (m.included_columns || m.excluded_columns) THEN
            m.former_columns := m.former_columns || old_name;
        END IF;
        m.included_columns := array_replace(m.included_columns, old_name, change->>'new_column');
        m.excluded_columns := array_replace(m.excluded_columns, old_name, change->>'new_column');
        m.partition_column := CASE m.partition_column WHEN old_name THEN change->>'new_column' ELSE m.partition_column END;
    END LOOP;

    m := ces_internal.with_current_names(m);
    m.hidden_numbers := CASE WHEN ddl.is_guarded AND m.excluded_columns IS NOT NULL THEN ces_internal.hidden_bits(m)
                             ELSE numbers END;
    m.dropped_numbers := CASE WHEN ddl.is_guarded THEN ces_internal.dropped_bits(m) ELSE m.dropped_numbers END;
    RETURN m;
END $$;

CREATE FUNCTION ces_internal.store_columns(m ces.group_member) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE ces.group_member AS stored
    SET (partition_column, included_columns, excluded_columns, former_columns, hidden_numbers, filter_numbers,
         key_columns, key_numbers, key_is_given, masked_columns, masks, mask_numbers, mask_secrets, dropped_numbers,
         row_filter, filter_columns)
      = (m.partition_column, m.included_columns, m.excluded_columns, m.former_columns, m.hidden_numbers, m.filter_numbers,
         m.key_columns, m.key_numbers, m.key_is_given, m.masked_columns, m.masks, m.mask_numbers, m.mask_secrets,
         m.dropped_numbers, m.row_filter, m.filter_columns)
    WHERE relid = m.relid AND group_id = m.group_id AND stored IS DISTINCT FROM m;
    IF FOUND THEN
        PERFORM ces_internal.invalidate(m.relid);
    END IF;
END $$;

-- Returns a column that the settings count on, but that the table does not have, or NULL.  Settings
-- without numbers are of a release that did not mark the names of dropped columns as former.
CREATE FUNCTION ces_internal.lost_column(m ces.group_member) RETURNS text STABLE
RETURN (ces_internal.names_without(
    (m).filter_columns || (m).key_columns
    || ARRAY(SELECT name FROM unnest((m).masked_columns, (m).mask_numbers) AS e (name, number) WHERE number > 0)
    || CASE WHEN (m).hidden_numbers IS NOT NULL THEN ces_internal.names_without((m).excluded_columns, (m).former_columns) END,
    ARRAY(SELECT name FROM ces_internal.columns_of(m))))[1];

-- A restore numbers each table's columns anew.
CREATE FUNCTION ces_internal.renumber_columns() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    m ces.group_member;
    doubtful text;
BEGIN
    FOR m IN SELECT * FROM ces.group_member
             WHERE coalesce(included_columns, excluded_columns, filter_columns, key_columns, masks) IS NOT NULL LOOP
        doubtful := coalesce(ces_internal.lost_column(m), ces_internal.mistaken_column(m));
        IF doubtful IS NOT NULL THEN
            PERFORM ces_internal.fail('undefined_column', NULL,
                                      format('column "%s" of table %s was changed while ces could not see it',
                                             doubtful, m.relid),
                                      format('Remove the table from stream group "%s", and add it again with its present columns.',
                                             (SELECT name FROM ces.group_config WHERE group_id = m.group_id)));
        END IF;
        m := ces_internal.with_mask_numbers(ces_internal.with_key(m, m.key_columns));
        PERFORM ces_internal.store_columns(ces_internal.with_numbers(m));
    END LOOP;
END $$;
