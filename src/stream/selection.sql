-- Which of a table's columns and rows a stream group gets.

CREATE FUNCTION ces_internal.check_filter(relid regclass, source text, author oid, search_path text,
                                          OUT row_filter text, OUT filter_columns text[])
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_check_filter';

CREATE FUNCTION ces_internal.required_names(list text, parameter text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    names text[] := ces_internal.split_names(list, ',');
BEGIN
    IF names IS NULL THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('%s is empty or badly quoted', parameter),
                                  'Give column names with commas between them; each may be bare, "quoted" or [bracketed].');
    END IF;
    RETURN names;
END $$;

CREATE FUNCTION ces_internal.check_one_list(included text, excluded text) RETURNS void STABLE STRICT
RETURN ces_internal.fail('invalid_parameter_value', NULL, 'cannot have both included_columns and excluded_columns',
                         'With included_columns, a column that is added later is not sent; with excluded_columns, it is.');

-- Returns the table's own spellings of the names in a list, in the table's order.
CREATE FUNCTION ces_internal.listed_columns(relid regclass, list text, parameter text) RETURNS text[]
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    names text[] := ces_internal.required_names(list, parameter);
    spellings text[] := ARRAY(SELECT ces_internal.find_column(relid, n) FROM unnest(names) AS n);
    missing integer := array_position(spellings, NULL);
BEGIN
    IF missing IS NOT NULL THEN
        PERFORM ces_internal.fail('undefined_column', NULL, format('table %s has no column "%s"', relid, names[missing]),
                                  format('Correct %s.', parameter));
    END IF;
    RETURN ARRAY(SELECT attname::text FROM pg_attribute
                 WHERE attrelid = relid AND attname = ANY (spellings) ORDER BY attnum);
END $$;

CREATE FUNCTION ces_internal.with_columns(m ces.group_member, included text, excluded text)
RETURNS ces.group_member LANGUAGE plpgsql STABLE AS $$
DECLARE
    hidden text[];
BEGIN
    IF included IS NULL AND excluded IS NULL THEN
        RETURN m;
    END IF;
    PERFORM ces_internal.check_one_list(included, excluded);
    m.included_columns := ces_internal.listed_columns(m.relid, included, 'included_columns');
    m.excluded_columns := ces_internal.listed_columns(m.relid, excluded, 'excluded_columns');
    hidden := ARRAY(SELECT name FROM ces_internal.columns_of(m) WHERE is_hidden);

    IF cardinality(hidden) = (SELECT count(*) FROM pg_attribute WHERE attrelid = m.relid AND attnum > 0 AND NOT attisdropped) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL, format('cannot leave out every column of table %s', m.relid),
                                  'Take a column out of excluded_columns.');
    ELSIF m.partition_column = ANY (hidden) THEN
        PERFORM ces_internal.fail('invalid_parameter_value', NULL,
                                  format('cannot leave out column "%s" of table %s', m.partition_column, m.relid),
                                  'The group is partitioned by that column, so its value is each record''s key.');
    END IF;
    RETURN m;
END $$;

CREATE FUNCTION ces_internal.with_filter(m ces.group_member, source text) RETURNS ces.group_member
LANGUAGE plpgsql AS $$
BEGIN
    IF source IS NOT NULL THEN
        SELECT f.row_filter, f.filter_columns INTO m.row_filter, m.filter_columns
        FROM ces_internal.check_filter(m.relid, rtrim(source, E'; \t\r\n'), ces_internal.caller(),
                                       array_to_string(ces_internal.caller_schemas()::regnamespace[], ', ')) AS f;
    END IF;
    RETURN m;
END $$;

-- A row of ces.group_member must fit a page, with room to spare for renaming columns.
CREATE FUNCTION ces_internal.check_selection_size(m ces.group_member) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF pg_column_size(m) > 7600 THEN
        PERFORM ces_internal.fail('program_limit_exceeded', NULL,
                                  format('the column lists, masks and row filter of table %s are too long', m.relid),
                                  'Together they may take about 7 kB.');
    END IF;
END $$;
