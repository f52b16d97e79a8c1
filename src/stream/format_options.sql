-- A group's format_options.  Each format declares its own; see format/options.h.

CREATE FUNCTION ces_internal.parse_format_options(options text, encoding text) RETURNS text[]
LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'ces_sql_parse_format_options';

-- The group's encoding must be set.
CREATE FUNCTION ces_internal.with_format_options(g ces.group_config, format_options text) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
BEGIN
    g.format_options := ces_internal.parse_format_options(format_options, g.encoding);
    RETURN g;
END $$;

-- Returns the stored options as a text that parses to the same.
CREATE FUNCTION ces_internal.format_options_text(options text[]) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(options[i] || '=' || CASE WHEN options[i + 1] ~ '^[\w.:-]+$' THEN options[i + 1]
                                                    ELSE '"' || replace(options[i + 1], '"', '""') || '"' END,
                          ', ' ORDER BY i)
        FROM generate_series(1, cardinality(options), 2) AS i);
