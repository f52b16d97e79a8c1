-- The shape of a document.  An entry is the arguments of one routine, so its keys and their types are read from that
-- routine's parameters.  No message repeats a value, which may be a secret in the wrong place.

CREATE FUNCTION ces_internal.nearest_word(word text, candidates text[]) RETURNS text
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_nearest_word';

-- Returns {"name": "type", ...}.  A document may always be applied twice, so it has no use for if_not_exists.
CREATE FUNCTION ces_internal.parameters_of(routine text) RETURNS jsonb STABLE
RETURN (SELECT jsonb_object_agg(p.name, format_type(p.type, NULL)) - 'if_not_exists'
        FROM pg_proc, unnest(proargnames, proargtypes::oid[]) AS p (name, type)
        WHERE oid = ('ces_internal.' || routine)::regproc AND p.type IS NOT NULL);

CREATE FUNCTION ces_internal.keys_of(kind text) RETURNS jsonb STABLE
RETURN CASE kind
    WHEN 'document' THEN ces_internal.parameters_of('sp_enable_event_stream')
                         || '{"stream_groups": "list", "capture_instances": "list", "keep_unlisted": "ces.flag", "discard": "names"}'
    WHEN 'stream group' THEN ces_internal.parameters_of('sp_create_event_stream_group') || '{"tables": "list", "paused": "ces.flag"}'
    WHEN 'table' THEN ces_internal.parameters_of('sp_add_object_to_event_stream_group') - 'stream_group_name' || '{"exclude": "ces.flag"}'
    WHEN 'capture instance' THEN ces_internal.parameters_of('sp_cdc_enable_table')
END;

CREATE FUNCTION ces_internal.key_names(object jsonb) RETURNS text[] IMMUTABLE
RETURN ARRAY(SELECT jsonb_object_keys(object));

CREATE FUNCTION ces_internal.refuse_entry(path text, message text, hint text) RETURNS void STABLE
RETURN ces_internal.fail('invalid_parameter_value', NULL, path || ': ' || message, hint);

