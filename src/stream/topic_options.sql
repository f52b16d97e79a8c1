-- A group's topic_options.  We know two of them; the rest are the topic's own settings, which only
-- the broker can judge.

-- Returns one "name=value" as the array {name, value}.
CREATE FUNCTION ces_internal.parse_topic_option(item text) RETURNS text[]
LANGUAGE plpgsql STABLE AS $$
DECLARE
    parts text[] := regexp_match(item, '^([^=]*)=(.*)$');
    name text := lower(ces_internal.unwrap(parts[1]) COLLATE "C");
    value text := regexp_replace(ces_internal.unwrap(parts[2]), '^\[\s*(.*\S)\s*\]$', '\1');
    highest integer;
BEGIN
    IF (name ~ '^[a-z][a-z0-9._-]*$' AND value ~ '^[ -~]+$' AND value !~ '[="'';]') IS NOT TRUE THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT, 'topic_options is malformed',
                                  'Write name=value, and separate options with commas.');
    END IF;
    name := CASE name WHEN 'num.partitions' THEN 'partitions' WHEN 'replication_factor' THEN 'replication.factor'
                      WHEN 'replication-factor' THEN 'replication.factor' ELSE name END;

    -- The upper limits are librdkafka's.
    highest := CASE name WHEN 'partitions' THEN 100000 WHEN 'replication.factor' THEN 10000 END;
    IF highest IS NOT NULL AND value <> '-1'
       AND (CASE WHEN value ~ '^[0-9]{1,9}$' THEN value::integer ELSE 0 END) NOT BETWEEN 1 AND highest THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_VALUE_NOT_ALLOWED,
                                  format('invalid value for topic option "%s"', name),
                                  format('Give a whole number from 1 to %s, or -1 for the broker''s default.', highest));
    ELSIF highest IS NULL AND name !~ '\.' AND name <> 'preallocate' THEN
        PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_VALUE_NOT_ALLOWED,
                                  format('topic option "%s" does not exist', name),
                                  'Give partitions, replication.factor, or a topic setting of Kafka such as cleanup.policy.');
    END IF;

    -- Kafka takes these words only in lower case.
    RETURN ARRAY[name, CASE WHEN name IN ('cleanup.policy', 'compression.type') THEN lower(value COLLATE "C") ELSE value END];
END $$;

-- NULL keeps the group's options, and an empty string removes them.  A value may be a list, as in
-- cleanup.policy=compact,delete, so a comma ends an option only before a name or at the end.
CREATE FUNCTION ces_internal.with_topic_options(g ces.group_config, topic_options text) RETURNS ces.group_config
LANGUAGE plpgsql STABLE AS $$
DECLARE
    item text;
    option text[];
    names text[];
BEGIN
    IF topic_options IS NULL THEN
        RETURN g;
    END IF;
    PERFORM ces_internal.in_range(octet_length(topic_options), 'the length of topic_options', 0, 1500, CES_ERROR_INVALID_ARGUMENT);

    g.topic_options := NULL;
    FOR item IN SELECT i FROM regexp_split_to_table(regexp_replace(topic_options, '^\s*[Nn]?''([^'']*)''\s*$|^\s*"([^"]*)"\s*$', '\1\2'),
                                                    '[;\n]|,(?=[^,;\n]*=|\s*(?:[,;\n]|$))') AS i WHERE i ~ '\S' LOOP
        option := ces_internal.parse_topic_option(item);
        IF option[1] = ANY (names) THEN
            PERFORM ces_internal.fail('invalid_parameter_value', CES_ERROR_INVALID_ARGUMENT,
                                      format('topic option "%s" is given twice', option[1]), 'Leave one out.');
        END IF;
        names := names || option[1];
        g.topic_options := g.topic_options || option;
    END LOOP;
    RETURN g;
END $$;

-- Returns the stored options as a text that parses to the same.
CREATE FUNCTION ces_internal.topic_options_text(options text[]) RETURNS text IMMUTABLE
RETURN (SELECT string_agg(options[i] || '=' || options[i + 1], ', ' ORDER BY i)
        FROM generate_series(1, cardinality(options), 2) AS i);
