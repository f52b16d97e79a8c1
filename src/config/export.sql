-- Describes groups, tables and instances in a document's terms.  Two that mean the same have equal "settings", which
-- is how ces.apply() tells what has to change.

-- Returns the settings without those that "defaults" has too.
CREATE FUNCTION ces_internal.without_defaults(settings jsonb, defaults jsonb) RETURNS jsonb IMMUTABLE
RETURN (SELECT coalesce(jsonb_object_agg(key, value), '{}') FROM jsonb_each(settings) WHERE value IS DISTINCT FROM defaults->key);

-- Returns {"key": {"from": ..., "to": ...}, ...}, or NULL if the two are equal.
CREATE FUNCTION ces_internal.differences(was jsonb, wanted jsonb) RETURNS jsonb IMMUTABLE
RETURN (SELECT jsonb_object_agg(key, jsonb_build_object('from', was->key, 'to', wanted->key))
        FROM jsonb_object_keys(was || wanted) AS key WHERE was->key IS DISTINCT FROM wanted->key);

CREATE FUNCTION ces_internal.names_text(names text[]) RETURNS text
LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RETURN (SELECT string_agg(quote_ident(name), ', ' ORDER BY place) FROM unnest(names) WITH ORDINALITY AS n (name, place));
END $$;

-- Returns a text that clean_name() makes this name of.
CREATE FUNCTION ces_internal.name_text(name text) RETURNS text IMMUTABLE
RETURN CASE WHEN ces_internal.split_names(name, '') = ARRAY[name] THEN name ELSE quote_ident(name) END;

CREATE FUNCTION ces_internal.sorted_options_text(options text[]) RETURNS text IMMUTABLE
RETURN ces_internal.topic_options_text(ARRAY(SELECT unnest(options[i:i + 1]) FROM generate_series(1, cardinality(options), 2) AS i
                                             ORDER BY options[i] COLLATE "C"));

-- A parameter that is stored as it is given, in a column of its own name, needs no line here.
CREATE FUNCTION ces_internal.group_settings(g ces.group_config) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    keys jsonb := ces_internal.keys_of('stream group');
BEGIN
    RETURN jsonb_strip_nulls(
        (SELECT jsonb_object_agg(key, value) FROM jsonb_each(to_jsonb(g)) WHERE keys ? key)
        || jsonb_build_object(
               'destination_credential', ces_internal.name_text(g.credential),
               'schema_registry_credential', ces_internal.name_text(g.schema_registry_credential),
               'partition_key_scheme', (ces_internal.partition_schemes())[g.partition_scheme],
               'partition_key_column_name', ces_internal.name_text(g.partition_column),
               'include_schemas', g.schemas IS TRUE,
               'client_options', ces_internal.sorted_options_text(g.client_options),
               'topic_options', ces_internal.sorted_options_text(g.topic_options),
               'delivery', ces_internal.delivery_of(g),
               'format_options', ces_internal.format_options_text(g.format_options)));
END $$;

