-- What DDL does to capture instances; see ddl/listeners.sql.  Changes of type are in retyping.sql.

CREATE FUNCTION ces_internal.key_numbers(i ces.capture_instance) RETURNS smallint[] STABLE
RETURN (SELECT array_agg(coalesce(a.attnum, 0::smallint))
        FROM ces.capture_column AS c LEFT JOIN pg_attribute AS a ON a.attrelid = (i).source AND a.attname = c.source_name
        WHERE c.instance = (i).name AND c.key_ordinal IS NOT NULL);

-- Returns an index, other than "doomed", that keeps the instance's key unique.  The index that the
-- instance already uses is preferred.
CREATE FUNCTION ces_internal.key_index(i ces.capture_instance, doomed text DEFAULT NULL) RETURNS name
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT c.relname FROM pg_index AS x JOIN pg_class AS c ON c.oid = x.indexrelid, ces_internal.key_numbers(i) AS key
            WHERE x.indrelid = (i).source AND c.relname IS DISTINCT FROM doomed
              AND ces_internal.index_key(x) <@ key AND ces_internal.index_key(x) @> key AND (ces_internal.key_flaw(x)).flaw IS NULL
            ORDER BY c.relname = (i).index_name DESC, x.indisprimary DESC LIMIT 1);
END $$;

CREATE FUNCTION ces_internal.guard_key(ddl ces_internal.ddl, i ces.capture_instance, doomed text DEFAULT NULL) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF i.index_name IS NOT NULL AND ces_internal.key_index(i, doomed) IS NULL THEN
        PERFORM ces_internal.refuse_ddl(ddl, i.name, CES_ERROR_CDC_DROP_KEY,
                                        format('drop or weaken key %I of table %s', i.index_name, ces_internal.ddl_table(ddl)),
                                        'Create another unique index on the same columns first, or disable the capture instance.');
    END IF;
END $$;

CREATE FUNCTION ces_internal.guard_values(ddl ces_internal.ddl, i ces.capture_instance) RETURNS void
BEGIN ATOMIC
    SELECT ces_internal.refuse_ddl(ddl, (i).name, NULL,
                                   format('compute new values for column "%s" of table %s', c.source_name, ces_internal.ddl_table(ddl)),
                                   'Give the rows their new values with UPDATE first, or disable the capture instance.')
    FROM unnest((ddl).changes) AS change JOIN ces.capture_column AS c ON c.instance = (i).name AND c.source_name = change->>'column'
    WHERE (change->'changes_values')::boolean AND c.ordinal IS NOT NULL;
END;

CREATE FUNCTION ces_internal.cdc_before_ddl(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.guard_values(ddl, i) FROM ces.capture_instance AS i WHERE i.source = ddl.relid;
    PERFORM ces_internal.guard_key(ddl, i, ddl.changes[1]->>'index') FROM ces.capture_instance AS i
    WHERE i.source = ddl.relid AND ddl.changes[1]->>'operation' = 'DROP_INDEX';
END $$;

-- Follows renames and drops, with the guards on or off.  Capture itself goes by numbers.
CREATE FUNCTION ces_internal.follow_names(i ces.capture_instance, changes jsonb[]) RETURNS ces.capture_instance
LANGUAGE plpgsql AS $$
DECLARE
    change jsonb;
BEGIN
    FOREACH change IN ARRAY changes LOOP
        IF change->>'operation' IN ('RENAME_COLUMN', 'DROP_COLUMN') THEN
            UPDATE ces.capture_column SET source_name = change->>'new_column' WHERE instance = i.name AND source_name = change->>'column';
        ELSIF change->>'operation' = 'RENAME_TABLE' THEN
            UPDATE ces.capture_instance SET source_schema = change->>'new_schema', source_table = change->>'new_tbl' WHERE name = i.name;
        ELSIF change->>'operation' = 'DROP_TABLE' THEN
            DELETE FROM ces.capture_feed WHERE source = i.source;
            UPDATE ces.capture_instance SET source = NULL WHERE name = i.name;
            PERFORM ces_internal.send_control('cdc_end', i.change_table, NULL, NULL, NULL, NULL);
        END IF;
    END LOOP;
    RETURN ces_internal.find_instance(i.name);
END $$;

-- Net changes would merge the rows that share a key, so they are refused while nothing keeps it unique.
CREATE FUNCTION ces_internal.follow_key(i ces.capture_instance, ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key_index name := ces_internal.key_index(i);
BEGIN
    UPDATE ces.capture_instance SET index_name = key_index WHERE name = i.name AND index_name IS DISTINCT FROM key_index;
    IF NOT i.supports_net_changes OR (key_index IS NULL) = (i.index_name IS NULL) THEN
        RETURN;
    END IF;

    i.index_name := key_index;
    PERFORM ces_internal.define_query_functions(i);
    IF key_index IS NULL THEN
        RAISE WARNING 'table % has lost the key of capture instance "%", which has no net changes for now', i.source, i.name
            USING HINT = format('Add a primary key or a unique constraint on %s.',
                                ces_internal.bracketed(ces_internal.key_columns(i.name)));
    ELSIF ddl.relid IS NOT NULL THEN
        PERFORM ces_internal.record_ddl_gap(ddl, i.name, 'give back the key of table ' || ces_internal.ddl_table(ddl));
    END IF;
END $$;

-- Brings the instance's objects into line with its source.  Returns whether a type changed.  "ddl" is
-- NULL at a restart.
CREATE FUNCTION ces_internal.follow_source(i ces.capture_instance, ddl ces_internal.ddl DEFAULT NULL) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    was_retyped boolean := ces_internal.follow_types(i, ddl);
BEGIN
    PERFORM ces_internal.follow_key(i, ddl);
    PERFORM ces_internal.follow_row_security(i, may_relax => true);
    PERFORM ces_internal.skip_analysis_of_values(i.change_table), ces_internal.follow_source_owner(i.source, i.change_table);

    -- While ces is not loaded, DROP TYPE ... CASCADE drops the query functions along with the column.
    IF to_regprocedure(ces_internal.query_function(i.name, 'all')) IS NULL THEN
        PERFORM ces_internal.define_query_functions(ces_internal.find_instance(i.name));
    END IF;
    RETURN was_retyped;
END $$;

CREATE FUNCTION ces_internal.cdc_after_ddl(ddl ces_internal.ddl) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    i ces.capture_instance;
    was_retyped boolean;
BEGIN
    FOR i IN SELECT * FROM ces.capture_instance WHERE source = ddl.relid ORDER BY name LOOP
        i := ces_internal.follow_names(i, ddl.changes);
        PERFORM ces_internal.follow_row_security(i, may_relax => false);
        CONTINUE WHEN NOT ddl.is_guarded;

        was_retyped := false;
        IF i.source IS NOT NULL THEN
            PERFORM ces_internal.guard_key(ddl, i), ces_internal.guard_values(ddl, i);
            was_retyped := ces_internal.follow_source(i, ddl);
        END IF;
        PERFORM ces_internal.send_control('cdc_ddl', ddl.relid, NULL, i.name, was_retyped::text, coalesce(ddl.statement, ''));
    END LOOP;
END $$;
