-- Changes the types of a change table's columns, in the transaction of the statement that calls for it.
--
-- A column has its source's type for as long as that keeps every old value.  Otherwise it takes a type that can hold
-- both the old values and the new: its own, without a modifier, or else text.  It also becomes text before a type that
-- it has is dropped or altered.  So an old value never changes, and a change table never stands in a type's way.
--
-- Rows that are still in the log have an older type, and capture/writer.c converts them.  They may stay there only if
-- that cannot fail.

CREATE FUNCTION ces_internal.alter_change_table(i ces.capture_instance, commands text[], keeps_result boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM ces_internal.lock_everyone_out(i.change_table);
    PERFORM ces_internal.drop_query_functions(i) WHERE NOT keeps_result;
    EXECUTE format('ALTER TABLE %s %s', i.change_table, array_to_string(commands, ', '));
    PERFORM ces_internal.define_query_functions(i);
END $$;

-- The settings are those under which capture spells the values that come later.
CREATE FUNCTION ces_internal.turn_into_text(i ces.capture_instance, names name[]) RETURNS void
LANGUAGE plpgsql SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET timezone = 'UTC' SET extra_float_digits = 3
SET bytea_output = 'hex' AS $$
BEGIN
    PERFORM ces_internal.alter_change_table(
        i, array_agg(format('ALTER %I TYPE text USING %s', attname, ces_internal.text_expression(quote_ident(attname), atttypid))), false)
    FROM pg_attribute WHERE attrelid = i.change_table AND attname = ANY (names);
    RAISE NOTICE 'capture instance "%" now returns % as text', i.name, ces_internal.bracketed(names)
        USING DETAIL = 'That keeps the old values as they were.';
END $$;

-- ddl/pins.c calls this before a statement drops or alters a type that these columns have.  With a label, only a column
-- that may hold it is affected; the empty label is in every value.
CREATE FUNCTION ces_internal.release_columns(tables oid[], numbers integer[], label text, issuer oid) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    i ces.capture_instance;
    unasked text[] := '{}';
    names name[];
BEGIN
    FOR i IN SELECT * FROM ces.capture_instance WHERE change_table::oid = ANY (tables) AND label IS NOT NULL ORDER BY name LOOP
        PERFORM ces_internal.lock_writers_out(i.source) WHERE NOT ces_internal.is_dropped(i.source);
        IF 'cdc' = ANY (ces_internal.guarded_features()) AND (ces_internal.drain_backlog(i, issuer)).hint IS NOT NULL THEN
            unasked := unasked || i.name;
        END IF;
    END LOOP;

    FOR i IN SELECT * FROM ces.capture_instance WHERE change_table::oid = ANY (tables) ORDER BY name LOOP
        names := ARRAY(SELECT a.attname FROM unnest(tables, numbers) AS c (relid, number)
                       JOIN pg_attribute AS a ON (a.attrelid, a.attnum) = (c.relid, c.number)
                       WHERE c.relid = i.change_table ORDER BY a.attnum);
        IF label IS NOT NULL AND i.name <> ALL (unasked) THEN
            names := ARRAY(SELECT wanted FROM unnest(names) AS wanted
                           WHERE ces_internal.may_hold_label(i, ces_internal.stored_column(i, wanted), label));
        END IF;
        PERFORM ces_internal.turn_into_text(i, names) WHERE names <> '{}';
    END LOOP;
END $$;

CREATE FUNCTION ces_internal.stored_column(i ces.capture_instance, column_name name) RETURNS pg_attribute STABLE
RETURN (SELECT a FROM pg_attribute AS a WHERE attrelid = (i).change_table AND attname = column_name);

-- "way" is how the old values get to the source's type: by a 'widening' cast, by their 'text', by their 'labels', or by a
-- 'cast' that has to be tried.  "is_strict" means that the statement should fail rather than leave the column another type.
-- That is so between built-in types, unless the column has parted from its source's type already.
CREATE TYPE ces_internal.retyped_column AS (name name, is_key boolean, clause text, type oid, typmod integer, way text,
                                            is_strict boolean);

-- Returns the captured columns whose type or collation is not their source's.  One that holds its source's values in
-- another type is left alone, unless the statement has changed that type again.
CREATE FUNCTION ces_internal.retyped_columns(i ces.capture_instance, ddl ces_internal.ddl)
RETURNS SETOF ces_internal.retyped_column STABLE
BEGIN ATOMIC
    SELECT c.column_name, c.key_ordinal IS NOT NULL, ces_internal.stored_type_clause(s), t.type, t.typmod,
           CASE WHEN is_widening THEN 'widening'
                WHEN ces_internal.is_users_type(o.atttypid) AND t.type = ANY ('{text, varchar}'::regtype[]) AND t.typmod = -1 THEN 'text'
                WHEN ces_internal.has_all_labels(o.atttypid, t.type) THEN 'labels'
                ELSE 'cast' END,
           NOT ces_internal.is_users_type(greatest(o.atttypid, t.type))
           AND (holds_already AND former_type <> format_type(o.atttypid, o.atttypmod)) IS NOT TRUE
    FROM ces.capture_column AS c
    JOIN pg_attribute AS s ON s.attrelid = (i).source AND s.attname = c.source_name
    JOIN pg_attribute AS o ON o.attrelid = (i).change_table AND o.attname = c.column_name
    CROSS JOIN ces_internal.stored_type(s) AS t
    CROSS JOIN ces_internal.is_widening(o.atttypid, o.atttypmod, t.type, t.typmod) AS is_widening
    CROSS JOIN LATERAL (SELECT o.atttypmod = -1 AND ces_internal.can_hold(o.atttypid, t.type)) AS h (holds_already)
    LEFT JOIN LATERAL (SELECT change->>'type' FROM unnest((ddl).changes) AS change
                       WHERE change->>'operation' = 'ALTER_COLUMN_TYPE' AND change->>'column' = c.source_name) AS f (former_type) ON true
    WHERE c.instance = (i).name AND (t.type, t.typmod, s.attcollation) <> (o.atttypid, o.atttypmod, o.attcollation)
      AND (is_widening OR NOT holds_already OR former_type IS NOT NULL);
END;

-- Returns whether no row of the table is left in the log.
CREATE FUNCTION ces_internal.prepare_casts(i ces.capture_instance, columns ces_internal.retyped_column[], issuer oid) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    obstacle record;
BEGIN
    IF issuer IS NULL OR NOT EXISTS (SELECT FROM unnest(columns) WHERE way = 'cast') THEN
        RETURN true;
    END IF;
    SELECT * INTO obstacle FROM ces_internal.drain_backlog(i, issuer);
    PERFORM ces_internal.fail(obstacle.state, NULL,
                              format('cannot check that the old values of column "%s" convert, for capture instance "%s"', c.name, i.name),
                              obstacle.hint)
    FROM unnest(columns) AS c
    WHERE obstacle.hint IS NOT NULL AND c.way = 'cast' AND c.is_strict;
    RETURN obstacle.hint IS NULL;
END $$;

-- A kept row is converted as it is read, under fixed settings.  This session's time zone may sway the cast, so we do it now.
CREATE FUNCTION ces_internal.cast_kept_values(i ces.capture_instance, a pg_attribute, type oid, typmod integer) RETURNS void
LANGUAGE plpgsql SET datestyle = 'ISO' SET intervalstyle = 'postgres' SET extra_float_digits = 3 AS $$
BEGIN
    EXECUTE format('UPDATE ces.capture_overflow SET column_types[array_position(column_names, $1)] = $2, '
                   'column_values[array_position(column_names, $1)] = concat(%s) WHERE change_table = $3 AND $1 = ANY (column_names)',
                   ces_internal.cast_expression(
                       i, ces_internal.cast_expression(i, 'column_values[array_position(column_names, $1)]', a.atttypid, -1), type, typmod))
    USING a.attname::text COLLATE "default", type::regtype, i.change_table;
END $$;

-- Returns whether the change table has changed.
CREATE FUNCTION ces_internal.follow_types(i ces.capture_instance, ddl ces_internal.ddl) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    columns ces_internal.retyped_column[] := ARRAY(SELECT r FROM ces_internal.retyped_columns(i, ddl) AS r);
    is_drained boolean := ces_internal.prepare_casts(i, columns, ddl.issuer);
    c ces_internal.retyped_column;
    a pg_attribute;
    value text;
    spelled name[];
    commands text[];
    keeps_result boolean := true;
BEGIN
    FOREACH c IN ARRAY columns LOOP
        PERFORM ces_internal.lock_everyone_out(i.change_table);
        a := ces_internal.stored_column(i, c.name);
        value := quote_ident(c.name);

        IF c.way <> 'cast' OR is_drained AND ces_internal.keeps_old_values(i, a, c.type, c.typmod, c.is_strict) THEN
            IF c.way = 'text' THEN
                spelled := spelled || c.name;
            ELSIF c.way = 'labels' THEN
                value := ces_internal.cast_expression(i, ces_internal.text_expression(value, a.atttypid), c.type, -1);
            ELSIF c.way = 'cast' AND c.type <> a.atttypid THEN
                value := ces_internal.cast_expression(i, value, c.type, -1);
            END IF;
            PERFORM ces_internal.cast_kept_values(i, a, c.type, c.typmod) WHERE c.way = 'cast';
            commands := commands || format('ALTER %I TYPE %s USING %s', c.name, c.clause, value);
            keeps_result := keeps_result AND c.type = a.atttypid;
        ELSIF c.is_key AND c.is_strict THEN
            -- A consumer's copy cannot have both a key that was rounded away and the source's type.
            RAISE data_exception;
        ELSIF NOT ces_internal.can_hold(a.atttypid, c.type) THEN
            spelled := spelled || c.name;
        ELSIF a.atttypmod <> -1 THEN
            commands := commands || format('ALTER %I TYPE %s%s', c.name, format_type(a.atttypid, -1),
                                           ces_internal.collate_clause(i.change_table, c.name));
        END IF;
    END LOOP;

    PERFORM ces_internal.turn_into_text(i, spelled) WHERE spelled IS NOT NULL;
    PERFORM ces_internal.alter_change_table(i, commands, keeps_result) WHERE commands IS NOT NULL;
    RETURN num_nonnulls(spelled, commands) > 0;
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    -- The cause's own text may quote a value that the issuer has no right to.
    RAISE USING ERRCODE = SQLSTATE,
                MESSAGE = format('not every old value in change table %s converts to its column''s new type', i.change_table),
                HINT = format('Clean the old changes up first, or disable capture instance "%s".', i.name);
END $$;