-- Raises a routine's error again, with the place in the document that it is about.
CREATE FUNCTION ces_internal.fail_at(path text, state text, message text, detail text, hint text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
BEGIN
    message := concat_ws(': ', path, message);
    IF hint = '' THEN
        RAISE USING ERRCODE = state, MESSAGE = concat_ws('. ', message, nullif(detail, ''));
    ELSIF detail = '' THEN
        RAISE USING ERRCODE = state, MESSAGE = message, HINT = hint;
    END IF;
    RAISE USING ERRCODE = state, MESSAGE = message, DETAIL = detail, HINT = hint;
END $$;

CREATE FUNCTION ces_internal.as_flag(value jsonb) RETURNS boolean IMMUTABLE
RETURN CASE WHEN ces_internal.unwrap(value #>> '{}') ~* '^(1|t|true|y|yes|on)$' THEN true
            WHEN ces_internal.unwrap(value #>> '{}') ~* '^(0|f|false|n|no|off)$' THEN false END;

-- Returns one name of a list, in quotes unless it has them or is a regular expression.
CREATE FUNCTION ces_internal.listed_name(name text) RETURNS text IMMUTABLE
RETURN CASE WHEN name ~ '^\s*(["[]|/.+/\s*$)' THEN btrim(name) ELSE quote_ident(btrim(name)) END;

CREATE FUNCTION ces_internal.options_text(options jsonb) RETURNS text STABLE
RETURN ces_internal.format_options_text(ARRAY(SELECT unnest(ARRAY[key, value]) FROM jsonb_each_text(options) WHERE value IS NOT NULL));

-- Columns and masks may be given as an array, and options and masks as an object.  Returns the string that the routine
-- takes, or an array if there is a regular expression among the columns; or NULL for a value of any other type.
CREATE FUNCTION ces_internal.as_text(key text, value jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    is_of_columns boolean := key ~ '_(columns|column_list)$|^column_masks$';
    items text[];
BEGIN
    IF jsonb_typeof(value) = 'string' THEN
        RETURN CASE WHEN is_of_columns AND value #>> '{}' ~ '^\s*/.+/\s*(=|$)' THEN jsonb_build_array(value) ELSE value END;
    ELSIF jsonb_typeof(value) = 'array' AND is_of_columns AND NOT value @? 'strict $[*] ? (@.type() != "string")' THEN
        items := ARRAY(SELECT CASE key WHEN 'column_masks' THEN n ELSE ces_internal.listed_name(n) END FROM jsonb_array_elements_text(value) AS n);
    ELSIF jsonb_typeof(value) <> 'object' OR value @? 'strict $.* ? (@.type() == "object" || @.type() == "array")' THEN
        RETURN NULL;
    ELSIF key = 'column_masks' THEN
        items := ARRAY(SELECT ces_internal.listed_name(e.key) || '=' || coalesce(e.value, 'null') FROM jsonb_each_text(value) AS e);
    ELSE
        RETURN CASE WHEN key LIKE '%\_options' THEN to_jsonb(coalesce(ces_internal.options_text(value), '')) END;
    END IF;
    RETURN CASE WHEN EXISTS (SELECT FROM unnest(items) AS item WHERE item ~ '^\s*/') THEN to_jsonb(items)
                ELSE to_jsonb(array_to_string(items, ', ')) END;
END $$;

CREATE FUNCTION ces_internal.checked_value(path text, key text, type text, value jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result jsonb;
BEGIN
    IF type = 'text' THEN
        result := ces_internal.as_text(key, value);
    ELSIF type = 'integer' THEN
        result := to_jsonb(substring(ces_internal.unwrap(value #>> '{}') FROM '^([+-]?[0-9]{1,9})(?:\.0*)?$')::integer);
    ELSIF jsonb_typeof(value) = 'array' THEN
        result := CASE WHEN type = 'list' OR type = 'names' AND NOT value @? 'strict $[*] ? (@.type() != "string")' THEN value END;
    ELSIF type <> 'list' THEN
        result := to_jsonb(ces_internal.as_flag(value));
    END IF;

    IF result IS NULL THEN
        PERFORM ces_internal.refuse_entry(path || '.' || key, format('cannot take this %s', jsonb_typeof(value)),
            CASE type WHEN 'text' THEN 'Give a string.' WHEN 'integer' THEN 'Give a whole number of up to nine digits.'
                      WHEN 'list' THEN 'Give an array of objects.' WHEN 'names' THEN 'Give an array of names, or true.'
                      ELSE 'Give true or false.' END);
    END IF;
    RETURN result;
END $$;

-- Returns the entry with its keys in their proper spelling and its values in their proper types.  A key that is null
-- is left out, and so is an empty list or a flag where that means the same as none.
CREATE FUNCTION ces_internal.checked_entry(path text, entry jsonb, keys jsonb, required text[] DEFAULT '{}') RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    result jsonb := '{}';
    typed text;
    key text;
    value jsonb;
BEGIN
    IF jsonb_typeof(entry) IS DISTINCT FROM 'object' THEN
        PERFORM ces_internal.refuse_entry(path, format('cannot take this %s', coalesce(jsonb_typeof(entry), 'NULL')), 'Give an object.');
    END IF;
    FOR typed, value IN SELECT * FROM jsonb_each(entry) LOOP
        key := lower(btrim(typed, E' \t\r\n@') COLLATE "C");
        IF NOT keys ? key THEN
            PERFORM ces_internal.refuse_entry(path, format('unknown key "%s"', typed),
                                              format('The nearest is "%s".', ces_internal.nearest_word(key, ces_internal.key_names(keys))));
        ELSIF result ? key THEN
            PERFORM ces_internal.refuse_entry(path, format('key "%s" is given twice', key), 'Leave one out.');
        END IF;
        value := CASE WHEN value <> 'null' THEN ces_internal.checked_value(path, key, keys->>key, value) END;
        result := result || jsonb_build_object(key, CASE WHEN value <> '""' OR key NOT IN ('excluded_columns', 'column_masks', 'key_columns')
                                                         THEN value END);
    END LOOP;

    -- An instance without a gating role must say so, as in the routine.
    FOREACH key IN ARRAY required LOOP
        IF NOT result ? key OR result->key = 'null' AND key <> 'role_name' THEN
            PERFORM ces_internal.refuse_entry(path, format('key "%s" is missing', key),
                                              CASE key WHEN 'role_name' THEN 'Name the role that readers must be members of, or give null for none.'
                                                       ELSE 'It has no default.' END);
        END IF;
    END LOOP;
    RETURN result - ARRAY(SELECT e.key FROM jsonb_each(result) AS e WHERE e.value = 'null' OR e.key = 'exclude' AND e.value = 'false');
END $$;

-- Returns the list with each entry checked, and given its "path".
CREATE FUNCTION ces_internal.checked_list(path text, list jsonb, kind text, VARIADIC required text[]) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    keys jsonb := ces_internal.keys_of(kind);
BEGIN
    RETURN (SELECT coalesce(jsonb_agg(ces_internal.checked_entry(place, e.entry, keys, required) || jsonb_build_object('path', place)
                                      ORDER BY e.number), '[]')
            FROM jsonb_array_elements(list) WITH ORDINALITY AS e (entry, number), format('%s[%s]', path, e.number - 1) AS place);
END $$;

CREATE FUNCTION ces_internal.checked_document(config jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    document jsonb := ces_internal.checked_entry('$', config, ces_internal.keys_of('document'));
BEGIN
    IF document ? 'stream_groups' THEN
        document['stream_groups'] := (
            SELECT coalesce(jsonb_agg(g || jsonb_build_object('tables', ces_internal.checked_list((g->>'path') || '.tables', g->'tables',
                                                                                                  'table', 'object_name'))), '[]')
            FROM jsonb_array_elements(ces_internal.checked_list('$.stream_groups', document->'stream_groups', 'stream group',
                                                                'stream_group_name', 'destination_type', 'destination_location')) AS g);
    END IF;
    IF document ? 'capture_instances' THEN
        document['capture_instances'] := ces_internal.checked_list('$.capture_instances', document->'capture_instances', 'capture instance',
                                                                   'source_schema', 'source_name', 'role_name');
    END IF;
    RETURN document;
END $$;

-- Returns a call of an internal routine.  "leading_arguments" is SQL, and the entry must have been checked.
CREATE FUNCTION ces_internal.call_text(routine text, entry jsonb, leading_arguments text DEFAULT NULL) RETURNS text STABLE
RETURN format('SELECT * FROM ces_internal.%I(%s)', routine,
              concat_ws(', ', leading_arguments, (SELECT string_agg(format('%I => %L', key, value), ', ') FROM jsonb_each_text(entry))));
