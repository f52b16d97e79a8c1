-- Asks what a change of type would do to the values that a capture instance has already.

CREATE FUNCTION ces_internal.convert_as(value "any", sample anyelement, role oid, typmod integer) RETURNS anyelement
LANGUAGE c AS 'MODULE_PATHNAME', 'ces_sql_convert_as';

CREATE FUNCTION ces_internal.is_users_type(type oid) RETURNS boolean IMMUTABLE RETURN type >= 16384;

-- Returns whether every value is sure to convert, by a built-in cast that no setting sways.
CREATE FUNCTION ces_internal.is_widening(old_type regtype, old_typmod integer, new_type regtype, new_typmod integer)
RETURNS boolean IMMUTABLE
RETURN CASE WHEN (old_type, old_typmod) = (new_type, new_typmod) THEN true
            WHEN new_typmod = -1 THEN
                old_type = new_type AND old_type::oid < 16384
                OR new_type = ANY ('{text, varchar}'::regtype[])
                   AND old_type = ANY ('{text, varchar, bpchar, smallint, integer, bigint, numeric, uuid, json, jsonb}'::regtype[])
                OR coalesce(array_position('{smallint, integer, bigint, numeric}'::regtype[], old_type)
                            < array_position('{smallint, integer, bigint, numeric}'::regtype[], new_type), false)
                OR (old_type, new_type) = ('real'::regtype, 'double precision'::regtype)
            WHEN old_type <> new_type OR old_typmod = -1 THEN false
            WHEN old_type = 'numeric'::regtype THEN
                information_schema._pg_numeric_scale(new_type, new_typmod) - information_schema._pg_numeric_scale(old_type, old_typmod)
                BETWEEN 0 AND information_schema._pg_numeric_precision(new_type, new_typmod)
                              - information_schema._pg_numeric_precision(old_type, old_typmod)
            ELSE old_type = ANY ('{varchar, bpchar, varbit, time, timetz, timestamp, timestamptz}'::regtype[])
                 AND new_typmod > old_typmod
       END;

-- Returns whether a column of the first type, with no modifier, can take the second's values as they are.
CREATE FUNCTION ces_internal.can_hold(holder regtype, type regtype) RETURNS boolean IMMUTABLE
RETURN holder = 'text'::regtype OR ces_internal.is_widening(type, -1, holder, -1)
       OR (type, holder) IN (('date'::regtype, 'timestamp'::regtype), ('jsonb'::regtype, 'json'::regtype));

-- Returns whether both types are enums, or both arrays of enums, and the new has every label of the old.
CREATE FUNCTION ces_internal.has_all_labels(old_type oid, new_type oid) RETURNS boolean STABLE
RETURN EXISTS (SELECT FROM pg_type AS o JOIN pg_type AS n ON (old_type, new_type) IN ((o.oid, n.oid), (o.typarray, n.typarray))
               WHERE old_type IN (o.oid, o.typarray) AND new_type IN (n.oid, n.typarray) AND o.typtype = 'e' AND n.typtype = 'e'
                 AND NOT EXISTS (SELECT enumlabel FROM pg_enum WHERE enumtypid = o.oid
                                 EXCEPT SELECT enumlabel FROM pg_enum WHERE enumtypid = n.oid));

-- Returns an expression that casts another with the rights of the source's owner.
CREATE FUNCTION ces_internal.cast_expression(i ces.capture_instance, value text, type oid, typmod integer) RETURNS text STABLE
RETURN format('ces_internal.convert_as(%s, NULL::%s, %s::oid, %s)', value, format_type(type, -1),
              (SELECT relowner FROM pg_class WHERE oid = (i).source), typmod);

-- Returns an expression for another's text.  A user's type may have a user's cast, which concat() does not call.
CREATE FUNCTION ces_internal.text_expression(value text, type oid) RETURNS text STABLE
RETURN format(CASE WHEN ces_internal.is_users_type(type) THEN '(CASE num_nulls(%1$s) WHEN 0 THEN concat(%1$s) END)'
                   ELSE '%s::text' END, value);

-- Returns whether "condition" holds for a value, named v, in a column of the change table or in a row that is kept
-- beside it.  It is tried on all of them, even those that are newer than the transaction's snapshot.
CREATE FUNCTION ces_internal.has_old_value(i ces.capture_instance, column_name name, type oid, as_text boolean,
                                           condition text) RETURNS boolean