-- Returns what a group of this encoding and destination has unless it says otherwise.
CREATE FUNCTION ces_internal.group_defaults(g ces.group_config) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    g.max_message_size_kb := NULL;
    RETURN (SELECT jsonb_object_agg(p.name, CASE WHEN p.type = 'ces.flag'::regtype THEN to_jsonb(d.value = '1')
                                                 WHEN p.type = 'integer'::regtype THEN d.value::jsonb ELSE to_jsonb(d.value) END)
            FROM pg_proc, unnest(proargnames, proargtypes::oid[]) WITH ORDINALITY AS p (name, type, place),
                 btrim(substring(pg_get_function_arg_default(oid, p.place::integer) FROM '^(\d+|''[^'']*'')'), '''') AS d (value)
            WHERE oid = 'ces_internal.new_group'::regproc AND d.value IS NOT NULL)
           || jsonb_build_object('paused', false, 'include_schemas', false, 'partition_key_scheme', 'PrimaryKey',
                                 'max_message_size_kb', (ces_internal.with_message_size(g, NULL)).max_message_size_kb);
END $$;

-- An excluded name outlives its column, but a document can name only the columns that there are.  We go by names,
-- since the numbers of a restored database mean nothing yet.
CREATE FUNCTION ces_internal.member_settings(m ces.group_member, allow_partition_switch boolean) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    settings jsonb := jsonb_build_object(
        'include_all_columns', m.include_all_columns, 'include_old_values', m.include_old_values,
        'include_old_lob_values', m.include_old_lob_values, 'max_column_size_kb', m.max_column_size_kb,
        'allow_partition_switch', allow_partition_switch, 'ddl_events', m.ddl_events, 'snapshot', m.mirrored,
        'row_filter', m.row_filter, 'replica_identity', coalesce(m.replica_identity, 'full'));
BEGIN
    IF coalesce(m.included_columns, m.excluded_columns, m.key_columns, m.masks) IS NOT NULL THEN
        settings := settings || jsonb_build_object(
            'included_columns', ces_internal.names_text(m.included_columns),
            'excluded_columns', ces_internal.names_text(ARRAY(SELECT name FROM ces_internal.columns_of(m)
                                                              WHERE name = ANY (m.excluded_columns))),
            'key_columns', CASE WHEN m.key_is_given THEN ces_internal.names_text(m.key_columns) END,
            'column_masks', ces_internal.masks_text(m.masked_columns, m.masks, m.mask_numbers));
    END IF;
    RETURN jsonb_strip_nulls(settings);
END $$;

-- Returns what a table of this group has unless it says otherwise.  Some of that depends on what it does say.
CREATE FUNCTION ces_internal.member_defaults(g ces.group_config, given jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    has_old_values jsonb := to_jsonb(given->>'replica_identity' IS DISTINCT FROM 'key');
BEGIN
    RETURN jsonb_strip_nulls(jsonb_build_object(
        'include_all_columns', true, 'include_old_values', has_old_values,
        'include_old_lob_values', coalesce(given->'include_old_values', has_old_values), 'max_column_size_kb', g.max_column_size_kb,
        'allow_partition_switch', false, 'ddl_events', g.ddl_events, 'snapshot', false, 'replica_identity', 'full'));
END $$;

CREATE FUNCTION ces_internal.stored_members(g ces.group_config) RETURNS TABLE (relid regclass, m ces.group_member, settings jsonb)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN QUERY
    SELECT s.relid, s, ces_internal.member_settings(s, t.allow_partition_switch)
    FROM ces.group_member AS s JOIN ces.tracker AS t ON (t.relid, t.feature, t.name) = (s.relid, 'stream', g.name)
    WHERE s.group_id = g.group_id AND EXISTS (SELECT FROM pg_class WHERE oid = s.relid);
END $$;

-- A table that was removed by name is one that the patterns leave out.
CREATE FUNCTION ces_internal.exported_patterns(g ces.group_config) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ces_internal.pattern_entries(ces_internal.stored_patterns(g)) || to_jsonb(ARRAY(
        SELECT DISTINCT jsonb_build_object('object_name', pattern_name, 'exclude', true)
        FROM ces.pattern_table AS t,
             ces_internal.checked_pattern(coalesce(t.relid::text, quote_ident(split_part(t.name, '.', 1)) || '.'
                                                                  || quote_ident(substring(t.name FROM '\.(.*)')))) AS pattern_name
        WHERE t.group_id = g.group_id AND t.state = 'removed' AND t.name IS NOT NULL
          AND NOT EXISTS (SELECT FROM ces.group_pattern AS p WHERE p.group_id = g.group_id AND p.pattern = pattern_name)
        ORDER BY 1));
END $$;

CREATE FUNCTION ces_internal.exported_tables(g ces.group_config) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN ces_internal.exported_patterns(g)
        || (SELECT coalesce(jsonb_agg(jsonb_build_object('object_name', s.relid::text)
                                      || ces_internal.without_defaults(s.settings, ces_internal.member_defaults(g, s.settings))
                                      ORDER BY s.relid::text COLLATE "C"), '[]')
            FROM ces_internal.stored_members(g) AS s WHERE ces_internal.pattern_of(g.group_id, s.relid) IS NULL);
END $$;

CREATE FUNCTION ces_internal.captured_numbers(i ces.capture_instance) RETURNS smallint[] STABLE
RETURN ARRAY(SELECT a.attnum FROM ces.capture_column AS c JOIN pg_attribute AS a ON a.attrelid = (i).source AND a.attname = c.source_name
             WHERE c.instance = (i).name AND c.ordinal IS NOT NULL ORDER BY a.attnum);

CREATE FUNCTION ces_internal.instance_settings(i ces.capture_instance, captured smallint[]) RETURNS jsonb STABLE
RETURN jsonb_strip_nulls(jsonb_build_object(
    'source_schema', ces_internal.name_text((i).source_schema), 'source_name', ces_internal.name_text((i).source_table),
    'role_name', ces_internal.name_text(ces_internal.gating_role((i).role_id, (i).role_name)),
    'supports_net_changes', (i).supports_net_changes, 'index_name', ces_internal.name_text((i).index_name),
    'captured_column_list', ces_internal.names_text(ces_internal.names_of_columns((i).source, captured)),
    'filegroup_name', ces_internal.name_text((i).filegroup_name), 'allow_partition_switch', (i).partition_switch));

CREATE FUNCTION ces_internal.exported_instance(i ces.capture_instance) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    usual ces.capture_instance;
BEGIN
    usual.source := i.source;
    usual.index_name := (SELECT relname FROM pg_class WHERE oid = (ces_internal.choose_key(i.source, NULL)).indexrelid);
    usual.supports_net_changes := i.index_name IS NOT NULL;
    usual.partition_switch := false;
    RETURN jsonb_build_object('capture_instance', ces_internal.name_text(i.name), 'role_name', NULL)
           || ces_internal.without_defaults(ces_internal.instance_settings(i, ces_internal.captured_numbers(i)),
                                            ces_internal.instance_settings(usual, ces_internal.choose_columns(i.source, NULL)));
END $$;

CREATE FUNCTION ces_internal.export() RETURNS jsonb
LANGUAGE plpgsql STABLE SET jit = off AS $$
BEGIN
    RETURN jsonb_build_object(
        'stream_groups',
        (SELECT coalesce(jsonb_agg(jsonb_build_object('stream_group_name', ces_internal.name_text(g.name), 'tables', ces_internal.exported_tables(g))
                                   || ces_internal.without_defaults(ces_internal.group_settings(g), ces_internal.group_defaults(g))
                                   ORDER BY g.name COLLATE "C"), '[]')
         FROM ces.group_config AS g),
        'capture_instances',
        (SELECT coalesce(jsonb_agg(ces_internal.exported_instance(i) ORDER BY i.name COLLATE "C"), '[]') FROM ces.capture_instance AS i));
END $$;
CALL ces_internal.publish('ces.export', 'to_inspect', 'the stream groups and capture instances, as a document for ces.apply()');
