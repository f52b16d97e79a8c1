-- The result types of the query functions.
--
-- RETURNS TABLE cannot say COLLATE.  So where a captured column has a collation of its own, the
-- function returns a composite type, which has the function's name.

-- Returns '' for a column that has its type's collation.
CREATE FUNCTION ces_internal.collate_clause(relid oid, column_name name) RETURNS text
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN coalesce((SELECT ' COLLATE ' || a.attcollation::regcollation FROM pg_attribute AS a JOIN pg_type AS t ON t.oid = a.atttypid
                     WHERE a.attrelid = relid AND a.attname = column_name AND a.attcollation <> t.typcollation), '');
END $$;

CREATE FUNCTION ces_internal.result_columns(i ces.capture_instance, kind text)
RETURNS TABLE (attname name, atttypid oid, atttypmod integer) STABLE
BEGIN ATOMIC
    SELECT a.attname, a.atttypid, a.atttypmod FROM pg_attribute AS a
    LEFT JOIN ces.capture_column AS c ON c.instance = (i).name AND c.column_name = a.attname
    WHERE a.attrelid = (i).change_table
      AND (c.ordinal IS NOT NULL
           OR a.attname IN ('__$start_lsn', CASE kind WHEN 'all' THEN '__$seqval' END, '__$operation', '__$update_mask'))
    ORDER BY c.ordinal NULLS FIRST, a.attnum;
END;

-- Lists the result's columns with the collations that they have in "collator", which may be NULL.
CREATE FUNCTION ces_internal.result_definitions(i ces.capture_instance, kind text, collator oid, with_modifiers boolean)
RETURNS text LANGUAGE plpgsql STABLE SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (SELECT string_agg(format('%I %s%s', attname, format_type(atttypid, CASE WHEN with_modifiers THEN atttypmod ELSE -1 END),
                                     ces_internal.collate_clause(collator, attname)), ', ' ORDER BY ordinality)
            FROM ces_internal.result_columns(i, kind) WITH ORDINALITY);
END $$;

CREATE FUNCTION ces_internal.result_type_name(instance text, kind text) RETURNS text IMMUTABLE
RETURN 'cdc.' || quote_ident(ces_internal.query_function_name(instance, kind));

-- Call this before defining a query function, which it drops if its collations are out of date.
-- Returns the composite type that the function is to return, as a relation, or NULL for none.
CREATE FUNCTION ces_internal.prepare_result_type(i ces.capture_instance, kind text) RETURNS regclass
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    type_name text := ces_internal.result_type_name(i.name, kind);
    routine regprocedure := to_regprocedure(ces_internal.query_function(i.name, kind));
    wanted text := ces_internal.result_definitions(i, kind, i.change_table, false);
BEGIN
    IF routine IS NOT NULL AND wanted = ces_internal.result_definitions(i, kind, to_regclass(type_name), false) THEN
        RETURN to_regclass(type_name);
    ELSIF routine IS NOT NULL THEN
        EXECUTE format('DROP FUNCTION %s', routine);
    END IF;

    EXECUTE format('DROP TYPE IF EXISTS %s', type_name);
    IF wanted <> ces_internal.result_definitions(i, kind, NULL, false) THEN
        EXECUTE format('CREATE TYPE %s AS (%s)', type_name, wanted);
    END IF;
    RETURN to_regclass(type_name);
EXCEPTION WHEN dependent_objects_still_exist THEN
    RAISE WARNING 'function % keeps its former collations, because other objects depend on it', routine;
    RETURN to_regclass(type_name);
END $$;