LANGUAGE plpgsql SET extra_float_digits = 3 SET datestyle = 'ISO' AS $$
DECLARE
    stored text := quote_ident(column_name);
    kept text := format('column_values[array_position(column_names, %L)]', column_name);
BEGIN
    RETURN ces_internal.latest_lsn(format(
        'SELECT CASE WHEN bool_or(%s) THEN ''yes''::bytea END '
        'FROM (SELECT %s FROM %s UNION ALL SELECT %s FROM ces.capture_overflow WHERE change_table = %s::oid) AS old (v) '
        'WHERE num_nulls(v) = 0',
        condition, CASE WHEN as_text THEN ces_internal.text_expression(stored, type) ELSE stored END, i.change_table,
        CASE WHEN as_text THEN kept ELSE ces_internal.cast_expression(i, kept, type, -1) END, i.change_table::oid)) IS NOT NULL;
END $$;

-- Returns whether an old value of the column may hold an enum's label, at any depth.  Inside a row or an array, a
-- quote or a backslash is escaped, so a label that has one is taken to be there.
CREATE FUNCTION ces_internal.may_hold_label(i ces.capture_instance, a pg_attribute, label text) RETURNS boolean
RETURN ces_internal.has_old_value(i, (a).attname, (a).atttypid, true,
                                  format(CASE WHEN (SELECT typtype = 'e' FROM pg_type WHERE oid = (a).atttypid) THEN 'v = %L'
                                              WHEN translate(label, E'"\\', '') <> label THEN 'true'
                                              ELSE 'strpos(v COLLATE "C", %L) > 0' END, label));

-- Returns whether a new type keeps the column's old values.  As in ddl/retype.c, it does if the text stays the same,
-- or if casting a built-in type back restores the value.  With "is_strict", one that the type refuses is an error.
CREATE FUNCTION ces_internal.keeps_old_values(i ces.capture_instance, a pg_attribute, type oid, typmod integer,
                                              is_strict boolean) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    is_built_in boolean := NOT ces_internal.is_users_type(greatest(a.atttypid, type));
    converted text := ces_internal.cast_expression(i, 'v', type, typmod);
    restored text := ces_internal.cast_expression(i, converted, a.atttypid, a.atttypmod);
    is_respelled text := format('concat(%s) COLLATE "C" <> concat(v) COLLATE "C"', converted);
    is_altered text := format(CASE WHEN a.atttypid = ANY ('{numeric, numeric[]}'::regtype[]) THEN '%s <> v'
                                   ELSE 'concat(%s) COLLATE "C" <> concat(v) COLLATE "C"' END, restored);
    all_convert boolean := false;
BEGIN
    IF NOT ces_internal.has_old_value(i, a.attname, a.atttypid, false, is_respelled) THEN
        RETURN true;
    END IF;
    all_convert := true;
    RETURN is_built_in AND NOT ces_internal.has_old_value(i, a.attname, a.atttypid, false, is_respelled || ' AND ' || is_altered);
EXCEPTION WHEN data_exception OR integrity_constraint_violation OR unsafe_new_enum_value_usage OR raise_exception THEN
    IF is_strict AND NOT all_convert THEN
        RAISE;
    END IF;
    RETURN false;
END $$;

-- Values that are still in the log cannot be asked.  This has capture store them, and returns NULL, or else what the
-- issuer of a statement can do about it.  The caller keeps writers out, and has yet to lock the change table.
CREATE FUNCTION ces_internal.drain_backlog(i ces.capture_instance, issuer oid, OUT state text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
    state := 'object_not_in_prerequisite_state';
    IF EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'relation' AND mode = 'RowExclusiveLock'
                                      AND relation IN (SELECT ces_internal.family(i.source))) THEN
        hint := 'This transaction has written to the table. Commit, and then change the type.';
    ELSIF NOT ces_internal.may_run_capture(issuer) THEN
        hint := 'Capture is stopped. The database''s owner can start it with sys.sp_cdc_start_job().';
    ELSIF NOT ces_internal.cdc_catch_up(clock_timestamp() + '10 s') THEN
        state := 'object_in_use';
        hint := 'Capture is behind. Call sys.sp_cdc_scan(), and then change the type.';
    END IF;
EXCEPTION WHEN object_not_in_prerequisite_state OR deadlock_detected THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    state := SQLSTATE;
    hint := format('%s%s. %s', upper(left(SQLERRM, 1)), substr(SQLERRM, 2), hint);
END $$;
