-- A group's format_options.  Each format declares its own; see format/options.h.

CREATE FUNCTION ces_internal.parse_format_options(options text, encoding text) RETURNS text[]
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_parse_format_options';

CREATE FUNCTION ces_internal.read_side_topics(group_id uuid, with_ddl boolean) RETURNS text[]
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'ces_sql_side_topics';

-- The topics that the group needs beside those of its tables.  Nothing tells whether it needs its outbox's.
CREATE FUNCTION ces_internal.side_topics(g ces.group_config) RETURNS text[]
RETURN ces_internal.read_side_topics((g).group_id, (g).ddl_events OR EXISTS (SELECT FROM ces.group_member AS m
                                                                             WHERE m.group_id = (g).group_id AND m.ddl_events));

-- Returns NULL if the group has left the option at its default.
CREATE FUNCTION ces_internal.format_option(g ces.group_config, name text) RETURNS text IMMUTABLE
RETURN (SELECT (g).format_options[i + 1] FROM generate_series(1, cardinality((g).format_options), 2) AS i
        WHERE (g).format_options[i] = name);

CREATE FUNCTION ces_internal.format_has_truncations(group_id uuid) RETURNS boolean
LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_format_has_truncations';

-- Whether the group sends Debezium's record of a truncation, which has no key.
CREATE FUNCTION ces_internal.sends_truncations(g ces.group_config) RETURNS boolean STABLE
RETURN ces_internal.format_has_truncations((g).group_id)
       AND EXISTS (SELECT FROM ces.group_member AS m WHERE m.group_id = (g).group_id AND m.ddl_events);

-- The group's encoding and partitioning must be set.
CREATE FUNCTION ces_internal.with_format_options(g ces.group_config, format_options text) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
BEGIN
    g.format_options := ces_internal.parse_format_options(format_options, g.encoding);
    IF ces_internal.format_option(g, 'flatten')::boolean
       AND (ces_internal.partition_schemes())[g.partition_scheme] = 'None'
       AND coalesce(ces_internal.format_option(g, 'delete.tombstone.handling.mode'), 'tombstone') NOT IN ('drop', 'rewrite') THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT,
                                  'a flattened delete would be only a key, and partition_key_scheme None sends no keys',
                                  'Add delete.tombstone.handling.mode=rewrite, or leave out partition_key_scheme.');
    END IF;
    RETURN g;
END $$;

-- Returns the stored options as a text that parses to the same.
CREATE FUNCTION ces_internal.format_options_text(options text[]) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(options[i] || '=' || CASE WHEN options[i + 1] ~ '^[\w.:-]+$' THEN options[i + 1]
                                                    ELSE '"' || replace(options[i + 1], '"', '""') || '"' END,
                          ', ' ORDER BY i)
        FROM generate_series(1, cardinality(options), 2) AS i);
