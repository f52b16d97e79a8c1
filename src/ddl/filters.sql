-- Keeps row filters in step with the columns that they read, and keeps the objects that they name from being renamed.
--
-- Apart from its columns, a filter can name a user's object only in a constant, such as
-- 'public.words'::regconfig.  The text that readers see is in the log, so it cannot follow a rename.

CREATE FUNCTION ces_internal.is_readable(constant text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || constant;
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    RETURN false;
END $$;

-- Returns the constants that name something at this moment.  The pattern takes every string, so that
-- it never starts inside one.
CREATE FUNCTION ces_internal.names_in_filters() RETURNS TABLE (relid oid, group_id uuid, constant text)
LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT m.relid::oid, m.group_id, c
    FROM ces.group_member AS m,
         regexp_matches(m.row_filter, $pattern$'((?:[^']|'')*)'(?:::(reg[a-z]+(?:\[\])?))?$pattern$, 'g') AS parts,
         format('%L::pg_catalog.%s', replace(parts[1], '''''', ''''), parts[2]) AS c
    WHERE CASE WHEN parts[2] IS NOT NULL THEN ces_internal.is_readable(c) END;
END $$;

CREATE FUNCTION ces_internal.note_filters() RETURNS text
RETURN (SELECT jsonb_agg(n)::text FROM ces_internal.names_in_filters() AS n);

-- "before" is what note_filters() returned before the statement.
CREATE FUNCTION ces_internal.check_filters(before text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.fail('dependent_objects_still_exist', CES_ERROR_SCHEMA_CHANGE,
                              format('cannot rename what the row filter of table %s in stream group "%s" names',
                                     n.relid::regclass, g.name),
                              'Remove the table from the group, rename the object, and add the table again, all in one transaction.')
    FROM jsonb_to_recordset(before::jsonb) AS n (relid oid, group_id uuid, constant text)
    JOIN ces.group_config AS g USING (group_id) WHERE NOT ces_internal.is_readable(n.constant);
END $$;

CREATE FUNCTION ces_internal.respell_filter(relid regclass, group_id uuid) RETURNS text
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_respell_filter';

-- Returns whether a filter is sure to pick the same rows after an ALTER_COLUMN_TYPE.  Kept values are not
-- enough: v / 2 = 1 holds for the integer 3, and not for the numeric.
CREATE FUNCTION ces_internal.compares_alike(change jsonb) RETURNS boolean IMMUTABLE
RETURN NOT (change->'changes_values')::boolean AND change->'collation' = change->'new_collation'
   AND (change->'type' = change->'new_type'
        OR EXISTS (SELECT FROM unnest(ARRAY['^(smallint|integer|bigint)$', '^(text|character varying([(][0-9]+[)])?)$']) AS kind
                   WHERE change->>'type' ~ kind AND change->>'new_type' ~ kind));

-- "change" is to a column that the filter reads.
CREATE FUNCTION ces_internal.refuse_for_filter(ddl ces_internal.ddl, group_name text, change jsonb, reason text) RETURNS void
RETURN ces_internal.fail('dependent_objects_still_exist', CES_ERROR_SCHEMA_CHANGE,
                         format('cannot change column "%s" of table %s, which the row filter of stream group "%s" reads',
                                change->>'column', ces_internal.ddl_table(ddl), group_name),
                         concat(reason || ' ', 'Remove the table from the group, change it, and add it again, all in one transaction.'));

-- Returns the member as it should be after a statement.  Under ddl_events, the filter follows a column to its new name
-- or type.  pg_restore renames no column, so a rename is refused with the guards off too.
CREATE FUNCTION ces_internal.following_filter(g ces.group_config, m ces.group_member, ddl ces_internal.ddl)
RETURNS ces.group_member LANGUAGE plpgsql AS $$
DECLARE
    change jsonb;
BEGIN
    FOR change IN SELECT c FROM unnest(ddl.changes) AS c
                  WHERE CASE WHEN ddl.is_guarded AND m.filter_numbers IS NOT NULL THEN (c->'number')::integer = ANY (m.filter_numbers)
                             ELSE c->>'column' = ANY (m.filter_columns) END
                    AND (ddl.is_guarded OR c->>'operation' = 'RENAME_COLUMN') LOOP
        IF NOT (m.ddl_events AND ddl.is_guarded) OR change->>'operation' = 'DROP_COLUMN' OR m.filter_numbers IS NULL
           OR ces_internal.version_problem() IS NOT NULL THEN
            PERFORM ces_internal.refuse_for_filter(ddl, g.name, change, NULL);
        END IF;
        CONTINUE WHEN NOT ddl.is_done;

        BEGIN
            m.row_filter := ces_internal.respell_filter(m.relid, m.group_id);
        EXCEPTION WHEN syntax_error_or_access_rule_violation OR data_exception OR feature_not_supported THEN
            PERFORM ces_internal.refuse_for_filter(ddl, g.name, change, format('The filter would not work: %s.', SQLERRM));
        END;
        m.filter_columns := ces_internal.names_of_columns(m.relid, m.filter_numbers);

        CONTINUE WHEN change->>'operation' = 'RENAME_COLUMN' OR ces_internal.compares_alike(change) OR NOT ces_internal.has_rows(m.relid);
        IF m.mirrored THEN
            PERFORM ces_internal.send_again(g, m.relid, change);
        ELSE
            PERFORM ces_internal.record_ddl_gap(ddl, g.name, 'change which rows pass the filter of table ' || ces_internal.ddl_table(ddl));
        END IF;
    END LOOP;
    RETURN m;
END $$;
